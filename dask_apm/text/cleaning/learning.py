"""Filling in the cleaning settings: from the user's lists, and from a sample of the documents."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning import lemmas
from dask_apm.text.cleaning.boilerplate import STOCK_LINES, Units
from dask_apm.text.cleaning.cleaner import Cleaner, prepared, units_of
from dask_apm.text.cleaning.phrases import collocations
from dask_apm.text.cleaning.recurring import common_words, recurring_lines
from dask_apm.text.cleaning.settings import FIRST_LINE, Asked, Tally
from dask_apm.text.cleaning.streams import BREAK, Stream, chunks_of, phrase_name
from dask_apm.text.markup import as_arrow


def with_lists(cleaner: Cleaner, asked: Asked) -> Cleaner:
    """Of two phrases in the user's list that overlap, the longer wins."""
    if isinstance(asked.boilerplate, list):
        cleaner = cleaner.with_settings(lines=_distinct_lines(asked.boilerplate))
    if isinstance(asked.phrases, list):
        entries = prepared([entry.replace("_", " ") for entry in asked.phrases])
        tokens = cleaner.tokens(chunks_of(entries), Tally(cleaner.settings))
        by_entry = np.split(tokens.strings.to_numpy(False)[tokens.ids], tokens.starts[1:-1])
        phrases = ["\t".join(phrase).strip("\t").split("\t") for phrase in by_entry]
        longest_first = sorted(filter(lambda words: len(words) > 1, phrases), key=len, reverse=True)
        cleaner = _with_phrases(cleaner, longest_first, cleaner.fold)
    return cleaner


def learn_lines(
    cleaner: Cleaner, texts: Sequence[str], copies: Array
) -> tuple[Cleaner, Stream, Tally]:
    """Also returns the chunks of the texts without those lines, and what went."""
    tally = Tally(cleaner.settings)
    if cleaner.settings.boilerplate != "drop":
        return cleaner, cleaner.chunks(texts, tally), tally
    units = units_of(texts, tally)
    found = recurring_lines(units, copies, cleaner.stop_words)
    cleaner = cleaner.with_settings(lines=_distinct_lines([*found, *STOCK_LINES]))
    # No word of a subject is kept yet, so no thread's title is learnt as a phrase.
    frames, tally = tally, Tally(cleaner.settings)
    tally.n_documents[:FIRST_LINE] = frames.n_documents[:FIRST_LINE]
    chunks = cleaner.without_boilerplate(units, tally)
    return cleaner.with_settings(subject_words=common_words(units)), chunks, tally


def learn_words(cleaner: Cleaner, tokens: Stream, *, as_given: bool) -> Cleaner:
    """The names that keep their form among lemmas, and the phrases."""
    if languages := cleaner.settings.lemmas:
        # After a small letter, a capital is neither a sentence's nor a title's.
        inner, nouns = _uses_after(tokens, r"^\p{Ll}"), _uses_after(tokens, "^the$")
        stopped = lemmas.stopped_lemmas(cleaner.stop_words, languages)
        function_words = {*cleaner.settings.function_words, *map(cleaner.fold, stopped)}
        cleaner = cleaner.with_settings(
            dictionary_version=lemmas.dictionary_version(),
            function_words=sorted(function_words - cleaner.stop_words),
            capitalized=lemmas.capitalized_lemmas(inner, nouns, languages, cleaner.fold),
        )
    if cleaner.settings.phrases != "auto":
        return cleaner
    table = cleaner.look_up(tokens.strings, as_given=as_given)
    keys, spellings = table.keys.dictionary_encode().indices, tokens.strings.to_pylist()
    found = collocations(_without_repeats(tokens), np.asarray(keys), table.roles)
    phrases = [[spellings[token] for token in phrase] for phrase in found]
    return _with_phrases(cleaner, phrases, str if as_given else cleaner.fold)


def _without_repeats(tokens: Stream) -> Stream:
    """Else every two words of a much retweeted text would be a phrase."""
    hashes = pd.util.hash_array(np.arange(1, len(tokens.strings) + 1)) * ~tokens.matches("^$")
    is_first = ~pd.Series(np.add.reduceat(hashes[tokens.ids], tokens.starts[:-1])).duplicated()
    return tokens.kept(np.repeat(is_first.to_numpy(), np.diff(tokens.starts)))


def _uses_after(tokens: Stream, pattern: str) -> Counter[str]:
    """Of the spellings that follow a token with this pattern more than once."""
    follows = np.roll(tokens.matches(pattern)[tokens.ids], 1)
    uses = np.bincount(tokens.ids[follows], minlength=len(tokens.strings))
    used = np.flatnonzero((uses > 1) & tokens.matches(r"^[\p{L}\p{M}]+$"))
    spellings = tokens.strings.take(used).to_pylist()
    return Counter(dict(zip(spellings, uses[used].tolist(), strict=True)))


def _with_phrases(
    cleaner: Cleaner, phrases: list[list[str]], fold: Callable[[str], str]
) -> Cleaner:
    named: dict[str, str] = {}
    for tokens in phrases:
        if not any("\t" in token for token in tokens):
            name = fold(phrase_name([token for token in tokens if token != BREAK]))
            named.setdefault(name, "\t".join(tokens))
    return cleaner.with_settings(phrase_names=list(named), phrase_tokens=list(named.values()))


def _distinct_lines(lines: Sequence[str]) -> list[str]:
    hashes = Units(chunks_of(as_arrow(lines))).document_hashes()
    is_new = (hashes != 0) & ~pd.Series(hashes).duplicated().to_numpy()
    return [line for line, is_kept in zip(lines, is_new, strict=True) if is_kept]
