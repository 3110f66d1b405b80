"""Drawing documents from a fixed-length Poisson MRF: by Gibbs sampling, and by annealing.

Random numbers come from a *stream*, which is one 64-bit counter. So each chain or document can have
its own, whatever task runs it. A draw returns the stream's next state beside its value.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Alias, Array, Csr
from dask_apm.kernels.vectors import (
    WORD_LANES,
    copy,
    exp_in_place,
    load,
    multiply_add,
    spread,
    store,
    total,
)

# The constants of SplitMix64.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_HALF = np.uint64(32)

_BLOCK = 64  # words whose odds are summed together, so that a draw can skip them at once
# Odds are multiplied as tokens come and go, and made anew before that can lose a word.
_WIDEST_DRIFT = 1e30

#: The most lengths that are annealed in one call.
LENGTH_LANES = 4 * WORD_LANES


@routine
def _bits(stream: np.uint64) -> tuple[np.uint64, np.uint64]:
    bits = stream = stream + _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return stream, bits ^ (bits >> np.uint64(31))


@routine
def _substream(stream: np.uint64, number: int) -> np.uint64:
    """The numbered one of a stream's sub-streams, each 2³² draws long."""
    return stream + (np.uint64(number) << _HALF) * _STEP


@kernel
def _uniform(stream: np.uint64) -> tuple[np.uint64, np.float64]:
    stream, bits = _bits(stream)
    return stream, np.int64(bits >> np.uint64(11)) * np.float64(2.0**-53)


@routine
def _draw_word(stream: np.uint64, table: Alias) -> tuple[np.uint64, np.uint32]:
    stream, bits = _bits(stream)
    column = np.uint32(((bits >> _HALF) * np.uint64(table.keep.size)) >> _HALF)
    other = table.alias[column]
    return stream, column if np.uint32(bits) < table.keep[column] else other


@kernel
def alias_table(chances: Array) -> Alias:
    size = chances.size
    scaled = chances * (size / chances.sum())
    keep, alias = np.full(size, 2.0**32), np.arange(size).astype(np.uint32)
    # The columns that are too low stack up from the front, and the others from the back.
    waiting, n_low, high = np.empty(size, np.int64), 0, size
    for column in range(size):
        if scaled[column] < 1:
            waiting[n_low] = column
            n_low += 1
        else:
            high -= 1
            waiting[high] = column
    while n_low and high < size:
        low, donor = waiting[n_low - 1], waiting[high]
        keep[low], alias[low] = scaled[low] * 2.0**32, donor
        scaled[donor] -= 1 - scaled[low]
        if scaled[donor] < 1:
            waiting[n_low - 1] = donor
            high += 1
        else:
            n_low -= 1
    return Alias(keep, alias)


