"""How far given pairs of words meet beyond what the topics predict, in a batch of documents.

Word s occurs in document i with the chance c_is = 1 − exp(−Σ_j e_ij·R_js), where e is the
document's exposure to each topic and R the word's rates. Its residual is r_is = [x_is > 0] − c_is.
The exposures are sparse, so the topics that a document lacks cost no time.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import inlined, kernel, reduction
from dask_apm.kernels.records import Array, Csr

# Of expected counts. Lower chances would multiply to subnormal numbers, and higher ones are 1.
_LOWEST, _HIGHEST = np.float32(1e-8), np.float32(50)
_LOG2_E, _LN2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
# Adding this rounds to an integer and leaves that integer's biased exponent in the low bits.
_ROUND = np.float32(1.5 * 2.0**23 + 127)
_TAYLOR = tuple(np.float32(1 / math.factorial(degree)) for degree in range(6))
_ONE = np.uint64(1)
# Documents whose chances are turned from rows into columns at once, which fills a cache line.
_BLOCK = 16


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
def _expect(exposures: Csr, rates: Array, i: int, expected: Array) -> None:
    """Of each word in document i."""
    expected.fill(0)
    for q in range(exposures.indptr[i], exposures.indptr[i + 1]):
        exposure, topic_rates = exposures.values[q], rates[exposures.columns[q]]
        for s in range(expected.size):
            expected[s] += exposure * topic_rates[s]


@inlined
def _expected(exposures: Csr, rates: Array, i: int, word: np.uint32) -> float:
    total = 0.0
    for q in range(exposures.indptr[i], exposures.indptr[i + 1]):
        total += exposures.values[q] * rates[exposures.columns[q], word]
    return total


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


@kernel
def add_credits(indptr: Array, words: Array, exposures: Csr, rates: Array, held: Array) -> None:
    """By topic and word: Σ e/c over the documents that hold the word."""
    for i in range(indptr.size - 1):
        for q in range(indptr[i], indptr[i + 1]):
            s = np.uint32(words[q])
            factor = -1 / math.expm1(-_LOWEST - _expected(exposures, rates, i, s))
            for at in range(exposures.indptr[i], exposures.indptr[i + 1]):
                held[exposures.columns[at], s] += factor * exposures.values[at]


@kernel
def chance_sums(exposures: Csr, rates: Array) -> tuple[Array, Array]:
    """By word: Σ c, and how fast that grows with the log of the word's rates."""
    n_words = rates.shape[1]
    chances, slopes = np.zeros(n_words, np.float32), np.zeros(n_words, np.float32)
    expected = np.empty(n_words, np.float32)
    for i in range(exposures.indptr.size - 1):
        _expect(exposures, rates, i, expected)
        for s in range(n_words):
            chance = _chance(expected[s])
            chances[s] += chance
            slopes[s] += expected[s] * (np.float32(1) - chance)
    return chances, slopes


@kernel
def presence_residuals(holds: Array, exposures: Csr, rates: Array) -> Array:
    """By word and document."""
    n_documents, n_words = exposures.indptr.size - 1, rates.shape[1]
    found = np.empty((n_words, n_documents), np.float32)
    by_document = np.empty((_BLOCK, n_words), np.float32)
    for first in range(0, n_documents, _BLOCK):
        size = min(_BLOCK, n_documents - first)
        for i in range(size):
            row = by_document[i]
            _expect(exposures, rates, first + i, row)
            for s in range(n_words):
                row[s] = -_chance(row[s])
        for s in range(n_words):
            for i in range(size):
                found[s, np.uint32(first + i)] = by_document[i, s]
    for s in range(n_words):
        for block in range(holds.shape[1]):
            bits = holds[s, block]
            while bits:
                found[s, _first_document(block, bits)] += 1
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
    indptr: Array, words: Array, exposures: Csr, rates: Array, draws: Array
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
            word = np.uint32(words[q])
            expected = 1e-12 + _expected(exposures, rates, i, word)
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
