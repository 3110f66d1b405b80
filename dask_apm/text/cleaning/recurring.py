"""Finding the lines, sentences and passages that recur across the documents of a sample.

A disclaimer or a signature is the same whatever the document says, and is boilerplate. But an
inspector or a doctor picks stock sentences from a list, and which ones were picked is what the
document says. So the entries of such forms are found too, and spared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.boilerplate import Units
from dask_apm.text.cleaning.streams import (
    covered,
    document_frequencies,
    first_in_document,
    n_within,
)
from dask_apm.text.tokenizer import spaced

#: In fewer documents, nothing is learnt. A fit leaves out words that are as rare, too.
LEAST_DOCUMENTS = 5
# People repeat "Don't waste your time" without copying it, but seldom a sentence with four words
# that are no stop words, and seldom in one of every twenty documents.
_LEAST_CONTENT_WORDS = 4
_WIDESPREAD = 0.05
# What is this often all that a document says is an answer, and was not added to one.
_ANSWER_SHARE = 0.1
_COMMON = 25  # documents, which is more than most threads have

_NEARLY_ALL = 0.9
# A form has at least so many choices, is behind this share of the documents, and gives them this
# share of their words.
_LEAST_CHOICES, _SHARE_OF_DOCUMENTS, _SHARE_OF_WORDS = 3, 0.1, 0.25
# A slot that most documents fill is one however short it is, and wherever it stands.
_MOST = 0.5
_LONG_TEXT = 50  # times its title
_LONGEST_LABEL, _LONGEST_VALUE, _SHORT_LINE = 6, 8, 3  # words


class _Occurrences(NamedTuple):
    """Where some recurring wordings stand, in order."""

    starts: Array
    stops: Array
    which: Array
    n_wordings: int


def recurring_lines(units: Units, copies: Array, stop_words: frozenset[str]) -> list[str]:
    """`copies` says how often each of the documents was met."""
    chunks = units.chunks
    is_distinct = ~pd.Series(units.document_hashes()).duplicated().to_numpy()
    spans = _Spans(units, *units.spans, copies)
    runs = _Spans(units, *units.runs(stop_words), copies)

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
    is_entry = _form_entries(units, [spans.places(is_chosen), runs.places(is_pasted)], in_note)
    is_chosen, is_pasted = is_chosen & ~is_entry[0], is_pasted & ~is_entry[1]
    lines = [chosen[unit] for unit in _without_compounds(units, spans, is_chosen)]
    passages = _passages(units, runs, is_pasted, spans.covering(is_chosen))
    return lines + passages + _sign_offs(units, is_distinct)


def _sign_offs(units: Units, is_distinct: Array) -> list[str]:
    """A name that closes most documents and is seldom anywhere else, as an agency's does."""
    lasts, hashes = units.closings[0], units.chunk_hashes[units.chunks.ids]
    lasts = lasts[is_distinct[units.chunks.rows(lasts)]]
    _, firsts, n_closed = np.unique(hashes[lasts], return_index=True, return_counts=True)
    # Where another word closes many too, they are answers to a closing question.
    if np.count_nonzero(n_closed >= max(LEAST_DOCUMENTS, _ANSWER_SHARE * lasts.size)) != 1:
        return []
    last, n_most = lasts[firsts[n_closed.argmax()]], n_closed.max()
    n_uses = np.count_nonzero(
        hashes[np.repeat(is_distinct, np.diff(units.chunks.starts))] == hashes[last]
    )
    is_sign_off = n_most >= max(_COMMON, _MOST * lasts.size, _MOST * n_uses)
    text = units.text(last, last + 1)
    return [text] if is_sign_off and text[0].isupper() and len(text) > 2 else []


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
        n_alone = self.n_documents(says_no_more[self.rows])
        return n_alone >= np.maximum(2, _ANSWER_SHARE * self.total)

    def places(self, is_wanted: Array) -> _Occurrences:
        at = (is_wanted & self.is_common)[self.which]
        return _Occurrences(self.starts[at], self.stops[at], self.which[at], self.total.size)

    def covering(self, is_wanted: Array) -> Array:
        return covered(*self.places(is_wanted)[:2], self._size)


