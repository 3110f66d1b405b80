"""EM for a topic model without edges: document i draws word s with chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.dense import dot, total
from dask_apm.kernels.jit import reduction
from dask_apm.kernels.records import Array, Tile


@reduction
def em_pass(tile: Tile, by_word: Array, weights: Array, expected: Array, discount: float) -> None:
    """Update `weights` in place and add each word's expected counts by topic to `expected`.

    `by_word` is β. A topic with u of a document's counts gets a weight in proportion to
    u²/(u + discount), so that, as under a sparse prior, slight topics fade.
    """
    n_topics = weights.shape[1]
    used = np.empty(n_topics)
    for i in range(weights.shape[0]):
        used.fill(0.0)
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
        if tile.indptr[i + 1] > tile.indptr[i]:
            for j in range(n_topics if discount > 0 else 0):
                used[j] *= used[j] / (used[j] + discount)
            length = total(used)
            for j in range(n_topics):
                # The floor keeps a fading weight from becoming a slow subnormal number.
                weights[i, j] = max(used[j] / length, 1e-12)


@reduction
def log_likelihood(tile: Tile, by_word: Array, weights: Array) -> float:
    result = 0.0
    for i in range(weights.shape[0]):
        for q in range(tile.indptr[i], tile.indptr[i + 1]):
            result += tile.counts[q] * np.log(dot(weights[i], by_word[tile.words[q]]))
    return result
