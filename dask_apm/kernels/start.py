"""EM for a topic model without edges: document i draws word s with chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.dense import dot, total
from dask_apm.kernels.jit import kernel, reduction, routine
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    add_lanes,
    aligned_zeros,
    load,
    multiply_add,
    spread,
    store,
)


@kernel
def em_pass(tile: Tile, by_word: Array, weights: Array, expected: Array, discount: float) -> None:
    """Update `weights` in place and add each word's expected counts by topic to `expected`.

    `by_word` is β. A topic with u of a document's counts gets a weight in proportion to
    u²/(u + discount), so that, as under a sparse prior, slight topics fade.
    """
    n_words, n_topics = by_word.shape
    width = -(-n_topics // DOUBLE_LANES) * DOUBLE_LANES
    # The part of a count that topic j gets is scale·w_j·β_j. Each sum takes its own factor last.
    topics, word_sums = _padded(by_word, width), _padded(np.zeros_like(by_word), width)
    own, used = aligned_zeros(width, np.float64), aligned_zeros(width, np.float64)
    chances = np.zeros(n_words)
    for i in range(weights.shape[0]):
        words = tile.words[tile.indptr[i] : tile.indptr[i + 1]]
        counts = tile.counts[tile.indptr[i] : tile.indptr[i + 1]]
        for j in range(n_topics):
            own[j] = weights[i, j]
        for j in range(0, width, DOUBLE_LANES):
            part = load(own, j)
            for q in range(words.size):
                products = multiply_add(part, load(topics, words[q] * width + j), spread(0.0))
                chances[q] = add_lanes(products) + (chances[q] if j else 0.0)
        for j in range(0, width, DOUBLE_LANES):
            part, sums = load(own, j), spread(0.0)
            for q in range(words.size):
                at, scale = words[q] * width + j, counts[q] / chances[q]
                sums = multiply_add(scale, load(topics, at), sums)
                store(word_sums, at, multiply_add(scale, part, load(word_sums, at)))
            store(used, j, multiply_add(part, sums, spread(0.0)))
        if words.size:
            for j in range(n_topics if discount > 0 else 0):
                used[j] *= used[j] / (used[j] + discount)
            length = total(used)
            for j in range(n_topics):
                # The floor keeps a fading weight from becoming a slow subnormal number.
                weights[i, j] = max(used[j] / length, 1e-12)
    for word in range(n_words):
        for j in range(n_topics):
            expected[word, j] += word_sums[word, j] * by_word[word, j]


@routine
def _padded(values: Array, width: int) -> Array:
    padded = aligned_zeros(len(values) * width, np.float64).reshape(-1, width)
    for row in range(len(values)):
        for j in range(values.shape[1]):
            padded[row, j] = values[row, j]
    return padded


@reduction
def log_likelihood(tile: Tile, by_word: Array, weights: Array) -> float:
    result = 0.0
    for i in range(weights.shape[0]):
        for q in range(tile.indptr[i], tile.indptr[i + 1]):
            result += tile.counts[q] * np.log(dot(weights[i], by_word[tile.words[q]]))
    return result
