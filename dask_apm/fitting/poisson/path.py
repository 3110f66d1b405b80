"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, task, tasks_over
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.holdout import (
    PREDICTIONS,
    SIZE_POWER,
    TOP,
    Holdout,
    PathStep,
    draw_holdout,
    write_copy,
)
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.poisson.alternation import Alternation, Point, regressions_at
from dask_apm.fitting.poisson.problem import ROUGH_STEP, PoissonProblem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Schedule
from dask_apm.fitting.solver.regressions import Solution
from dask_apm.formulas.pieces.penalty_rules import PenaltyRule, Trial
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, WorkingSet
from dask_apm.kernels.vectors import EXP_LIMIT
from dask_apm.kernels.weights import log_rates
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location
from dask_apm.topics.inference import Scorer, by_neighbor
from dask_apm.topics.splitter import log_factorials

_MAX_STEPS = 40  # whatever the rule says


class Walker(ABC):
    """It stands at a point, and each step starts from the last."""

    holdout: Holdout
    problem: PoissonProblem
    point: Point

    def _at(self, penalty: float) -> Alternation:
        return Alternation(self.problem.at_penalty(penalty), self.holdout.runner, Progress())

    @abstractmethod
    def emptying_penalty(self) -> float:
        """The least λ at which the path has no edges."""

    @abstractmethod
    def step_to(self, penalty: float) -> tuple[int, Delayed]:
        """Fit at this λ, and return the number of coefficients and a task for the scorer."""


class WholeWalker(Walker):
    def __init__(self, holdout: Holdout, rule: PenaltyRule, prior_topics: Array) -> None:
        self.holdout, self.rule, (self.problem, start) = holdout, rule, holdout.fitted
        weights = tasks_over(start.weights, self.problem.copy.tiles)
        self.point = self._at(0).begin(weights, start.next().location, prior_topics=prior_topics)

    def emptying_penalty(self) -> float:
        found = self._at(0).over_blocks(fit_nodes, self.point, self.point.coefficients)
        return max(penalty for _, penalty in found)

    def step_to(self, penalty: float) -> tuple[int, Delayed]:
        alternation = self._at(penalty)
        for _ in range(self.rule.n_alternations()):
            self.point, old = alternation.advance(self.point, ROUGH_STEP), self.point
            old.state.location.remove()
        scorer = task(scorer_at, self.point.state, self.problem)
        return alternation.n_coefficients(self.point), scorer


class SampledWalker(Walker):
    """With W held where the prior expects it, each word's regression is a problem of its own. A
    sample of them, evenly spaced from the commonest word to the rarest, then speaks for all.
    """

    def __init__(self, holdout: Holdout, rule: PenaltyRule, prior_topics: Array) -> None:
        problem, start = holdout.fitted
        # The held-out documents must still have enough of these words to predict.
        held_out = sum(holdout.held_out.tile_sizes) * problem.n_entries / problem.n_documents
        self.stride = max(1.0, min(problem.copy.n_words / rule.most_words, held_out / PREDICTIONS))
        ranks = np.arange(self.stride / 2, problem.copy.n_words, self.stride).astype(int)
        words = np.sort(np.argsort(-problem.tokens, kind="stable")[ranks])
        self.holdout, self.problem = holdout._replace(words=words), problem
        weights = tasks_over(expected_weights, problem.copy.tiles, problem, prior_topics)
        point = self._at(0).begin(weights, start.next().location, prior_topics=prior_topics)
        self.point = point._replace(coefficients=working_set.take(point.coefficients, words))

    def emptying_penalty(self) -> float:
        found = self._at(0).over_blocks(fit_nodes, self.point, self.point.coefficients)
        nodes, penalties = zip(*found, strict=True)
        self.point = self.point._replace(coefficients=working_set.join(nodes))
        self._emptying = float(max(penalties))
        return self._emptying

    def step_to(self, penalty: float) -> tuple[int, Delayed]:
        alternation, coefficients = self._at(penalty), self.point.coefficients
        if penalty < self._emptying:
            parts = alternation.over_blocks(fit_rows, self.point, coefficients)
            coefficients = working_set.join([part.coefficients for part in parts])
            self.point = self.point._replace(coefficients=coefficients)
        scorer = task(sample_scorer, self.problem, coefficients, self.point.prior_topics)
        return round(self.stride * alternation.n_coefficients(self.point)), scorer


def fit_nodes(
    words: Array, schedule: Schedule, problem: PoissonProblem, state: State, start: WorkingSet
) -> tuple[WorkingSet, float]:
    """The regressions without edges, and the least λ that keeps them so."""
    regressions = regressions_at(problem, state, schedule, ROUGH_STEP)
    edge_free = replace(regressions, max_neighbors=0)
    nodes = edge_free.solve(working_set.of_words(start, words), ROUGH_STEP.phi_accuracy**2)
    return nodes.coefficients, regressions.emptying_penalty(nodes.coefficients)


def fit_rows(
    words: Array, schedule: Schedule, problem: PoissonProblem, state: State, start: WorkingSet
) -> Solution:
    regressions = regressions_at(problem, state, schedule, ROUGH_STEP)
    return regressions.solve(working_set.of_words(start, words), ROUGH_STEP.phi_accuracy)


