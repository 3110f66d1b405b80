"""Telling what was entered in a form from what was added to a text. Both recur.

An inspector or a doctor picks stock sentences from a list, and which ones were picked is what the
document says. A disclaimer or a signature is the same whatever the document says.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.cleaning.streams import covered, document_frequencies
from dask_apm.corpus.cleaning.units import Units
from dask_apm.kernels.records import Array

_NEARLY_ALL = 0.9
# A form has at least so many choices, is behind this share of the documents, and gives them this
# share of their words.
_LEAST_CHOICES, _SHARE_OF_DOCUMENTS, _SHARE_OF_WORDS = 3, 0.1, 0.25
_LONGEST_LABEL = 3  # words


class Occurrences(NamedTuple):
    """Where some recurring wordings stand, in order."""

    starts: Array
    stops: Array
    which: Array
    n_wordings: int


def form_entries(units: Units, kinds: Sequence[Occurrences], in_note: Array) -> list[Array]:
    """For each of the `kinds`, which of its wordings are entries, or hold part of one."""
    firsts = np.cumsum([0, *(own.n_wordings for own in kinds)])
    each = [(*own[:2], own.which + first) for own, first in zip(kinds, firsts, strict=False)]
    starts, stops, which = map(np.concatenate, zip(*each, strict=True))
    places = pd.DataFrame({"start": starts, "stop": stops, "which": which}).sort_values("start")
    places["row"] = units.chunks.rows(places.start.to_numpy())
    places["n_documents"] = places.groupby("which").row.transform("nunique")

    # A form's questions, and whatever nearly all documents have, tell none from another.
    is_everywhere = places.n_documents >= _NEARLY_ALL * units.chunks.n_documents
    is_telling = units.is_word & ~(
        in_note | units.in_question | _mask(units, places[is_everywhere])
    )
    # What a thread quotes again and again recurs too, and may well be most of each reply.
    own = places[(_n_within(is_telling, places) > 0) & ~places.row.isin(units.quoting)]
    unsigned = own[~_is_signature(units, own, _mask(units, places))]
    in_entry = _mask(units, _choices(units, unsigned, is_telling))
    in_entry |= _mask(units, own[_is_value(units, own)])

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
    # The sentences of one long notice always come together, and so count as one choice.
    commonest = places.sort_values(["n_documents", "which"]).groupby("row").which.last()
    is_common = commonest.size >= _SHARE_OF_DOCUMENTS * units.chunks.n_documents
    return places if is_common and commonest.nunique() >= _LEAST_CHOICES else places[:0]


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
    is_short = units.n_words(places.start.to_numpy(), places.stop.to_numpy()) <= _LONGEST_LABEL
    found["n_closing"] = n_alike.where(~is_short, found.groupby("which").closes.transform("sum"))
    by_wording = found.groupby("which").n_closing
    return (2 * by_wording.transform("max") > by_wording.transform("size")).to_numpy()


def _is_value(units: Units, places: pd.DataFrame) -> Array:
    """Whether each is like "Diagnosis: asthma", where other documents have another diagnosis."""
    chunks, starts = units.chunks, units.piece_bounds[:-1]
    is_label = chunks.matches("[:：]$")[chunks.ids]
    colons = np.append(np.flatnonzero(is_label), is_label.size)
    stops = colons[np.searchsorted(colons, starts)] + 1
    has_label = stops <= np.minimum(starts + _LONGEST_LABEL, units.piece_bounds[1:])
    starts, labels = (
        starts[has_label],
        pd.factorize(units.hashes(starts[has_label], stops[has_label]))[0],
    )
    n_labelled = pd.Series(document_frequencies(labels, chunks.rows(starts))[labels], starts)
    n_found = n_labelled.reindex(places.start, fill_value=0).to_numpy()
    varies = places.n_documents.to_numpy() < _NEARLY_ALL * n_found
    has_value = _n_within(units.is_word & ~is_label, places) > 0
    return varies & has_value & (n_found >= _SHARE_OF_DOCUMENTS * chunks.n_documents)


def _mask(units: Units, places: pd.DataFrame) -> Array:
    return covered(places.start.to_numpy(), places.stop.to_numpy(), units.chunks.ids.size)


def _n_within(mask: Array, places: pd.DataFrame) -> Array:
    before = np.append(0, np.cumsum(mask))
    return before[places.stop] - before[places.start]
