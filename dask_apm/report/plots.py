"""Figures. Importing this needs matplotlib."""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from dask_apm.errors import InputError
from dask_apm.options import MIN_Z
from dask_apm.report.drawing import THEME_COLORS, draw, font_sizes, ranked_words
from dask_apm.report.edges import NEGATIVE, empty_note, n_shown, untested_note
from dask_apm.report.layout import place_words
from dask_apm.report.pictures import AS_TEXT, short_label
from dask_apm.topics.names import NAME_COORDINATE, topic_names
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import graph_rows

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#666666"
_SIGNS = {"attract": (_BLUE, "solid"), NEGATIVE: (_ORANGE, (0, (2, 1.5)))}
# In points.
_FONTS, _GAP, _MARGIN, _HEADING = (9, 16), 13, 14, 72
_LEAST_WIDTH, _USUAL_WIDTH = 440, 600
_POINTS = 72  # in an inch
_LONGEST_TITLE, _LONGEST_LINE = 100, 80
_MOST_PANELS = 24


def plot_topic(
    model: StoredModel, topic: int, n_edges: int | None, sign: str, min_z: float
) -> Figure:
    """The figure takes the size that its words need, so that none is scaled down."""
    share, graph = model.by_word("share"), graph_rows(model, topic, min_z)
    drawing = draw(graph, ranked_words(share)[topic], sign, n_edges, at_once=True)
    edges, fonts = graph.iloc[drawing.edges], font_sizes(share[topic, drawing.words], _FONTS)
    figure = plt.figure()
    axes, labels = figure.add_axes((0, 0, 1, 1)), []
    axes.set_axis_off()
    for place, (word, theme) in enumerate(zip(drawing.words, drawing.themes, strict=True)):
        fill = "white" if theme < 0 else THEME_COLORS[theme]
        box = {"boxstyle": "round,pad=0.2", "facecolor": fill, "edgecolor": "none"}
        font = {"size": fonts[place], "weight": "bold" if place < drawing.n_leading else "normal"}
        text = short_label(model.words[word])
        labels.append(axes.text(0, 0, text, ha="center", va="center", bbox=box, **font, **AS_TEXT))
    sizes = np.array([own.get_window_extent().size for own in labels]) * _POINTS / figure.dpi
    room = max(_USUAL_WIDTH, 2 * np.sqrt(np.prod(sizes + _GAP, axis=1).sum()))
    centres = place_words(drawing, sizes, _GAP, room)
    for label, centre in zip(labels, centres, strict=True):
        label.set_position(centre)
    widths = 0.7 + 2.3 * edges.strength.abs() / edges.strength.abs().max()
    for ends, strength, width in zip(drawing.pairs, edges.strength, widths, strict=True):
        colour, style = _SIGNS["attract" if strength > 0 else NEGATIVE]
        axes.plot(*centres[ends].T, color=colour, linestyle=style, linewidth=width, zorder=1)

    title = short_label(f"Topic {topic}: {topic_names(model)[topic]}", _LONGEST_TITLE)
    heading = axes.text(0, -_HEADING, title, size=13, weight="bold", va="top", **AS_TEXT)
    title_width = heading.get_window_extent().width * _POINTS / figure.dpi
    width, height = (centres + sizes / 2).max(axis=0) + 2 * _MARGIN
    width, height = max(width, _LEAST_WIDTH, title_width + 2 * _MARGIN), height + _HEADING
    figure.set_size_inches(width / _POINTS, height / _POINTS)
    axes.set(
        xlim=(-_MARGIN, width - _MARGIN), ylim=(height - _MARGIN - _HEADING, -_MARGIN - _HEADING)
    )
    detail = _detail(model, topic, len(edges), min_z)
    axes.text(0, 18 - _HEADING, detail, size=9, color=_GREY, va="top", usetex=False)
    if len(edges):
        keys = [Line2D([], [], color=colour, linestyle=style) for colour, style in _SIGNS.values()]
        corner = _MARGIN / width, 1 - (_MARGIN + 33) / height
        flush = {"frameon": False, "borderpad": 0, "borderaxespad": 0}
        axes.legend(keys, _SIGNS, ncols=2, fontsize=9, bbox_to_anchor=corner, loc=2, **flush)
    return figure


