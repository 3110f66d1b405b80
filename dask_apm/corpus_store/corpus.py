"""Reading one pinned version of a corpus store."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus_store.ledger import merged, read_field, rows_of
from dask_apm.corpus_store.metadata import Column, source_array
from dask_apm.corpus_store.segments import Numbered, Slice, Span
from dask_apm.engine import row_ranges
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Version

# A tile's rates for one word stay in the first-level cache, and its rows fit in 16 bits.
TILE_DOCUMENTS = 4096
_TILE_ENTRIES = 1 << 20


def tile_rows(
    n_documents: int, n_entries: int, most_documents: int = TILE_DOCUMENTS
) -> list[range]:
    step = min(most_documents, TILE_DOCUMENTS, _TILE_ENTRIES * n_documents // max(1, n_entries))
    return row_ranges(n_documents, max(1, step)) or [range(0)]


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
    def text_arrays(self) -> list[str]:
        """The names of those that every segment has."""
        previews = ["preview"] * bool(self.version.manifest["preview"])
        return ["id", *previews, *(column["array"] for column in self.metadata)]

    @property
    def source_array(self) -> str | None:
        return source_array(self.metadata)

    @property
    def cluster_column(self) -> str | None:
        return self.version.manifest["cluster_column"]

    @cached_property
    def segments(self) -> list[Location]:
        return [self.version.root / facts["path"] for facts in self._facts]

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
        """The ledger's ``ids``, a part at a time. Those of removed documents stay in it."""
        for part in self.version.manifest["ledger"]:
            yield read_field(self.version.root, [part], "ids")

    @cached_property
    def fingerprints(self) -> Array:
        """The ledger's, of the documents that are still there and as they now are."""
        prints = self.ledger("fingerprints")
        newest_first = prints[rows_of(prints[:, 1], self.gaps) >= 0][::-1]
        return newest_first[np.unique(newest_first[:, 1], return_index=True)[1]]

    @cached_property
    def gaps(self) -> Array:
        return merged(self.ledger("gaps"))

    def span_of(self, rows: Array) -> Span:
        pairs = zip(self.starts, self._facts, strict=False)
        chosen = {first: facts["rows"] for first, facts in pairs if "rows" in facts}
        return [
            Slice(segment, chosen[first][places] if first in chosen else places)
            for segment, first, places in self.by_segment(rows)
        ]

    def by_segment(self, rows: Array) -> list[tuple[Location, int, Array]]:
        """Each segment with some of the sorted `rows`, its first row, and their places in it."""
        groups = np.split(rows, np.searchsorted(rows, self.starts[1:]))
        return [
            (segment, first, places - first)
            for segment, first, places in zip(self.segments, self.starts, groups, strict=False)
            if places.size
        ]

    def tiles(self, most_documents: int = TILE_DOCUMENTS) -> list[Span]:
        return [span for span, _ in self.numbered(most_documents)]

    def numbered(self, most_documents: int = TILE_DOCUMENTS) -> list[Numbered]:
        """Cut the corpus evenly. The cuts follow from the counts, not from how they arrived."""
        ranges = tile_rows(self.n_documents, self.version.manifest["n_entries"], most_documents)
        return [(self._span(rows), rows) for rows in ranges]

    @property
    def tile_entries(self) -> Array:
        """About how many counts each tile has."""
        sizes = [facts.get("n_chosen_entries", facts["n_entries"]) for facts in self._facts]
        totals = np.cumsum([0, *sizes])
        ranges = tile_rows(self.n_documents, self.version.manifest["n_entries"])
        return np.diff(np.interp([0, *(rows.stop for rows in ranges)], self.starts, totals))

    @property
    def reading_bytes(self) -> int:
        largest = max(facts["n_entries"] for facts in self._facts)
        return reading_bytes(self.tile_entries.max(), largest, self.n_words)

    @cached_property
    def starts(self) -> list[int]:
        """The first row of each segment, and the number of documents."""
        sizes = (facts["n_documents"] for facts in self._facts)
        return list(itertools.accumulate(sizes, initial=0))

    @property
    def _facts(self) -> list[dict[str, Any]]:
        """Of each segment. In a selection they also have the chosen `rows`."""
        return self.version.manifest["segments"]

    def _span(self, rows: range) -> Span:
        starts, segments = self.starts, self._facts
        first = min(bisect.bisect(starts, rows.start), len(segments)) - 1
        span = []
        for i in range(first, max(first + 1, bisect.bisect_left(starts, rows.stop))):
            held = segments[i].get("rows", range(segments[i]["n_documents"]))
            places = held[max(rows.start - starts[i], 0) : rows.stop - starts[i]]
            span.append(Slice(self.segments[i], places))
        return span
