"""The page's pictures, laid out in pixels for a wide screen and for a narrow one."""

import unicodedata
from typing import Any

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.report.corpus_map import CorpusMap
from dask_apm.report.drawing import Drawing, font_sizes
from dask_apm.report.layout import map_points, place_map, place_words
from dask_apm.report.pictures import short_label

#: The width and the gap of each layout.
_SCREENS = {"wide": (720, 15), "narrow": (320, 11)}
_MAP_SCREENS = {"wide": (1080, 8), "narrow": (340, 8)}
_FONTS = 13, 20
_PADDING = 10, 6
# In ems of a sans-serif font. The page shrinks a label that proves wider.
_THIN, _USUAL, _BROAD, _BOLD = 0.32, 0.57, 0.85, 1.08


def drawing_data(drawing: Drawing, edges: Array, words: Array, share: Array) -> dict[str, Any]:
    """`edges` are the page's numbers for those of the drawing."""
    is_bold = np.arange(drawing.words.size) < drawing.n_leading
    labels, sizes = _labels(words[drawing.words], share[drawing.words], is_bold)
    return {
        "words": drawing.words.tolist(),
        "n_leading": drawing.n_leading,
        **labels,
        "themes": drawing.themes.tolist(),
        "theme_words": drawing.theme_words,
        "edges": edges.tolist(),
        "n_opening": drawing.n_opening,
        **{
            screen: place_words(drawing, sizes, gap, width).round().astype(int).tolist()
            for screen, (width, gap) in _SCREENS.items()
        },
    }


def map_data(found: CorpusMap, edges: list[int], words: Array) -> dict[str, Any]:
    """`edges` are the numbers that those of the map have in their topics."""
    labels, sizes = _labels(words[found.words], found.shares, found.is_leading)
    points = map_points(found)
    return {
        "words": found.words.tolist(),
        "topics": found.topics.tolist(),
        **labels,
        "edges": list(zip(found.edges.topic.tolist(), edges, strict=True)),
        **{
            screen: place_map(found, points, sizes, gap, width).round().astype(int).tolist()
            for screen, (width, gap) in _MAP_SCREENS.items()
        },
    }


def _labels(words: Array, shares: Array, is_bold: Array) -> tuple[dict[str, Any], Array]:
    """For the page, and their sizes for the layout."""
    labels, fonts = [short_label(word) for word in words], font_sizes(shares, _FONTS).round()
    widths = fonts * [sum(map(_letter_width, label)) for label in labels]
    sizes = (np.column_stack([widths * np.where(is_bold, _BOLD, 1), fonts]) + _PADDING).round()
    sizes[:, 0] = np.minimum(sizes[:, 0], _SCREENS["narrow"][0])
    whole = {"fonts": fonts.astype(int).tolist(), "sizes": sizes.astype(int).tolist()}
    return {"labels": labels, **whole}, sizes


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1
    if unicodedata.category(letter) == "Mn":
        return 0
    return _THIN if letter in "fijlrt.,'- " else _BROAD if letter in "mw…" else _USUAL
