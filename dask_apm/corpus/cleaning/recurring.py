"""Finding the lines, sentences and passages that recur across the documents of a sample."""

import numpy as np
import pandas as pd

from dask_apm.corpus.cleaning.forms import Occurrences, form_entries
from dask_apm.corpus.cleaning.streams import (
    covered,
    document_frequencies,
    first_in_document,
    n_within,
)
from dask_apm.corpus.cleaning.units import Units
from dask_apm.corpus.text.tokenizer import spaced
from dask_apm.kernels.records import Array

#: In fewer documents, nothing is learnt. A fit leaves out words that are as rare, too.
LEAST_DOCUMENTS = 5
# People repeat "Don't waste your time" without copying it, but seldom a sentence with four words
# that are no stop words, and seldom in one of every twenty documents.
_LEAST_CONTENT_WORDS = 4
_WIDESPREAD = 0.05
# What is this often all that a document says is an answer, and was not added to one.
_ANSWER_SHARE = 0.1
_COMMON = 25  # documents, which is more than most threads have


def recurring_lines(units: Units, copies: Array, stop_words: frozenset[str]) -> list[str]:
    """`copies` says how often each of the documents was met."""
    chunks = units.chunks
    is_distinct = ~pd.Series(units.document_hashes()).duplicated().to_numpy()
    spans, runs = (
        _Spans(units, *places, copies) for places in (units.spans, units.runs(stop_words))
    )

    # A document that is there many times is a duplicate, and its sentences are no boilerplate.
    recurs = spans.n_documents(is_distinct[spans.rows]) > 1
    has_more = units.is_word & ~spans.covering(recurs)
    says_no_more = copies * ~np.logical_or.reduceat(has_more, chunks.starts[:-1])
    is_added = recurs & ~spans.is_answer(says_no_more)
    chosen = _chosen_units(units, spans, is_added, copies, stop_words)

    is_chosen = np.isin(np.arange(spans.total.size), list(chosen))
    is_pasted = runs.n_documents(is_distinct[runs.rows]) >= LEAST_DOCUMENTS
    is_pasted &= ~runs.is_answer(says_no_more)
    notes = [unit for unit, text in chosen.items() if _is_note(text)]
    in_note = spans.covering(np.isin(np.arange(is_chosen.size), notes))
    is_entry = form_entries(units, [spans.places(is_chosen), runs.places(is_pasted)], in_note)
    is_chosen, is_pasted = is_chosen & ~is_entry[0], is_pasted & ~is_entry[1]
    lines = [chosen[unit] for unit in _without_compounds(units, spans, is_chosen)]
    return lines + _passages(units, runs, is_pasted, spans.covering(is_chosen))


def common_words(units: Units) -> list[str]:
    """Those that a reply's subject keeps. There are none if the sample has no reply."""
    if not units.in_reply_subject.any():
        return []
    coded, at = units.wording.dictionary_encode(), np.flatnonzero(units.is_word)
    words = np.asarray(coded.indices)[units.chunks.ids[at]]
    n_documents = document_frequencies(words, units.chunks.rows(at))
    return sorted(coded.dictionary.take(np.flatnonzero(n_documents >= _COMMON)).to_pylist())


