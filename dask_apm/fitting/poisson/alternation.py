"""The alternations: each is a Φ step over blocks of words, and then a W step over tiles.

`next_step` is the whole schedule: from the gains so far it says how exactly to run the next
alternation, or that the fit has converged. Accuracies are gains per token.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_apm.engine import Runner, Sweep, task
from dask_apm.engine.plan import Load, Ranges, plan_step
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Designs, Passes, Placement
from dask_apm.fitting.solver.regressions import Regressions, Solution, map_blocks
from dask_apm.formulas.formula import PoissonFormula
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, WorkingSet
from dask_apm.options import is_mixture

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much.
_WARM_ACCURACY = 0.1
# New documents move some words' regressions far, and more steps for those save an alternation.
_REFIT_ACCURACY = 0.03
# A document's weights may leave this part of the last alternation's gain untaken.
_WEIGHTS_ACCURACY = 0.1
# Times `tol`. The alternations to come finish what a first Φ step leaves.
_FIRST_SLACK = 300
# Where a fit stops early, a word's regression ends with a round that promises less than this for
# each document that holds the word. Further rounds add many edges, and hardly predict better.
_EARLY_ACCURACY = 0.04
# Such a fit's weights are final. They differ from those of `transform` by 0.0001 on average.
_EARLY_WEIGHTS_ACCURACY = 0.01


class Step(NamedTuple):
    """How one alternation is to be run."""

    phi_accuracy: float
    weights_accuracy: float
    #: If given, a word that is better off without its coefficients starts again, and gets this.
    restart_accuracy: float | None = None
    #: Whether a Newton step comes before the first search, which would else pick edges that only
    #: make up for nodes that are far off.
    searches_late: bool = False
    #: Whether a topic's own edges are sought in all its documents, even if its main ones would do.
    is_thorough: bool = False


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


def fixed_alternations(problem: PoissonProblem) -> int | None:
    """How many a fit makes if it stops early, and does not go on until it converges."""
    options = problem.options
    if not (problem.formula.stops_early and options.tol == "auto"):
        return None
    # A mixture starts from weights that are not yet its own, since they blend topics.
    return 2 if is_mixture(options.model) and options.n_topics > 1 else 1


def next_step(
    problem: PoissonProblem, point: Point, history: Sequence[Iteration], *, is_warm: bool
) -> Step | None:
    """How to run the next alternation, unless the fit is done.

    A fit `is_warm` if it began with the coefficients of an earlier model.
    """
    options, formula = problem.options, problem.formula
    if n_alternations := fixed_alternations(problem):
        accuracy = _EARLY_ACCURACY * problem.n_entries / problem.tokens.sum()
        restart = accuracy if is_warm and not history else None
        step = Step(accuracy, _EARLY_WEIGHTS_ACCURACY, restart, is_thorough=options.n_topics == 1)
        return step if len(history) < n_alternations else None
    objectives = [row.objective for row in history]
    gains = (-np.diff(objectives, prepend=objectives[:1]) / problem.mean_length).tolist()
    tol, is_single = options.least_gain, options.n_topics == 1
    weights_accuracy = last_promise(_WEIGHTS_ACCURACY * max([tol, *gains[-1:]]), formula)
    if not gains:
        if is_warm:
            return Step(max(tol, _REFIT_ACCURACY), weights_accuracy, restart_accuracy=tol)
        if formula.takes_shortcuts and not is_single and options.max_iter > 1:
            rough = min(_FIRST_SLACK * tol, _WARM_ACCURACY)
            return Step(max(tol, rough), weights_accuracy, searches_late=True)
        return Step(tol, weights_accuracy, is_thorough=True)

    if len(gains) == 1 and is_single and not (is_warm or point.n_unsettled):
        return None  # Φ is exact, and W cannot move.
    if len(gains) > 1 and gains[-1] < tol:
        return None
    return Step(max(tol, _WARM_ACCURACY), weights_accuracy, is_thorough=True)


def last_promise(accuracy: float, formula: PoissonFormula) -> float:
    """What the last Newton step for a document's weights may promise, to leave `accuracy` untaken.

    Each step squares the error, so a step after that would only confirm it.
    """
    return max(accuracy, math.sqrt(accuracy)) if formula.takes_shortcuts else accuracy


@dataclass(frozen=True)
class Alternation:
    problem: PoissonProblem
    runner: Runner
    progress: Progress = field(default_factory=Progress)

    def begin(
        self,
        start: Sweep,
        state: State,
        prior_topics: Array = NO_TOPICS,
    ) -> Point:
        """Store the weights that `start` gives for each tile, and a Φ without edges."""
        coefficients = working_set.without_edges(self.problem.regularizer.centers)
        state.write_coefficients(coefficients, prior_topics)
        tile_bytes = self.runner.results(start.then(store_start, self.problem, state))
        return Point(state, np.array(tile_bytes), coefficients, prior_topics)

    def run(
        self, point: Point, history: tuple[Iteration, ...] = (), *, is_warm: bool = False
    ) -> Iterator[tuple[Point, tuple[Iteration, ...]]]:
        """Yields after each alternation, until the fit converges or reaches `max_iter`."""
        while len(history) < self.problem.options.max_iter and (
            step := next_step(self.problem, point, history, is_warm=is_warm)
        ):
            began = time.perf_counter()
            point = self.advance(point, step)
            size, seconds = self.n_coefficients(point), time.perf_counter() - began
            history = (*history, Iteration(len(history) + 1, point.objective, size, seconds))
            yield point, history

    def advance(self, point: Point, step: Step) -> Point:
        """One alternation. It writes a new state, and leaves the old one."""
        problem, old = self.problem, point.state
        self.progress.phase("fitting graphs")
        parts: list[Solution] = self.over_blocks(phi_step, point, step)
        coefficients, new = working_set.join([part.coefficients for part in parts]), old.next()
        new.write_coefficients(coefficients, point.prior_topics)

        self.progress.phase("fitting weights")
        shared = problem, old, new, task(new.parameters, problem), step
        results = self.runner.results(Sweep.of(weights_step, problem.copy.tiles, *shared))
        losses, tile_bytes = zip(*results, strict=True)

        total = float(sum(losses) + problem.regularizer.by_row(coefficients).sum())
        facts = total / problem.n_documents, sum(part.n_unsettled for part in parts)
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
        return int(self.problem.layers.is_edge(point.coefficients).sum())


def unit_rows(_tile: int, weights: Array) -> Array:
    return weights / weights.sum(axis=1, keepdims=True)


def store_start(tile: int, weights: Array, problem: PoissonProblem, state: State) -> int:
    return state.write_weights(tile, problem.tile(tile), unit_rows(tile, weights), problem)


def regressions_at(
    problem: PoissonProblem, state: State, placement: Placement, step: Step
) -> Regressions:
    name = state.location.url, step.is_thorough
    passes = Passes(Designs(name, partial(state.design, problem, step.is_thorough)), placement)
    # With one topic, the thorough step is the only one, and nothing may escape it.
    is_final = step.is_thorough and problem.options.n_topics == 1
    may_screen = problem.formula.takes_shortcuts and not is_final
    search = problem.options.max_neighbors, may_screen, problem.formula.stops_early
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
    return loss, new.write_weights(number, tile, weights, problem)
