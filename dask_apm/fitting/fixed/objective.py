"""What a topic's regressions minimise, in each variant, and its multinomial."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.fitting.fixed.parts import PartSums
from dask_apm.fitting.penalty import Penalty, noise_deviations
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Array, Design
from dask_apm.topics.component import Component
from dask_apm.topics.formula import FORMULAS

#: Added to every response, so that a word which a topic lacks keeps this rate and gets no edges.
SMOOTHING = 1e-4
# Times the mean length. It spreads an effect over many edges, which then stay below the cap.
_EDGE_RIDGE = 0.2
_RARE = 1.5


class Setting(NamedTuple):
    penalty: float
    length_scale: float

    def damping(self, robust: bool) -> float:
        """Of the predictors, in a part of the mean length."""
        return 1 / (1 + self.length_scale**-2) if robust else 1.0


class Choice(NamedTuple):
    setting: Setting
    steps: list[dict[str, Any]]  # the rows of the penalty path


@dataclass(frozen=True)
class Objective:
    """Of one topic, which has at least one part."""

    robust: bool
    penalty: Penalty
    edge_free: Component

    def design(self, parts: sp.csr_array) -> Design:
        """The robust loss for word s is, with u = ω(L)·Θ_s·x,

            (L/L̄)·exp(θ_s + u·(L − 1)/L) − x_s·(θ_s + u)

        which approximates that of the Gibbs conditionals. Each of the L tokens that could be s
        sees only the L − 1 others. Without that factor, words would repel just by competing for
        the length.
        """
        tile, (n_parts, n_words) = FORMULAS["paper"].tile(parts, mean_length=1.0), parts.shape
        surplus: Array = np.zeros(0)
        if self.robust:
            lengths, counts = parts.sum(axis=1), tile.counts
            spread = np.repeat(lengths, np.diff(parts.indptr))
            # The factor goes into the predictors. The responses undo it, except for the node.
            predictors = self.edge_free.weighting(spread) * counts * (1 - 1 / spread)
            extra = np.where(spread > 1, counts / np.maximum(spread - 1, 1), 0)
            offsets = np.log(lengths / self.edge_free.mean_length)
            tile = tile._replace(counts=counts + extra, predictors=predictors, offsets=offsets)
            surplus = np.bincount(tile.words, extra, n_words)
        design = build_design(tile, np.ones((n_parts, 1)), n_words)
        return design._replace(smoothing=SMOOTHING, surplus=surplus)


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


def objectives(sums: PartSums, setting: Setting, robust: bool) -> dict[int, Objective]:
    """For the topics that have parts.

    The robust c_st follows the noise in the edge's gradient. It is about 1 for typical words, so
    that a penalty means much the same in both variants.
    """
    word_scales, neighbor_scales = _noise_factors(sums, _RARE)
    typical, found = _typical(word_scales * neighbor_scales, sums), {}
    for topic, edge_free in enumerate(multinomials(sums, setting.length_scale)):
        if n := int(sums.n_parts[topic]):
            scales, ridge = (np.ones(edge_free.nodes.size),) * 2, 0.0
            if robust:
                damping = setting.damping(robust)
                scales = word_scales[topic] / typical, neighbor_scales[topic] * damping
                ridge = _EDGE_RIDGE * edge_free.mean_length
            log_rates = np.log(sums.tokens[topic] / n + SMOOTHING)
            penalty = Penalty(setting.penalty, n, False, *scales, log_rates, 1, 0.0, ridge, 0.0)
            found[topic] = Objective(robust, penalty, edge_free)
    return found


def noise_level(sums: PartSums) -> float:
    """The λ that noise alone would call for."""
    typical = _typical(np.multiply(*_noise_factors(sums, 0.0)), sums)
    return noise_deviations(sums.tokens.shape[1]) * typical


def _noise_factors(sums: PartSums, rare: float) -> tuple[Array, Array]:
    """By topic, for s and for t. Between unrelated words, the mean gradient of an edge has about
    their product as its standard deviation. `rare` keeps one meeting from making an edge.
    """
    n = np.maximum(sums.n_parts, 1)[:, None]
    mean_lengths, floor = sums.tokens.sum(axis=1, keepdims=True) / n, rare / np.sqrt(n)
    return np.sqrt((sums.tokens / n + floor) / n), np.sqrt(mean_lengths * sums.squares / n + floor)


def _typical(values: Array, sums: PartSums) -> float:
    """A geometric mean over the stored counts, which one huge count cannot move."""
    held = sums.holders > 0
    return float(np.exp(np.average(np.log(values[held]), weights=sums.holders[held])))
