"""How far given pairs of words meet beyond what their rates predict, in a batch of documents.

Word s has the log-rate η_is in document i. For the pair (s, t), each word's rate is taken without
the pair's own edge, and its residual is

    r_is = [x_is > 0] − ρ_s·(1 − exp(−exp(η_is − Θ_ist·z_it))),    Θ_ist = shared_st + w_i·own_st

where w_i is the document's weight on the topic, and ρ_s makes the word's chances add up to the
documents that hold it.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import inlined, kernel, reduction
from dask_apm.kernels.records import Array, Columns

# Of log-rates. Lower chances would multiply to subnormal numbers, and higher ones are 1.
_LOWEST, _HIGHEST = np.float32(-18), np.float32(4)
_LOG2_E, _LN2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
# Adding this rounds to an integer and leaves that integer's biased exponent in the low bits.
_ROUND = np.float32(1.5 * 2.0**23 + 127)
_TAYLOR = tuple(np.float32(1 / math.factorial(degree)) for degree in range(6))
_LANES = 8  # A loop over whole vectors ends sooner than a shorter one.


class ClusterEnds(NamedTuple):
    """Stretches of a batch, of which all but the last end a cluster. Empty without clusters."""

    bounds: Array  # int64, from 0 to the number of documents
    parts: Array  # π: of the topic, for each cluster that ends
    corrections: Array  # 1 / (1 − π)


class RateBatch(NamedTuple):
    log_rates: Array  # η, by document and word
    predictors: Columns  # z
    weights: Array  # w, float32
    clusters: ClusterEnds


class Links(NamedTuple):
    """Pairs of words, in the columns. Row 0 has s and its coefficients on t, and row 1 has t."""

    words: Array  # uint32
    shared: Array  # float32
    own: Array  # float32


class ProductSums(NamedTuple):
    """By pair, with P_i = w_i·r_is·r_it."""

    total: Array  # Σ P_i
    squares: Array  # Σ P_i²
    expected_squares: Array  # what the rates expect of Σ P_i²
    cluster_squares: Array  # Σ (Σ P_i)² / (1 − π), over the clusters that have ended
    cluster_shares: Array  # Σ π·(Σ P_i) / (1 − π), likewise
    open_cluster: Array  # Σ P_i in the latest, which may go on in the next batch


@inlined
def _split_exp(x: np.float32) -> tuple[np.float32, np.float32]:
    """2ⁿ and q, with exp(x) = 2ⁿ·(1 + q) to about six digits."""
    rounded = x * _LOG2_E + _ROUND
    r, c = x - (rounded - _ROUND) * _LN2, _TAYLOR
    power = np.int32(np.float32(rounded).view(np.int32) << 23).view(np.float32)
    return power, r + r * r * (c[2] + r * c[3] + r * r * (c[4] + r * c[5]))


@inlined
def _chance(log_rate: np.float32) -> np.float32:
    """Of a count above zero."""
    power, rest = _split_exp(max(min(log_rate, _HIGHEST), _LOWEST))
    power, rest = _split_exp(-(power + power * rest))
    return (np.float32(1) - power) - power * rest


@kernel
def presence_chances(log_rates: Array) -> Array:
    chances = np.empty(log_rates.shape, np.float32)
    for i in range(log_rates.shape[0]):
        for s in range(log_rates.shape[1]):
            chances[i, s] = _chance(np.float32(log_rates[i, s]))
    return chances


@kernel
def add_products(batch: RateBatch, links: Links, scales: Array, sums: ProductSums) -> None:
    """`scales` is ρ, as float32."""
    (indptr, documents, predictors), weights = batch.predictors, batch.weights
    n, n_words = batch.log_rates.shape
    log_rates, residuals = np.empty((n_words, n), np.float32), np.empty((n_words, n), np.float32)
    holds = np.zeros((n_words, n), np.uint8)
    for s in range(n_words):
        for q in range(indptr[s], indptr[s + 1]):
            holds[s, documents[q]] = 1
        for i in range(n):
            log_rates[s, i] = batch.log_rates[i, s]
        for i in range(n):
            residuals[s, i] = np.float32(holds[s, i]) - scales[s] * _chance(log_rates[s, i])

    both, changed = np.empty((2, n), np.float32), np.zeros(2 * n + _LANES, np.float32)
    for pair in range(links.words.shape[1]):
        # A word's residual differs from the usual one only in the documents that hold the other.
        size = np.uint32(0)
        for side in range(2):
            s, t = links.words[side, pair], links.words[1 - side, pair]
            shared, own = links.shared[side, pair], links.own[side, pair]
            for q in range(indptr[t], indptr[t + 1]):
                i = documents[q]
                changed[size] = log_rates[s, i] - (shared + weights[i] * own) * predictors[q]
                size = np.uint32(size + 1)
        for i in range((size + _LANES - 1) // _LANES * _LANES):
            changed[i] = _chance(changed[i])
        size = np.uint32(0)
        for side in range(2):
            s, t = links.words[side, pair], links.words[1 - side, pair]
            for i in range(n):
                both[side, i] = residuals[s, i]
            for q in range(indptr[t], indptr[t + 1]):
                i = documents[q]
                both[side, i] = np.float32(holds[s, i]) - scales[s] * changed[size]
                size = np.uint32(size + 1)

        total, squares, expected = _moments(both, weights)
        sums.total[pair] += total
        sums.squares[pair] += squares
        sums.expected_squares[pair] += expected
        bounds, parts, corrections = batch.clusters
        products = sums.open_cluster[pair]
        for stretch in range(bounds.size - 1):
            for i in range(bounds[stretch], bounds[stretch + 1]):
                products += weights[i] * both[0, i] * both[1, i]
            if stretch < parts.size:
                sums.cluster_squares[pair] += corrections[stretch] * products**2
                sums.cluster_shares[pair] += corrections[stretch] * parts[stretch] * products
                products = 0.0
        sums.open_cluster[pair] = products


@reduction
def _moments(residuals: Array, weights: Array) -> tuple[np.float32, np.float32, np.float32]:
    """A chance c has the variance c·(1 − c), which is |r|·(1 − |r|) whether or not it came true."""
    total = squares = expected = zero = np.float32(0)
    for i in range(weights.size):
        a, b, w = abs(residuals[0, i]), abs(residuals[1, i]), weights[i]
        product = w * residuals[0, i] * residuals[1, i]
        total += product
        squares += product * product
        expected += w * w * max(a - a * a, zero) * max(b - b * b, zero)
    return total, squares, expected
