"""Folding documents into fixed topics without edges: word s has the chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    add_lanes,
    aligned_zeros,
    divide,
    load,
    multiply_add,
    spread,
    store,
)

_MAX_PASSES = 500


@kernel
def topic_counts(tile: Tile, by_word: Array, alpha: float, accuracy: float) -> Array:
    """How many of each document's counts each topic accounts for, by EM from equal weights.

    `by_word` is β, which must be positive. A pass sets the weights to those counts plus `alpha`,
    and a document is done after a pass that moves no count by more than `accuracy`.
    """
    n_topics, longest = by_word.shape[1], DOUBLE_LANES
    for i in range(tile.offsets.size):
        longest = max(longest, int(tile.indptr[i + 1] - tile.indptr[i]) + DOUBLE_LANES)
    counts, weights = np.zeros((tile.offsets.size, n_topics)), np.empty(n_topics)
    # The document's own words, side by side: their counts, their ratios, and a row for each topic.
    observed, ratios = aligned_zeros(longest, np.float64), aligned_zeros(longest, np.float64)
    rows = aligned_zeros(n_topics * longest, np.float64)
    for i in range(len(counts)):
        first, size = tile.indptr[i], np.int64(tile.indptr[i + 1] - tile.indptr[i])
        width = -(-size // DOUBLE_LANES) * DOUBLE_LANES
        for q in range(width):
            observed[q] = tile.counts[first + q] if q < size else 0.0
            word = tile.words[first + min(q, size - 1)]
            for j in range(n_topics):
                rows[j * width + q] = by_word[word, j]
        for _ in range(_MAX_PASSES):
            for j in range(n_topics):
                weights[j] = counts[i, j] + alpha
            for q in range(0, width, DOUBLE_LANES):
                chances = spread(0.0)
                for j in range(n_topics):
                    chances = multiply_add(weights[j], load(rows, j * width + q), chances)
                store(ratios, q, divide(load(observed, q), chances))
            moved = 0.0
            for j in range(n_topics):
                sums = spread(0.0)
                for q in range(0, width, DOUBLE_LANES):
                    sums = multiply_add(load(ratios, q), load(rows, j * width + q), sums)
                count = weights[j] * add_lanes(sums)
                moved, counts[i, j] = max(moved, abs(count - counts[i, j])), count
            if moved <= accuracy:
                break
    return counts
