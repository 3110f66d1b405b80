"""Where a fixed-length Poisson MRF keeps its mass.

Documents whose words follow a distribution μ give the bound a_L ≥ L·F(μ), with

    F(μ) = g·μᵀΦμ − Σ_s μ_s·(log μ_s − θ_s),    g = ω(L)·(L − 1), the *coupling*.

A *mode* is a local maximum of F.
"""

import math

import numpy as np

from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array, Csr
from dask_apm.kernels.vectors import copy, dot, exp_in_place, total

_MAX_STEPS = 150
_LEAST_GAIN = 1e-6
# Terms this far below the largest are lost in rounding, and leaving one out keeps a lower bound.
_NEGLIGIBLE = 40.0


@kernel
def climb(nodes: Array, edges: Csr, coupling: float, logs: Array) -> tuple[float, float]:
    """Raise F by mirror ascent on log μ, in place. Returns μᵀΦμ, and the sum that F takes off."""
    field, chances = np.empty(nodes.size), np.empty(nodes.size)
    trial, trial_field = np.empty(nodes.size), np.empty(nodes.size)
    energy, divergence = _measure(nodes, edges, logs, chances, field)
    step = 0.5
    for _ in range(_MAX_STEPS):
        for s in range(nodes.size):
            trial[s] = (1 - step) * logs[s] + step * (nodes[s] + 2 * coupling * field[s])
        new_energy, new_divergence = _measure(nodes, edges, trial, chances, trial_field)
        gain = coupling * (new_energy - energy) - (new_divergence - divergence)
        if gain > 0:
            energy, divergence, field, trial_field = new_energy, new_divergence, trial_field, field
            copy(logs, trial)
        if abs(gain) < _LEAST_GAIN * step:
            break
        step = min(1.0, 1.25 * step) if gain > 0 else step / 2
    return energy, divergence


@reduction
def _measure(
    nodes: Array, edges: Csr, logs: Array, chances: Array, field: Array
) -> tuple[float, float]:
    """Normalise `logs`, and fill in μ and Φμ."""
    logs -= logs.max()
    copy(chances, logs)
    exp_in_place(chances)
    mass = total(chances)
    log_mass, divergence = math.log(mass), 0.0
    for s in range(nodes.size):
        chances[s] /= mass
        logs[s] -= log_mass
        divergence += chances[s] * (logs[s] - nodes[s])
    for s in range(nodes.size):
        pull = 0.0
        for q in range(edges.indptr[s], edges.indptr[s + 1]):
            pull += edges.values[q] * chances[edges.columns[q]]
        field[s] = pull
    return dot(chances, field), divergence


@kernel
def climb_neighborhoods(nodes: Array, edges: Csr, coupling: float, groups: Csr) -> Array:
    """Climb within each of the `groups`: a row of words whose values are log μ. Returns F."""
    results, places = np.empty(groups.indptr.size - 1), np.full(nodes.size, -1)
    for row in range(results.size):
        words = groups.columns[groups.indptr[row] : groups.indptr[row + 1]]
        logs, size = groups.values[groups.indptr[row] : groups.indptr[row + 1]], words.size
        inner_nodes = np.empty(size)
        for place in range(size):
            places[words[place]], inner_nodes[place] = place, nodes[words[place]]
        inner = Csr(np.zeros(size + 1, np.uint32), np.empty(size**2, np.uint32), np.empty(size**2))
        filled = 0
        for place in range(size):
            for q in range(edges.indptr[words[place]], edges.indptr[words[place] + 1]):
                if places[edges.columns[q]] >= 0:
                    inner.columns[filled] = places[edges.columns[q]]
                    inner.values[filled] = edges.values[q]
                    filled += 1
            inner.indptr[place + 1] = filled
        energy, divergence = climb(inner_nodes, inner, coupling, logs)
        results[row] = coupling * energy - divergence
        for word in words:
            places[word] = -1
    return results


@kernel
def two_word_sums(
    first: Array, second: Array, edges: Array, weighting: Array, log_factorials: Array
) -> Array:
    """By length L and pair, the log of the mass of all documents that hold just those two words:

    Σ_{m=1}^{L−1} binom(L, m)·exp(m·θ_s + (L − m)·θ_t + 2·ω(L)·m·(L − m)·Φ_st)
    """
    results, terms = np.full((weighting.size, edges.size), -np.inf), np.empty(weighting.size)
    for length in range(2, weighting.size):
        for pair in range(edges.size):
            pull, highest, mass = 2 * weighting[length] * edges[pair], -np.inf, 0.0
            for m in range(1, length):
                rest = length - m
                terms[m] = m * first[pair] + rest * second[pair] + pull * m * rest
                terms[m] -= log_factorials[m] + log_factorials[rest]
                highest = max(highest, terms[m])
            for m in range(1, length):
                if terms[m] > highest - _NEGLIGIBLE:
                    mass += math.exp(terms[m] - highest)
            results[length, pair] = log_factorials[length] + highest + math.log(mass)
    return results
