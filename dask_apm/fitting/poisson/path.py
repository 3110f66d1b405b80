"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, Sweep, task
from dask_apm.fitting.common.holdout import (
    PREDICTIONS,
    SIZE_POWER,
    TOP,
    Holdout,
    PathStep,
    write_copy,
)
from dask_apm.fitting.poisson.alternation import ROUGH_STEP, Alternation, Point, regressions_at
from dask_apm.fitting.poisson.problem import PoissonProblem, State, expected_weights
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Placement
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.penalty_rules import PenaltyRule, Trial
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, WorkingSet
from dask_apm.kernels.vectors import EXP_LIMIT
from dask_apm.kernels.weights import log_rates
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location
from dask_apm.topics.inference import Scorer, by_neighbor
from dask_apm.topics.splitter import log_factorials

_MAX_STEPS = 40  # whatever the rule says


class PathSample(NamedTuple):
    """The documents that a path fits."""

    problem: PoissonProblem
    start: State  # with their starting weights


def store_sample(
    problem: PoissonProblem, counts: sp.csr_array, weights: Any, tiles: list[range], to: Location
) -> PathSample:
    start = State(to / "start")
    for tile, rows in enumerate(tiles):
        dense = weights[rows.start : rows.stop].toarray()
        write_arrays(start.location / "tiles" / tile, {"weights": dense})
    return PathSample(
        problem.of_sample(write_copy(counts, tiles, to / "fitted"), counts.nnz), start
    )


class PenaltyPath(NamedTuple):
    penalty: float
    steps: Sequence[PathStep] = ()  # none where no document is held out, or no edge can be fitted
    start: Sweep | None = None  # better starting weights for the corpus, by tile


def choose_penalty(
    holdout: Holdout, problem: PoissonProblem, prior_topics: Array = NO_TOPICS
) -> PenaltyPath:
    """Follow the formula's rule down from the λ at which the first edge appears."""
    sample, start = holdout.training
    # The sample is noisier than the corpus, and its penalties are reported on the corpus's scale.
    noise = problem.regularizer.penalty * holdout.fraction ** (SIZE_POWER - 0.5)
    rule = problem.formula.penalty_rule(problem.options, noise, sample.n_entries)
    kind = _FitsOfSomeWords if problem.formula.path_words else _FitsOfAllWords
    fits = kind(holdout, rule, prior_topics)
    trials, coefficients, penalty = list[Trial](), [], fits.emptying_penalty
    while penalty > rule.floor * sample.regularizer.penalty and len(trials) < _MAX_STEPS:
        began, on_corpus = time.perf_counter(), penalty * holdout.fraction**SIZE_POWER
        size, scorer = fits.fit(Alternation(sample.at_penalty(penalty), holdout.runner))
        trials.append(trial := fits.holdout.trial(on_corpus, size, scorer, began))
        coefficients.append(fits.point.coefficients)
        holdout.progress.say(
            f"penalty {on_corpus:.3g}: {size:,} coefficients, "
            f"held-out recall@{TOP} {trial.recall.mean():.3f}"
        )
        if rule.is_done(trials):
            break
        penalty /= rule.stride(trial)
    if not trials:
        return PenaltyPath(problem.regularizer.penalty)

    chosen, weights = rule.choose(trials), None
    steps = [PathStep.of(trial, chosen=number == chosen) for number, trial in enumerate(trials)]
    if rule.gives_start:
        (best := start.next()).write_coefficients(coefficients[chosen], prior_topics)
        scorer = task(scorer_at, best, problem)
        weights = Sweep.of(infer_start, problem.copy.tiles, problem, scorer)
    return PenaltyPath(steps[chosen].penalty, steps, weights)


def trial_of_topics(holdout: Holdout, problem: PoissonProblem, prior_topics: Array) -> Trial:
    """One step of a path, for the sample as a `problem` with other topics than its own."""
    began, alternation = time.perf_counter(), Alternation(problem, holdout.runner)
    words, _ = _some_words(holdout)
    point = _at_prior(alternation, holdout.training.start.next(), prior_topics, words)
    if problem.settles_topics:
        problem = problem.settled(point.state.usage(problem, holdout.runner))
    parts = Alternation(problem, holdout.runner).over_blocks(fit_rows, point, point.coefficients)
    scorer = task(sample_scorer, problem, working_set.join(parts), prior_topics)
    point.state.location.remove()
    return holdout._replace(words=words).trial(problem.regularizer.penalty, 0, scorer, began)


class _FitsOfAllWords:
    """The fits along a path, each of which alternates from where the last one ended."""

    def __init__(self, holdout: Holdout, rule: PenaltyRule, prior_topics: Array) -> None:
        (problem, start), self.holdout, self.rule = holdout.training, holdout, rule
        alternation = Alternation(problem.at_penalty(0), holdout.runner)
        weights = Sweep.of(start.weights, problem.copy.tiles)
        self.point = alternation.begin(weights, start.next(), prior_topics)
        found = alternation.over_blocks(fit_nodes, self.point, self.point.coefficients)
        self.emptying_penalty = max(penalty for _, penalty in found)

    def fit(self, alternation: Alternation) -> tuple[int, Delayed]:
        """Returns the number of coefficients, and a task for the scorer."""
        for _ in range(self.rule.n_alternations()):
            self.point, old = alternation.advance(self.point, ROUGH_STEP), self.point
            old.state.location.remove()
        scorer = task(scorer_at, self.point.state, alternation.problem)
        return alternation.n_coefficients(self.point), scorer


