"""The picture of each topic's expected prevalence. Importing this needs matplotlib."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dask_apm.evidence.effects.estimates import ExpectedPrevalence
from dask_apm.evidence.effects.formula import as_dates
from dask_apm.report.pictures import AS_TEXT, short_label

_BLUE = "#0072b2"
_ACROSS, _MOST_TOPICS = 4, 100
# In inches.
_PANEL, _CURVE, _LEVEL, _FRAME, _HEADING = 3.1, 1.5, 0.2, 0.65, 0.5


def draw_effects(curves: Sequence[ExpectedPrevalence], names: Sequence[str], path: Path) -> None:
    """A section for each column, with a panel for each topic."""
    topics = np.sort(np.argsort(-curves[0].estimate.mean(axis=0), kind="stable")[:_MOST_TOPICS])
    n_rows = -(-len(topics) // _ACROSS)
    n_columns = -(-len(topics) // n_rows)
    heights = [_HEADING + n_rows * (_FRAME + _height(curve)) for curve in curves]
    figure = Figure((1 + _PANEL * max(n_columns, 3), sum(heights)), layout="constrained")
    sections = figure.subfigures(len(curves), squeeze=False, height_ratios=heights)
    for section, curve in zip(sections.flat, curves, strict=True):
        margin = curve.margin
        title = f"Expected prevalence by {short_label(margin.name)}, with 95% intervals"
        title += ", averaged over the other columns" * (len(curves) > 1)
        if margin.kind == "category" and margin.n_values > len(margin.values):
            title += f"\nThe {len(margin.values)} commonest of {margin.n_values} levels"
        if len(topics) < len(names):
            title += f"\nThe {len(topics)} largest of {len(names)} topics"
        section.suptitle(title, weight="bold", **AS_TEXT)
        for place, topic in enumerate(topics):
            axes = section.add_subplot(n_rows, n_columns, place + 1)
            axes.set_title(short_label(f"{topic}: {names[topic]}"), size="medium", **AS_TEXT)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="#e8e8e8")
            if margin.kind == "category":
                _draw_levels(axes, curve, topic, is_labelled=place % n_columns == 0)
            else:
                _draw_curve(axes, curve, topic)
    figure.savefig(path, dpi=150)


def _height(curve: ExpectedPrevalence) -> float:
    return _LEVEL * (len(curve.estimate) + 1) if curve.margin.kind == "category" else _CURVE


def _draw_levels(axes: Axes, curve: ExpectedPrevalence, topic: int, *, is_labelled: bool) -> None:
    places = np.arange(len(curve.estimate))
    axes.hlines(places, curve.low[:, topic], curve.high[:, topic], color=_BLUE, zorder=2)
    axes.plot(curve.estimate[:, topic], places, "o", color=_BLUE, ms=5)
    axes.set_yticks(
        places, [short_label(own) * is_labelled for own in curve.margin.values], **AS_TEXT
    )
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.xaxis.set(major_locator=_ticks(), major_formatter=_percent)


def _draw_curve(axes: Axes, curve: ExpectedPrevalence, topic: int) -> None:
    values = curve.margin.values
    if curve.margin.kind == "date":
        values = as_dates(values)
        locator = AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(_ticks(is_whole=bool(np.all(values % 1 == 0))))
        axes.ticklabel_format(axis="x", useOffset=False)
    band = curve.low[:, topic], curve.high[:, topic]
    axes.fill_between(values, *band, color=_BLUE, alpha=0.2, linewidth=0, zorder=2)
    axes.plot(values, curve.estimate[:, topic], color=_BLUE)
    axes.yaxis.set(major_locator=_ticks(), major_formatter=_percent)


def _ticks(*, is_whole: bool = False) -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_whole)


def _percent(share: float, _: object) -> str:
    return f"{round(100 * share, 8) + 0:g}%"