def expected_weights(tile: int, problem: PoissonProblem, prior_topics: Array) -> Array:
    return problem.expected_weights(problem.copy.counts(tile), prior_topics)


def scorer_at(state: State, problem: PoissonProblem) -> Scorer:
    parameters, places = state.parameters(problem), np.arange(problem.copy.n_words)
    return Scorer(problem.options.model, problem.formula, problem.mean_length, parameters, places)


class SampleScorer(NamedTuple):
    """Scores some words, with each document's weights where the prior expects them."""

    problem: PoissonProblem
    parameters: Parameters
    words: Array

    def log_rates(self, counts: sp.csr_array) -> Array:
        problem, parameters = self.problem, self.parameters
        weights = problem.expected_weights(counts, parameters.prior_topics)
        tile = problem.formula.tile(counts, problem.mean_length)
        return log_rates(tile, parameters, weights)[:, self.words]

    def pseudo_likelihoods(self, counts: sp.csr_array) -> Array:
        """Scaled up to the whole vocabulary."""
        rates, own = self.log_rates(counts), counts[:, self.words]
        expected = np.exp(np.minimum(rates, EXP_LIMIT)).sum(axis=1)
        likelihoods = own.multiply(rates).sum(axis=1) - expected
        return (likelihoods - log_factorials(own)) * counts.shape[1] / self.words.size


def sample_scorer(problem: PoissonProblem, fitted: WorkingSet, prior_topics: Array) -> SampleScorer:
    blank = working_set.without_edges(problem.regularizer.centers)
    others = working_set.select(blank, ~np.isin(blank.words, fitted.words))
    phi = problem.layers.to_topics(working_set.join([fitted, others]))
    return SampleScorer(problem, by_neighbor(*phi, prior_topics), fitted.words)


class PenaltyPath(NamedTuple):
    steps: list[PathStep]  # none where no document can be held out, or no edge can be fitted
    penalty: float
    start: list[Delayed] | None = None  # better weights than those it was given, by tile


class ChosenStep(NamedTuple):
    steps: list[PathStep]
    penalty: float  # of the chosen step
    coefficients: WorkingSet  # of the words that the path fitted


def walk_path(context: Context, problem: PoissonProblem, start: Point) -> PenaltyPath:
    keep, skips_empty = partial(store_sample, problem), problem.formula.skips_empty
    holdout = draw_holdout(context, start.state.weights, keep, skips_empty=skips_empty)
    found = holdout and search_penalties(holdout, problem, context.progress, start.prior_topics)
    if not (holdout and found):
        return PenaltyPath([], problem.regularizer.penalty)
    if not problem.formula.penalty_rule.gives_start:
        return PenaltyPath(found.steps, found.penalty)
    (best := holdout.fitted[1].next()).write_coefficients(found.coefficients, start.prior_topics)
    weights = tasks_over(infer_start, problem.copy.tiles, problem, task(scorer_at, best, problem))
    return PenaltyPath(found.steps, found.penalty, weights)


def search_penalties(
    holdout: Holdout, problem: PoissonProblem, progress: Progress, prior_topics: Array = NO_TOPICS
) -> ChosenStep | None:
    """None if no edge can be fitted."""
    # The sample is noisier than the corpus, and its penalties are reported on the corpus's scale.
    noise = problem.regularizer.penalty * holdout.fraction ** (SIZE_POWER - 0.5)
    rule = problem.formula.penalty_rule(problem.options, noise, holdout.fitted[0].n_entries)
    walker = (SampledWalker if rule.most_words else WholeWalker)(holdout, rule, prior_topics)
    trials, coefficients = _walk(walker, rule, progress)
    if not trials:
        return None
    chosen = rule.choose(trials)
    steps = [PathStep.of(trial, chosen=number == chosen) for number, trial in enumerate(trials)]
    return ChosenStep(steps, steps[chosen].penalty, coefficients[chosen])


def _walk(
    walker: Walker, rule: PenaltyRule, progress: Progress
) -> tuple[list[Trial], list[WorkingSet]]:
    trials, fitted, penalty = list[Trial](), [], walker.emptying_penalty()
    while penalty > rule.floor * walker.problem.regularizer.penalty and len(trials) < _MAX_STEPS:
        began, holdout = time.perf_counter(), walker.holdout
        size, scorer = walker.step_to(penalty)
        trials.append(holdout.trial(penalty * holdout.fraction**SIZE_POWER, size, scorer, began))
        fitted.append(walker.point.coefficients)
        progress.say(
            f"penalty {trials[-1].penalty:.3g}: {size:,} coefficients, "
            f"held-out recall@{TOP} {trials[-1].recall.mean():.3f}"
        )
        if rule.is_done(trials):
            break
        penalty /= rule.stride(trials[-1])
    return trials, fitted


def store_sample(
    problem: PoissonProblem, counts: sp.csr_array, weights: Any, tiles: list[range], to: Location
) -> tuple[PoissonProblem, State]:
    start = State(to / "start")
    for tile, rows in enumerate(tiles):
        own = weights[rows.start : rows.stop].toarray()
        write_arrays(start.location / "tiles" / tile, {"weights": own})
    return problem.of_sample(write_copy(counts, tiles, to / "fitted"), counts.nnz), start


def infer_start(tile: int, problem: PoissonProblem, scorer: Scorer) -> Array:
    return scorer.weights(problem.tile(tile))
