"""The penalty on Φ. Here and in the kernels the loss is summed over documents, not averaged."""

from dataclasses import dataclass

import numpy as np

from dask_apm.corpus.working import Moments
from dask_apm.fitting.working_set import row_numbers
from dask_apm.kernels.records import Array, Penalties, WorkingSet
from dask_apm.options import Options
from dask_apm.topics.formula import Formula

# With penalty="auto", an edge's gradient must lie this many times log(p) standard deviations from
# zero. Noise in sparse counts has exponential tails, so the largest of p grows as log(p).
_AUTO_DEVIATIONS = 0.3


@dataclass(frozen=True)
class Penalty:
    """n·λ·Σ c_st·|Θ_jst| + ½·edge_ridge·n·Σ (c_st·Θ_jst)² + ½·node_ridge·Σ (θ_js − center_s)²

    with c_st = word_scale_s · neighbor_scale_t.
    """

    level: float  # λ
    n_documents: int
    n_topics: int
    word_scale: Array
    neighbor_scale: Array
    center: Array
    node_ridge: float
    edge_ridge: float

    def terms(self, working: WorkingSet) -> Penalties:
        words = working.words[row_numbers(working)]
        is_node = working.features < self.n_topics
        neighbors = (working.features.astype(np.int64) - self.n_topics) % self.center.size
        scale = np.where(is_node, 0.0, self.word_scale[words] * self.neighbor_scale[neighbors])
        return Penalties(
            lasso=self.n_documents * self.level * scale,
            ridge=np.where(is_node, self.node_ridge, self.edge_ridge * self.n_documents * scale**2),
            center=np.where(is_node, self.center[words], 0.0),
        )

    def by_row(self, working: WorkingSet) -> Array:
        lasso, ridge, center = self.terms(working)
        values = lasso * np.abs(working.values) + ridge * (working.values - center) ** 2 / 2
        return np.bincount(row_numbers(working), values)


def choose_penalty(options: Options, formula: Formula, moments: Moments) -> Penalty:
    n = formula.n_documents(moments)
    word_scale, neighbor_scale = formula.penalty_scales(moments)
    level = options.penalty
    if isinstance(level, str):
        word_noise, neighbor_noise = formula.noise_scales(moments)
        noise = word_noise * neighbor_noise / (word_scale * neighbor_scale * np.sqrt(n))
        deviations = _AUTO_DEVIATIONS * np.log1p(noise.size)
        # A geometric mean in which each document has one vote: one huge count cannot move it.
        level = float(deviations * np.exp(np.average(np.log(noise), weights=moments.proportions)))
    return Penalty(
        level,
        n,
        options.n_topics,
        word_scale,
        neighbor_scale,
        center=np.log(moments.tokens / n),
        node_ridge=formula.node_ridge,
        edge_ridge=formula.edge_ridge,
    )
