"""Finding a model's words in a text, and cutting the passage around them."""

from dataclasses import replace

import numpy as np
import pytest

from dask_apm.reading.request import Request
from dask_apm.report.page.excerpts import WordFinder, passage, quotable
from dask_apm.text.rules import TextRules

CLEAN = Request(clean=True, phrases=["state of the union", "new york"]).text_rules([])
PLAIN = Request().text_rules([])
TERMS = Request(term_separator=";").text_rules([])
UNKNOWN = TextRules.restore(None, {"method": "tokens", "stop_words": []})


def excerpt(rules, text, words):
    finder = WordFinder(rules, [text], words)
    return passage(text, finder.occurrences(finder.chunked(0), words), has_more=False)


@pytest.mark.parametrize(
    ("rules", "text", "words", "marked"),
    [
        (PLAIN, "Die STRASSE, die Straßenbahn, die Straße", ["strasse"], ["STRASSE", "Straße"]),
        (PLAIN, "Ο Κόσμος των États-Unis", ["κόσμοσ", "unis"], ["Κόσμος", "États-Unis"]),
        (PLAIN, "A con\u00adcert of cats", ["concert", "cat"], ["con\u00adcert"]),
        (
            CLEAN,
            "The children's mice ran",
            ["child", "mouse", "run"],
            ["children's", "mice", "ran"],
        ),
        (CLEAN, "The State of the Union, a state", ["state_of_the_union"], ["State of the Union"]),
        (CLEAN, "New York is not old York", ["york", "new_york"], ["New York", "York"]),
        (CLEAN, "In fact a new-york flat", ["new_york"], ["new-york"]),
        (CLEAN, "I didn't make it", ["not_make"], ["make"]),
        (TERMS, "Public health; Health ; x", ["health"], ["Health"]),
        (UNKNOWN, "I like C++ and 机器学习很好", ["C++", "学习"], ["C++", "学习"]),
    ],
)
def test_words_are_marked_as_they_are_written(rules, text, words, marked):
    pieces = excerpt(rules, text, words)
    assert (pieces[1::2], "".join(pieces)) == (marked, text)


@pytest.mark.parametrize("seed", range(30))
def test_a_passage_is_short_and_true_and_holds_both_words(seed):
    random = np.random.default_rng(seed)
    tokens = random.choice(["some", "lengthy", "text,", "x" * 40], random.integers(5, 400)).tolist()
    for word in ["oil", "gas", *["oil"] * random.integers(3)]:
        tokens.insert(random.integers(len(tokens) + 1), word)
    pieces = excerpt(PLAIN, text := " ".join(tokens), ["oil", "gas"])
    assert set(pieces[1::2]) == {"oil", "gas"}
    assert len("".join(pieces)) < 235
    assert all(
        f" {part.strip()} " in f" {text} " for part in "".join(pieces).split("…") if part.strip()
    )


def test_a_mail_is_quoted_with_the_subject_that_was_counted():
    header = "From: a@example.org\nSubject: Re: Pgp, PEM, and RFC's\nDate: 1 May 1993\nLines: 1"
    cleaning = replace(CLEAN.cleaning, subject_words=["pgp", "rfc's", "rfc"])
    (text,) = quotable([f"{header}\n\nKeys are long."], replace(CLEAN, cleaning=cleaning))
    assert text == "…\nSubject: Re: Pgp, PEM, and RFC's\n…\nKeys are long."
