"""Telling what was entered in a form from what was added to a text. Both recur.

An inspector or a doctor picks stock sentences from a list, and which ones were picked is what the
document says. A disclaimer or a signature is the same whatever the document says.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.cleaning.streams import covered, document_frequencies, n_within
from dask_apm.corpus.cleaning.units import Units
from dask_apm.kernels.records import Array

_NEARLY_ALL = 0.9
# A form has at least so many choices, is behind this share of the documents, and gives them this
# share of their words.
_LEAST_CHOICES, _SHARE_OF_DOCUMENTS, _SHARE_OF_WORDS = 3, 0.1, 0.25
# A slot that most documents fill is one however short it is, and wherever it stands.
_MOST = 0.5
_LONG_TEXT = 50  # times its title
_LONGEST_LABEL, _LONGEST_VALUE, _SHORT_LINE = 6, 8, 3  # words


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
    own = places[_n_within(is_telling, places) > 0]
    is_signature = _is_signature(units, own, _mask(units, places))
    # What a thread quotes again and again recurs too, and may well be most of each reply.
    is_quoted = own.row.isin(units.quoting).to_numpy()
    entries = [
        _choices(units, own[~is_signature & ~is_quoted], is_telling),
        _fillings(units, own[~is_quoted]),
        own[_is_value(units, own, is_signature)],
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
    return pd.concat([places[:0], *(own for _, own in slots if _offers_choice(units, own, _MOST))])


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
