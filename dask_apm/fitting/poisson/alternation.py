"""The alternations: each is a Φ step over blocks of words, and then a W step over tiles.

`next_steps` is the whole schedule: from the gains so far it says how exactly to run the next
alternation, or that the fit has converged. Accuracies are gains per token.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_apm.engine import Delayed, Runner, once, task, tasks_over
from dask_apm.engine.plan import Load, Ranges, plan_step
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Designs, Passes, Placement
from dask_apm.fitting.solver.regressions import Regressions, Solution, map_blocks
from dask_apm.formulas.formula import PoissonFormula
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, WorkingSet
from dask_apm.kernels.vectors import TOPIC_GROUP
from dask_apm.options import Options, is_mixture

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much.
_WARM_ACCURACY = 0.1
# New documents move some words' regressions far, and more steps for those save an alternation.
_REFIT_ACCURACY = 0.03
# A document's weights may leave this part of the last alternation's gain untaken.
_WEIGHTS_ACCURACY = 0.1
# Times `tol`. The alternations to come finish what a first Φ step leaves.
_FIRST_SLACK = 300
# An alternation that gains more than this part of the last one's gain shows a slow drift.
_SLOW = 0.5
# Momentum grows as Nesterov's does, up to this.
_MOST_MOMENTUM = 0.9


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


class Point(NamedTuple):
    """A state, and what the driver knows of it."""

    state: State
    tile_bytes: Array
    coefficients: WorkingSet
    prior_topics: Array
    objective: float = np.inf
    n_unsettled: int = 0
    streak: int = 0  # of the step that led to it


def next_steps(
    problem: PoissonProblem, point: Point, history: Sequence[Iteration], *, is_warm: bool
) -> list[Step]:
    """The ways to run the next alternation: the first that lowers the objective, or else the last,
    is kept. There are none if the fit has converged.

    A fit `is_warm` if it began with the coefficients of an earlier model.
    """
    options, formula = problem.options, problem.formula
    objectives = [row.objective for row in history]
    gains = (-np.diff(objectives, prepend=objectives[:1]) / problem.mean_length).tolist()
    tol, is_single = options.tol, options.n_topics == 1
    weights_accuracy = last_promise(_WEIGHTS_ACCURACY * max([tol, *gains[-1:]]), formula)
    if not gains:
        if is_warm:
            return [Step(max(tol, _REFIT_ACCURACY), weights_accuracy, restart_accuracy=tol)]
        if formula.takes_shortcuts and not is_single and options.max_iter > 1:
            rough = min(_FIRST_SLACK * tol, _WARM_ACCURACY)
            return [Step(max(tol, rough), weights_accuracy, searches_late=True)]
        return [Step(tol, weights_accuracy, is_thorough=True)]

    if len(gains) == 1 and is_single and not (is_warm or point.n_unsettled):
        return []  # Φ is exact, and W cannot move.
    # An extrapolation may gain little only because it went too far, so it never ends a fit.
    if len(gains) > 1 and gains[-1] < tol and point.streak <= 1:
        return []

    is_drifting = len(gains) > 2 and gains[-1] > _SLOW * gains[-2]
    streak = int(is_drifting and may_extrapolate(options, formula))
    plain = Step(max(tol, _WARM_ACCURACY), weights_accuracy, streak=streak)
    plain = plain._replace(is_thorough=len(gains) == 1)
    if not point.streak or gains[-1] < tol:
        return [plain]
    return [plain._replace(streak=point.streak + 1), plain]


def last_promise(accuracy: float, formula: PoissonFormula) -> float:
    """What the last Newton step for a document's weights may promise, to leave `accuracy` untaken.

    Each step squares the error, so a step after that would only confirm it.
    """
    return max(accuracy, math.sqrt(accuracy)) if formula.takes_shortcuts else accuracy


def may_extrapolate(options: Options, formula: PoissonFormula) -> bool:
    return formula.is_accelerated and not is_mixture(options.model)  # Whole documents cannot drift.


@dataclass(frozen=True)
class Alternation:
    problem: PoissonProblem
    runner: Runner
    progress: Progress = field(default_factory=Progress)

    def begin(
        self,
        start: Sequence[Delayed],
        state: State,
        prior_topics: Array = NO_TOPICS,
        warm: WorkingSet | None = None,
    ) -> Point:
        """Store the weights that `start` gives for each tile, and `warm` or a Φ without edges."""
        coefficients = warm or working_set.without_edges(self.problem.regularizer.centers)
        state.write_coefficients(coefficients, prior_topics)
        shared = once(self.problem), once(state)
        tile_bytes = self.runner.compute(
            [task(store_start, tile, weights, *shared) for tile, weights in enumerate(start)]
        )
        return Point(state, np.array(tile_bytes), coefficients, prior_topics)

    def run(
        self, point: Point, history: tuple[Iteration, ...] = (), *, is_warm: bool = False
    ) -> Iterator[tuple[Point, tuple[Iteration, ...]]]:
        """Yields after each alternation, until the fit converges or reaches `max_iter`."""
        while len(history) < self.problem.options.max_iter and (
            steps := next_steps(self.problem, point, history, is_warm=is_warm)
        ):
            began, old = time.perf_counter(), point
            for step in steps:
                point = self.advance(old, step)
                if point.objective < old.objective:
                    break
            size, seconds = self.n_coefficients(point), time.perf_counter() - began
            history = (*history, Iteration(len(history) + 1, point.objective, size, seconds))
            yield point, history

    def advance(self, point: Point, step: Step) -> Point:
        """One alternation. It writes a new state, and leaves the old one."""
        problem, old = self.problem, replace(point.state, is_extrapolated=step.is_extrapolated)
        self.progress.phase("fitting graphs")
        parts: list[Solution] = self.over_blocks(phi_step, point._replace(state=old), step)
        coefficients, new = working_set.join([part.coefficients for part in parts]), old.next()
        new.write_coefficients(coefficients, point.prior_topics)

        self.progress.phase("fitting weights")
        shared = problem, old, new, task(new.parameters, problem), step
        results = self.runner.compute(tasks_over(weights_step, problem.copy.tiles, *shared))
        losses, tile_bytes = zip(*results, strict=True)

        total = float(sum(losses) + problem.regularizer.by_row(coefficients).sum())
        facts = total / problem.n_documents, sum(part.n_unsettled for part in parts), step.streak
        return Point(new, np.array(tile_bytes), coefficients, point.prior_topics, *facts)

    def over_blocks(self, function: Callable[..., Any], point: Point, *more: Any) -> list[Any]:
        """``function(words, placement, problem, state, *more)`` for each block of words."""
        problem, sizes, n_words = self.problem, point.tile_bytes, self.problem.copy.n_words
        ranges = Ranges.of(sizes.size, problem.n_entries, n_words)
        total, largest = int(sizes.sum()), int(sizes.max())
        entries = problem.n_entries * largest // total
        load = Load(ranges, n_words, len(problem.layers), total, largest, entries)
        plan, shared = plan_step(self.runner.resources(), load), (problem, point.state, *more)
        rows = point.coefficients
        results = map_blocks(function, rows, problem.regularizer, plan, self.runner, *shared)
        return results if plan.by_range else self.runner.compute(results)

    def n_coefficients(self, point: Point) -> int:
        return int(np.sum(point.coefficients.features >= len(self.problem.layers)))


def store_start(tile: int, weights: Array, problem: PoissonProblem, state: State) -> int:
    weights = weights / weights.sum(axis=1, keepdims=True)
    return state.write_weights(tile, problem.tile(tile), weights, problem)


def regressions_at(
    problem: PoissonProblem, state: State, placement: Placement, step: Step
) -> Regressions:
    # With one topic, the thorough step is the only one, and nothing may escape it.
    is_final = step.is_thorough and problem.options.n_topics == 1
    may_screen = problem.formula.takes_shortcuts and not is_final
    # The gradients of one group of topics cost little more than their sum.
    shortlists = may_screen and not step.is_thorough and problem.options.n_topics > TOPIC_GROUP
    name = state.location.url, state.is_extrapolated, shortlists
    passes = Passes(Designs(name, partial(state.design, problem, shortlists)), placement)
    search = problem.options.max_neighbors, may_screen, shortlists
    return Regressions(passes, problem.regularizer, problem.tokens, *search)


def phi_step(
    words: Array, placement: Placement, problem: PoissonProblem, state: State, step: Step
) -> Solution:
    working = working_set.take(state.coefficients(), words)
    regressions = regressions_at(problem, state, placement, step)
    if step.searches_late:
        working = replace(regressions, max_neighbors=0).solve(working, np.inf).coefficients
    if step.restart_accuracy is not None:
        return regressions.solve_warm(working, step.phi_accuracy, step.restart_accuracy)
    return regressions.solve(working, step.phi_accuracy)


def weights_step(
    number: int, problem: PoissonProblem, old: State, new: State, phi: Parameters, step: Step
) -> tuple[float, int]:
    tile, weights = problem.tile(number), old.weights(number)
    loss = problem.formula.w_step(problem.options.model, tile, phi, weights, step.weights_accuracy)
    n_bytes = new.write_weights(number, tile, weights, problem)
    if step.momentum:
        new.write_extrapolated(number, State(old.location).weights(number), step.momentum)
    return loss, n_bytes
