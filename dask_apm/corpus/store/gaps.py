"""Documents' numbers and their rows.

A document is numbered as it arrives, and keeps its number for good. Removals leave gaps, each a
first number and a stop, and a document's row is its number less the gaps before it.
"""

import numpy as np

from dask_apm.kernels.records import Array


def gaps_of(numbers: Array) -> Array:
    return merged(np.column_stack([numbers, numbers + 1]).astype(np.int64))


def merged(gaps: Array) -> Array:
    """In order, and with those that touch as one."""
    edges, n_times = np.unique(gaps, return_counts=True)
    return edges[n_times == 1].reshape(-1, 2)


def rows_of(numbers: Array, gaps: Array) -> Array:
    """-1 for a document that was removed."""
    numbers = numbers.astype(np.int64)
    n_passed = np.searchsorted(gaps[:, 0], numbers, "right")
    is_removed = numbers < np.append(0, gaps[:, 1])[n_passed]
    return np.where(is_removed, -1, numbers - _n_missing(gaps)[n_passed])


def numbers_of(rows: Array, gaps: Array) -> Array:
    n_missing = _n_missing(gaps)
    return rows + n_missing[np.searchsorted(gaps[:, 0] - n_missing[:-1], rows, "right")]


def _n_missing(gaps: Array) -> Array:
    """Before each gap, and after the last."""
    return np.append(0, np.cumsum(gaps[:, 1] - gaps[:, 0]))
