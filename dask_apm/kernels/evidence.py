"""How far given pairs of words meet beyond what their rates predict, in a batch of documents.

Word s has the log-rate η_is in document i. For the pair (s, t), each word's rate is taken without
the pair's own edge, and its residual is

    r_is = [x_is > 0] − ρ_s·(1 − exp(−exp(η_is − Θ_ist·z_it))),    Θ_ist = shared_st + w_i·own_st

where w_i is the document's weight on the topic, and ρ_s makes the word's chances add up to the
documents that hold it.
"""

from typing import NamedTuple

import numpy as np

from dask_apm.kernels.dense import exp_in_place
from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array, Columns

# Four smaller chances would multiply to a subnormal number, which is slow.
_LEAST_CHANCE = 1e-8


class Batch(NamedTuple):
    log_rates: Array  # η, by document and word
    predictors: Columns  # z
    weights: Array  # w, float32
    opens_cluster: Array  # bool, by document; empty where there are no clusters


class Links(NamedTuple):
    """Pairs of words, in the columns. Row 0 has s and its coefficients on t, and row 1 has t."""

    words: Array  # int64
    shared: Array
    own: Array


class ProductSums(NamedTuple):
    """By pair, with P_i = w_i·r_is·r_it."""

    total: Array  # Σ P_i
    squares: Array  # Σ P_i²
    expected_squares: Array  # what the rates expect of Σ P_i²
    cluster_squares: Array  # Σ (Σ P_i)², over the clusters that have ended
    open_cluster: Array  # Σ P_i in the latest, which may go on in the next batch


@kernel
def to_chances(log_rates: Array) -> None:
    """Turn each into the chance of a count above zero, in place."""
    exp_in_place(log_rates)
    for i in range(log_rates.size):
        log_rates[i] = -log_rates[i]
    exp_in_place(log_rates)
    for i in range(log_rates.size):
        log_rates[i] = max(1 - log_rates[i], _LEAST_CHANCE)


@kernel
def add_products(batch: Batch, links: Links, scales: Array, sums: ProductSums) -> None:
    """`scales` is ρ."""
    (indptr, documents, predictors), weights = batch.predictors, batch.weights
    n, n_words = batch.log_rates.shape
    log_rates, residuals = np.empty((n_words, n), np.float32), np.empty((n_words, n), np.float32)
    holds, chances = np.zeros((n_words, n), np.uint8), np.empty(2 * n)
    for s in range(n_words):
        for q in range(indptr[s], indptr[s + 1]):
            holds[s, documents[q]] = 1
        for i in range(n):
            log_rates[s, i] = chances[i] = batch.log_rates[i, s]
        to_chances(chances[:n])
        for i in range(n):
            residuals[s, i] = holds[s, i] - scales[s] * chances[i]

    saved = np.empty(2 * n, np.float32)
    for pair in range(links.words.shape[1]):
        # A word's residual differs from the usual one only in the documents that hold the other.
        size = np.uint32(0)
        for side in range(2):
            s, t = links.words[side, pair], links.words[1 - side, pair]
            shared, own = links.shared[side, pair], links.own[side, pair]
            for q in range(indptr[t], indptr[t + 1]):
                i = documents[q]
                chances[size] = log_rates[s, i] - (shared + weights[i] * own) * predictors[q]
                saved[size] = residuals[s, i]
                size += np.uint32(1)
        to_chances(chances[:size])
        size = np.uint32(0)
        for side in range(2):
            s, t = links.words[side, pair], links.words[1 - side, pair]
            for q in range(indptr[t], indptr[t + 1]):
                residuals[s, documents[q]] = holds[s, documents[q]] - scales[s] * chances[size]
                size += np.uint32(1)

        left, right = residuals[links.words[0, pair]], residuals[links.words[1, pair]]
        total, squares, expected = _moments(left, right, weights)
        sums.total[pair] += total
        sums.squares[pair] += squares
        sums.expected_squares[pair] += expected
        for i in range(batch.opens_cluster.size):
            if batch.opens_cluster[i]:
                sums.cluster_squares[pair] += sums.open_cluster[pair] ** 2
                sums.open_cluster[pair] = 0
            sums.open_cluster[pair] += weights[i] * left[i] * right[i]

        size = np.uint32(0)
        for side in range(2):
            s, t = links.words[side, pair], links.words[1 - side, pair]
            for q in range(indptr[t], indptr[t + 1]):
                residuals[s, documents[q]] = saved[size]
                size += np.uint32(1)


@reduction
def _moments(left: Array, right: Array, weights: Array) -> tuple[float, float, float]:
    """A chance c has the variance c·(1 − c), which is |r|·(1 − |r|) whether or not it came true."""
    total = squares = expected = zero = np.float32(0)
    for i in range(weights.size):
        a, b, w = abs(left[i]), abs(right[i]), weights[i]
        product = w * left[i] * right[i]
        total += product
        squares += product * product
        expected += w * w * max(a - a * a, zero) * max(b - b * b, zero)
    return total, squares, expected  # type: ignore[return-value]
