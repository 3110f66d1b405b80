"""Figures of scripts that matplotlib's own font lacks."""

import io
import warnings

import matplotlib.pyplot as plt
import pytest
from matplotlib import font_manager

from dask_apm.report import fonts

# matplotlib's STIX fonts have the script letters of mathematics, and its usual font has not.
IN_ANOTHER_FONT, IN_NO_FONT = "𝒜𝒞", "\U00013000\U000122b0\U00018800"


def draw(label):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = plt.figure()
        text = figure.text(0, 0, label, **fonts.as_text(label))
        figure.text(0, 0.5, label, **fonts.as_text(label))
        figure.savefig(io.BytesIO())
        plt.close(figure)
    return text.get_fontfamily(), [str(warning.message) for warning in caught]


def test_another_font_of_the_machine_has_the_missing_letters():
    (_, other), messages = draw(f"ab {IN_ANOTHER_FONT}")
    letters = font_manager.get_font(font_manager.findfont(other)).get_charmap()
    assert (ord(IN_ANOTHER_FONT[0]) in letters, messages) == (True, [])


def test_one_warning_says_which_font_to_install():
    fonts._advise_a_font.cache_clear()
    if not (messages := draw(IN_NO_FONT)[1]):
        pytest.skip("this machine has fonts even for hieroglyphs, cuneiform and Tangut")
    assert len(messages) == 1
    assert "fonts-noto-cjk" in messages[0]
