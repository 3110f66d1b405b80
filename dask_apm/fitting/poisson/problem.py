"""What every task of a fit of Poisson MRFs is given: the objective, and where the state is.

It does no work, and knows of a fit only its `Situation`. Accuracies are gains per token.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.errors import InputError
from dask_apm.fitting.common.context import Workbench
from dask_apm.formulas.formula import PoissonFormula, WeightPrior
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.layers import Layers, Phi, Regularizer
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.kernels.design import build_design, design_bytes
from dask_apm.kernels.records import NO_TOPICS, Array, Design, Parameters, Tile, WorkingSet
from dask_apm.options import Options, is_mixture
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location, unique_name
from dask_apm.topics.inference import by_neighbor

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much.
_WARM_ACCURACY = 0.1
# New documents surprise some words, and more steps for those alone save a whole alternation.
_REFIT_ACCURACY = 0.03
# A document's weights may leave this part of the last alternation's gain untaken.
_WEIGHTS_ACCURACY = 0.1
# Times `tol`. The alternations to come finish what a first Φ step leaves.
_FIRST_SLACK = 300
# An alternation that gains more than this part of the last one's gain shows a slow drift.
_SLOW = 0.5
# Momentum grows as Nesterov's does, up to this.
_MOST_MOMENTUM = 0.9


@dataclass(frozen=True)
class PoissonProblem(Problem):
    formula: PoissonFormula
    mean_length: float
    regularizer: Regularizer

    @classmethod
    def of(cls, bench: Workbench, mean_length: float | None = None) -> Self:
        problem, formula, moments = bench.problem, bench.formula, bench.moments
        assert isinstance(formula, PoissonFormula)
        length = mean_length or float(moments.tokens.sum() / problem.n_documents)
        regularizer = formula.regularizer(moments, formula.layers(problem.options.n_topics), length)
        if not isinstance(penalty := problem.options.penalty, str):
            regularizer = replace(regularizer, penalty=penalty)
        return cls(**vars(problem), formula=formula, mean_length=length, regularizer=regularizer)

    @property
    def layers(self) -> Layers:
        return self.regularizer.layers

    @property
    def prior(self) -> WeightPrior | None:
        return self.formula.prior if self.options.n_topics > 1 else None

    def at_penalty(self, penalty: float) -> Self:
        return replace(self, regularizer=replace(self.regularizer, penalty=penalty))

    def of_sample(self, copy: WorkingCopy, n_entries: int) -> Self:
        """The same problem for some of the documents. The words keep their rates and scales."""
        n = sum(copy.tile_sizes)
        return replace(
            self,
            copy=copy,
            n_documents=n,
            n_entries=n_entries,
            tokens=self.tokens * (n / self.n_documents),
            regularizer=replace(self.regularizer, n_documents=n),
        )

    def expected_weights(self, counts: sp.csr_array, prior_topics: Array) -> Array:
        """Those at the center of the prior. It has none with a single topic."""
        if self.prior is None:
            return np.ones((counts.shape[0], 1))
        return self.prior.weights(plain_tile(counts), prior_topics)

    def tile(self, tile: int) -> Tile:
        return self.formula.tile(self.copy.counts(tile), self.mean_length)


@dataclass(frozen=True)
class State:
    """Φ and W after one alternation, in Zarr, so that no worker holds anything irreplaceable."""

    location: Location
    is_extrapolated: bool = False  # whether it shows those weights in place of its own

    def next(self) -> "State":
        """A new place beside this one."""
        return State(self.location.parent / unique_name())

    def coefficients(self) -> WorkingSet:
        return WorkingSet(*read_arrays(self.location / "coefficients", *WorkingSet._fields))

    def phi(self, problem: PoissonProblem) -> Phi:
        return problem.layers.to_topics(self.coefficients())

    def parameters(self, problem: PoissonProblem) -> Parameters:
        return by_neighbor(*self.phi(problem), self.prior_topics(problem))

    def prior_topics(self, problem: PoissonProblem) -> Array:
        return read_array(self.location / "prior/topics") if problem.prior else NO_TOPICS

    def write_coefficients(self, coefficients: WorkingSet, prior_topics: Array) -> None:
        write_arrays(self.location / "coefficients", coefficients._asdict())
        self.write_prior(prior_topics)

    def write_prior(self, topics: Array) -> None:
        if topics.size:
            write_arrays(self.location / "prior", {"topics": topics})

    def weights(self, tile: int) -> Array:
        name = "extrapolated" if self.is_extrapolated else "weights"
        return read_array(self.location / "tiles" / tile / name)

    def design(self, problem: PoissonProblem, shortlists: bool, tile: int) -> Design:
        weights, n_words = self.weights(tile), problem.copy.n_words
        by_layer = problem.layers.weights(weights)
        return build_design(problem.tile(tile), weights, n_words, by_layer, shortlists=shortlists)

    def write_extrapolated(self, tile: int, earlier: Array, momentum: float) -> None:
        """Store where the weights are heading. No topic joins a document, so no design grows."""
        weights = self.weights(tile)
        weights = np.maximum(weights + momentum * (weights - earlier), 0)
        weights /= weights.sum(axis=1, keepdims=True)
        write_arrays(self.location / "tiles" / tile, {"extrapolated": weights})

    def write_weights(
        self, number: int, tile: Tile, weights: Array, problem: PoissonProblem
    ) -> int:
        """Store a tile's weights, and return the bytes that the next Φ step needs for it."""
        n_topics, n_layers = weights.shape[1], len(problem.layers)
        if (tile.words.size + len(weights)) * n_layers >= 2**32:
            raise InputError(
                f"{len(weights):,} consecutive documents hold {tile.words.size:,} counts, too "
                f"many for {n_topics} topics; lower max_words or n_topics"
            )
        weights = np.where(np.isfinite(tile.offsets)[:, None], weights, 1 / n_topics)
        write_arrays(self.location / "tiles" / number, {"weights": weights})
        used, n_shared = np.count_nonzero(weights) / len(weights), n_layers - n_topics
        return design_bytes(tile.words.size, weights.shape, used, problem.copy.n_words, n_shared)


