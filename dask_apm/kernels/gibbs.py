"""Gibbs sampling of a fixed-length Poisson MRF.

Each token in turn is drawn anew, with P(s) ∝ exp(θ_s + 2·ω·Φ_s·x_rest).
"""

import numpy as np

from dask_apm.kernels.dense import copy, exp_in_place, total
from dask_apm.kernels.draws import draw_word, uniform
from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Alias, Array, Csr

_BLOCK = 64
# Odds are multiplied as tokens come and go, and made anew before that can lose a word.
_WIDEST_DRIFT = 1e30


@kernel
def draw_tokens(
    nodes: Array, edges: Csr, start: Alias, stream: np.uint64, n_sweeps: int, tokens: Array
) -> None:
    """Fill `tokens` with words. `edges` is 2·ω·Φ, and `start` is the multinomial."""
    for slot in range(tokens.size):
        stream, tokens[slot] = draw_word(stream, start)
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
            stream, chance = uniform(stream)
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