@kernel
def draw_tokens(
    nodes: Array, edges: Csr, start: Alias, stream: np.uint64, n_sweeps: int, tokens: Array
) -> None:
    """Fill `tokens` with words by Gibbs sampling. `edges` is 2·ω·Φ, and `start` is the multinomial.

    Each token in turn is drawn anew, with P(s) ∝ exp(θ_s + 2·ω·Φ_s·x_rest). Its coming and going
    multiplies only its neighbors' odds.
    """
    for slot in range(tokens.size):
        stream, tokens[slot] = _draw_word(stream, start)
    if not edges.values.size:
        return
    factors, inverses, odds = edges.values.copy(), -edges.values, np.empty(nodes.size)
    exp_in_place(factors)
    exp_in_place(inverses)
    largest = max(factors.max(), inverses.max())
    sums, counts = np.empty(-(-nodes.size // _BLOCK)), np.zeros(nodes.size)
    for word in tokens:
        counts[word] += 1

    for _ in range(n_sweeps):
        for slot in range(tokens.size):
            counts[tokens[slot]] -= 1
            _scale(odds, edges, inverses, tokens[slot])
            mass = _block_sums(odds, sums)
            if slot == 0 or largest > _WIDEST_DRIFT or not 1 / _WIDEST_DRIFT < mass < _WIDEST_DRIFT:
                _fresh_odds(nodes, edges, counts, odds)
                mass = _block_sums(odds, sums)
            stream, chance = _uniform(stream)
            tokens[slot] = _pick(odds, sums, chance * mass)
            counts[tokens[slot]] += 1
            _scale(odds, edges, factors, tokens[slot])


@routine
def _scale(odds: Array, edges: Csr, factors: Array, word: np.uint32) -> None:
    for q in range(edges.indptr[word], edges.indptr[word + 1]):
        odds[edges.columns[q]] *= factors[q]


@routine
def _fresh_odds(nodes: Array, edges: Csr, counts: Array, odds: Array) -> None:
    copy(odds, nodes)
    for word in range(nodes.size):
        if counts[word]:
            for q in range(edges.indptr[word], edges.indptr[word + 1]):
                odds[edges.columns[q]] += counts[word] * edges.values[q]
    odds -= odds.max()
    exp_in_place(odds)


@routine
def _block_sums(odds: Array, sums: Array) -> float:
    for block in range(sums.size):
        sums[block] = total(odds[block * _BLOCK : (block + 1) * _BLOCK])
    return total(sums)


@routine
def _pick(odds: Array, sums: Array, point: float) -> int:
    """The word at `point` along the running sum of the odds."""
    block = 0
    while block + 1 < sums.size and point >= sums[block]:
        point -= sums[block]
        block += 1
    word, last = block * _BLOCK, min((block + 1) * _BLOCK, odds.size) - 1
    while word < last and point >= odds[word]:
        point -= odds[word]
        word += 1
    return word


class Lanes(NamedTuple):
    lengths: Array  # falling
    couplings: Array  # 2·ω(L)


class _Chains(NamedTuple):
    tokens: Array  # slot × lane
    counts: Array  # word·LENGTH_LANES + lane, float32
    holders: Array  # by word: its tokens in all lanes
    met: Array  # scratch, for the places in Φ of a word's neighbors that some lane holds
    fields: Array  # scratch, for Φ_s·x by lane: of the word on offer, then of the word held


@kernel
def log_weights(
    proposals: Alias, edges: Csr, lanes: Lanes, n_sweeps: int, stream: np.uint64, counts: Array
) -> Array:
    """Anneal one chain at each length. `edges` is float32, and so is the scratch `counts`.

    A chain holds L tokens and sweeps over them. At inverse temperature β it offers a token a word
    drawn from the multinomial, and accepts with the chance min(1, exp(β·ω·Δ(xᵀΦx))). β rises evenly
    with every move, and the log weight is the mean of ω·xᵀΦx over the moves.

    Chains of different lengths run side by side, in vector lanes, on the same random numbers. Their
    tokens then mostly agree, so one pass over a word's neighbors serves them all. No lane reads
    another, and chains of the same length stay independent.
    """
    n_words, n_lanes = proposals.keep.size, lanes.lengths.size
    chains = _Chains(
        np.empty((lanes.lengths[0], n_lanes), np.uint32),
        counts,
        np.empty(n_words, np.int64),
        np.empty(n_words, np.uint32),
        np.empty(2 * LENGTH_LANES, np.float32),
    )
    sums = np.zeros(n_lanes)
    _begin(proposals, edges, lanes, chains, stream, sums)
    for sweep in range(n_sweeps):
        _sweep(
            proposals, edges, lanes, chains, _substream(stream, 1 + sweep), (sweep, n_sweeps), sums
        )
    return sums


@kernel
def _begin(
    proposals: Alias, edges: Csr, lanes: Lanes, chains: _Chains, stream: np.uint64, sums: Array
) -> None:
    """Draw from the multinomial, and add ω·xᵀΦx to `sums`."""
    tokens, counts, holders, _, fields = chains
    counts.fill(0)
    holders.fill(0)
    n_lanes = lanes.lengths.size
    for slot in range(lanes.lengths[0]):
        while lanes.lengths[n_lanes - 1] <= slot:
            n_lanes -= 1
        stream, word = _draw_word(stream, proposals)
        _field(edges, chains, word, 0)
        holders[word] += n_lanes
        for lane in range(n_lanes):
            tokens[slot, lane] = word
            counts[word * LENGTH_LANES + lane] += 1
            sums[lane] += lanes.couplings[lane] * fields[lane]


@routine
def _sweep(
    proposals: Alias,
    edges: Csr,
    lanes: Lanes,
    chains: _Chains,
    stream: np.uint64,
    progress: tuple[int, int],
    sums: Array,
) -> None:
    """A change at β lasts for the part 1 − β of the run, and so counts that much in `sums`."""
    (tokens, counts, holders, _, fields), (lengths, couplings) = chains, lanes
    (sweep, n_sweeps), n_lanes, width = progress, np.uint64(lengths.size), np.uint64(LENGTH_LANES)
    first_beta, beta_steps, one = sweep / n_sweeps, 1 / (n_sweeps * lengths), np.uint64(1)
    for slot in range(lengths[0]):
        while lengths[n_lanes - one] <= slot:
            n_lanes -= one
        stream, new = _draw_word(stream, proposals)
        stream, chance = _uniform(stream)
        threshold, held = math.log(chance), tokens[slot]
        for lane in range(n_lanes):
            counts[held[lane] * width + lane] -= 1
        _field(edges, chains, new, 0)

        at = np.uint64(0)
        while at < n_lanes:  # Each turn takes a run of lanes that hold the same word.
            old, n_accepted = held[at], 0
            _field(edges, chains, old, LENGTH_LANES)
            while at < n_lanes and held[at] == old:
                change = couplings[at] * (fields[at] - fields[width + at])
                beta = first_beta + (slot + 1) * beta_steps[at]
                if beta * change > threshold:
                    held[at] = new
                    sums[at] += (1 - beta) * change
                    n_accepted += 1
                counts[held[at] * width + at] += 1
                at += one
            holders[old] -= n_accepted
            holders[new] += n_accepted


@routine
def _field(edges: Csr, chains: _Chains, word: np.uint32, start: int) -> None:
    """Write Φ_word·x for every lane to the fields, from `start`."""
    (indptr, neighbors, values), (_, counts, holders, met, fields) = edges, chains
    n_met = np.uint32(0)
    for q in range(indptr[word], indptr[word + 1]):  # A branch here could not be predicted.
        met[n_met] = q
        n_met = np.uint32(n_met + np.uint32(holders[neighbors[q]] > 0))
    a = b = c = d = spread(np.float32(0))
    for m in range(n_met):
        value, row = values[met[m]], neighbors[met[m]] * LENGTH_LANES
        a = multiply_add(value, load(counts, row), a)
        b = multiply_add(value, load(counts, row + WORD_LANES), b)
        c = multiply_add(value, load(counts, row + 2 * WORD_LANES), c)
        d = multiply_add(value, load(counts, row + 3 * WORD_LANES), d)
    store(fields, start, a)
    store(fields, start + WORD_LANES, b)
    store(fields, start + 2 * WORD_LANES, c)
    store(fields, start + 3 * WORD_LANES, d)
