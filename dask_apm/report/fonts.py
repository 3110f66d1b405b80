"""Drawing users' text in matplotlib, whose own font has no Chinese, Japanese, Korean or Thai."""

import contextlib
import functools
import warnings
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties, fontManager


def as_text(*labels: str) -> dict[str, Any]:
    """The properties for these labels. Without them, dollar signs would start a formula."""
    families = list(matplotlib.rcParams["font.family"])
    letters = {ord(letter) for letter in "".join(labels) if letter.isalpha()}
    missing = letters - _letters_in(str(fontManager.findfont(FontProperties())))
    while missing:
        path, name = max(_fonts().items(), key=lambda font: len(missing & _letters_in(font[0])))
        if missing.isdisjoint(_letters_in(path)):
            _advise_a_font()
            break
        families.append(name)
        missing -= _letters_in(path)
    return {"parse_math": False, "usetex": False, "family": families}


@functools.cache
def _fonts() -> dict[str, str]:
    """Each file's family, with plain ones first. matplotlib's list lacks those installed lately."""
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):  # It cannot read every kind.
            fontManager.addfont(path)
    # Last Resort has every letter, as a box.
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    found = dict[str, str]()
    for font in sorted(fonts, key=lambda f: (f.style != "normal", "Sans" not in f.name, f.name)):
        found.setdefault(font.fname, font.name)
    return found


@functools.cache
def _letters_in(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # The list may still name one that was removed.
        return frozenset()


@functools.cache
def _advise_a_font() -> None:
    """Once, in place of matplotlib's warning for each letter."""
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not")
    warnings.warn(
        "no font of this machine has all the letters of these words, so the figure shows boxes; "
        "install the Noto Sans font of their script, which on Debian and Ubuntu is in "
        "fonts-noto-cjk or fonts-noto-core",
        stacklevel=2,
    )
