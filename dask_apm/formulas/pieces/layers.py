"""The layers of Φ, which add up to the topics, and the regularizer that penalises each apart.

What the topics share is fitted as one more layer, whose weight is 1 in every document.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import Moments
from dask_apm.kernels.design import build_design, design_bytes
from dask_apm.kernels.records import Array, Design, Penalties, Tile, WorkingSet, row_numbers

# An edge stands out when its gradient lies this many times log(p) standard deviations from zero.
# Noise in sparse counts has exponential tails, so the largest of p grows as log(p).
_DEVIATIONS = 0.3
_LEAST_DEVIATIONS = 2.0

#: The factors of c_st, for s and for t, by word.
Scales: TypeAlias = tuple[Array, Array]


class Phi(NamedTuple):
    nodes: Array  # θ: topic × word
    by_topic: list[sp.csr_array]  # Θ_j is by_topic[j] + shared, word × neighbor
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
    def n_nodes(self) -> int:
        """Those that every word has, which are the first layers'."""
        return self.is_deviation.size

    @property
    def spans(self) -> Array:
        """The search takes one sum for each topic. These are, for each layer, the first of those
        that add up to its gradient, and the one after the last.
        """
        return np.arange(self.n_topics)[:, None] + [0, 1]

    @property
    def is_deviation(self) -> Array:
        """For each node, whether it only says how a topic differs from another node."""
        return np.zeros(self.n_topics, bool)

    def is_edge(self, working: WorkingSet) -> Array:
        """By coefficient. The others are nodes."""
        return working.features >= self.n_nodes

    def n_edges(self, working: WorkingSet) -> Array:
        """By row."""
        return np.add.reduceat(self.is_edge(working), working.indptr[:-1], dtype=np.int64)

    def missing_nodes(self, working: WorkingSet) -> tuple[Array, Array]:
        """The rows and features of further nodes that its words should have. Here none does."""
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def design(self, tile: Tile, weights: Array, n_words: int, *, is_thorough: bool) -> Design:
        """Unless it `is_thorough`, the search may skip some documents. These layers skip none."""
        return build_design(tile, weights, n_words)

    def design_bytes(self, n_entries: int, n_documents: int, used: float, n_words: int) -> int:
        """For documents that use so many topics on average."""
        shape, n_shared = (n_documents, self.n_topics), len(self) - self.n_topics
        return design_bytes(n_entries, shape, used, n_words, n_shared)

    def to_topics(self, regressions: WorkingSet) -> Phi:
        """From every word's regression."""
        nodes, graphs, _ = self._parts(regressions)
        return Phi(nodes, graphs, sp.csr_array(graphs[0].shape))

    def _parts(self, regressions: WorkingSet) -> tuple[Array, list[sp.csr_array], Array]:
        """The first nodes, each layer's graph, and by topic and word the nodes after those."""
        _, indptr, features, values = regressions
        n_nodes, n_words = self.n_nodes, regressions.words.size
        end = n_nodes + len(self) * n_words
        matrix = sp.csr_array((values, features, indptr), (n_words, end + self.n_topics)).tocsc()
        graphs = [matrix[:, at : at + n_words].tocsr() for at in range(n_nodes, end, n_words)]
        return matrix[:, :n_nodes].toarray().T, graphs, matrix[:, end:].toarray().T

    def from_topics(self, phi: Phi, prior: NodePrior) -> tuple[Array, list[sp.csr_array]]:
        """The layers' nodes and graphs that give `phi` with the least ridge."""
        return phi.nodes, phi.by_topic