def _detail(model: StoredModel, topic: int, n_drawn: int, min_z: float) -> str:
    size = f"{model.manifest['topics'][topic]['prevalence']:.0%} of the corpus"
    if lack := empty_note(model, topic, min_z):
        return textwrap.fill(f"{size}. {lack}", _LONGEST_LINE)
    detail = f"{size}; {n_drawn} of {n_shown(model, topic, min_z):,} edges"
    if min_z > 0 and min_z != MIN_Z:
        detail += f" with a z-score of {min_z:g} or more"
    elif untested_note(model):
        detail += ", all untested"
    elif min_z <= 0:
        detail += ", with or without evidence"
    return f"{detail}; leading words in bold"


def plot_history(history: pd.DataFrame) -> Figure:
    if history.empty:
        raise InputError("a model from parameters has no history")
    figure, (upper, lower) = _over_coefficients()
    upper.plot(history.iteration, history.objective, marker="o", color=_BLUE)
    upper.set(title="Convergence", ylabel="objective")
    upper.ticklabel_format(axis="y", useOffset=False)
    lower.plot(history.iteration, history.n_coefficients, marker="o", color=_BLUE)
    lower.set(xlabel="iteration", ylim=(0, 1.1 * max(history.n_coefficients.max(), 1)))
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def plot_penalty_path(path: pd.DataFrame) -> Figure:
    if path.empty:
        raise InputError(
            "the model has no penalty path, which only a fit with edges and penalty='auto' leaves"
        )
    figure, (upper, lower) = _over_coefficients()
    lines = path.groupby("length_scale") if "length_scale" in path else [(None, path)]
    for axes, name in ((upper, "masked_perplexity"), (lower, "n_coefficients")):
        for scale, steps in lines:
            label = "tried" if scale is None else f"length_scale {scale:.3g}"
            axes.plot(steps.penalty, steps[name], marker="o", label=label)
        chosen = path[path.chosen]
        axes.plot(chosen.penalty, chosen[name], "ko", ms=13, mfc="none", label="chosen")
    upper.set(title="The choice of the penalty", ylabel="held-out masked perplexity")
    upper.legend(frameon=False)
    lower.set(xlabel="penalty", xscale="log" if path.penalty.min() > 0 else "linear")
    lower.invert_xaxis()
    return figure


def _over_coefficients() -> tuple[Figure, list[Axes]]:
    figure, panels = plt.subplots(2, sharex=True, figsize=(6, 5), layout="constrained")
    panels[1].set_ylabel("coefficients")
    panels[1].yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panels[1].yaxis.set_major_formatter("{x:,.0f}")
    return figure, list(panels)


def plot_log_partition(result: xr.Dataset) -> Figure:
    """A panel for each topic, of what its edges add to the multinomial's log partition."""
    if (n_topics := result.sizes["topic"]) > _MOST_PANELS:
        raise InputError(
            f"a figure has room for {_MOST_PANELS} topics, and there are {n_topics}; "
            "plot some, as with result.sel(topic=[0, 1])"
        )
    n_columns = min(n_topics, 3)
    n_rows, result = -(-n_topics // n_columns), result.sortby("length")
    size = max(6, 3.6 * n_columns), 0.9 + 2.6 * n_rows
    figure = plt.figure(figsize=size, layout="constrained")
    for number in range(n_topics):
        axes, own = figure.add_subplot(n_rows, n_columns, number + 1), result.isel(topic=number)
        estimate, refuted = own.estimate - own.multinomial, own.refuted.values
        axes.plot(own.length, estimate, ".-", color=_BLUE, label="AIS")
        band = (estimate + side * 2 * own.std_error for side in (-1, 1))
        axes.fill_between(own.length, *band, color=_BLUE, alpha=0.2, linewidth=0)
        for name, style in (("approximation", ":"), ("lower_bound", "--")):
            values, label = own[name] - own.multinomial, name.replace("_", " ")
            axes.plot(own.length, values, style, color=_GREY, label=label)
        axes.plot(own.length[refuted], estimate[refuted], "x", color=_ORANGE, label="refuted")
        name = (
            f": {short_label(own[NAME_COORDINATE].item())}" if NAME_COORDINATE in own.coords else ""
        )
        axes.set_title(
            f"Topic {own.topic.item()}{name}", size="medium" if name else "large", **AS_TEXT
        )
        axes.set_xlabel("length")
    figure.supylabel("log partition, less the multinomial's", size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
