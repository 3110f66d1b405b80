"""Segments: consecutive documents as CSR arrays and ids, in a Zarr group."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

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
    start: int
    stop: int


#: Consecutive documents of a corpus, as slices of the segments that hold them.
Span: TypeAlias = Sequence[Slice]
#: A span, and its rows in the corpus.
Numbered: TypeAlias = tuple[Span, range]


def span_length(span: Span) -> int:
    return sum(part.stop - part.start for part in span)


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
    parts = [read_segment(part.segment, n_words)[part.start : part.stop] for part in span]
    return sp.vstack(parts, format="csr")


def read_ids(span: Span) -> Array:
    return read_texts(span, "id")


def read_texts(span: Span, name: str) -> Array:
    return np.concatenate(
        [read_array(part.segment / name)[part.start : part.stop] for part in span]
    )


def read_words(span: Span, positions: Array, n_words: int) -> sp.csr_array:
    """The counts of `n_words` chosen words. `positions` numbers them, with -1 for the others."""
    parts = [_read_chosen(part, positions, n_words) for part in span]
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def _read_chosen(part: Slice, positions: Array, n_words: int) -> sp.csr_array:
    indptr = read_array(part.segment / "indptr")[part.start : part.stop + 1]
    own = slice(indptr[0], indptr[-1])
    columns = positions[read_array(part.segment / "indices")[own]]
    kept = np.flatnonzero(columns >= 0)
    values = read_array(part.segment / "data")[own][kept].astype(np.int64)
    layout = values, columns[kept], np.searchsorted(kept, indptr - indptr[0])
    counts = sp.csr_array(layout, shape=(indptr.size - 1, n_words))
    counts.sort_indices()
    return counts
