"""The lemmas of the stored rules "clean-1", by which a corpus from release 0.2 keeps its words.

Each word counts as whatever the dictionary gives for it. English was also checked against the
lexicon of lemminflect 0.2.3. `first_lemmas.txt` has the outcome, which must never change: the
lemmas that take other forms than a plain plural and, after a blank line, the exceptions.
"""

import functools
from collections.abc import Sequence
from importlib.resources import files

from dask_apm.text.cleaning.lemmas import REMEMBERED, is_plausible, look_up


@functools.lru_cache(maxsize=REMEMBERED)
def first_lemma(word: str, languages: Sequence[str]) -> str:
    """By the first language that knows the word, which is in lower case."""
    for language in languages:
        if lemma := look_up(word, language):
            if not is_plausible(word, lemma):
                return word
            return _checked(word, lemma.lower()) if language == "en" else lemma
    return word


def _checked(word: str, lemma: str) -> str:
    inflected, exceptions = _english()
    is_form = lemma in inflected or word in (f"{lemma}s", f"{lemma}es")
    return exceptions.get(word, lemma if is_form else word)


@functools.cache
def _english() -> tuple[frozenset[str], dict[str, str]]:
    lemmas, pairs = files(__package__).joinpath("first_lemmas.txt").read_text("utf-8").split("\n\n")
    return frozenset(lemmas.split()), dict(pair.split(":") for pair in pairs.split())
