"""One alternation: a Φ step over word blocks, then a W step over tiles."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.plan import Load, plan_step
from dask_apm.engine.ranges import Ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import once, task, tasks_over
from dask_apm.fitting.common.progress import Progress, Record
from dask_apm.fitting.poisson.problem import Problem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.designs import weighted_designs
from dask_apm.fitting.solver.passes import Passes, Schedule, Split, map_blocks
from dask_apm.fitting.solver.regressions import Regressions, Solution
from dask_apm.kernels.records import Array, Parameters, WorkingSet
from dask_apm.storage.location import Location
from dask_apm.topics.inference import by_neighbor, w_step

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much per token.
_WARM_ACCURACY = 0.1
# New documents surprise some words, and more steps for those alone save a whole alternation.
_REFIT_ACCURACY = 0.03
# A document's last Newton step must promise less than this part of the last alternation's gain.
_WEIGHTS_ACCURACY = 0.1
# The search for new edges takes half of a warm Φ step, and finds few. From this many counts × words
# on, each word searches in every third alternation, and whenever it needs a second round.
_DEAR_SEARCH, _TURNS = 10**9, 3
# Such a fit has many alternations to come, which finish what its first Φ step leaves.
_DEAR_ACCURACY = 0.03
# A rare word costs nearly as much as a common one, and moves the topics little. From this size on,
# one with less than the mean count is solved only in every sixth leap, at one of its turns. A fit
# may then stop sooner in a drift, which at a tenth of the size saves too little to be worth it.
_DEAR_WORDS, _RARE_TURNS = 10**10, 2 * _TURNS
# An alternation that gains more than this part of the last one's gain shows a slow drift.
_SLOW = 0.5
_MOST_MOMENTUM = 0.9


class Point(NamedTuple):
    """A state, and what the driver knows of it."""

    state: State
    tile_bytes: Array
    coefficients: WorkingSet
    objective: float = np.inf
    n_unsettled: int = 0
    run: int = 0  # how many states in a row, up to this one, have weights that look ahead


@dataclass(frozen=True)
class Alternation:
    problem: Problem
    runner: Runner
    progress: Progress
    is_warm: bool = False  # whether it begins with the coefficients of an earlier model

    def begin(
        self, start: Sequence[Delayed], location: Location, warm: WorkingSet | None = None
    ) -> Point:
        """Store the weights that `start` gives for each tile, and `warm` or a Φ without edges."""
        problem, state = self.problem, State(location)
        coefficients = warm or problem.penalty.edge_free()
        state.write_coefficients(coefficients)
        shared = once(problem), once(state)
        tile_bytes = self.runner.compute(
            [task(store_start, tile, weights, *shared) for tile, weights in enumerate(start)]
        )
        return Point(state, np.array(tile_bytes), coefficients)

    def iterate(self, point: Point, history: Sequence[Record]) -> tuple[Point, Record]:
        """The alternation that follows those of `history`.

        In a slow drift it is a leap: Φ is fitted to where W is heading, unless that does harm.
        """
        began, tol = time.perf_counter(), self.problem.options.tol
        accuracy = max(tol, _WARM_ACCURACY) if history else tol
        step: Callable[..., Solution] = phi_step
        if not history and self._takes_turns() and self._is_robust():
            accuracy = max(tol, _DEAR_ACCURACY)
        if self.is_warm and not history:
            accuracy, step = max(tol, _REFIT_ACCURACY), first_warm_step
        if history and self._takes_turns():
            may_rest = self._size() >= _DEAR_WORDS
            step = partial(phi_step_in_turns, turn=len(history), may_rest=may_rest)
        weights_accuracy = _WEIGHTS_ACCURACY * max(tol, self._gain(history))
        advance = partial(
            self.advance, phi_accuracy=accuracy, weights_accuracy=weights_accuracy, step=step
        )
        leap = None
        if point.run and self._gain(history) >= tol:
            ahead = point._replace(state=replace(point.state, is_ahead=True))
            leap = advance(ahead, run=point.run + 1)
        if leap and leap.objective < history[-1].objective:
            point = leap
        else:
            point = advance(point, run=int(self._is_drifting(history)))
        size, seconds = self.n_coefficients(point), time.perf_counter() - began
        return point, Record(len(history) + 1, point.objective, size, seconds)

    def has_converged(self, point: Point, history: Sequence[Record]) -> bool:
        if len(history) == 1:
            is_exact = not (self.is_warm or point.n_unsettled)
            return self.problem.options.n_topics == 1 and is_exact  # W cannot move.
        is_plain = point.run <= 1  # A leap may gain little only because it went too far.
        return bool(history) and is_plain and self._gain(history) < self.problem.options.tol

    def _takes_turns(self) -> bool:
        return self._size() >= _DEAR_SEARCH and self.problem.options.n_topics > 1

    def _size(self) -> int:
        return self.problem.n_entries * self.problem.copy.n_words

    def _is_drifting(self, history: Sequence[Record]) -> bool:
        if self.problem.options.model != "apm" or not self._is_robust() or len(history) < 3:
            return False
        return self._gain(history) > _SLOW * self._gain(history[:-1])

    def _is_robust(self) -> bool:
        return self.problem.options.variant == "robust"

    def _gain(self, history: Sequence[Record]) -> float:
        if len(history) < 2:
            return 0.0
        return (history[-2].objective - history[-1].objective) / self.problem.mean_length

    def advance(
        self,
        point: Point,
        phi_accuracy: float,
        weights_accuracy: float,
        step: Callable[..., Solution] | None = None,
        run: int = 0,
    ) -> Point:
        """One alternation. The old state stays."""
        problem, new, penalty = self.problem, point.state.next(), self.problem.penalty
        self.progress.phase("fitting graphs")
        parts: list[Solution] = self.over_blocks(step or phi_step, point, phi_accuracy)
        coefficients = working_set.join([part.coefficients for part in parts])
        new.write_coefficients(coefficients)

        self.progress.phase("fitting weights")
        parameters = task(load_parameters, new, problem)
        momentum = min((run + 1) / (run + 3), _MOST_MOMENTUM) if run else 0.0
        shared = problem, point.state, new, parameters, weights_accuracy, momentum
        results = self.runner.compute(tasks_over(weights_step, problem.copy.tiles, *shared))
        losses, tile_bytes = zip(*results, strict=True)

        objective = float(sum(losses) + penalty.by_row(coefficients).sum()) / penalty.n_documents
        n_unsettled = sum(part.n_unsettled for part in parts)
        return Point(new, np.array(tile_bytes), coefficients, objective, n_unsettled, run)

    def over_blocks(self, function: Callable[..., Any], point: Point, *more: Any) -> list[Any]:
        """``function(words, schedule, problem, state, *more)`` for each block of words."""
        problem, sizes, n_words = self.problem, point.tile_bytes, self.problem.copy.n_words
        ranges = Ranges.of(sizes.size, problem.n_entries, n_words)
        total, largest = int(sizes.sum()), int(sizes.max())
        entries = problem.n_entries * largest // total
        load = Load(ranges, n_words, problem.penalty.n_layers, total, largest, entries)
        split = Split(plan_step(self.runner.resources(), load), self.runner)
        shared = problem, point.state, *more
        results = map_blocks(function, point.coefficients, problem.penalty, split, *shared)
        return results if split.plan.is_split else self.runner.compute(results)

    def n_coefficients(self, point: Point) -> int:
        return int(np.sum(point.coefficients.features >= self.problem.penalty.n_layers))


def store_start(tile: int, weights: Array, problem: Problem, state: State) -> int:
    weights = weights / weights.sum(axis=1, keepdims=True)
    return state.write_weights(tile, problem.tile(tile), weights, problem)


def regressions_at(problem: Problem, state: State, schedule: Schedule) -> Regressions:
    passes = Passes(weighted_designs(problem, state), schedule)
    return Regressions(passes, problem.penalty, problem.tokens, problem.options.max_neighbors)


def phi_step(
    words: Array, schedule: Schedule, problem: Problem, state: State, accuracy: float
) -> Solution:
    working = working_set.take(state.coefficients(), words)
    return regressions_at(problem, state, schedule).solve(working, accuracy)


def phi_step_in_turns(
    words: Array,
    schedule: Schedule,
    problem: Problem,
    state: State,
    accuracy: float,
    turn: int,
    may_rest: bool,
) -> Solution:
    working = working_set.take(state.coefficients(), words)
    is_rare = problem.tokens[words] < problem.tokens.mean()
    rests = (may_rest and state.is_ahead) & is_rare & ((words + turn) % _RARE_TURNS > 0)
    if rests.all():
        return Solution(working, 0)
    active, resting = (working_set.select(working, rows) for rows in (~rests, rests))
    waiting = (active.words + turn) % _TURNS > 0
    solved = regressions_at(problem, state, schedule).solve(active, accuracy, waiting)
    return solved._replace(coefficients=working_set.join([solved.coefficients, resting]))


def first_warm_step(
    words: Array, schedule: Schedule, problem: Problem, state: State, accuracy: float
) -> Solution:
    warm = working_set.take(state.coefficients(), words)
    return regressions_at(problem, state, schedule).solve_warm(warm, accuracy, problem.options.tol)


def load_parameters(state: State, problem: Problem) -> Parameters:
    return by_neighbor(*state.phi(problem))


def weights_step(
    number: int,
    problem: Problem,
    state: State,
    new: State,
    parameters: Parameters,
    accuracy: float,
    momentum: float,
) -> tuple[float, int]:
    tile, weights = problem.tile(number), state.weights(number)
    loss = w_step(problem.options.model, tile, parameters, weights, accuracy)
    n_bytes = new.write_weights(number, tile, weights, problem)
    if momentum:
        new.write_ahead(number, State(state.location).weights(number), momentum)
    return loss, n_bytes
