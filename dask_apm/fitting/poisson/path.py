"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, task, tasks_over
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.holdout import (
    SIZE_POWER,
    TOP,
    Holdout,
    PathStep,
    draw_holdout,
    write_copy,
)
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.poisson.alternation import Alternation, Point, regressions_at
from dask_apm.fitting.poisson.policy import ROUGH_STEP
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Schedule
from dask_apm.formulas.pieces.penalty_rules import PenaltyRule, Trial
from dask_apm.kernels.records import NO_TOPICS, Array, WorkingSet
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location
from dask_apm.topics.inference import Scorer

_MAX_STEPS = 40  # whatever the rule says


class PenaltyPath(NamedTuple):
    steps: list[PathStep]  # none where no document can be held out, or no edge can be fitted
    penalty: float
    start: list[Delayed] | None = None  # better weights than those it was given, by tile


class ChosenStep(NamedTuple):
    steps: list[PathStep]
    penalty: float  # of the chosen step
    coefficients: WorkingSet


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
    trials, coefficients = _walk(holdout, rule, prior_topics, progress)
    if not trials:
        return None
    chosen = rule.choose(trials)
    steps = [PathStep.of(trial, chosen=number == chosen) for number, trial in enumerate(trials)]
    return ChosenStep(steps, steps[chosen].penalty, coefficients[chosen])


def _walk(
    holdout: Holdout, rule: PenaltyRule, prior_topics: Array, progress: Progress
) -> tuple[list[Trial], list[WorkingSet]]:
    (problem, start), trials, fitted = holdout.fitted, list[Trial](), []
    alternation = Alternation(problem, holdout.runner, Progress())
    weights = tasks_over(start.weights, problem.copy.tiles)
    point = alternation.begin(weights, start.next().location, prior_topics=prior_topics)
    penalty = max(alternation.over_blocks(emptying_penalty, point))
    while penalty > rule.floor * problem.regularizer.penalty and len(trials) < _MAX_STEPS:
        began = time.perf_counter()
        alternation = replace(alternation, problem=problem.at_penalty(penalty))
        for _ in range(rule.n_alternations()):
            point, old = alternation.advance(point, ROUGH_STEP), point
            old.state.location.remove()
        size, scorer = alternation.n_coefficients(point), task(scorer_at, point.state, problem)
        trials.append(holdout.trial(penalty * holdout.fraction**SIZE_POWER, size, scorer, began))
        fitted.append(point.coefficients)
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
    start, n = State(to / "start"), counts.shape[0]
    for tile, rows in enumerate(tiles):
        own = weights[rows.start : rows.stop].toarray()
        write_arrays(start.location / "tiles" / tile, {"weights": own})
    sample = replace(
        problem,
        copy=write_copy(counts, tiles, to / "fitted"),
        n_documents=n,
        n_entries=counts.nnz,
        tokens=problem.tokens * (n / problem.n_documents),
        regularizer=replace(problem.regularizer, n_documents=n),
    )
    return sample, start


def emptying_penalty(
    words: Array, schedule: Schedule, problem: PoissonProblem, state: State
) -> float:
    regressions = replace(regressions_at(problem, state, schedule), max_neighbors=0)
    working = working_set.take(state.coefficients(), words)
    nodes = regressions.solve(working, ROUGH_STEP.phi_accuracy**2)
    return regressions.emptying_penalty(nodes.coefficients)


def scorer_at(state: State, problem: PoissonProblem) -> Scorer:
    parameters, places = state.parameters(problem), np.arange(problem.copy.n_words)
    return Scorer(problem.options.model, problem.formula, problem.mean_length, parameters, places)


def infer_start(tile: int, problem: PoissonProblem, scorer: Scorer) -> Array:
    return scorer.weights(problem.tile(tile))
