"""The driver's loop: a Φ step over word blocks, then a W step over tiles, each one graph."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.plan import Plan, deal_blocks, plan_memory
from dask_apm.engine.runner import Runner, task, tasks_over
from dask_apm.fitting import working_set
from dask_apm.fitting.designs import Designs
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


class Outcome(NamedTuple):
    state: State
    coefficients: WorkingSet
    history: list[Record]
    converged: bool
    n_unsettled: int


@dataclass(frozen=True)
class Alternation:
    problem: Problem
    runner: Runner
    memory: int | None
    progress: Progress

    def run(self, start: Sequence[Delayed], folder: Location) -> Outcome:
        problem, options, penalty = self.problem, self.problem.options, self.problem.penalty
        state = State(folder, 0)
        state.write_coefficients(
            working_set.without_edges(np.tile(penalty.center, (options.n_topics, 1)))
        )
        tile_bytes = self.runner.compute(
            [task(store_start, tile, weights, problem, state) for tile, weights in enumerate(start)]
        )
        history: list[Record] = []
        converged, gain = False, 0.0
        while not converged and state.iteration < options.max_iter:
            began = time.perf_counter()
            accuracy = max(options.tol, _WARM_ACCURACY) if history else options.tol
            coefficients, n_unsettled = self._phi_step(state, np.array(tile_bytes), accuracy)
            loss, tile_bytes = self._w_step(state, _WEIGHTS_ACCURACY * max(options.tol, gain))
            state.location.remove()
            state = state.next()

            objective = float(loss + penalty.by_row(coefficients).sum()) / penalty.n_documents
            if history:
                gain = (history[-1].objective - objective) / problem.mean_length
                converged = gain < options.tol
            else:
                converged = options.n_topics == 1 and not n_unsettled  # W has nowhere to go.
            n_coefficients = int(np.sum(coefficients.features >= options.n_topics))
            seconds = time.perf_counter() - began
            history.append(Record(state.iteration, objective, n_coefficients, seconds))
            self.progress.advance(history[-1])
        return Outcome(state, coefficients, history, converged, n_unsettled)

    def _phi_step(self, state: State, tile_bytes: Array, accuracy: float) -> Solution:
        self.progress.phase("fitting graphs")
        problem = self.problem
        plan = plan_memory(self.runner.resources(), self.memory, tile_bytes, problem.copy.n_words)
        blocks = deal_blocks(problem.tokens, plan.n_blocks)
        parts: list[Solution] = self.runner.compute(
            tasks_over(phi_step, blocks, problem, state, plan, accuracy)
        )
        coefficients = working_set.join([part.coefficients for part in parts])
        state.next().write_coefficients(coefficients)
        return Solution(coefficients, sum(part.n_unsettled for part in parts))

    def _w_step(self, state: State, accuracy: float) -> tuple[float, list[int]]:
        self.progress.phase("fitting weights")
        problem = self.problem
        parameters = task(load_parameters, state.next(), problem.options.n_topics)
        results = self.runner.compute(
            tasks_over(weights_step, problem.copy.tiles, problem, state, parameters, accuracy)
        )
        losses, tile_bytes = zip(*results, strict=True)
        return sum(losses), list(tile_bytes)


def store_start(tile: int, weights: Array, problem: Problem, state: State) -> int:
    weights = weights / weights.sum(axis=1, keepdims=True)
    return state.write_weights(tile, problem.tile(tile), weights, problem.copy.n_words)


def phi_step(words: Array, problem: Problem, state: State, plan: Plan, accuracy: float) -> Solution:
    regressions = Regressions(
        Designs(problem, state, plan.kept_tiles),
        problem.penalty,
        problem.tokens,
        problem.options.max_neighbors,
        plan.batch_bytes,
    )
    return regressions.solve(working_set.take(state.coefficients(), words), accuracy)


def load_parameters(state: State, n_topics: int) -> Parameters:
    return by_neighbor(*working_set.by_topic(state.coefficients(), n_topics))


def weights_step(
    number: int, problem: Problem, state: State, parameters: Parameters, accuracy: float
) -> tuple[float, int]:
    tile, weights = problem.tile(number), state.weights(number)
    loss = w_step(problem.options.model, tile, parameters, weights, accuracy)
    return loss, state.next().write_weights(number, tile, weights, problem.copy.n_words)
