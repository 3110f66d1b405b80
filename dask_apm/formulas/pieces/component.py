"""One fixed-length Poisson MRF, the sums that it is fitted from, and its modes.

For counts x of length L,

    log P(x | L) = θᵀx + ω(L)·xᵀΦx − Σ_s log x_s! − A_L,    ω(L) = 1 / (1 + (L / (c·L̄))²)

What Φ adds to the multinomial's log partition is a_L = A_L − L·logsumexp(θ) + log L!. The modes,
and their measure F, are defined in `kernels/modes.py`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, log_softmax, logsumexp

from dask_apm.errors import InputError
from dask_apm.kernels.modes import climb_neighborhoods
from dask_apm.kernels.records import Array, Csr, as_csr, row_numbers
from dask_apm.options import MAX_LENGTH

# A word's neighborhood is itself and this many of the neighbors that it attracts most. Most climbs
# stay within one.
_NEIGHBORS = 31
_MOST_NEIGHBORHOODS = 1500
# These get a neighborhood in any case, since negative edges can leave one word to fill a document.
_COMMONEST = 8
# A mode outlives the coupling at which a start would fall into it, so the climbs begin higher.
_OVERSHOOT = 2.0
# A mode with this much of its mass on the words of better ones is one of them.
_SAME = 0.5
_REST = 0.01  # the multinomial's part in a start

#: Added to every response, so that a word which a topic lacks keeps this rate and gets no edges.
SMOOTHING = 1e-4
#: The published limit on the iterations of a multinomial model, also where one is only a start.
MULTINOMIAL_ITERATIONS = 100
#: The constants of a fit only weigh one topic against another, for which a few chains do.
FEW_CHAINS = 10


class Component(NamedTuple):
    nodes: Array  # θ
    edges: sp.csr_array  # Φ: symmetric, with a zero diagonal
    mean_length: float
    length_scale: float
    constant: float = 0.0  # C, of the approximation a_L ≈ C·ω(L)·L²

    @property
    def reach(self) -> float:
        """c·L̄. A multinomial may have been given no L̄, and does not need one."""
        return self.length_scale * self.mean_length or 1.0

    @property
    def log_chances(self) -> Array:
        """Of the words under the multinomial."""
        return log_softmax(self.nodes)

    def weighting(self, lengths: Any) -> Any:
        return weighting(lengths, self.reach)

    def approximation(self, lengths: Array) -> Array:
        return self.constant * self.weighting(lengths) * np.square(lengths, dtype=float)

    def multinomial_partition(self, lengths: Array) -> Array:
        return lengths * logsumexp(self.nodes) - gammaln(lengths + 1)


def weighting(lengths: Any, reach: Any) -> Any:
    """ω(L)."""
    return 1 / (1 + (lengths / reach) ** 2)


def longest_length(counts: sp.csr_array) -> int:
    longest = int(counts.sum(axis=1).max(initial=0))
    if longest > MAX_LENGTH:
        raise InputError(
            f"a document is too long: the limit for fixed-length models is {MAX_LENGTH:,} "
            "tokens; cut it into shorter documents"
        )
    return longest


class PartSums(NamedTuple):
    """Sums over the parts that are not empty, and over the moves that led to them."""

    n_parts: Array  # by topic
    tokens: Array  # Σ z_s, by topic and word
    holders: Array  # Σ 1 where z_s > 0
    squares: Array  # Σ z_s² / L
    log_likelihood: float = 0.0
    gain: float = 0.0

    def noise(self, rare: float = 0.0) -> tuple[Array, Array]:
        """By topic, for s and for t. Between unrelated words, the mean gradient of an edge has
        about their product as its standard deviation. `rare` keeps one meeting from making an edge.
        """
        n = np.maximum(self.n_parts, 1)[:, None]
        lengths, floor = self.tokens.sum(axis=1, keepdims=True) / n, rare / np.sqrt(n)
        return np.sqrt((self.tokens / n + floor) / n), np.sqrt(lengths * self.squares / n + floor)

    def held(self, values: Array) -> tuple[Array, Array]:
        """The `values` of the words that each topic has, and how many parts hold each."""
        return values[self.holders > 0], self.holders[self.holders > 0]


def multinomials(sums: PartSums, length_scale: float = 1.0) -> list[Component]:
    """A topic without documents stands for the whole corpus, until it has some again."""
    used = sums.n_parts > 0
    means = np.where(used[:, None], sums.tokens, sums.tokens.sum(axis=0))
    means /= np.where(used, sums.n_parts, sums.n_parts.sum())[:, None]
    no_edges = sp.csr_array((means.shape[1],) * 2)
    return [
        Component(np.log(rates / rates.sum()), no_edges, float(mean.sum()), length_scale)
        for mean, rates in zip(means, means + SMOOTHING, strict=True)
    ]


def largest_coupling(component: Component) -> float:
    """Of ω(L)·(L − 1), over all lengths."""
    length = min(1 + np.hypot(1, component.reach), MAX_LENGTH)
    return float(component.weighting(length) * (length - 1))


def narrow_modes(nodes: Array, edges: Csr, coupling: float) -> Iterator[tuple[Array, Array]]:
    """The words and μ of modes within one word's neighborhood: the best first, each once."""
    groups = _neighborhoods(nodes, edges, coupling)
    climb_neighborhoods(nodes, edges, _OVERSHOOT * coupling, groups)
    values, taken = climb_neighborhoods(nodes, edges, coupling, groups), np.zeros(nodes.size)
    for row in np.argsort(-values, kind="stable"):
        span = slice(groups.indptr[row], groups.indptr[row + 1])
        words, chances = groups.columns[span], np.exp(groups.values[span])
        if np.minimum(chances, 2 * taken[words]).sum() < _SAME:
            taken[words] = np.maximum(taken[words], chances)
            yield words, chances


