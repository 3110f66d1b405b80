"""How often given pairs of words meet within a topic."""

import numpy as np

from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Columns


@kernel
def pair_sums(
    predictors: Columns, weights: Array, words: Array, neighbors: Array
) -> tuple[Array, Array]:
    """For each pair (s, t): Σ_i w_i·z_is·z_it, and Σ w_i over the documents that hold both.

    It is fastest when pairs are grouped by `words` and the neighbor is the rarer of the two.
    """
    indptr, documents, values = predictors
    products, together = np.zeros(words.size), np.zeros(words.size)
    weighted, present = np.zeros(weights.size), np.zeros(weights.size)
    for pair in range(words.size):
        s, t = words[pair], neighbors[pair]
        if pair == 0 or s != words[pair - 1]:
            weighted.fill(0.0)
            present.fill(0.0)
            for q in range(indptr[s], indptr[s + 1]):
                present[documents[q]] = weights[documents[q]]
                weighted[documents[q]] = weights[documents[q]] * values[q]
        product = both = 0.0
        for q in range(indptr[t], indptr[t + 1]):
            product += weighted[documents[q]] * values[q]
            both += present[documents[q]]
        products[pair], together[pair] = product, both
    return products, together