class Situation(NamedTuple):
    options: Options
    is_accelerated: bool  # these two as the formula says
    takes_shortcuts: bool
    is_warm: bool = False  # whether the fit began with the coefficients of an earlier model
    gains: Sequence[float] = ()  # of each alternation so far, with 0 for the first
    streak: int = 0  # that of the last alternation's step
    n_unsettled: int = 0  # words, in the last alternation


class Step(NamedTuple):
    """How one alternation is to be run."""

    phi_accuracy: float
    weights_accuracy: float
    #: If given, a word that is better off without its coefficients starts again, and gets this.
    restart_accuracy: float | None = None
    #: How many alternations in a row, with this one, store extrapolated weights for the next.
    streak: int = 0
    #: Whether a Newton step comes before the first search, which would else pick edges that only
    #: make up for nodes that are far off.
    searches_late: bool = False
    #: Whether each topic's gradient is searched, even if the formula allows a shortlist. One such
    #: step finds the few edges that a shortlist misses, and later ones keep them.
    is_thorough: bool = False

    @property
    def is_extrapolated(self) -> bool:
        """Whether Φ is fitted to where W is heading."""
        return self.streak > 1

    @property
    def momentum(self) -> float:
        return min((self.streak + 1) / (self.streak + 3), _MOST_MOMENTUM) if self.streak else 0.0


#: A step of the penalty path only has to tell one λ from the next.
ROUGH_STEP = Step(phi_accuracy=0.02, weights_accuracy=1e-3)


def promise_that_leaves(accuracy: float, takes_shortcuts: bool) -> float:
    """Newton's method squares a document's error, so a further step would only confirm it."""
    return max(accuracy, math.sqrt(accuracy)) if takes_shortcuts else accuracy


def next_steps(now: Situation) -> list[Step]:
    """The ways to run the next alternation: the first that lowers the objective, or else the last,
    is kept. There are none if the fit has converged.
    """
    tol, n_topics, gains = now.options.tol, now.options.n_topics, now.gains
    untaken = _WEIGHTS_ACCURACY * max([tol, *gains[-1:]])
    weights_accuracy = promise_that_leaves(untaken, now.takes_shortcuts)
    if not gains and now.is_warm:
        return [Step(max(tol, _REFIT_ACCURACY), weights_accuracy, restart_accuracy=tol)]
    if not gains:
        is_hurried = now.takes_shortcuts and n_topics > 1 and now.options.max_iter > 1
        rough = min(_FIRST_SLACK * tol, _WARM_ACCURACY)
        if is_hurried:
            return [Step(max(tol, rough), weights_accuracy, searches_late=True)]
        return [Step(tol, weights_accuracy, is_thorough=True)]

    if len(gains) == 1 and n_topics == 1 and not (now.is_warm or now.n_unsettled):
        return []  # Φ is exact, and W cannot move.
    # An extrapolation may gain little only because it went too far, so it never ends a fit.
    if len(gains) > 1 and gains[-1] < tol and now.streak <= 1:
        return []

    is_drifting = len(gains) > 2 and gains[-1] > _SLOW * gains[-2]
    streak = int(is_drifting and may_extrapolate(now.options, now.is_accelerated))
    plain = Step(max(tol, _WARM_ACCURACY), weights_accuracy, streak=streak)
    plain = plain._replace(is_thorough=len(gains) == 1)
    if not now.streak or gains[-1] < tol:
        return [plain]
    return [plain._replace(streak=now.streak + 1), plain]


def may_extrapolate(options: Options, is_accelerated: bool) -> bool:
    return is_accelerated and not is_mixture(options.model)  # A mixture's weights cannot drift.
