"""Folding documents into fixed topics without edges: word s has the chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.jit import reduction
from dask_apm.kernels.records import Array, Tile

_MAX_PASSES = 500


@reduction
def topic_counts(tile: Tile, by_word: Array, alpha: float, accuracy: float) -> Array:
    """How many of each document's counts each topic accounts for, by EM from equal weights.

    `by_word` is β, which must be positive. A pass sets the weights to those counts plus `alpha`,
    and a document is done after a pass that moves no count by more than `accuracy`.
    """
    n_topics = by_word.shape[1]
    counts, sums = np.zeros((tile.offsets.size, n_topics)), np.empty(n_topics)
    weights = np.empty(n_topics)
    for i in range(len(counts)):
        for _ in range(_MAX_PASSES):
            for j in range(n_topics):
                weights[j], sums[j] = counts[i, j] + alpha, 0.0
            for q in range(tile.indptr[i], tile.indptr[i + 1]):
                word, chance = tile.words[q], 0.0
                for j in range(n_topics):
                    chance += weights[j] * by_word[word, j]
                scale = tile.counts[q] / chance
                for j in range(n_topics):
                    sums[j] += scale * by_word[word, j]
            moved = 0.0
            for j in range(n_topics):
                moved = max(moved, abs(weights[j] * sums[j] - counts[i, j]))
                counts[i, j] = weights[j] * sums[j]
            if moved <= accuracy:
                break
    return counts
