"""The penalty on Φ. Here and in the kernels the loss is summed over documents, not averaged."""

from dataclasses import dataclass

import numpy as np

from dask_apm.corpus.store.working import Moments
from dask_apm.fitting.solver.working_set import without_edges
from dask_apm.kernels.records import Array, Penalties, WorkingSet, row_numbers
from dask_apm.options import Options
from dask_apm.topics.formula import Formula

# An edge stands out when its gradient lies this many times log(p) standard deviations from zero.
# Noise in sparse counts has exponential tails, so the largest of p grows as log(p).
_DEVIATIONS = 0.3
_LEAST_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Penalty:
    """n·λ·Σ c_st·|Θ_jst| + ½·edge_ridge·Σ Θ_jst² + ½·node_ridge·Σ (θ_js − center_js)²

    over the layers j, with c_st = word_scale_s · neighbor_scale_t.
    """

    level: float  # λ
    n_documents: int
    shared: bool  # whether the last layer is shared by the topics
    word_scale: Array
    neighbor_scale: Array
    log_rates: Array  # of the words, in the whole corpus
    n_layers: int
    node_ridge: float
    edge_ridge: float
    topic_ridge: float  # added to node_ridge for the topics' own nodes, times √(the word's tokens)

    def center(self, layers: Array, words: Array) -> Array:
        """A word's corpus log-rate, which a shared layer carries for all topics."""
        return self.log_rates[words] * (layers >= self.shared * (self.n_layers - 1))

    def layer_nodes(self, nodes: Array) -> Array:
        """θ, by topic and word, as the layers' nodes that give it with the least ridge."""
        if not self.shared:
            return nodes
        own = self.node_ridge + self._own_ridge()
        shift = own * (nodes - self.log_rates).sum(axis=0) / (self.node_ridge + len(nodes) * own)
        return np.vstack([nodes - (self.log_rates + shift), self.log_rates + shift])

    def _own_ridge(self) -> Array:
        return self.topic_ridge * np.sqrt(self.n_documents * np.exp(self.log_rates))

    def edge_free(self) -> WorkingSet:
        """Every word's regression, at its center."""
        return without_edges(self.center(*np.ogrid[: self.n_layers, : self.log_rates.size]))

    def terms(self, working: WorkingSet) -> Penalties:
        words = working.words[row_numbers(working)]
        is_node = working.features < self.n_layers
        neighbors = (working.features.astype(np.int64) - self.n_layers) % self.log_rates.size
        scale = np.where(is_node, 0.0, self.word_scale[words] * self.neighbor_scale[neighbors])
        own = self.shared & (working.features < self.n_layers - 1)
        node_ridge = self.node_ridge + own * self._own_ridge()[words]
        return Penalties(
            lasso=self.n_documents * self.level * scale,
            ridge=np.where(is_node, node_ridge, self.edge_ridge),
            center=np.where(is_node, self.center(working.features, words), 0.0),
        )

    def by_row(self, working: WorkingSet) -> Array:
        lasso, ridge, center = self.terms(working)
        values = lasso * np.abs(working.values) + ridge * (working.values - center) ** 2 / 2
        return np.bincount(row_numbers(working), values)


def noise_deviations(n_words: int) -> float:
    return max(_DEVIATIONS * float(np.log1p(n_words)), _LEAST_DEVIATIONS)


def first_penalty(options: Options, formula: Formula, moments: Moments) -> Penalty:
    """With the λ that was asked for or, for "auto", the one that noise alone would call for."""
    n = formula.n_documents(moments)
    word_scale, neighbor_scale = formula.penalty_scales(moments)
    level = options.penalty
    if isinstance(level, str):
        word_noise, neighbor_noise = formula.noise_scales(moments)
        noise = word_noise * neighbor_noise / (word_scale * neighbor_scale * np.sqrt(n))
        deviations = noise_deviations(noise.size)
        # A geometric mean in which each document has one vote: one huge count cannot move it.
        level = float(deviations * np.exp(np.average(np.log(noise), weights=moments.proportions)))
    shared = formula.shared and options.n_topics > 1
    return Penalty(
        level,
        n,
        shared,
        word_scale,
        neighbor_scale,
        log_rates=np.log(moments.tokens / n),
        n_layers=options.n_topics + shared,
        node_ridge=formula.node_ridge,
        edge_ridge=formula.edge_ridge * formula.mean_length(moments),
        topic_ridge=formula.topic_ridge / options.n_topics**0.5,
    )
