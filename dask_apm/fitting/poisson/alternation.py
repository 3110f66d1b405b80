"""One alternation: a Φ step over word blocks, then a W step over tiles."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_apm.engine import Delayed, Runner, once, task, tasks_over
from dask_apm.engine.plan import Load, Ranges, plan_step
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.poisson.problem import PoissonProblem, Situation, State, Step, next_steps
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import ByRange, Designs, Passes, Schedule, map_blocks
from dask_apm.fitting.solver.regressions import Regressions, Solution
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, WorkingSet
from dask_apm.kernels.vectors import TOPIC_GROUP
from dask_apm.storage.location import Location


class Point(NamedTuple):
    """A state, and what the driver knows of it."""

    state: State
    tile_bytes: Array
    coefficients: WorkingSet
    prior_topics: Array
    objective: float = np.inf
    n_unsettled: int = 0
    streak: int = 0  # of the step that led to it


@dataclass(frozen=True)
class Alternation:
    problem: PoissonProblem
    runner: Runner
    progress: Progress

    def begin(
        self,
        start: Sequence[Delayed],
        location: Location,
        warm: WorkingSet | None = None,
        prior_topics: Array = NO_TOPICS,
    ) -> Point:
        """Store the weights that `start` gives for each tile, and `warm` or a Φ without edges."""
        problem, state = self.problem, State(location)
        coefficients = warm or working_set.without_edges(problem.regularizer.centers)
        state.write_coefficients(coefficients, prior_topics)
        shared = once(problem), once(state)
        tile_bytes = self.runner.compute(
            [task(store_start, tile, weights, *shared) for tile, weights in enumerate(start)]
        )
        return Point(state, np.array(tile_bytes), coefficients, prior_topics)

    def advance(self, point: Point, step: Step) -> Point:
        """The old state stays."""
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
        """``function(words, schedule, problem, state, *more)`` for each block of words."""
        problem, sizes, n_words = self.problem, point.tile_bytes, self.problem.copy.n_words
        ranges = Ranges.of(sizes.size, problem.n_entries, n_words)
        total, largest = int(sizes.sum()), int(sizes.max())
        entries = problem.n_entries * largest // total
        load = Load(ranges, n_words, len(problem.layers), total, largest, entries)
        schedule = ByRange(plan_step(self.runner.resources(), load), self.runner)
        shared = problem, point.state, *more
        results = map_blocks(function, point.coefficients, problem.regularizer, schedule, *shared)
        return results if schedule.plan.by_range else self.runner.compute(results)

    def n_coefficients(self, point: Point) -> int:
        return int(np.sum(point.coefficients.features >= len(self.problem.layers)))


def store_start(tile: int, weights: Array, problem: PoissonProblem, state: State) -> int:
    weights = weights / weights.sum(axis=1, keepdims=True)
    return state.write_weights(tile, problem.tile(tile), weights, problem)


def regressions_at(
    problem: PoissonProblem, state: State, schedule: Schedule, step: Step
) -> Regressions:
    # With one topic, the thorough step is the only one, and nothing may escape it.
    is_final = step.is_thorough and problem.options.n_topics == 1
    may_screen = problem.formula.takes_shortcuts and not is_final
    # The gradients of one group of topics cost little more than their sum.
    shortlists = may_screen and not step.is_thorough and problem.options.n_topics > TOPIC_GROUP
    name = state.location.url, state.is_extrapolated, shortlists
    passes = Passes(Designs(name, partial(state.design, problem, shortlists)), schedule)
    search = problem.options.max_neighbors, may_screen, shortlists
    return Regressions(passes, problem.regularizer, problem.tokens, *search)


def phi_step(
    words: Array, schedule: Schedule, problem: PoissonProblem, state: State, step: Step
) -> Solution:
    working = working_set.take(state.coefficients(), words)
    regressions = regressions_at(problem, state, schedule, step)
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


class Descent(NamedTuple):
    alternation: Alternation
    is_warm: bool = False  # whether it began with the coefficients of an earlier model

    def steps(self, point: Point, history: Sequence[Iteration]) -> list[Step]:
        """There are none if the fit has converged."""
        problem, objectives = self.alternation.problem, [row.objective for row in history]
        gains = -np.diff(objectives, prepend=objectives[:1]) / problem.mean_length
        allowed = problem.formula.is_accelerated, problem.formula.takes_shortcuts
        facts = self.is_warm, gains.tolist(), point.streak, point.n_unsettled
        return next_steps(Situation._make((problem.options, *allowed, *facts)))

    def run(
        self, point: Point, history: tuple[Iteration, ...] = ()
    ) -> Iterator[tuple[Point, tuple[Iteration, ...]]]:
        """After each alternation, up to `max_iter` of them."""
        alternation = self.alternation
        while len(history) < alternation.problem.options.max_iter and (
            steps := self.steps(point, history)
        ):
            began, old = time.perf_counter(), point
            for step in steps:
                point = alternation.advance(old, step)
                if point.objective < old.objective:
                    break
            size, seconds = alternation.n_coefficients(point), time.perf_counter() - began
            history = (*history, Iteration(len(history) + 1, point.objective, size, seconds))
            yield point, history