class _FitsOfSomeWords:
    """With W held where the prior expects it, each word's regression is a problem of its own. A
    sample of them, evenly spaced from the commonest word to the rarest, then stands for all.
    """

    def __init__(self, holdout: Holdout, rule: PenaltyRule, prior_topics: Array) -> None:
        (problem, start), (words, self.stride) = holdout.training, _some_words(holdout)
        self.holdout = holdout._replace(words=words)
        alternation = Alternation(problem.at_penalty(0), holdout.runner)
        point = _at_prior(alternation, start.next(), prior_topics, words)
        found = alternation.over_blocks(fit_nodes, point, point.coefficients)
        self.point = point._replace(coefficients=working_set.join([nodes for nodes, _ in found]))
        self.emptying_penalty = max(penalty for _, penalty in found)

    def fit(self, alternation: Alternation) -> tuple[int, Delayed]:
        problem, point = alternation.problem, self.point
        if problem.regularizer.penalty < self.emptying_penalty:
            parts = alternation.over_blocks(fit_rows, point, point.coefficients)
            self.point = point = point._replace(coefficients=working_set.join(parts))
        scorer = task(sample_scorer, problem, point.coefficients, point.prior_topics)
        return round(self.stride * alternation.n_coefficients(point)), scorer


def _some_words(holdout: Holdout) -> tuple[Array, float]:
    """The words that stand for all, and for how many each of them stands."""
    problem = holdout.training.problem
    # The held-out documents must still have enough of these words to predict.
    held_out = sum(holdout.held_out.tile_sizes) * problem.n_entries / problem.n_documents
    stride = max(
        1.0, min(problem.copy.n_words / problem.formula.path_words, held_out / PREDICTIONS)
    )
    ranks = np.arange(stride / 2, problem.copy.n_words, stride).astype(int)
    return np.sort(np.argsort(-problem.tokens, kind="stable")[ranks]), stride


def _at_prior(alternation: Alternation, state: State, prior_topics: Array, words: Array) -> Point:
    """With the weights that the prior expects, and the regressions of `words` without edges."""
    problem = alternation.problem
    weights = Sweep.of(expected_weights, problem.copy.tiles, problem, prior_topics)
    point = alternation.begin(weights, state, prior_topics)
    return point._replace(coefficients=working_set.take(point.coefficients, words))


def fit_nodes(
    words: Array, placement: Placement, problem: PoissonProblem, state: State, start: WorkingSet
) -> tuple[WorkingSet, float]:
    """The regressions without edges, and the least λ that keeps them so."""
    regressions = regressions_at(problem, state, placement, ROUGH_STEP)
    edge_free = replace(regressions, max_neighbors=0)
    nodes = edge_free.solve(working_set.of_words(start, words), ROUGH_STEP.phi_accuracy**2)
    return nodes.coefficients, regressions.emptying_penalty(nodes.coefficients)


def fit_rows(
    words: Array, placement: Placement, problem: PoissonProblem, state: State, start: WorkingSet
) -> WorkingSet:
    regressions = regressions_at(problem, state, placement, ROUGH_STEP)
    rows = working_set.of_words(start, words)
    return regressions.solve(rows, ROUGH_STEP.phi_accuracy).coefficients


def infer_start(tile: int, problem: PoissonProblem, scorer: Scorer) -> Array:
    return scorer.weights(problem.tile(tile))


def scorer_at(state: State, problem: PoissonProblem) -> Scorer:
    parameters, places = state.parameters(problem), np.arange(problem.copy.n_words)
    return Scorer(problem.options.model, problem.formula, problem.mean_length, parameters, places)


class _SampleScorer(NamedTuple):
    """Scores some words, with each document's weights where the prior expects them."""

    problem: PoissonProblem
    parameters: Parameters
    words: Array

    def log_rates(self, counts: sp.csr_array) -> Array:
        problem, parameters = self.problem, self.parameters
        weights = problem.expected_weights(counts, parameters.prior_topics)
        tile = problem.formula.tile(counts, problem.mean_length)
        return log_rates(tile, parameters, weights)

    def pseudo_likelihoods(self, counts: sp.csr_array) -> Array:
        """Scaled up to the whole vocabulary."""
        rates, observed = self.log_rates(counts), counts[:, self.words]
        expected = np.exp(np.minimum(rates, EXP_LIMIT)).sum(axis=1)
        likelihoods = observed.multiply(rates).sum(axis=1) - expected
        return (likelihoods - log_factorials(observed)) * counts.shape[1] / self.words.size


def sample_scorer(
    problem: PoissonProblem, fitted: WorkingSet, prior_topics: Array
) -> _SampleScorer:
    blank = working_set.without_edges(problem.regularizer.centers)
    others = working_set.select(blank, ~np.isin(blank.words, fitted.words))
    nodes, by_topic, shared = problem.layers.to_topics(working_set.join([fitted, others]))
    words = fitted.words
    phi = Phi(nodes[:, words], [graph[words] for graph in by_topic], shared[words])
    return _SampleScorer(problem, by_neighbor(*phi, prior_topics), words)
