"""Layers: the parts of Φ that are fitted and penalised apart, and that add up to the topics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.kernels.records import Array, WorkingSet


class Phi(NamedTuple):
    nodes: Array  # θ: topic × word
    own: list[sp.csr_array]  # Θ_j is own[j] + shared, word × neighbor
    shared: sp.csr_array


class NodePrior(NamedTuple):
    center: Array  # by word; a deviation's is 0
    ridge: float
    deviation_ridge: Array  # by word


@dataclass(frozen=True)
class Layers:
    """A layer for each topic."""

    n_topics: int

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def spans(self) -> Array:
        """For each layer, the first topic that it serves, and the one after the last."""
        return np.arange(self.n_topics)[:, None] + [0, 1]

    @property
    def is_deviation(self) -> Array:
        """For each layer, whether it only says how a topic differs from another layer."""
        return np.zeros(self.n_topics, bool)

    def weights(self, of_topics: Array) -> Array:
        """By document and layer."""
        return of_topics

    def to_topics(self, regressions: WorkingSet) -> Phi:
        """From every word's regression."""
        _, indptr, features, values = regressions
        n_layers, n_words = len(self), regressions.words.size
        shape = (n_words, n_layers * (n_words + 1))
        matrix = sp.csr_array((values, features, indptr), shape).tocsc()
        starts = range(n_layers, shape[1], n_words)
        graphs = [matrix[:, start : start + n_words].tocsr() for start in starts]
        return Phi(matrix[:, :n_layers].toarray().T, graphs, sp.csr_array((n_words, n_words)))

    def from_topics(self, phi: Phi, prior: NodePrior) -> tuple[Array, list[sp.csr_array]]:
        """The layers' nodes and graphs that give `phi` with the least ridge."""
        return phi.nodes, phi.own


class SharedLayers(Layers):
    """A layer for each topic, and then one that all of them share."""

    @property
    def spans(self) -> Array:
        return np.vstack([super().spans, [0, self.n_topics]])

    @property
    def is_deviation(self) -> Array:
        return np.append(np.ones(self.n_topics, bool), False)

    def weights(self, of_topics: Array) -> Array:
        return np.column_stack([of_topics, np.ones(len(of_topics))])

    def to_topics(self, regressions: WorkingSet) -> Phi:
        nodes, (*own, shared), _ = super().to_topics(regressions)
        return Phi(nodes[:-1] + nodes[-1], own, shared)

    def from_topics(self, phi: Phi, prior: NodePrior) -> tuple[Array, list[sp.csr_array]]:
        center, ridge, own = prior
        common = center + own * (phi.nodes - center).sum(axis=0) / (ridge + self.n_topics * own)
        return np.vstack([phi.nodes - common, common]), [*phi.own, phi.shared]