class SharedLayers(Layers):
    """A layer for each topic, and then one that all of them share."""

    @property
    def spans(self) -> Array:
        return np.vstack([super().spans, [0, self.n_topics]])

    @property
    def is_deviation(self) -> Array:
        return np.append(np.ones(self.n_topics, bool), False)

    def design(self, tile: Tile, weights: Array, n_words: int, *, is_thorough: bool) -> Design:
        by_layer = np.column_stack([weights, np.ones(len(weights))])
        return build_design(tile, weights, n_words, by_layer)

    def to_topics(self, regressions: WorkingSet) -> Phi:
        nodes, (*by_topic, shared), _ = super().to_topics(regressions)
        return Phi(nodes[:-1] + nodes[-1], by_topic, shared)

    def from_topics(self, phi: Phi, prior: NodePrior) -> tuple[Array, list[sp.csr_array]]:
        center, ridge, deviation_ridge = prior
        pull = deviation_ridge * (phi.nodes - center).sum(axis=0)
        common = center + pull / (ridge + self.n_topics * deviation_ridge)
        return np.vstack([phi.nodes - common, common]), [*phi.by_topic, phi.shared]


class Ridges(NamedTuple):
    """Precisions of normal priors."""

    edge: float = 0.0
    node: float = 0.0
    deviation: float = 0.0  # more for a deviation's node, times the root of the word's tokens


@dataclass(frozen=True)
class Regularizer:
    """n·λ·Σ c_st·|Θ_jst| + ½·Σ ridge·Θ_jst² + ½·Σ ridge·(θ_js − center_js)²

    over the layers j.
    """

    penalty: float  # λ
    n_documents: int
    layers: Layers
    scales: Scales
    log_rates: Array  # of the words, in the whole corpus
    ridges: Ridges

    @classmethod
    def at_noise(
        cls, moments: Moments, n: int, layers: Layers, noise: Array, scales: Scales, ridges: Ridges
    ) -> Self:
        """`noise` has sqrt(mean(x_s)) and rms(z_t). Between unrelated words, the gradient of an
        edge has their product over √n as its standard deviation.
        """
        spread = noise[0] * noise[1] / (scales[0] * scales[1] * np.sqrt(n))
        penalty = noise_penalty(spread.size, spread, votes=moments.proportions)
        return cls(penalty, n, layers, scales, np.log(moments.tokens / n), ridges)

    @property
    def node_prior(self) -> NodePrior:
        more = self.ridges.deviation * np.sqrt(self.n_documents * np.exp(self.log_rates))
        return NodePrior(self.log_rates, self.ridges.node, self.ridges.node + more)

    @property
    def centers(self) -> Array:
        """By node and word."""
        return np.where(self.layers.is_deviation[:, None], 0.0, self.log_rates)

    def terms(self, working: WorkingSet) -> Penalties:
        words, n_nodes = working.words[row_numbers(working)], self.layers.n_nodes
        is_node, prior = ~self.layers.is_edge(working), self.node_prior
        is_deviation = np.append(self.layers.is_deviation, True)  # So is a node after the edges.
        is_deviation = is_node & is_deviation.take(working.features, mode="clip")
        neighbors = (working.features.astype(np.int64) - n_nodes) % self.log_rates.size
        scale = np.where(is_node, 0.0, self.scales[0][words] * self.scales[1][neighbors])
        node_ridge = np.where(is_deviation, prior.deviation_ridge[words], prior.ridge)
        return Penalties(
            lasso=self.n_documents * self.penalty * scale,
            ridge=np.where(is_node, node_ridge, self.ridges.edge),
            center=np.where(is_node & ~is_deviation, prior.center[words], 0.0),
        )

    def by_row(self, working: WorkingSet) -> Array:
        lasso, ridge, center = self.terms(working)
        values = lasso * np.abs(working.values) + ridge * (working.values - center) ** 2 / 2
        return np.bincount(row_numbers(working), values)


def noise_penalty(n_words: int, noise: Array, votes: Array) -> float:
    """The λ that noise alone would call for, from the standard deviations of edges' gradients."""
    deviations = max(_DEVIATIONS * float(np.log1p(n_words)), _LEAST_DEVIATIONS)
    return deviations * typical(noise, votes)


def typical(values: Array, votes: Array) -> float:
    """A geometric mean, which one huge count cannot move."""
    return float(np.exp(np.average(np.log(values), weights=votes)))
