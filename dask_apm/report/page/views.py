"""A drawing as the page shows it: laid out in pixels, for a wide screen and for a narrow one."""

import unicodedata
from typing import Any

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.report.drawing import Drawing, font_sizes
from dask_apm.report.layout import place_words
from dask_apm.report.pictures import short_label

#: The width and the gap of each layout.
_SCREENS = {"wide": (720, 15), "narrow": (320, 11)}
_FONTS = 13, 20
_PADDING = 10, 6
# In ems of a sans-serif font. The page shrinks a label that proves wider.
_THIN, _USUAL, _BROAD, _BOLD = 0.32, 0.57, 0.85, 1.08


def drawing_data(drawing: Drawing, edges: Array, words: Array, share: Array) -> dict[str, Any]:
    """`edges` are the page's numbers for those of the drawing."""
    labels = [short_label(word) for word in words[drawing.words]]
    fonts = font_sizes(share[drawing.words], _FONTS).round()
    widths = fonts * [sum(map(_letter_width, label)) for label in labels]
    widths[: drawing.n_leading] *= _BOLD
    sizes = (np.column_stack([widths, fonts]) + _PADDING).round()
    sizes[:, 0] = np.minimum(sizes[:, 0], _SCREENS["narrow"][0])
    return {
        "words": drawing.words.tolist(),
        "n_leading": drawing.n_leading,
        "labels": labels,
        "fonts": fonts.astype(int).tolist(),
        "sizes": sizes.astype(int).tolist(),
        "themes": drawing.themes.tolist(),
        "edges": edges.tolist(),
        "n_opening": drawing.n_opening,
        **{
            screen: place_words(drawing, sizes, gap, width).round().astype(int).tolist()
            for screen, (width, gap) in _SCREENS.items()
        },
    }


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1
    if unicodedata.category(letter) == "Mn":
        return 0
    return _THIN if letter in "fijlrt.,'- " else _BROAD if letter in "mw…" else _USUAL
