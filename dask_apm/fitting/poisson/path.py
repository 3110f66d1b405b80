"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from functools import partial
from typing import Any, NamedTuple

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
from dask_apm.fitting.poisson.alternation import Point
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.fitting.poisson.walkers import SampledWalker, Walker, WholeWalker, scorer_at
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
