"""The driver's loop: a Φ step over word blocks, then a W step over tiles, each one graph."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.plan import Plan, deal_blocks, plan_memory
from dask_apm.engine.runner import Runner, task, tasks_over
from dask_apm.fitting import working_set
from dask_apm.fitting.designs import weighted_designs
from dask_apm.fitting.problem import Problem, State
from dask_apm.fitting.progress import Progress, Record
from dask_apm.fitting.regressions import Regressions, Solution
from dask_apm.kernels.records import Array, Parameters, WorkingSet
from dask_apm.storage.location import Location
from dask_apm.topics.inference import by_neighbor, w_step

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much per token.
_WARM_ACCURACY = 0.1
# A document's last Newton step must promise less than this part of the last alternation's gain.
_WEIGHTS_ACCURACY = 0.1


class Point(NamedTuple):
    """A state, and what the driver knows of it."""

    state: State
    tile_bytes: Array
    coefficients: WorkingSet
    objective: float = np.inf
    n_unsettled: int = 0


class Outcome(NamedTuple):
    point: Point
    history: list[Record]
    converged: bool


@dataclass(frozen=True)
class Alternation:
    problem: Problem
    runner: Runner
    memory: int | None
    progress: Progress

    def begin(self, start: Sequence[Delayed], folder: Location) -> Point:
        """Store the weights that `start` gives for each tile, and a Φ without edges."""
        problem, state = self.problem, State(folder, 0)
        places = np.ogrid[: problem.penalty.n_layers, : problem.copy.n_words]
        coefficients = working_set.without_edges(problem.penalty.center(*places))
        state.write_coefficients(coefficients)
        tile_bytes = self.runner.compute(
            [task(store_start, tile, weights, problem, state) for tile, weights in enumerate(start)]
        )
        return Point(state, np.array(tile_bytes), coefficients)

    def run(self, point: Point) -> Outcome:
        problem, options = self.problem, self.problem.options
        history: list[Record] = []
        converged, gain = False, 0.0
        while not converged and point.state.iteration < options.max_iter:
            began = time.perf_counter()
            accuracy = max(options.tol, _WARM_ACCURACY) if history else options.tol
            point = self.advance(point, accuracy, _WEIGHTS_ACCURACY * max(options.tol, gain))
            if history:
                gain = (history[-1].objective - point.objective) / problem.mean_length
                converged = gain < options.tol
            else:
                converged = options.n_topics == 1 and not point.n_unsettled  # W cannot move.
            size, seconds = self.n_coefficients(point), time.perf_counter() - began
            history.append(Record(point.state.iteration, point.objective, size, seconds))
            self.progress.advance(history[-1])
        return Outcome(point, history, converged)

    def advance(self, point: Point, phi_accuracy: float, weights_accuracy: float) -> Point:
        """One alternation, after which the old state is removed."""
        problem, state, penalty = self.problem, point.state, self.problem.penalty
        self.progress.phase("fitting graphs")
        parts: list[Solution] = self.over_blocks(phi_step, point, phi_accuracy)
        coefficients = working_set.join([part.coefficients for part in parts])
        state.next().write_coefficients(coefficients)

        self.progress.phase("fitting weights")
        parameters = task(load_parameters, state.next(), problem)
        shared = problem, state, parameters, weights_accuracy
        results = self.runner.compute(tasks_over(weights_step, problem.copy.tiles, *shared))
        losses, tile_bytes = zip(*results, strict=True)
        state.location.remove()

        objective = float(sum(losses) + penalty.by_row(coefficients).sum()) / penalty.n_documents
        n_unsettled = sum(part.n_unsettled for part in parts)
        return Point(state.next(), np.array(tile_bytes), coefficients, objective, n_unsettled)

    def over_blocks(self, function: Callable[..., Any], point: Point, *more: Any) -> list[Any]:
        """``function(words, problem, state, plan, *more)`` for each block of words."""
        problem, resources = self.problem, self.runner.resources()
        plan = plan_memory(resources, self.memory, point.tile_bytes, problem.copy.n_words)
        blocks = deal_blocks(problem.tokens, plan.n_blocks)
        return self.runner.compute(tasks_over(function, blocks, problem, point.state, plan, *more))

    def n_coefficients(self, point: Point) -> int:
        return int(np.sum(point.coefficients.features >= self.problem.penalty.n_layers))


def store_start(tile: int, weights: Array, problem: Problem, state: State) -> int:
    weights = weights / weights.sum(axis=1, keepdims=True)
    return state.write_weights(tile, problem.tile(tile), weights, problem)


def regressions_at(problem: Problem, state: State, plan: Plan) -> Regressions:
    return Regressions(
        weighted_designs(problem, state, plan.kept_tiles),
        problem.penalty,
        problem.tokens,
        problem.options.max_neighbors,
        plan.batch_bytes,
    )


def phi_step(words: Array, problem: Problem, state: State, plan: Plan, accuracy: float) -> Solution:
    working = working_set.take(state.coefficients(), words)
    return regressions_at(problem, state, plan).solve(working, accuracy)


def load_parameters(state: State, problem: Problem) -> Parameters:
    return by_neighbor(*state.phi(problem))


def weights_step(
    number: int, problem: Problem, state: State, parameters: Parameters, accuracy: float
) -> tuple[float, int]:
    tile, weights = problem.tile(number), state.weights(number)
    loss = w_step(problem.options.model, tile, parameters, weights, accuracy)
    return loss, state.next().write_weights(number, tile, weights, problem)
