"""Checking counts, and bringing any in-memory matrix to one canonical CSR form."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array

MAX_COUNT = 2**32 - 1
MAX_DOCUMENTS = 10**9
MAX_WORDS = 10**7


def check_matrix(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """What can be refused before any value is read."""
    if len(shape) != 2:
        raise InputError(f"counts must be 2-D (documents × words), got shape {shape}")
    check_dtype(dtype)
    for size, limit, name in zip(
        shape, (MAX_DOCUMENTS, MAX_WORDS), ("documents", "words"), strict=True
    ):
        if size == 0:
            raise InputError(f"there are no {name}: the counts have shape {shape}")
        if size > limit:
            raise InputError(f"the counts have {size:,} {name}; the limit is {limit:,}")


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        raise InputTypeError(f"counts must be real numbers, got dtype {dtype}")


def clean_counts(block: Any, corner: tuple[int, int] = (0, 0), origin: int = 0) -> sp.csr_array:
    """Sorted int64 CSR, with duplicate entries summed and zeros dropped.

    Errors give places in the whole matrix, where `block` starts at `corner`, and number its
    first row and column `origin`.
    """
    rows, columns, values = _entries(block)
    _check_values(rows, columns, values, corner, origin)
    # Summed after widening: in the input's own type, 200 + 100 could be 44.
    counts = sp.csr_array((values.astype(np.int64), (rows, columns)), shape=block.shape)
    counts.eliminate_zeros()
    if counts.nnz and counts.data.max() > MAX_COUNT:
        _check_values(*_entries(counts), corner, origin)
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


def _check_values(
    rows: Array, columns: Array, values: Array, corner: tuple[int, int], origin: int
) -> None:
    wide = values.astype(np.float64, copy=False)
    bad = np.flatnonzero(~((wide >= 0) & (wide <= MAX_COUNT) & (wide == np.floor(wide))))
    if not bad.size:
        return
    first = bad[np.lexsort((columns[bad], rows[bad]))[0]]
    value = values[first]
    if np.isnan(value):
        cause = "NaN; a word that is absent has the count 0"
    elif value < 0:
        cause = f"negative ({value:.15g})"
    elif np.isinf(value):
        cause = "infinite"
    elif value > MAX_COUNT:
        cause = f"{value:.15g}, above the limit of {MAX_COUNT:,}"
    else:
        cause = f"fractional ({value}); give whole counts, not TF-IDF or frequencies"
    row, column = int(rows[first]) + corner[0] + origin, int(columns[first]) + corner[1] + origin
    raise InputError(f"the count at row {row}, column {column} (numbered from {origin}) is {cause}")
