"""EM for a topic model without edges: document i draws word s with chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.jit import reduction
from dask_apm.kernels.records import Array, Tile


@reduction
def em_pass(tile: Tile, by_word: Array, weights: Array, expected: Array) -> float:
    """Update `weights` in place and add each word's expected counts by topic to `expected`.

    `by_word` is β. Returns the log-likelihood before the update.
    """
    n_topics = weights.shape[1]
    used = np.empty(n_topics)
    likelihood = 0.0
    for i in range(weights.shape[0]):
        used.fill(0.0)
        length = 0.0
        for q in range(tile.indptr[i], tile.indptr[i + 1]):
            word, count = tile.words[q], tile.counts[q]
            chance = 0.0
            for j in range(n_topics):
                chance += weights[i, j] * by_word[word, j]
            scale = count / chance
            for j in range(n_topics):
                part = scale * weights[i, j] * by_word[word, j]
                used[j] += part
                expected[word, j] += part
            likelihood += count * np.log(chance)
            length += count
        if length > 0:
            for j in range(n_topics):
                # The floor keeps a fading weight from becoming a slow subnormal number.
                weights[i, j] = max(used[j] / length, 1e-12)
    return likelihood
