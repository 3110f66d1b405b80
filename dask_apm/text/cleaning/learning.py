"""Filling in the cleaning settings: from the user's lists, and from a sample of the documents."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.boilerplate import STOCK_LINES, Units
from dask_apm.text.cleaning.cleaner import Cleaner, units_of
from dask_apm.text.cleaning.forms import Spelling, inflects, learn_forms
from dask_apm.text.cleaning.lemmas import dictionary_version
from dask_apm.text.cleaning.phrases import CONTENT, collocations
from dask_apm.text.cleaning.recurring import common_words, recurring_lines
from dask_apm.text.cleaning.settings import FIRST_LINE, Asked, Tally
from dask_apm.text.cleaning.streams import BREAK, Stream, chunks_of, phrase_name
from dask_apm.text.markup import as_arrow


def with_lists(cleaner: Cleaner, asked: Asked) -> Cleaner:
    """Of two phrases in the user's list that overlap, the longer wins."""
    if isinstance(asked.boilerplate, list):
        cleaner = cleaner.with_settings(lines=_distinct_lines(asked.boilerplate))
    if isinstance(asked.phrases, list):
        phrases = cleaner.entry_tokens(asked.phrases)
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


def learn_words(
    cleaner: Cleaner, tokens: Stream, links: Sequence[str], *, as_given: bool
) -> Cleaner:
    """The forms of each word, and the phrases, inside which `links` such as "of" may stand."""
    if cleaner.settings.lemmas:
        forms = learn_forms(_spellings(cleaner, tokens, as_given), cleaner.lexicon)
        cleaner = cleaner.with_settings(forms=forms, dictionary_version=dictionary_version())
    if cleaner.settings.phrases != "auto":
        return cleaner
    table = cleaner.look_up(tokens.strings, as_given=as_given)
    keys, spellings = table.keys.dictionary_encode().indices, tokens.strings.to_pylist()
    # So may an initial, the 's of a possessive, and the d' of a French name.
    opens = np.asarray(pc.is_in(pc.utf8_trim(table.forms, "'"), as_arrow(links)))
    opens |= tokens.matches(r"^(?:'s|[B-HJ-Z]|\w')$")
    found = collocations(_without_repeats(tokens), np.asarray(keys), table.roles, opens)
    phrases = [[spellings[token] for token in phrase] for phrase in found]
    return _with_phrases(cleaner, phrases, str if as_given else cleaner.fold)


def _spellings(cleaner: Cleaner, tokens: Stream, as_given: bool) -> list[Spelling]:
    """Those that are commonest inside sentences come first."""

    def n_after(pattern: str) -> Array:
        follows = np.roll(tokens.matches(pattern)[tokens.ids], 1)
        return np.bincount(tokens.ids[follows], minlength=len(tokens.strings))

    table = cleaner.look_up(tokens.strings, as_given=as_given)
    n_uses = np.bincount(tokens.ids, minlength=len(tokens.strings))
    # The forms of a general verb are dropped, but count as one after a negation.
    is_added = np.asarray(pc.is_in(table.forms, as_arrow(cleaner.settings.stopped_lemmas)))
    at = np.flatnonzero(((table.roles == CONTENT) | is_added) & (n_uses > 0))
    numbers = n_uses, n_after(r"^\p{Ll}"), n_after("^the$") > 1
    at = at[np.lexsort([-numbers[0][at], -numbers[1][at]])]
    columns = table.forms.take(at).to_pylist(), tokens.strings.take(at).to_pylist()
    rows = zip(*columns, *(column[at].tolist() for column in numbers), strict=True)
    return [Spelling(*row) for row in rows if inflects(row[0])]


def _without_repeats(tokens: Stream) -> Stream:
    """Else every two words of a much retweeted text would be a phrase."""
    hashes = pd.util.hash_array(np.arange(1, len(tokens.strings) + 1)) * ~tokens.matches("^$")
    is_first = ~pd.Series(np.add.reduceat(hashes[tokens.ids], tokens.starts[:-1])).duplicated()
    return tokens.kept(np.repeat(is_first.to_numpy(), np.diff(tokens.starts)))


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
