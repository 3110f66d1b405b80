"""Latent semantic analysis: documents as points, near each other if they are on one subject."""

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import stop_if_cancelled
from dask_apm.kernels.dense import row_products
from dask_apm.kernels.records import Array

# Of subspace iteration, which carries this many times the directions that are wanted. The last of
# them are then nearly the same from any seed.
_PASSES, _SPARE = 20, 1.5
# A direction with less than this part of the first one's variance is rounding error.
_ROUNDING = 1e-12


def tf_idf(counts: sp.csr_array) -> sp.csr_array:
    """Rows of length 1, from the roots of the counts. No document may be empty."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    values = counts.sqrt().astype(float)
    values.data *= np.log((counts.shape[0] + 1) / holders[values.indices])
    values.data /= np.repeat(np.sqrt(values.power(2).sum(axis=1)), np.diff(values.indptr))
    return values


def leading_directions(rows: sp.csr_array, n_directions: int, seed: int) -> Array:
    """The first right singular vectors, by word and direction, or as many as there are.

    The random numbers go to the documents, so that the order of the words does not matter.
    """
    width = min(int(_SPARE * n_directions) + 1, *rows.shape)
    points = np.random.default_rng(seed).normal(size=(rows.shape[0], width))
    for _ in range(_PASSES):
        stop_if_cancelled()
        directions = orthonormal(rows.T @ points)
        points = rows @ directions
    return _times(directions, _axes(points)[1][:, :n_directions])


def working_bytes(n_directions: int, n_documents: float, n_words: int) -> float:
    """Three arrays by document and four by word are alive at once."""
    width = min(_SPARE * n_directions + 1, n_documents, n_words)
    return 8 * width * (3 * n_documents + 4 * n_words)


def orthonormal(columns: Array) -> Array:
    """A basis for the same space."""
    variances, axes = _axes(columns)
    return _times(columns, axes / np.sqrt(variances))


def unit_rows(points: Array) -> Array:
    """Rows of zeros stay as they are."""
    lengths = np.sqrt(np.square(points).sum(axis=1, keepdims=True))
    return points / np.where(lengths > 0, lengths, 1)


def _axes(points: Array) -> tuple[Array, Array]:
    """The sums of squares along the principal axes, from the largest down, and those axes."""
    variances, axes = np.linalg.eigh(row_products(points.T, points.T))
    kept = np.flatnonzero(variances > _ROUNDING * variances[-1])[::-1]
    return variances[kept], axes[:, kept]


def _times(left: Array, right: Array) -> Array:
    return row_products(left, right.T)
