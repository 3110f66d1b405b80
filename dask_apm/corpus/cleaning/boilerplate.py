"""Dropping boilerplate: listed lines and sentences, signatures and copyright notices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_apm.corpus.cleaning.streams import SIGNATURE, Stream, chunks_of, covered
from dask_apm.corpus.cleaning.units import Units
from dask_apm.corpus.text.markup import as_arrow
from dask_apm.kernels.records import Array

#: Too short to be told from what people say, or a whole document, as a common answer is.
STOCK_LINES = (
    *("All rights reserved.", "Tous droits réservés.", "Alle Rechte vorbehalten."),
    *("Todos los derechos reservados.", "[deleted]", "[removed]", "[No abstract available]"),
    *(
        "No abstract available.",
        "No abstract is available.",
        "No abstract.",
        "Abstract unavailable.",
    ),
    *("Abstract not available.", "No summary available.", "No description available."),
    *("No abstract provided.", "No description provided."),
)
_NOTICE_CHUNKS = 30
_YEAR = r"^(?:19|20)\d\d\b"


def line_hashes(lines: Sequence[str], stop_words: frozenset[str]) -> list[list[int]]:
    """For each line, the hash of its whole wording and then those of its runs."""
    units = Units(chunks_of(as_arrow(lines)))
    starts, stops = units.runs(stop_words)
    runs = np.split(units.hashes(starts, stops), np.searchsorted(starts, units.chunks.starts[1:]))
    wholes = units.document_hashes().tolist()
    return [[whole, *own.tolist()] for whole, own in zip(wholes, runs, strict=False)]


class ListedLines:
    """Each is found as a unit with its whole wording, and by any of its runs."""

    def __init__(self, hashes: list[list[int]], stop_words: frozenset[str]) -> None:
        # Where one line is a run of another, a match counts for the first.
        owners = {run: n for n in reversed(range(len(hashes))) for run in hashes[n][1:]}
        self._has_runs, self._stop_words = bool(owners), stop_words
        owners |= {own[0]: n for n, own in enumerate(hashes)}
        self._hashes = pd.Index(np.array(list(owners), np.uint64))
        self._owners = np.array(list(owners.values()), np.int64)

    def spans(self, units: Units) -> tuple[Array, Array, Array]:
        """Their starts and stops, and which line each is."""
        kinds = [units.spans, *([units.runs(self._stop_words)] if self._has_runs else [])]
        starts, stops = map(np.concatenate, zip(*kinds, strict=True))
        found = self._hashes.get_indexer(units.hashes(starts, stops))
        at = np.flatnonzero(found >= 0)
        return starts[at], stops[at], self._owners[found[at]]


def signature_spans(units: Units) -> tuple[Array, Array]:
    starts = np.flatnonzero(units.chunks.having(SIGNATURE))
    return starts, units.chunks.starts[units.chunks.rows(starts) + 1] - 2


def title_spans(units: Units, common_words: Array) -> tuple[Array, Array]:
    """The rare words of replies' subjects. `common_words` are the hashes of the others.

    A program copies a subject into every reply, which ties its rare words together more firmly than
    any meaning does. Its common words still say what the reply is about.
    """
    is_common = np.isin(units.chunk_hashes, common_words)
    at = np.flatnonzero(units.in_reply_subject & ~units.is_newline)
    at = at[~is_common[units.chunks.ids[at]]]
    return at, at + 1


def notice_spans(units: Units) -> tuple[Array, Array]:
    """From a sign of copyright to the end of its sentence or line."""
    chunks, ids = units.chunks, units.chunks.ids
    starts = np.flatnonzero(chunks.matches(r"(?i)^[(\[]?(?:©|copyright\b|\(c\))")[ids])
    own, after = ids[starts], ids[starts + 1]
    piece = np.searchsorted(units.piece_bounds, starts, "right")
    opens = units.piece_bounds[piece - 1] == starts
    is_dated = chunks.matches(_YEAR)[after] & ~chunks.matches(r"[.,;]$")[own]
    # Without an owner's name, "Copyright 2019" may open any sentence, and "(c) 2000" any clause.
    is_named = chunks.matches(r"^(?:[^\p{Ll}]|by$|the$)")[ids[starts + 2]]
    is_dated &= is_named | chunks.matches("©")[own]
    in_lists = chunks.rows(np.flatnonzero(chunks.matches(r"^\(?[bB]\)")[ids]))
    is_dated &= ~(chunks.matches(r"(?i)^\(c\)")[own] & np.isin(chunks.rows(starts), in_lists))
    is_dated |= chunks.matches(r"©(?:19|20)\d\d")[own]
    is_notice = is_dated | chunks.matches(r"(?i)^(?:©|\(c\))")[after]
    is_notice |= opens & chunks.matches("©")[own]
    starts, stops = starts[is_notice], units.piece_bounds[piece[is_notice]]
    # Before an abstract, a notice often has no full stop. It then ends with its capitals.
    small = np.append(np.flatnonzero(chunks.matches(r"^\p{Ll}")[ids]), ids.size)
    capitals_end = np.minimum(stops, small[np.searchsorted(small, starts, "right")])
    leads = np.isin(starts, chunks.starts) & (stops - capitals_end > 3)
    stops = np.where(leads | (stops - starts > _NOTICE_CHUNKS), capitals_end, stops)
    return starts, np.minimum(stops, starts + _NOTICE_CHUNKS)


def without_spans(units: Units, starts: Array, stops: Array) -> Stream:
    """A line that goes whole takes its newline with it, and so parts no paragraph."""
    dropped, bounds = covered(starts, stops, units.chunks.ids.size), units.line_bounds
    dropped[bounds[1:] - 1] = dropped[bounds[:-1]] & dropped[bounds[1:] - 2] & (np.diff(bounds) > 1)
    return units.chunks.with_gaps(dropped)
