"""EM for a topic model without edges: document i draws word s with chance Σ_j w_ij·β_sj."""

import numpy as np

from dask_apm.kernels.jit import kernel, reduction, routine
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    add_lanes,
    aligned_zeros,
    divide,
    dot,
    load,
    multiply_add,
    spread,
    store,
    total,
)

_MAX_PASSES = 500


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
    mixture, used = aligned_zeros(width, np.float64), aligned_zeros(width, np.float64)
    chances = np.zeros(n_words)
    for i in range(weights.shape[0]):
        words = tile.words[tile.indptr[i] : tile.indptr[i + 1]]
        counts = tile.counts[tile.indptr[i] : tile.indptr[i + 1]]
        for j in range(n_topics):
            mixture[j] = weights[i, j]
        for j in range(0, width, DOUBLE_LANES):
            part = load(mixture, j)
            for q in range(words.size):
                products = multiply_add(part, load(topics, words[q] * width + j), spread(0.0))
                chances[q] = add_lanes(products) + (chances[q] if j else 0.0)
        for j in range(0, width, DOUBLE_LANES):
            part, sums = load(mixture, j), spread(0.0)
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
            for j in range(np.uint32(n_topics)):
                rows[np.uint64(j * width + q)] = by_word[word, j]
        for _ in range(_MAX_PASSES):
            for j in range(n_topics):
                weights[j] = counts[i, j] + alpha
            # The sums take turns, so that none waits for its last addition.
            for q in range(0, width, DOUBLE_LANES):
                a = b = c = spread(0.0)
                for j in range(np.uint32(n_topics)):
                    a, b, c = b, c, multiply_add(weights[j], load(rows, j * width + q), a)
                chances = multiply_add(1.0, a, multiply_add(1.0, b, c))
                store(ratios, q, divide(load(observed, q), chances))
            moved = 0.0
            for j in range(np.uint32(n_topics)):
                a = b = spread(0.0)
                for q in range(0, width, DOUBLE_LANES):
                    a, b = b, multiply_add(load(ratios, q), load(rows, j * width + q), a)
                count = weights[j] * add_lanes(multiply_add(1.0, a, b))
                moved, counts[i, j] = max(moved, abs(count - counts[i, j])), count
            if moved <= accuracy:
                break
    return counts
