"""What a formula decides, in each family of models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import scipy.sparse as sp

from dask_apm.corpus_store.working import Moments
from dask_apm.engine import Runner, Sweep
from dask_apm.formulas.pieces.component import Component, PartSums
from dask_apm.formulas.pieces.layers import Layers, Regularizer, Scales
from dask_apm.formulas.pieces.penalty_rules import PenaltyRule
from dask_apm.formulas.pieces.prior import EarlierPrior
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.kernels.records import Array, Design, Parameters, Tile
from dask_apm.options import Options


@dataclass(frozen=True, kw_only=True)
class Formula:
    #: As a model stores it.
    name: str
    #: Whether empty documents are left out of the n documents that are fitted and sampled.
    skips_empty: bool
    #: Gives each tile's weights, up to a factor per row.
    start: Callable[[Problem, Runner], Sweep]
    #: How ``penalty="auto"`` walks its path.
    penalty_rule: type[PenaltyRule]
    #: The counts with their predictors z and offsets o, given L̄.
    tile: Callable[[sp.csr_array, float], Tile]
    #: What the start holds beside its sample, for numbers of topics, documents and words.
    start_bytes: Callable[[int, float, int], float] = lambda *_: 0


class WeightPrior(NamedTuple):
    """A prior that follows from topics of its own, which the W step finds in its `Parameters`."""

    #: Those topics, from each tile's starting weights.
    learn: Callable[[Problem, Runner, Sweep], Array]
    #: The same in a re-fit, which has earlier ones.
    update: Callable[[Problem, Runner, Sweep, EarlierPrior], Array]
    #: The weights that it expects of a tile, given its topics.
    weights: Callable[[Tile, Array], Array]


@dataclass(frozen=True, kw_only=True)
class PoissonFormula(Formula):
    """Word s of document i has the log-rate o_i + Σ_j w_ij·(θ_js + Σ_t Θ_jst·z_it), by `tile`."""

    #: For a number of topics.
    layers: Callable[[int], Layers]
    #: For these layers and L̄, at the λ that noise alone would call for.
    regularizer: Callable[[Moments, Layers, float], Regularizer]
    #: For a kind of model and an accuracy: it improves the weights in place, and gives the loss.
    w_step: Callable[[str, Tile, Parameters, Array, float], float]
    #: About how many of so many topics a document starts with, for planning memory.
    topics_per_document: Callable[[int], float]
    #: Whether the rates are the conditionals of one distribution over the counts.
    has_joint: bool
    #: On the weights, if it is not flat. Only such a prior can keep a topic with its seed words.
    prior: WeightPrior | None = None
    #: Whether the solver may leave its first Φ step rough, end a W step without confirming it, and
    #: seek edges only between words that meet enough.
    takes_shortcuts: bool = False
    #: Whether ``tol="auto"`` ends a fit after a fixed schedule, and not when it has converged.
    #: No later alternation then adds what one misses, so a word goes on while edges crowd in.
    stops_early: bool = False
    #: If not 0, the penalty path fits this many words, with W held where the prior expects it. It
    #: takes more if the held-out documents would otherwise have too few to predict.
    path_words: int = 0


@dataclass(frozen=True, kw_only=True)
class FixedLengthFormula(Formula):
    """Each topic has regressions of its own. A `Component` that is given is its multinomial."""

    #: Of some of the topic's parts.
    design: Callable[[sp.csr_array, Component], Design]
    #: Of the design's predictors in a part of the mean length, for a length scale.
    damping: Callable[[float], float]
    #: With a row for each topic, before the damping.
    penalty_scales: Callable[[PartSums], Scales]
    #: Times the topic's mean length.
    edge_ridge: float
    #: The topic that the intercepts and the edges of its regressions give.
    component: Callable[[Component, Array, sp.csr_array], Component]
    #: AIS chains at each length for a topic's constant, for a number of topics.
    n_chains: Callable[[int], int]
    max_iter: Callable[[Options], int]
    #: Moves that gain no more than this end the fit of a kind of model.
    least_gain: Callable[[Options, str, PartSums], float]
