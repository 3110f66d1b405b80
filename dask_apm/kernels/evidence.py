"""How far given pairs of words meet beyond what the topics predict, in a batch of documents.

Word s occurs in document i with the chance c_is = 1 − exp(−Σ_j e_ji·R_sj), where e is the
document's exposure to each topic and R the word's rates. Its residual is r_is = [x_is > 0] − c_is.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import inlined, kernel, reduction
from dask_apm.kernels.records import Array

# Of expected counts. Lower chances would multiply to subnormal numbers, and higher ones are 1.
_LOWEST, _HIGHEST = np.float32(1e-8), np.float32(50)
_LOG2_E, _LN2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
# Adding this rounds to an integer and leaves that integer's biased exponent in the low bits.
_ROUND = np.float32(1.5 * 2.0**23 + 127)
_TAYLOR = tuple(np.float32(1 / math.factorial(degree)) for degree in range(6))
_ONE = np.uint64(1)


class PairSums(NamedTuple):
    """By pair of words."""

    total: Array  # Σ r_s·r_t
    variance: Array  # Σ c_s(1 − c_s)·c_t(1 − c_t)
    meetings: Array  # the documents that hold both
    n_clusters: Array  # that have such a document
    excess: Array  # what single clusters add to the total, beyond 1 plus their own variance


@inlined
def _chance(expected: np.float32) -> np.float32:
    """1 − exp(−expected), to about six digits, in a form that runs in vector lanes."""
    x, c = -max(min(expected, _HIGHEST), _LOWEST), _TAYLOR
    rounded = x * _LOG2_E + _ROUND
    r = x - (rounded - _ROUND) * _LN2
    power = np.int32(np.float32(rounded).view(np.int32) << 23).view(np.float32)
    rest = r + r * r * (c[2] + r * c[3] + r * r * (c[4] + r * c[5]))
    return (np.float32(1) - power) - power * rest


@inlined
def _expect(exposures: Array, rates: Array, word: int, expected: Array) -> None:
    expected[:] = 0
    for topic in range(exposures.shape[0]):
        rate = rates[word, topic]
        for i in range(expected.size):
            expected[i] += rate * exposures[topic, i]


@inlined
def _first_document(block: int, bits: np.uint64) -> int:
    """The place of the lowest bit, which is the exponent of that bit alone."""
    return 64 * block + int(np.float64(bits & ~(bits - _ONE)).view(np.int64) >> 52) - 1023


@kernel
def presence_bits(indptr: Array, words: Array, n_words: int) -> Array:
    """By word: a bit for each document of a CSR matrix, which is set if it holds the word."""
    holds = np.zeros((n_words, (indptr.size + 62) // 64), np.uint64)
    for i in range(indptr.size - 1):
        for q in range(indptr[i], indptr[i + 1]):
            holds[words[q], i // 64] |= _ONE << np.uint64(i % 64)
    return holds


@kernel
def add_support(holds: Array, weights: Array, pairs: Array, support: Array) -> None:
    """For each row of `pairs`, the weights of the documents that hold both words."""
    for pair in range(len(pairs)):
        s, t = pairs[pair, 0], pairs[pair, 1]
        for block in range(holds.shape[1]):
            both = holds[s, block] & holds[t, block]
            while both:
                support[pair] += weights[_first_document(block, both)]
                both &= both - _ONE


@reduction
def add_credits(indptr: Array, words: Array, exposures: Array, rates: Array, held: Array) -> None:
    """By word and topic: Σ e/c over the documents that hold the word."""
    for i in range(indptr.size - 1):
        exposure = exposures[:, i].copy()
        for q in range(indptr[i], indptr[i + 1]):
            s, expected = np.uint32(words[q]), _LOWEST
            for topic in range(exposure.size):
                expected += exposure[topic] * rates[s, topic]
            factor = -1 / math.expm1(-expected)
            for topic in range(exposure.size):
                held[s, topic] += factor * exposure[topic]


@kernel
def add_chances(exposures: Array, rates: Array, chances: Array, slopes: Array) -> None:
    """By word: Σ c, and how fast that grows with the log of the word's rates."""
    n_documents = exposures.shape[1]
    expected, word_chances = np.empty(n_documents, np.float32), np.empty(n_documents, np.float32)
    for s in range(len(rates)):
        _expect(exposures, rates, s, expected)
        for i in range(n_documents):
            word_chances[i] = _chance(expected[i])
        total, slope = _chance_sums(expected, word_chances)
        chances[s] += total
        slopes[s] += slope


@reduction
def _chance_sums(expected: Array, chances: Array) -> tuple[np.float32, np.float32]:
    """Apart from `_chance`, whose rounding would not survive another order of operations."""
    total = slope = np.float32(0)
    for i in range(chances.size):
        total += chances[i]
        slope += expected[i] * (np.float32(1) - chances[i])
    return total, slope


