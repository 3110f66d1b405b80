"""The stop lists that were asked for, in the form in which a corpus's rules look them up."""

import re
from dataclasses import replace
from typing import NamedTuple

from dask_apm.text import scripts
from dask_apm.text.cleaning.settings import Cleaning
from dask_apm.text.cleaning.streams import entry_words
from dask_apm.text.markup import as_arrow
from dask_apm.text.stop_lists import StopLists, all_languages, negation_roles, stop_list, words_of
from dask_apm.text.tokenizer import fold, spaced, valid


class StopWords(NamedTuple):
    for_text: frozenset[str]
    for_tokens: frozenset[str]
    phrases: list[str]


def stop_words(
    lists: StopLists, cleaning: Cleaning, languages: tuple[str, ...], *, is_built_in: bool
) -> StopWords:
    """`languages` are those whose writing has rules of its own."""

    def whole(entries: list[str]) -> frozenset[str]:
        return frozenset(valid(fold(entry.strip())) for entry in entries) - {""}

    common, listed = lists.common, lists.listed
    as_given = whole(
        common + [s for word in common for s in scripts.other_spellings(word)] + listed
    )
    for_tokens = whole(listed) if lists.is_auto else as_given
    if cleaning.term_separator or not is_built_in:
        return StopWords(as_given, for_tokens, [])
    listed = [part.strip() for entry in listed for part in re.split("[,;]", valid(entry))]
    spelt = scripts.ready_to_fold(as_arrow(listed), languages).to_pylist()
    rows = entry_words(spelt + _spelt(common, languages), whole=cleaning.keeps_compounds)
    # An entry of several words, as covid-19 is without cleaning, stops only that phrase.
    phrases = {e for e, row in zip(listed, rows, strict=False) if len(row) > 1 or "_" in e}
    for_text = frozenset(row[0].strip("'") for row in rows if len(row) == 1)
    return StopWords(for_text, for_tokens, sorted(phrases))


def with_function_words(
    cleaning: Cleaning, lists: StopLists, languages: tuple[str, ...], *, is_built_in: bool
) -> Cleaning:
    """With what cleaning drops beside the stop words, and the negations that it keeps."""
    codes = lists.stopped if cleaning.clean and not cleaning.term_separator else []
    fillers, verbs = (_spelt(words_of(codes, kind), languages) for kind in ("fillers", "verbs"))
    roles = negation_roles(codes)
    stopped = set(verbs)
    if cleaning.lemmas:
        # A language's list has all its words' forms, but for the particles of Korean.
        inflected = lists._replace(stopped=[code for code in lists.stopped if code == "ko"])
        stopped |= stop_words(inflected, cleaning, languages, is_built_in=is_built_in).for_text
    return replace(
        cleaning,
        function_words=sorted({*fillers, *verbs}),
        function_phrases=words_of(codes, "phrases"),
        stopped_lemmas=sorted(stopped),
        negations=dict(zip(_spelt([*roles], languages), roles.values(), strict=True)),
    )


def was_made_of(stored: frozenset[str], codes: list[str], listed: StopWords) -> bool:
    """For the stop words of an earlier release, which had other lists and no stop phrases."""
    wanted = listed.for_text.union(spaced(" ".join(listed.phrases)).split())
    if not codes:
        return stored == wanted
    lengths = {code: len(stop_list(code)) for code in all_languages()}
    shared = {code: len(stored.intersection(stop_list(code))) for code in lengths}
    most = max(1, *shared.values())
    is_alike = all(shared[code] >= min(most, lengths[code] / 3) for code in codes)
    return is_alike and listed.for_text <= stored


def _spelt(words: list[str], languages: tuple[str, ...]) -> list[str]:
    return list(map(fold, scripts.with_one_spelling(as_arrow(words), languages).to_pylist()))
