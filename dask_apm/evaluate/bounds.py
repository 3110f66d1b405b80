"""Exact bounds on a_L, which need no sampling."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from scipy.special import gammaln, logsumexp

from dask_apm.engine import stop_if_cancelled
from dask_apm.formulas.pieces.component import Component, as_csr, weighting
from dask_apm.formulas.pieces.modes import largest_coupling, narrow_modes, start_at, strongest_pairs
from dask_apm.kernels.modes import climb, two_word_sums
from dask_apm.kernels.records import Array, row_numbers

_PAIRS = 10
# The sums over two words cost L² in all. Beyond this they are hardly above their own mode's bound.
_LONGEST_SUM = 1024
_SHORT = 32
_MODES = 6
_RUNG = 1.3  # the ratio of one coupling to the next
_LEAST_COUPLING = 0.5
# A climb this near to the ordinary documents' mode, by total variation, has fallen into it.
_MERGED = 0.05
_RESTARTS, _ROUGHLY = 50, 1e-3
_NAMED_WORDS = 8
_NAMED_SHARE = 0.15  # of the largest lift


@dataclass(frozen=True)
class LowerBound:
    """The better of two bounds at any length: sums over two words, and modes."""

    reach: float
    pairs: Array  # pair × its two words
    sums: Array  # length × pair
    energies: Array  # by mode: μᵀΦμ
    divergences: Array  # KL(μ ‖ multinomial)
    leading: list[Array]  # the words that a mode lifts most

    def __call__(self, lengths: Array) -> Array:
        bounds = np.full(lengths.size, -np.inf)
        for energy, divergence in zip(self.energies, self.divergences, strict=True):
            np.maximum(bounds, self._by_mode(lengths, energy, divergence), out=bounds)
        short = lengths < len(self.sums)
        bounds[short] = np.maximum(bounds[short], logsumexp(self.sums[lengths[short]], axis=1))
        return bounds

    def culprits(self, length: int) -> Array:
        """The words behind the bound at a length."""
        by_mode = self._by_mode(length, self.energies, self.divergences)
        if length < len(self.sums) and logsumexp(self.sums[length]) > by_mode.max():
            return self.pairs[self.sums[length].argmax()]
        return self.leading[by_mode.argmax()]

    def _by_mode(self, length: Array | int, energy: Array, divergence: Array) -> Array:
        return length * ((length - 1) * weighting(length, self.reach) * energy - divergence)


def lower_bound(component: Component) -> LowerBound:
    nodes, edges, coupling = component.log_chances, component.edges, largest_coupling(component)
    # The best pairs of long documents, and of short ones.
    couplings = min(coupling, _LONGEST_SUM), min(coupling / 4, _SHORT)
    places = np.unique([strongest_pairs(nodes, edges, one, _PAIRS) for one in couplings])
    pairs = np.column_stack([row_numbers(edges)[places], edges.indices[places]])
    lengths = np.arange(_LONGEST_SUM + 1 if places.size else 0)
    tables = component.weighting(lengths), gammaln(lengths + 1)
    sums = two_word_sums(nodes[pairs[:, 0]], nodes[pairs[:, 1]], edges.data[places], *tables)
    energies, divergences, leading = zip(*_modes(component, coupling), strict=True)
    return LowerBound(
        component.reach, pairs, sums, np.array(energies), np.array(divergences), list(leading)
    )


def _modes(component: Component, top: float) -> list[tuple[float, float, Array]]:
    """Follow the multinomial up a ladder of couplings, and the best narrow modes down it."""
    nodes, edges = component.log_chances, as_csr(component.edges, float)
    chances = np.exp(nodes)
    found = [(float(np.sum(chances * (component.edges @ chances))), 0.0, np.empty(0, int))]
    if not component.edges.nnz:
        return found

    def record(coupling: float, logs: Array) -> Array:
        stop_if_cancelled()
        found.append((*climb(nodes, edges, coupling, logs), _leading(np.exp(logs) - chances)))
        return np.exp(logs)

    ladder = top / _RUNG ** np.arange(max(1, np.log(top / _LEAST_COUPLING) / np.log(_RUNG)))
    logs = nodes.copy()
    ordinary = [record(coupling, logs) for coupling in ladder[::-1]][::-1]
    for mode in itertools.islice(narrow_modes(nodes, edges, top), _MODES):
        logs = start_at(nodes, *mode)
        for coupling, usual in zip(ladder, ordinary, strict=True):
            if np.abs(record(coupling, logs) - usual).sum() < 2 * _MERGED:
                break
    return found


def _leading(excess: Array) -> Array:
    words = np.argsort(-excess, kind="stable")[:_NAMED_WORDS]
    return words[excess[words] > _NAMED_SHARE * excess.max()]


def upper_bound(component: Component, lengths: Array) -> Array:
    """ω(L)·L²·λ_max(Φ)."""
    largest = _largest_eigenvalue(component.edges) if component.edges.nnz else 0.0
    return component._replace(constant=largest).approximation(lengths)


def _largest_eigenvalue(edges: sp.csr_array) -> float:
    """Lanczos comes at it from below, by at most the residual, which is therefore added."""
    start = np.random.default_rng(0).random(edges.shape[0])
    try:
        values, vectors = eigsh(edges, 1, which="LA", v0=start, maxiter=_RESTARTS)
    except ArpackNoConvergence:  # The largest lie close together, as in a long chain of words.
        values, vectors = eigsh(edges, 1, which="LA", v0=start, tol=_ROUGHLY)
    return float(values[0] + np.sqrt(np.sum((edges @ vectors - values * vectors) ** 2)))