@kernel
def presence_residuals(holds: Array, exposures: Array, rates: Array) -> Array:
    """By word and document."""
    found = np.empty((len(rates), exposures.shape[1]), np.float32)
    for s in range(len(rates)):
        residuals = found[s]
        _expect(exposures, rates, s, residuals)
        for i in range(residuals.size):
            residuals[i] = -_chance(residuals[i])
        for block in range(holds.shape[1]):
            bits = holds[s, block]
            while bits:
                residuals[_first_document(block, bits)] += 1
                bits &= bits - _ONE
    return found


@kernel
def add_products(
    holds: Array, residuals: Array, bounds: Array, pairs: Array, sums: Array, latest: Array
) -> None:
    """`sums` has the `PairSums` in its columns, for the clusters that have ended.

    The `bounds` cut the batch into clusters. The first of these goes on with the `latest` one,
    whose first three sums that array holds, and the last takes its place. Either may be empty.
    """
    last = bounds.size - 2
    clusters = np.empty(bounds[-1], np.int64)
    for cluster in range(last + 1):
        clusters[bounds[cluster] : bounds[cluster + 1]] = cluster
    met, meetings = np.empty(last + 1, np.int64), np.zeros(last + 1, np.int64)
    for pair in range(len(pairs)):
        s, t, n_met = pairs[pair, 0], pairs[pair, 1], 0
        for block in range(holds.shape[1]):
            both = holds[s, block] & holds[t, block]
            while both:
                cluster = clusters[_first_document(block, both)]
                if not meetings[cluster] and 0 < cluster < last:
                    met[n_met] = cluster
                    n_met += 1
                meetings[cluster] += 1
                both &= both - _ONE

        total, variance = _moments(residuals, s, t, 0, bounds[1])
        total, variance = total + latest[pair, 0], variance + latest[pair, 1]
        count = meetings[0] + latest[pair, 2]
        if last:
            _end_cluster(sums, pair, count, total, variance)
            between = _moments(residuals, s, t, bounds[1], bounds[last])
            sums[pair, 0] += total + between[0]
            sums[pair, 1] += variance + between[1]
            for at in range(n_met):
                cluster, total, variance = met[at], 0.0, 0.0
                if meetings[cluster] > 1:
                    total, variance = _moments(
                        residuals, s, t, bounds[cluster], bounds[cluster + 1]
                    )
                _end_cluster(sums, pair, meetings[cluster], total, variance)
                meetings[cluster] = 0
            total, variance = _moments(residuals, s, t, bounds[last], bounds[last + 1])
            count = meetings[last]
        latest[pair, 0], latest[pair, 1], latest[pair, 2] = total, variance, count
        meetings[0] = meetings[last] = 0


@inlined
def _end_cluster(sums: Array, pair: int, meetings: float, total: float, variance: float) -> None:
    sums[pair, 2] += meetings
    sums[pair, 3] += meetings > 0
    if meetings > 1:
        sums[pair, 4] += max(total - 1 - variance, 0.0)


@reduction
def _moments(residuals: Array, s: int, t: int, start: int, stop: int) -> tuple[float, float]:
    """A chance c has the variance c·(1 − c), which is |r|·(1 − |r|) whether or not it came true."""
    total = variance = np.float32(0)
    for i in range(np.uint32(start), np.uint32(stop)):
        a, b = residuals[s, i], residuals[t, i]
        total += a * b
        variance += (abs(a) - a * a) * (abs(b) - b * b)
    return float(total), float(variance)


@kernel
def sign_documents(
    indptr: Array, words: Array, exposures: Array, rates: Array, draws: Array
) -> tuple[Array, Array]:
    """A weighted MinHash of each document's words, and the sum of their weights.

    A word's weight is −log c_is, so that words which the topics do not predict count most.
    `draws` are exponential, by word and place. Each place keeps one byte of the word that wins it.
    """
    n_documents, n_places = indptr.size - 1, draws.shape[1]
    signatures, totals = np.empty((n_documents, n_places), np.uint8), np.zeros(n_documents)
    least, winners = np.empty(n_places, np.float32), np.zeros(n_places, np.uint32)
    for i in range(n_documents):
        least[:], winners[:] = np.inf, 0
        for q in range(indptr[i], indptr[i + 1]):
            word, expected = np.uint32(words[q]), 1e-12
            for topic in range(exposures.shape[0]):
                expected += rates[word, topic] * exposures[topic, i]
            weight = 1e-12 - math.log(-math.expm1(-expected))
            totals[i] += weight
            scale = np.float32(1 / weight)
            for place in range(n_places):
                key = draws[word, place] * scale
                winners[place] = word if key < least[place] else winners[place]
                least[place] = min(key, least[place])
        for place in range(n_places):
            signatures[i, place] = winners[place] & 255
    return signatures, totals
