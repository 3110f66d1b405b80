"""Building, selecting and joining working sets."""

from collections.abc import Sequence

import numpy as np

from dask_apm.kernels.records import Array, Candidates, WorkingSet, row_numbers


def without_edges(nodes: Array) -> WorkingSet:
    """Every word's regression with only its nodes, given by node and word."""
    n_nodes, n_words = nodes.shape
    return WorkingSet(
        np.arange(n_words),
        np.arange(n_words + 1) * n_nodes,
        np.tile(np.arange(n_nodes, dtype=np.uint32), n_words),
        nodes.T.flatten(),
    )


def positions(working: WorkingSet | Candidates, rows: Array) -> Array:
    """Where the entries of `rows` stand, row after row."""
    sizes = np.diff(working.indptr)[rows]
    shifts = working.indptr[rows] - np.cumsum(sizes) + sizes
    return np.repeat(shifts, sizes) + np.arange(sizes.sum())


def take(working: WorkingSet, rows: Array) -> WorkingSet:
    at = positions(working, rows)
    indptr = indptr_of(np.diff(working.indptr)[rows])
    return WorkingSet(working.words[rows], indptr, working.features[at], working.values[at])


def of_words(working: WorkingSet, words: Array) -> WorkingSet:
    """`working` is ordered by word, and has them all."""
    return take(working, np.searchsorted(working.words, words))


def select(working: WorkingSet, mask: Array) -> WorkingSet:
    return take(working, np.flatnonzero(mask))


def join(parts: Sequence[WorkingSet]) -> WorkingSet:
    """All the rows of `parts`, ordered by word."""
    joined = WorkingSet(
        np.concatenate([part.words for part in parts]),
        indptr_of(np.concatenate([np.diff(part.indptr) for part in parts])),
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.values for part in parts]),
    )
    return take(joined, np.argsort(joined.words))


def extend(
    working: WorkingSet, rows: Array, features: Array, values: Array | float = 0.0
) -> WorkingSet:
    """Add `features` to `rows`."""
    rows = np.concatenate([row_numbers(working), rows])
    values = np.concatenate([working.values, np.broadcast_to(values, features.size)])
    features = np.concatenate([working.features, features.astype(np.uint32)])
    order = np.argsort(rows << 32 | features, kind="stable")
    return WorkingSet(working.words, indptr_of(np.bincount(rows)), features[order], values[order])


def drop_zeros(working: WorkingSet, is_edge: Array) -> WorkingSet:
    keep = (working.values != 0) | ~is_edge
    indptr = indptr_of(np.bincount(row_numbers(working)[keep]))
    return WorkingSet(working.words, indptr, working.features[keep], working.values[keep])


def indptr_of(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
