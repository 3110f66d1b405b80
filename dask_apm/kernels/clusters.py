"""The arithmetic of the start: projecting documents, and giving each to its nearest center.

Both work in the precision of their dense argument.
"""

from typing import Any

import numpy as np

from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Csr, as_csr
from dask_apm.kernels.vectors import (
    CACHE_LINE,
    add_scaled,
    load,
    multiply_add,
    spread,
    store,
    whole_vectors,
)


def sparse_product(left: Any, right: Array) -> Array:
    """``left @ right`` for one of scipy's CSR arrays, several times as fast as its own product."""
    columns = whole_vectors(right, right.dtype)
    out = np.empty((left.shape[0], columns.shape[1]), right.dtype)
    _multiply_sparse(as_csr(left, right.dtype), columns, out)
    return out[:, : right.shape[1]]


@kernel
def _multiply_sparse(left: Csr, right: Array, out: Array) -> None:
    (indptr, columns, values), width = left, right.shape[1]
    for i in range(len(out)):
        for first in range(0, width, CACHE_LINE // out.itemsize):
            # They swap at each entry, so that neither sum waits for its last addition.
            a = b = spread(out.dtype.type(0))
            for q in range(indptr[i], indptr[i + 1]):
                a, b = b, multiply_add(values[q], load(right, columns[q] * width + first), a)
            store(out, i * width + first, multiply_add(1, a, b))


@kernel
def move_to_nearest(points: Array, nearness: Array, clusters: Array, sums: Array) -> int:
    """Move each point to its nearest center, by center and point, and return how many moved.

    `clusters` has -1 for a point without one, and `sums` has the sum of each cluster's points.
    Both are kept up to date.
    """
    best, nearest, n_moved = nearness[0].copy(), np.zeros(clusters.size, np.int32), 0
    for center in range(1, len(nearness)):
        for i in range(clusters.size):
            nearest[i] = center if nearness[center, i] > best[i] else nearest[i]
            best[i] = max(best[i], nearness[center, i])
    for i in range(clusters.size):
        if nearest[i] != clusters[i]:
            add_scaled(sums[nearest[i]], 1.0, points[i])
            if clusters[i] >= 0:
                add_scaled(sums[clusters[i]], -1.0, points[i])
            clusters[i] = nearest[i]
            n_moved += 1
    return n_moved
