"""Segments: consecutive documents as CSR arrays and ids, in a Zarr group."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location

# A segment is read whole, so these bound the memory of every reader.
SEGMENT_DOCUMENTS = 4096
SEGMENT_ENTRIES = 1 << 21


class Slice(NamedTuple):
    segment: Location
    rows: range | Array  # in order

    def of(self, by_row: Any) -> Any:
        rows = self.rows
        return by_row[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]


#: Consecutive documents of a corpus or a selection, as slices of the segments that hold them.
Span: TypeAlias = Sequence[Slice]
#: A span, and its rows in the corpus.
Numbered: TypeAlias = tuple[Span, range]


def span_length(span: Span) -> int:
    return sum(len(part.rows) for part in span)


def write_counts(segment: Location, counts: sp.csr_array, **more: Array) -> None:
    arrays = {
        "indptr": counts.indptr.astype(np.int64),
        "indices": counts.indices.astype(np.uint32),
        "data": counts.data.astype(np.uint32),
    }
    write_arrays(segment, arrays | more)


def read_segment(segment: Location, n_words: int) -> sp.csr_array:
    data, indices, indptr = read_arrays(segment, "data", "indices", "indptr")
    return sp.csr_array((data.astype(np.int64), indices, indptr), shape=(indptr.size - 1, n_words))


def read_span(span: Span, n_words: int) -> sp.csr_array:
    parts = [part.of(read_segment(part.segment, n_words)) for part in span]
    return sp.vstack(parts, format="csr")


def read_ids(span: Span) -> Array:
    return read_texts(span, "id")


def read_texts(span: Span, name: str) -> Array:
    return np.concatenate([part.of(read_array(part.segment / name)) for part in span])


def read_words(span: Span, positions: Array, n_words: int) -> sp.csr_array:
    """The counts of `n_words` chosen words. `positions` numbers them, with -1 for the others."""
    parts = [_read_chosen(part, positions, n_words) for part in span]
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def _read_chosen(part: Slice, positions: Array, n_words: int) -> sp.csr_array:
    rows = part.rows
    first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    indptr = read_array(part.segment / "indptr")[first : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    columns = positions[read_array(part.segment / "indices")[entries]]
    kept = np.flatnonzero(columns >= 0)
    values = read_array(part.segment / "data")[entries][kept].astype(np.int64)
    layout = values, columns[kept], np.searchsorted(kept, indptr - indptr[0])
    counts = sp.csr_array(layout, shape=(indptr.size - 1, n_words))
    counts.sort_indices()
    return counts if isinstance(rows, range) else counts[rows - first]


def renumbered(counts: sp.csr_array, numbers: Array, n_words: int | None = None) -> sp.csr_array:
    """`numbers` gives the new id of each word."""
    layout = counts.data, numbers[counts.indices], counts.indptr
    width = numbers.max(initial=0) + 1 if n_words is None else n_words
    return sp.csr_array(layout, (counts.shape[0], width)).sorted_indices()
