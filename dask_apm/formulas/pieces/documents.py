"""A document under Poisson MRFs: its predictors z, its offset o, and its weights."""

import numpy as np
import scipy.sparse as sp

from dask_apm.kernels.records import Array, Parameters, Tile
from dask_apm.kernels.weights import assign_topics, improve_weights
from dask_apm.options import is_mixture


def plain_tile(counts: sp.csr_array, _mean_length: float = 1.0) -> Tile:
    """z_it = x_it, and o_i = 0."""
    values = counts.data.astype(float)
    indptr, words = counts.indptr.astype(np.uint32), counts.indices.astype(np.uint32)
    return Tile(indptr, words, values, values, np.zeros(counts.shape[0]))


def tile_given_length(counts: sp.csr_array, mean_length: float) -> Tile:
    """z_it = sqrt(x_it·L̄/L_i), and o_i = log(L_i/L̄), so that an empty document takes no part."""
    tile, relative = plain_tile(counts), counts.sum(axis=1) / mean_length
    predictors = np.sqrt(tile.counts / np.repeat(relative, np.diff(counts.indptr)))
    with np.errstate(divide="ignore"):
        return tile._replace(predictors=predictors, offsets=np.log(relative))


def likeliest_weights(kind: str, tile: Tile, phi: Parameters, weights: Array, tol: float) -> float:
    """The W step with a flat prior."""
    if is_mixture(kind):
        return assign_topics(tile, phi, weights)
    return improve_weights(tile, phi, weights, float(tol))
