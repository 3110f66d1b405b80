"""What every reader makes of a matrix of counts, and the checks on counts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed
from dask_apm.errors import EmptyError, InputError, InputTypeError
from dask_apm.kernels.records import Array

MAX_COUNT = 2**32 - 1
MAX_DOCUMENTS = 10**9
MAX_WORDS = 10**7
_MOST_EMPTY = 10**7
#: About so many entries of a file are sorted at once.
RUN_ENTRIES = 1 << 20


class Piece(NamedTuple):
    """Consecutive documents."""

    rows: range
    counts: Delayed  # checked CSR
    labels: Delayed | None = None  # arrays of text by their names in a segment


class Entries(NamedTuple):
    """Counts in any order. They have been checked, and are numbered from 0."""

    documents: Array
    words: Array
    counts: Array
    n_read: int  # as a file's header counts them
    n_documents: int = 0  # up to the last of these, in a source that states no shape


class Matrix(NamedTuple):
    """A source that is documents × words: in `pieces` where rows come in order, or `entries`."""

    name: str  # for messages
    shape: tuple[int, int] | None  # None where only the entries show it
    pieces: Sequence[Piece] = ()
    entries: Iterable[Callable[[], Entries]] | None = None  # Each parses a part, in a task.
    n_entries: int | None = None  # as a header promises them
    in_memory: bool = False  # Sending it to a cluster would cost more than storing it from here.
    chunk_bytes: int = 0  # of a dense chunk, which cannot be read in parts
    words: Array | None = None
    ids: Array | None = None
    columns: Mapping[str, Sequence[Any]] = {}  # the cells of those to keep, by their headings


def check_matrix(shape: tuple[int, ...], dtype: np.dtype[Any], prefix: str = "") -> None:
    """What can be refused before any value is read. Errors start with `prefix`."""
    if len(shape) != 2:
        raise InputError(f"{prefix}counts must be 2-D (documents × words), got shape {shape}")
    check_dtype(dtype, prefix)
    for size, limit, name in zip(
        shape, (MAX_DOCUMENTS, MAX_WORDS), ("documents", "words"), strict=True
    ):
        if size == 0:
            error = InputError if shape[0] else EmptyError
            raise error(f"{prefix}there are no {name}: the counts have shape {shape}")
        if size > limit:
            raise InputError(f"{prefix}the counts have {size:,} {name}; the limit is {limit:,}")


def check_header(shape: tuple[int, int], n_entries: int, name: str) -> None:
    """What a file says of itself."""
    check_matrix(shape, np.dtype(int), f"{name}: ")
    check_empty(shape[0], n_entries, f"{name}: ")


def check_empty(n_documents: int, n_entries: int, prefix: str) -> None:
    """A few bytes must not set off hours of writing empty documents."""
    if n_documents - n_entries > _MOST_EMPTY:
        raise InputError(
            f"{prefix}the shape claims {n_documents:,} documents for {n_entries:,} counts; the "
            f"limit is {_MOST_EMPTY:,} more documents than counts"
        )


def check_dtype(dtype: np.dtype[Any], prefix: str = "") -> None:
    if dtype.kind not in "biuf":
        raise InputTypeError(f"{prefix}counts must be real numbers, got dtype {dtype}")


def clean_counts(block: Any, corner: tuple[int, int] = (0, 0), prefix: str = "") -> sp.csr_array:
    """Sorted int64 CSR, with duplicate entries summed and zeros dropped.

    Errors give places in the whole matrix, where `block` starts at `corner`.
    """

    def check(rows: Array, columns: Array, values: Array) -> None:
        def place(entry: int) -> str:
            row, column = int(rows[entry]) + corner[0], int(columns[entry]) + corner[1]
            return f"{prefix}the count at row {row}, column {column} (numbered from 0)"

        check_counts(values, place)

    rows, columns, values = _entries(block)
    check(rows, columns, values)
    # Summed after widening: in the input's own type, 200 + 100 could be 44.
    counts = sp.csr_array((values.astype(np.int64), (rows, columns)), shape=block.shape)
    counts.eliminate_zeros()
    if counts.nnz and counts.data.max() > MAX_COUNT:
        check(*_entries(counts))
    return counts


def _entries(block: Any) -> tuple[Array, Array, Array]:
    if sp.issparse(block):
        entries = block.tocoo()
        return entries.row, entries.col, entries.data
    if hasattr(block, "asformat"):  # pydata-sparse
        if block.fill_value != 0:
            raise InputError(f"sparse counts must have fill value 0, got {block.fill_value}")
        entries = block.asformat("coo")
        return entries.coords[0], entries.coords[1], entries.data
    if np.ma.is_masked(block):
        block = block.astype(float).filled(np.nan)
    dense = np.asarray(block)
    rows, columns = np.nonzero(dense)
    return rows, columns, dense[rows, columns]


def first_outside(numbers: Array, least: int, most: int) -> int | None:
    """The position of the first that is not a whole number between these."""
    wide = numbers.astype(np.float64, copy=False)
    bad = np.flatnonzero(~((wide >= least) & (wide <= most) & (wide == np.floor(wide))))
    return int(bad[0]) if bad.size else None


def check_counts(values: Array, place: Callable[[int], str]) -> None:
    if (first := first_outside(values, 0, MAX_COUNT)) is None:
        return
    value = float(values[first])
    if np.isnan(value):
        cause = "NaN; a word that is absent has the count 0"
    elif value < 0:
        cause = f"negative ({value:.15g})"
    elif np.isinf(value):
        cause = "infinite"
    elif value > MAX_COUNT:
        cause = f"{value:.15g}, above the limit of {MAX_COUNT:,}"
    else:
        cause = f"fractional ({value:.15g}); give whole counts, not TF-IDF or frequencies"
    raise InputError(f"{place(first)} is {cause}")