def _chosen_units(
    units: Units, spans: _Spans, is_added: Array, copies: Array, stop_words: frozenset[str]
) -> dict[int, str]:
    starts, stops = spans.starts[spans.example], spans.stops[spans.example]
    is_whole = units.is_whole_line(spans.starts, spans.stops)
    as_lines = spans.n_documents(copies[spans.rows] * is_whole)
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


def _form_entries(units: Units, kinds: Sequence[_Occurrences], in_note: Array) -> list[Array]:
    """For each of the `kinds`, which of its wordings are entries, or hold part of one."""
    firsts = np.cumsum([0, *(kind.n_wordings for kind in kinds)])
    renumbered = [
        (*kind[:2], kind.which + first) for kind, first in zip(kinds, firsts, strict=False)
    ]
    starts, stops, which = map(np.concatenate, zip(*renumbered, strict=True))
    places = pd.DataFrame({"start": starts, "stop": stops, "which": which}).sort_values("start")
    places["row"] = units.chunks.rows(places.start.to_numpy())
    places["n_documents"] = places.groupby("which").row.transform("nunique")

    # A form's questions, and whatever nearly all documents have, tell none from another.
    is_everywhere = places.n_documents >= _NEARLY_ALL * units.chunks.n_documents
    is_frame = in_note | units.in_question | _mask(units, places[is_everywhere])
    is_telling = units.is_word & ~is_frame
    telling = places[_n_within(is_telling, places) > 0]
    is_signature = _is_signature(units, telling, _mask(units, places))
    # What a thread quotes again and again recurs too, and may well be most of each reply.
    is_quoted = telling.row.isin(units.quoting).to_numpy()
    entries = [
        _choices(units, telling[~is_signature & ~is_quoted], is_telling),
        _fillings(units, telling[~is_quoted]),
        telling[_is_value(units, telling, is_signature)],
    ]
    in_entry = _mask(units, pd.concat(entries))

    holds_entry = _n_within(in_entry & is_telling, places) > 0
    n_holding = np.bincount(places.which, holds_entry, firsts[-1])
    return np.split(2 * n_holding > np.bincount(which, minlength=firsts[-1]), firsts[1:-1])


def _choices(units: Units, places: pd.DataFrame, is_telling: Array) -> pd.DataFrame:
    """Those that make up much of their documents, if there are several to choose from."""
    bounds = units.chunks.starts[:-1]
    n_stock = np.add.reduceat(is_telling & _mask(units, places), bounds, dtype=np.int64)
    shares = n_stock / np.maximum(np.add.reduceat(is_telling, bounds, dtype=np.int64), 1)
    means = places.assign(share=shares[places.row]).groupby("which").share.transform("mean")
    places = places[means >= _SHARE_OF_WORDS]
    return places if _offers_choice(units, places, _SHARE_OF_DOCUMENTS) else places[:0]


def _fillings(units: Units, places: pd.DataFrame) -> pd.DataFrame:
    """Pieces that begin alike and go on in several ways, like "She was found to have asthma"."""
    words, bounds = np.flatnonzero(units.is_word), units.piece_bounds
    is_piece = places.stop <= bounds[np.searchsorted(bounds, places.start, "right")]
    # One sentence that is wrapped at several widths also goes on in several ways.
    n_longer = places.n_documents.where(~is_piece, 0).groupby(places.start).transform("max")
    # So does the title of a series of long texts.
    firsts, ends = (units.chunks.starts[places.row + step] for step in (0, 1))
    is_title = (places.start == firsts) & (
        ends - firsts > _LONG_TEXT * (places.stop - places.start)
    )
    places = places[is_piece & ~is_title & (places.n_documents >= n_longer)]
    openings = units.chunk_hashes[units.chunks.ids[words[np.searchsorted(words, places.start)]]]
    is_common = places.groupby(openings).row.transform("size") >= _MOST * units.chunks.n_documents
    slots = places[is_common].groupby(openings[is_common])
    filled = [slot for _, slot in slots if _offers_choice(units, slot, _MOST)]
    return pd.concat([places[:0], *filled])


