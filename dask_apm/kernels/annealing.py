"""Annealed importance sampling from the multinomial to a fixed-length Poisson MRF.

A chain holds L tokens and sweeps over them. At inverse temperature β it offers a token a word
drawn from the multinomial, and accepts with the chance min(1, exp(β·ω·Δ(xᵀΦx))). β rises evenly
with every move, and the log weight is the mean of ω·xᵀΦx over the moves.

Chains of different lengths run side by side, in vector lanes, on the same random numbers. Their
tokens then mostly agree, so one pass over a word's neighbors serves them all. No lane reads
another, and chains of the same length stay independent.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.draws import branch, draw_word, uniform
from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Alias, Array, Csr
from dask_apm.kernels.vectors import WORD_LANES, load, multiply_add, spread, store

#: The most lengths in one call.
LENGTH_LANES = 4 * WORD_LANES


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
    """Of one chain at each length. `edges` is float32, and so is the scratch `counts`."""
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
        _sweep(proposals, edges, lanes, chains, branch(stream, 1 + sweep), (sweep, n_sweeps), sums)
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
        stream, word = draw_word(stream, proposals)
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
        stream, new = draw_word(stream, proposals)
        stream, chance = uniform(stream)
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