def start_at(nodes: Array, words: Array, chances: Array) -> Array:
    """log μ over all the words, up to a constant, for a climb that may leave the neighborhood."""
    logs = nodes + np.log(_REST) - np.logaddexp.reduce(nodes)
    logs[words] = np.log(np.exp(logs[words]) + chances + np.finfo(float).tiny)
    return logs


def strongest_pairs(nodes: Array, edges: sp.csr_array, coupling: float, n: int) -> Array:
    """Places in ``edges.data`` of the `n` positive edges with the highest F at half and half."""
    words = row_numbers(edges)
    places = np.flatnonzero((edges.data > 0) & (words < edges.indices))
    values = (nodes[words] + nodes[edges.indices] + coupling * edges.data)[places]
    return places[np.argsort(-values, kind="stable")[:n]]


def _neighborhoods(nodes: Array, edges: Csr, coupling: float) -> Csr:
    """Rows of words, with an even start."""
    positive = edges.values > 0
    words, neighbors = row_numbers(edges)[positive], edges.columns[positive]
    # The log of what the edge adds to the chance of drawing the pair.
    pull = 2 * coupling * edges.values[positive]
    gains = nodes[words] + nodes[neighbors] + pull + np.log(-np.expm1(-pull) + np.finfo(float).tiny)
    order = np.lexsort((-gains, words))
    words, neighbors, gains = words[order], neighbors[order], gains[order]
    near = np.arange(words.size) - np.searchsorted(words, words) < _NEIGHBORS
    centers, firsts = np.unique(words, return_index=True)
    promise = np.logaddexp.reduceat(gains, firsts) if centers.size else np.empty(0)
    centers = centers[np.argsort(-promise, kind="stable")[:_MOST_NEIGHBORHOODS]]
    centers = np.union1d(centers, np.argsort(-nodes, kind="stable")[:_COMMONEST])

    rows, columns = np.r_[words[near], centers], np.r_[neighbors[near], centers]
    members = sp.csr_array((np.ones(rows.size), (rows, columns)), (nodes.size,) * 2)[centers]
    return as_csr(members, float)._replace(values=np.zeros(members.nnz))