class _Spans:
    """The places of the wordings that are in enough documents. `which` numbers those."""

    def __init__(self, units: Units, starts: Array, stops: Array, copies: Array) -> None:
        which, rows = pd.factorize(units.hashes(starts, stops))[0], units.chunks.rows(starts)
        # One document's own repeats are still counted here, which is quicker.
        at = np.flatnonzero((np.bincount(which, copies[rows]) >= LEAST_DOCUMENTS)[which])
        self.starts, self.stops, self.rows = starts[at], stops[at], rows[at]
        self.which, self._size = pd.factorize(which[at])[0], units.chunks.ids.size
        self._firsts = first_in_document(self.which, self.rows)
        self.example = np.unique(self.which, return_index=True)[1]
        self.total = self.n_documents(copies[self.rows])
        self.is_common = self.total >= LEAST_DOCUMENTS

    def n_documents(self, weights: Array) -> Array:
        """For each wording, the sum of the `weights` of its first places in documents."""
        return np.bincount(self.which[self._firsts], weights[self._firsts], self.example.size)

    def is_answer(self, says_no_more: Array) -> Array:
        return self.n_documents(says_no_more[self.rows]) >= np.maximum(
            2, _ANSWER_SHARE * self.total
        )

    def places(self, is_wanted: Array) -> Occurrences:
        at = (is_wanted & self.is_common)[self.which]
        return Occurrences(self.starts[at], self.stops[at], self.which[at], self.total.size)

    def covering(self, is_wanted: Array) -> Array:
        return covered(*self.places(is_wanted)[:2], self._size)


def _chosen_units(
    units: Units, spans: _Spans, is_added: Array, copies: Array, stop_words: frozenset[str]
) -> dict[int, str]:
    starts, stops = spans.starts[spans.example], spans.stops[spans.example]
    as_lines = spans.n_documents(
        copies[spans.rows] * units.is_whole_line(spans.starts, spans.stops)
    )
    is_line, is_widespread = 2 * as_lines > spans.total, spans.total >= _WIDESPREAD * copies.sum()
    n_words = units.n_words(starts, stops)
    is_plain = is_added & ((is_line & (n_words > 1)) | (is_widespread & (n_words > 2)))
    opens_bracket = units.chunks.matches(r"^[\[(]")[units.chunks.ids[starts]]
    chosen = {}
    for unit in np.flatnonzero(spans.is_common & (is_added | opens_bracket)).tolist():
        text = units.text(starts[unit], stops[unit])
        if is_plain[unit] or _is_note(text) or (is_added[unit] and _has_content(text, stop_words)):
            chosen[unit] = text
    return chosen


def _is_note(text: str) -> bool:
    """(Applause.) and [No text] are an editor's words, even as a whole document."""
    return text.startswith(("[", "(")) and text.rstrip(".").endswith(("]", ")"))


def _has_content(text: str, stop_words: frozenset[str]) -> bool:
    words = [word for word in spaced(text).split() if word not in stop_words]
    # Where words are not spaced, one takes about two characters.
    n_words = sum(len(w) / 2 if w >= "\u3040" else len(w) > 1 and not w.isdigit() for w in words)
    return n_words >= _LEAST_CONTENT_WORDS


def _without_compounds(units: Units, spans: _Spans, is_chosen: Array) -> list[int]:
    """A line or sentence need not be listed if all its pieces are."""
    is_piece = n_within(units.piece_bounds, spans.starts, spans.stops) == 1
    is_listed = is_chosen & (np.bincount(spans.which, is_piece, is_chosen.size) > 0)
    left = np.flatnonzero(units.is_word & ~spans.covering(is_listed))
    n_left = n_within(left, spans.starts[spans.example], spans.stops[spans.example])
    return np.flatnonzero(is_listed | (is_chosen & (n_left > 0))).tolist()


def _passages(units: Units, runs: _Spans, is_pasted: Array, is_listed: Array) -> list[str]:
    """Runs that overlap, joined. A passage is listed only if it has a run that no other has."""
    left = np.flatnonzero(units.is_word & ~is_listed)
    at = np.flatnonzero(is_pasted[runs.which] & (n_within(left, runs.starts, runs.stops) > 0))
    groups = np.split(at, np.flatnonzero(runs.starts[at][1:] >= runs.stops[at][:-1]) + 1)
    is_known, passages = np.zeros_like(is_pasted), []
    for group in sorted(groups, key=len, reverse=True):
        if not is_known[runs.which[group]].all():
            is_known[runs.which[group]] = True
            passages.append(units.text(runs.starts[group[0]], runs.stops[group[-1]]))
    return passages
