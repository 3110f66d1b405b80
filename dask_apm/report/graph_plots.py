"""Figures of a topic's graph, and of the map of the corpus. Importing this needs matplotlib."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z
from dask_apm.report import drawing
from dask_apm.report import edges as notes
from dask_apm.report.fonts import as_text
from dask_apm.report.layout import LabelLayout, map_layout, topic_layout
from dask_apm.report.pictures import BLUE, GREY, ORANGE, short_label
from dask_apm.topics.families import by_family
from dask_apm.topics.names import topic_names
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import graph_min_z

_ATTRACT, _FAINT = "attract", "may attract"
_LINES: dict[str, dict[str, Any]] = {
    _ATTRACT: {"color": BLUE},
    _FAINT: {"color": BLUE, "alpha": 0.4, "linestyle": (0, (1, 1.5))},
    notes.NEGATIVE: {"color": ORANGE, "linestyle": (0, (2, 1.5))},
}
# In points.
_MARGIN, _SMALL, _LEAST_WIDTH, _LEAST_GAP = 14, 9, 440, 6
_POINTS, _PIXEL = 72, 0.75  # in an inch, and in a pixel of the page
_LETTER = 0.56 * _SMALL  # the width of one in the small text
_LONGEST_TITLE, _LONGEST_KEY = 100, 50


class _Picture(NamedTuple):
    words: Array
    layout: LabelLayout
    is_bold: Array
    fills: Sequence[str]
    edges: pd.DataFrame
    pairs: Array
    title: str
    caption: str
    keys: Sequence[tuple[str, str]]  # what each fill stands for


def plot_topic(
    model: StoredModel, topic: int, n_edges: int | None, sign: str, min_z: float | None
) -> Figure:
    graph, drawn = drawing.topic_drawing(model, topic, n_edges, sign, min_z)
    edges, words = graph.iloc[drawn.edges], drawn.words
    themes = (", ".join(model.words[theme]) for theme in drawn.theme_words)
    size = f"{model.manifest['topics'][topic]['prevalence']:.0%} of the corpus"
    caption = notes.empty_note(model, topic, graph_min_z(model, min_z))
    caption = caption or f"{_count(model, [topic], edges, min_z)}. Leading words are bold."
    picture = _Picture(
        model.words[words],
        topic_layout(drawn, model.words, model.by_word("share")[topic], "wide"),
        np.arange(words.size) < drawn.n_leading,
        ["white" if theme < 0 else drawing.THEME_COLORS[theme] for theme in drawn.themes],
        edges,
        drawn.pairs,
        f"Topic {topic}: {topic_names(model)[topic]}",
        f"{size}. {caption}",
        list(zip(drawing.THEME_COLORS, themes, strict=False)),
    )
    return _figure(picture)


def plot_map(model: StoredModel, n_edges: int | None, sign: str, min_z: float | None) -> Figure:
    graphs = drawing.drawable_graphs(model, min_z)
    found, names = drawing.corpus_map(model, graphs, n_edges, sign), topic_names(model)
    fills = list(map(drawing.tint, drawing.topic_colors(model)))
    picture = _Picture(
        model.words[found.words],
        map_layout(found, model.words, "wide"),
        found.is_leading,
        [fills[topic] for topic in found.topics],
        found.edges,
        found.pairs,
        f"Map of {len(names)} topics",
        "Each topic's own words in its color, with the leading one in bold. "
        f"{_count(model, model.topics, found.edges, min_z)}.",
        [(fills[topic], f"{topic}: {names[topic]}") for topic in by_family(model)],
    )
    return _figure(picture)


def _count(
    model: StoredModel, topics: Sequence[int], drawn: pd.DataFrame, given_z: float | None
) -> str:
    min_z = graph_min_z(model, given_z)
    if min_z > 0:
        kind = f" with a z-score of {min_z:g} or more" * (min_z != MIN_Z)
    else:
        kind = ", all untested" if notes.untested_note(model) else ", with or without evidence"
    return f"{notes.edge_count(model, topics, min_z)}{kind}, with {np.sum(~drawn.is_faint)} drawn"


def _figure(picture: _Picture) -> Figure:
    """The figure takes the size that its words need, so that none is scaled down."""
    figure = plt.figure()
    axes, labels = figure.add_axes((0, 0, 1, 1)), []
    fonts = _PIXEL * picture.layout.fonts
    axes.set_axis_off()
    plain = as_text(*picture.words, picture.title, picture.caption)

    def measure(artist: Any) -> Array:
        return np.array(artist.get_window_extent().size) * _POINTS / figure.dpi

    for word, fill, size, is_bold in zip(
        picture.words, picture.fills, fonts, picture.is_bold, strict=True
    ):
        box = {"boxstyle": "round,pad=0.2", "facecolor": fill, "edgecolor": "none"}
        look = {"size": size, "weight": "bold" if is_bold else "normal", "bbox": box, **plain}
        labels.append(axes.text(0, 0, short_label(word), ha="center", va="center", **look))
    sizes = np.array(list(map(measure, labels)))
    centres = _parted(_PIXEL * picture.layout.centres["wide"], sizes)
    for label, centre in zip(labels, centres, strict=True):
        label.set_position(centre)
    edges = picture.edges
    kinds = np.select([edges.is_faint, edges.strength > 0], [_FAINT, _ATTRACT], notes.NEGATIVE)
    strength = edges.strength.abs()
    widths = np.where(edges.is_faint, 1, 0.6 + 2.4 * np.sqrt(strength / strength.max()))
    for ends, kind, width in zip(picture.pairs, kinds, widths, strict=True):
        axes.plot(*centres[ends].T, linewidth=width, zorder=1, **_LINES[kind])

    title = short_label(picture.title, _LONGEST_TITLE)
    heading = axes.text(0, 0, title, size=13, weight="bold", va="bottom", **plain)
    width, bottom = (centres + sizes / 2).max(axis=0)
    width = max(width, _LEAST_WIDTH, measure(heading)[0])
    text = picture.caption + f" {notes.FAINT_NOTE}" * (_FAINT in kinds)
    text = textwrap.fill(text, int(width / _LETTER))
    caption = axes.text(0, -_MARGIN, text, size=_SMALL, color=GREY, va="bottom", **plain)
    heading.set_y(above := -_MARGIN - measure(caption)[1] - 4)
    top = above - measure(heading)[1] - _MARGIN

    keys: list[tuple[Any, str]] = [(Patch(facecolor=fill), name) for fill, name in picture.keys]
    keys += [(Line2D([], [], **look), kind) for kind, look in _LINES.items() if kind in kinds]
    if keys:
        across, down = measure(_legend(axes, keys, width, bottom + _MARGIN))
        width, bottom = max(width, across), bottom + _MARGIN + down
    axes.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(bottom + _MARGIN, top))
    figure.set_size_inches((width + 2 * _MARGIN) / _POINTS, (bottom + _MARGIN - top) / _POINTS)
    return figure


def _parted(centres: Array, sizes: Array) -> Array:
    """The figure's font may be wider than the page's. Then the whole picture is stretched."""
    first, second = np.triu_indices(len(centres), 1)
    needs = (sizes[first] + sizes[second]) / 2 + _LEAST_GAP
    stretch = (needs / np.maximum(abs(centres[first] - centres[second]), 1)).min(axis=1)
    centres = centres * stretch.max(initial=1)
    return centres - (centres - sizes / 2).min(axis=0)


def _legend(axes: Axes, keys: Sequence[tuple[Any, str]], width: float, top: float) -> Any:
    names = [short_label(name, _LONGEST_KEY) for _, name in keys]
    n_columns = max(1, int(width / (_LETTER * max(map(len, names)) + 4 * _SMALL)))
    legend = axes.legend(
        [handle for handle, _ in keys],
        [""] * len(keys),  # A name that is given here may not begin with an underscore.
        ncols=n_columns,
        fontsize=_SMALL,
        loc="upper left",
        bbox_to_anchor=(0, top),
        bbox_transform=axes.transData,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **as_text(name))
    return legend