def _offers_choice(units: Units, places: pd.DataFrame, share_of_documents: float) -> bool:
    # The sentences of one long notice always come together, and so count as one choice.
    commonest = places.sort_values(["n_documents", "which"]).groupby("row").which.last()
    is_common = commonest.size >= share_of_documents * units.chunks.n_documents
    return bool(is_common and commonest.nunique() >= _LEAST_CHOICES)


def _is_signature(units: Units, places: pd.DataFrame, recurs: Array) -> Array:
    """Whether each is mostly in the recurring lines that close a document, and in the same ones.

    A short line, such as a firm's name or a greeting, may close documents in any company.
    """
    chunks, lines = units.chunks, units.line_bounds
    fresh = np.where(units.is_word & ~recurs, np.arange(recurs.size), -1)
    lasts = np.maximum.reduceat(fresh, chunks.starts[:-1])
    closings = np.where(lasts < 0, chunks.starts[1:], lines[np.searchsorted(lines, lasts, "right")])
    codes = pd.factorize(units.hashes(closings, chunks.starts[1:]))[0]
    found = places.assign(closing=codes[places.row], closes=places.start >= closings[places.row])
    n_alike = found.groupby(["which", "closing"]).closes.transform("sum")
    is_short = units.n_words(places.start.to_numpy(), places.stop.to_numpy()) <= _SHORT_LINE
    found["n_closing"] = n_alike.where(~is_short, found.groupby("which").closes.transform("sum"))
    by_wording = found.groupby("which").n_closing
    return (2 * by_wording.transform("max") > by_wording.transform("size")).to_numpy()


def _is_value(units: Units, places: pd.DataFrame, is_signature: Array) -> Array:
    """Whether each is like "Diagnosis: asthma", where other documents have another diagnosis."""
    chunks, bounds = units.chunks, units.piece_bounds
    is_label, starts = chunks.matches("[:：][*_]*$")[chunks.ids], bounds[:-1]
    colons = np.append(np.flatnonzero(is_label), is_label.size)
    stops = colons[np.searchsorted(colons, starts)] + 1
    labelled = np.flatnonzero(stops <= np.minimum(starts + _LONGEST_LABEL, bounds[1:]))
    labels = pd.factorize(units.hashes(starts[labelled], stops[labelled]))[0]
    n_labelled = np.full(starts.size, np.nan)
    n_labelled[units.n_words(starts, bounds[1:]) == 0] = 0
    n_labelled[labelled] = document_frequencies(labels, chunks.rows(starts[labelled]))[labels]
    # A label that is alone in its line heads the lines below it, up to a blank one.
    heads = np.where(np.isnan(n_labelled), np.nan, 0)
    alone = labelled[units.n_words(stops[labelled], bounds[labelled + 1]) == 0]
    heads[alone] = n_labelled[alone]
    by_piece = pd.Series(n_labelled, starts).fillna(pd.Series(heads, starts).ffill()).fillna(0)

    n_found = by_piece.reindex(places.start, fill_value=0).to_numpy()
    n_words = _n_within(units.is_word & ~is_label, places)
    varies = (places.n_documents.to_numpy() < _NEARLY_ALL * n_found) & (n_words > 0)
    least = np.where(is_signature, _MOST, _SHARE_OF_DOCUMENTS) * chunks.n_documents
    return varies & (n_found >= least) & ~(is_signature & (n_words > _LONGEST_VALUE))


def _mask(units: Units, places: pd.DataFrame) -> Array:
    return covered(places.start.to_numpy(), places.stop.to_numpy(), units.chunks.ids.size)


def _n_within(mask: Array, places: pd.DataFrame) -> Array:
    return n_within(np.flatnonzero(mask), places.start.to_numpy(), places.stop.to_numpy())
