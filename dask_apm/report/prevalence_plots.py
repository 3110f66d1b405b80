"""Figures of how prevalence varies with kept columns. Importing this needs matplotlib."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from dask_apm.evidence.effects.design import as_dates
from dask_apm.evidence.effects.estimates import ExpectedPrevalence
from dask_apm.kernels.records import Array
from dask_apm.report.fonts import as_text
from dask_apm.report.pictures import BLUE, COLORS, GREY, short_label

_ACROSS, _MOST_PANELS = 4, 100
# In inches.
_PANEL, _CURVE, _LEVEL, _FRAME, _HEADING, _KEY = 3.1, 1.5, 0.2, 0.65, 0.5, 0.35
_ROW, _DIFFERENCES = 0.26, 8
_LONGEST_NAME = 45


def plot_prevalence(
    curves: Sequence[ExpectedPrevalence], names: Sequence[str], chosen: Sequence[int]
) -> Figure:
    """A section for each curve, with a panel for each of the `chosen` topics."""
    if curves[0].is_difference:
        return _plot_differences(curves[0], names, np.array(chosen))
    sizes = curves[0].estimate.mean(axis=0)[list(chosen)]
    topics = np.array(chosen)[np.sort(np.argsort(-sizes, kind="stable")[:_MOST_PANELS])]
    n_rows = -(-len(topics) // _ACROSS)
    n_columns = -(-len(topics) // n_rows)
    heights = [_height(curve, n_rows) for curve in curves]
    figure = Figure((1 + _PANEL * max(n_columns, 2), sum(heights)), layout="constrained")
    sections = figure.subfigures(len(curves), squeeze=False, height_ratios=heights)
    for section, curve in zip(sections.flat, curves, strict=True):
        title = _title(curve)
        if len(topics) < len(chosen):
            title += f"\nThe {len(topics)} largest of {len(chosen)} topics"
        section.suptitle(title, weight="bold", **as_text(title))
        for place, topic in enumerate(topics):
            axes = section.add_subplot(n_rows, n_columns, place + 1)
            name = short_label(f"{topic}: {names[topic]}")
            axes.set_title(name, size="medium", **as_text(name))
            _plain(axes)
            if curve.axes[-1].kind == "category":
                _draw_levels(axes, curve, topic, is_labelled=place % n_columns == 0)
            else:
                _draw_lines(axes, curve, topic)
                label = short_label(curve.axes[-1].name) * (place >= len(topics) - n_columns)
                axes.set_xlabel(label, **as_text(label))
        if len(curve.axes) > 1:
            _add_key(section, axes)
    return figure


def _title(curve: ExpectedPrevalence) -> str:
    columns = " and ".join(short_label(axis.name) for axis in curve.axes)
    title = f"Expected prevalence by {columns}, with 95% intervals"
    title += "\nAveraged over the other columns" * curve.is_averaged
    first = curve.axes[0]
    if first.kind == "category" and first.n_values > (n_shown := len(set(first.values))):
        title += f"\nThe {n_shown} commonest of {first.n_values} levels"
    return title


def _height(curve: ExpectedPrevalence, n_rows: int) -> float:
    panel = _LEVEL * (len(curve.estimate) + 1) if curve.axes[-1].kind == "category" else _CURVE
    return _HEADING + _KEY * (len(curve.axes) > 1) + n_rows * (_FRAME + panel)


def _plot_differences(curve: ExpectedPrevalence, names: Sequence[str], topics: Array) -> Figure:
    """All on one axis, from those that the second group has most of."""
    topics = topics[np.argsort(-curve.estimate[0, topics], kind="stable")]
    estimate, low, high = (band[0, topics] for band in (curve.estimate, curve.low, curve.high))
    figure = Figure((_DIFFERENCES, 1.6 + _ROW * len(topics)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(topics))
    colors = np.select([high < 0, low > 0], COLORS[:2], GREY)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, low, high, colors=colors.tolist(), zorder=2)
    axes.scatter(estimate, places, 25, colors, zorder=3)
    labels = [short_label(f"{topic}: {names[topic]}", _LONGEST_NAME) for topic in topics]
    axes.set_yticks(places, labels, **as_text(*labels))
    reach = 1.1 * np.nanmax(np.abs([estimate, low, high])) or 1
    axes.set(xlim=(-reach, reach), ylim=(len(topics) - 0.5, -0.5))
    axes.xaxis.set(major_locator=_ticks(), major_formatter=lambda x, _: _percent(x)[:-1])
    _plain(axes)

    (axis,) = curve.axes
    groups = [short_label(_level(axis.name, value), 22) for value in axis.values]
    label = f"{groups[1]} minus {groups[0]}, in percentage points"
    axes.set_xlabel(label, **as_text(label))
    left, right = f"← {groups[0]}", f"{groups[1]} →"
    axes.set_title(left, loc="left", size="medium", color=COLORS[0], **as_text(left))
    axes.set_title(right, loc="right", size="medium", color=COLORS[1], **as_text(right))
    title = f"Differences in prevalence by {short_label(axis.name)}, with 95% intervals"
    title += "\nAveraged over the other columns" * curve.is_averaged
    figure.suptitle(title, weight="bold", **as_text(title))
    return figure


def _level(name: str, value: object) -> str:
    """A number or a truth value says nothing without its column."""
    if isinstance(value, str):
        return value
    return f"{name} = {value:.15g}" if isinstance(value, float) else f"{name} = {value}"


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)


def _draw_levels(axes: Axes, curve: ExpectedPrevalence, topic: int, *, is_labelled: bool) -> None:
    places, (axis,) = np.arange(len(curve.estimate)), curve.axes
    axes.hlines(places, curve.low[:, topic], curve.high[:, topic], color=BLUE, zorder=2)
    axes.plot(curve.estimate[:, topic], places, "o", color=BLUE, ms=5)
    labels = [short_label(_level(axis.name, level)) * is_labelled for level in axis.values]
    axes.set_yticks(places, labels, **as_text(*labels))
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.xaxis.set(major_locator=_ticks(), major_formatter=_percent)


def _draw_lines(axes: Axes, curve: ExpectedPrevalence, topic: int) -> None:
    *groups, along = curve.axes
    values = along.values
    if along.kind == "date":
        values = as_dates(values)
        locator = AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(_ticks(is_whole=bool(np.all(values % 1 == 0))))
        axes.ticklabel_format(axis="x", useOffset=False)
    lines = pd.factorize(groups[0].values)[0] if groups else np.zeros(values.size, int)
    for line, color in enumerate(COLORS[: lines.max() + 1]):
        rows = lines == line
        band = curve.low[rows, topic], curve.high[rows, topic]
        axes.fill_between(values[rows], *band, color=color, alpha=0.2, linewidth=0, zorder=2)
        label = short_label(_level(groups[0].name, groups[0].values[rows][0])) if groups else ""
        axes.plot(values[rows], curve.estimate[rows, topic], color=color, label=label, zorder=3)
    axes.yaxis.set(major_locator=_ticks(), major_formatter=_percent)


def _add_key(section: SubFigure, axes: Axes) -> None:
    blanks = [""] * len(axes.lines)  # A name that is given here may not begin with an underscore.
    key = section.legend(axes.lines, blanks, loc="outside lower center", ncols=4, frameon=False)
    for text, line in zip(key.get_texts(), axes.lines, strict=True):
        text.set(text=line.get_label(), **as_text(str(line.get_label())))


def _ticks(*, is_whole: bool = False) -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_whole)


def _percent(share: float, _: object = None) -> str:
    return f"{round(100 * share, 8) + 0:g}%"
