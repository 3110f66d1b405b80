"""Reading one pinned version of a corpus store."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_apm.corpus.store.ledger import read_field
from dask_apm.corpus.store.metadata import Column
from dask_apm.corpus.store.segments import Numbered, Slice, Span
from dask_apm.engine import row_ranges
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Version

# A tile's rates for one word stay in the first-level cache, and its rows fit in 16 bits.
_TILE_DOCUMENTS = 4096
_TILE_ENTRIES = 1 << 20


def tile_rows(
    n_documents: int, n_entries: int, most_documents: int = _TILE_DOCUMENTS
) -> list[range]:
    step = min(most_documents, _TILE_DOCUMENTS, _TILE_ENTRIES * n_documents // max(1, n_entries))
    return row_ranges(n_documents, max(1, step))


def reading_bytes(tile_entries: float, segment_entries: float, n_words: int) -> int:
    """The most that reading a tile and deriving its predictors take. A segment is read whole."""
    return int(60 * tile_entries + 12 * segment_entries) + 4 * n_words


class Vocabulary(NamedTuple):
    word: Array
    document_frequency: Array
    tokens: Array


@dataclass(frozen=True)
class StoredCorpus:
    version: Version

    @property
    def n_documents(self) -> int:
        return int(self.version.manifest["n_documents"])

    @property
    def n_words(self) -> int:
        return int(self.version.manifest["n_words"])

    @property
    def metadata(self) -> list[Column]:
        return list(self.version.manifest["metadata"])

    @property
    def has_given_ids(self) -> bool:
        return any("ids" in part["rows"] for part in self.version.manifest["ledger"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        found, totals = self.ledger("totals"), np.zeros((2, self.n_words), np.int64)
        totals[:, found[:, 0]] = found[:, 1:].T
        return Vocabulary(self.ledger("word"), *totals)

    def ledger(self, field: str) -> Array:
        return read_field(self.version.root, self.version.manifest["ledger"], field)

    def id_parts(self) -> Iterator[Array]:
        """The ledger's ``ids``, a part at a time."""
        for part in self.version.manifest["ledger"]:
            yield read_field(self.version.root, [part], "ids")

    def by_segment(self, rows: Array) -> list[tuple[Location, int, Array]]:
        """Each segment with some of the sorted `rows`, its first row, and their places in it."""
        groups = np.split(rows, np.searchsorted(rows, self._starts[1:]))
        return [
            (self.version.root / segment["path"], first, own - first)
            for segment, first, own in zip(
                self.version.manifest["segments"], self._starts, groups, strict=False
            )
            if own.size
        ]

    def tiles(self, most_documents: int = _TILE_DOCUMENTS) -> list[Span]:
        return [span for span, _ in self.numbered(most_documents)]

    def numbered(self, most_documents: int = _TILE_DOCUMENTS) -> list[Numbered]:
        """Cut the corpus evenly. The cuts follow from the counts, not from how they arrived."""
        ranges = tile_rows(self.n_documents, self.version.manifest["n_entries"], most_documents)
        return [(self._span(rows), rows) for rows in ranges]

    @property
    def tile_entries(self) -> Array:
        """About how many counts each tile has."""
        totals = np.cumsum([0, *self._segment_entries])
        ranges = tile_rows(self.n_documents, self.version.manifest["n_entries"])
        return np.diff(np.interp([0, *(rows.stop for rows in ranges)], self._starts, totals))

    @property
    def reading_bytes(self) -> int:
        return reading_bytes(self.tile_entries.max(), max(self._segment_entries), self.n_words)

    @property
    def _segment_entries(self) -> list[int]:
        return [segment["n_entries"] for segment in self.version.manifest["segments"]]

    @cached_property
    def _starts(self) -> list[int]:
        sizes = (segment["n_documents"] for segment in self.version.manifest["segments"])
        return list(itertools.accumulate(sizes, initial=0))

    def _span(self, rows: range) -> Span:
        starts, segments = self._starts, self.version.manifest["segments"]
        first, last = bisect.bisect(starts, rows.start) - 1, bisect.bisect_left(starts, rows.stop)
        return [
            Slice(
                self.version.root / segments[i]["path"],
                max(rows.start, starts[i]) - starts[i],
                min(rows.stop, starts[i + 1]) - starts[i],
            )
            for i in range(first, last)
        ]
