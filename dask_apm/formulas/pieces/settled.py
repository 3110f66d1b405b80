"""Layers for topics that are settled before any edge is fitted.

How a topic's nodes differ from the others' has a closed form, and a neighbor has edges of a topic's
own only in the few topics that use it most. A word's regression is then as small with many topics
as with few: it has one node, the shared layer, and a layer for each rank among those topics.

An edge between common words raises their rates in much of a topic. So a topic's commonest words
also have an *own node* in it, which is fitted and can make up for that.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.formulas.pieces.layers import Layers, NodePrior, Phi
from dask_apm.formulas.pieces.prior import count_words
from dask_apm.kernels.design import build_owned_design, owned_design_bytes
from dask_apm.kernels.records import Array, Design, Tile, WorkingSet, row_numbers

# A word is the own of so many topics.
_OWNERS = 8
# So many of a topic's words may have an own node.
_COMMON_WORDS = 100
# Added to a topic's count of a word and to what chance would give, so that few counts say little.
_SMOOTHING = 0.5
# With counts of about the square of this, a node goes half of the way from a lift to a weight of 1.
_DOUBT = 2.5
_TINY = np.finfo(float).tiny


class Usage(NamedTuple):
    """Sums over documents, by topic."""

    counts: Array  # Σ w·√x, by word too
    squares: Array  # Σ w²·√x over all words

    @classmethod
    def of(cls, counts: sp.csr_array, weights: Array) -> Self:
        squares = np.einsum("i,ij,ij->j", counts.sqrt().sum(axis=1), weights, weights)
        return cls(count_words(counts, weights).by_topic, squares)


@dataclass(frozen=True, eq=False)
class SettledLayers(Layers):
    """Its arrays are empty until `settled`, and it can only be planned for."""

    deviations: Array = field(default_factory=lambda: np.zeros((0, 0)))  # δ: word × topic
    owners: Array = field(default_factory=lambda: np.zeros((0, 0), int))  # rank × word
    has_node: Array = field(default_factory=lambda: np.zeros((0, 0), bool))  # word × topic

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays from another process may be read-only, for which a kernel would compile anew."""
        vars(self).update(copy.deepcopy(state))

    def settled(self, usage: Usage) -> Self:
        counts = usage.counts
        by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        lifts = np.log((counts + _SMOOTHING) / (by_chance + _SMOOTHING))
        # A lift is that of documents with the topic's typical weight, and a node is for a weight
        # of 1. The further step is trusted as far as the counts are large.
        typical = usage.squares[:, None] / np.maximum(counts.sum(axis=1, keepdims=True), _TINY)
        sizes = np.sqrt(by_chance)
        deviations = lifts * (sizes + _DOUBT) / (typical * sizes + _DOUBT)
        owners = np.argsort(-counts, axis=0, kind="stable")[: self._n_owners].copy()
        is_common, is_owner = np.zeros((2, *counts.shape), bool)
        commonest = np.argsort(-counts, axis=1, kind="stable")[:, :_COMMON_WORDS]
        np.put_along_axis(is_common, commonest, values=True, axis=1)
        # One topic goes without, since the shared node can stand for its own.
        np.put_along_axis(is_owner, owners[: self.n_topics - 1], values=True, axis=0)
        has_node = (is_common & is_owner).T
        return replace(self, deviations=deviations.T.copy(), owners=owners, has_node=has_node)

    @property
    def _n_owners(self) -> int:
        return min(self.n_topics, _OWNERS)

    @property
    def spans(self) -> Array:
        """Here the search takes one sum for each layer."""
        return Layers(1 + self._n_owners).spans

    @property
    def is_deviation(self) -> Array:
        return np.zeros(1, bool)

    @property
    def _first_own_node(self) -> int:
        """The feature of topic 0's, which comes after all edges."""
        return 1 + len(self) * len(self.deviations)

    def is_edge(self, working: WorkingSet) -> Array:
        return (working.features > 0) & (working.features < self._first_own_node)

    def missing_nodes(self, working: WorkingSet) -> tuple[Array, Array]:
        first, is_missing = self._first_own_node, self.has_node[working.words]
        is_own = working.features >= first
        is_missing[row_numbers(working)[is_own], working.features[is_own] - first] = False
        rows, topics = np.nonzero(is_missing)
        return rows, first + topics

    def design(self, tile: Tile, weights: Array, n_words: int, *, is_thorough: bool) -> Design:
        arrays = self.deviations, self.owners
        return build_owned_design(tile, weights, *arrays, is_thorough=is_thorough)

    def design_bytes(self, n_entries: int, n_documents: int, used: float, n_words: int) -> int:
        return owned_design_bytes(n_entries, n_documents, used, n_words, self._n_owners)

    def to_topics(self, regressions: WorkingSet) -> Phi:
        node, (shared, *by_rank), own_nodes = self._parts(regressions)
        own, n_words = sp.hstack(by_rank, "coo"), len(self.deviations)
        rows = self.owners.ravel()[own.col] * n_words + own.row
        shape = self.n_topics * n_words, n_words
        stacked = sp.csr_array((own.data, (rows, own.col % n_words)), shape)
        by_topic = [stacked[first : first + n_words] for first in range(0, shape[0], n_words)]
        return Phi(node + self.deviations.T + own_nodes, by_topic, shared)

    def from_topics(self, phi: Phi, prior: NodePrior) -> tuple[Array, list[sp.csr_array]]:
        """The own nodes follow the graphs. A topic loses its edges to a neighbor that it no longer
        owns.
        """
        own, n_words = sp.vstack(phi.by_topic, "coo"), len(self.deviations)
        topics, words = np.divmod(own.row, n_words)
        by_rank = [
            sp.csr_array((own.data[kept], (words[kept], own.col[kept])), phi.shared.shape)
            for kept in self.owners[:, own.col] == topics
        ]
        fitted = phi.nodes.T - self.deviations
        node = fitted.mean(axis=1, where=~self.has_node, keepdims=True)
        return node.T, [phi.shared, *by_rank, sp.csr_array((fitted - node) * self.has_node)]
