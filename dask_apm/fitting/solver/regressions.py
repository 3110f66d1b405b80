"""The Φ step: an L1 Poisson regression per word, with W fixed.

A round makes three kinds of pass over the tiles, each of which only adds up statistics:

1. the float32 gradient of the candidate edges, whose worst violations join the working sets;
2. the float64 loss, gradient and Hessian on the working sets, which give a Newton step;
3. the loss along that step.

A word leaves after a round that promised little. Nothing that happens to it depends on the
other words of its block, or on how they are batched to fit the memory.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.plan import Plan, deal_blocks
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Batch, Passes, Placement, TileCache, in_batches
from dask_apm.fitting.solver.search import (
    Screened,
    SearchRows,
    SteepestEdge,
    find_violations,
    room_to_grow,
)
from dask_apm.fitting.solver.working_set import select
from dask_apm.formulas.pieces.layers import Layers, Regularizer
from dask_apm.kernels import newton
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers

_MAX_ROUNDS = 200
# The step sizes of successive passes. Most words take the whole step and need only the first.
_STEP_SIZES = [[1.0], [0.5, 0.25], *(4.0 ** -np.arange(2, 26).reshape(-1, 4))]
_ARMIJO = 1e-4
# A word whose new edges fill more than this part of their room has probably more to find.
_CROWDED = 0.75
# A promised fall below this part of the objective is lost in rounding.
_ROUNDING = 1e-13


def map_blocks(
    function: Callable[..., Any],
    working: WorkingSet,
    regularizer: Regularizer,
    plan: Plan,
    runner: Runner,
    *shared: Any,
) -> list[Any]:
    """``function(words, placement, *shared)`` for all the rows of `working`.

    That is a task for each block of words or, in a plan by range, the result of one call here.
    """
    if plan.by_range:
        return [function(working.words, Placement(plan, runner), *shared)]
    blocks = deal_blocks(_row_costs(working, regularizer), plan.n_blocks)
    in_task = Placement(plan, cache=TileCache() if plan.keeps_tiles else None)
    return tasks_over(function, (working.words[rows] for rows in blocks), in_task, *shared)


class Solution(NamedTuple):
    coefficients: WorkingSet
    n_unsettled: int  # words that ran out of rounds, or whose line search failed


@dataclass(frozen=True)
class Regressions:
    passes: Passes
    regularizer: Regularizer
    tokens: Array  # per word
    max_neighbors: int
    #: Whether only words that meet enough are candidates for an edge. If not, all pairs are.
    is_screened: bool = False
    #: Whether a word goes on while new edges crowd in, however little they promise.
    is_patient: bool = False

    @property
    def _layers(self) -> Layers:
        return self.regularizer.layers

    def solve_warm(self, warm: WorkingSet, accuracy: float, cold_accuracy: float) -> Solution:
        """From `warm`, except that a word which is better off without it starts again.

        One document that has just arrived can make an old rate overflow.
        """
        cold = working_set.take(working_set.without_edges(self.regularizer.centers), warm.words)
        is_warm = self.objective(warm) < self.objective(cold)
        is_warm &= self._layers.n_edges(warm) <= self.max_neighbors
        start = working_set.join([select(warm, is_warm), select(cold, ~is_warm)])
        by_word = np.full(self.tokens.size, cold_accuracy, float)
        by_word[warm.words[is_warm]] = accuracy
        return self.solve(start, by_word)

    def solve(self, working: WorkingSet, accuracy: float | Array) -> Solution:
        """Improve each row until a round promises less than `accuracy` per token of its word."""
        finished, n_unsettled, enough = [], 0, accuracy * self.tokens
        working, screened = working_set.extend(working, *self._layers.missing_nodes(working)), None
        if self.is_screened and self.max_neighbors:
            screened = Screened.of(working.words, self.passes, self.regularizer)
        for _ in range(_MAX_ROUNDS):
            room = room_to_grow(working, self.regularizer, self.max_neighbors)
            crowded = self._layers.n_edges(working) + _CROWDED * room
            if self.max_neighbors:
                working = self._grow(working, screened)
            values, promised, failed = self._step(working)
            working = working_set.drop_zeros(
                working._replace(values=values), self._layers.is_edge(working)
            )

            unsettled = promised > enough[working.words]
            unsettled |= self.is_patient & (self._layers.n_edges(working) > crowded)
            n_unsettled += int(np.sum(unsettled & failed))
            finished.append(select(working, ~unsettled | failed))
            working = select(working, unsettled & ~failed)
            if not working.words.size:
                break
        return Solution(working_set.join([*finished, working]), n_unsettled + working.words.size)

    def emptying_penalty(self, working: WorkingSet) -> float:
        """The least λ at which no edge would join these rows."""
        found = self.passes.run(SteepestEdge(self.regularizer), SearchRows(working))
        return max(penalty for _, penalty in found)

    def _grow(self, working: WorkingSet, screened: Screened | None) -> WorkingSet:
        """Add the edges that most violate the optimality conditions, with the value 0."""
        rows, search = np.arange(working.words.size), SearchRows(working)
        if screened is not None:
            if not (rows := screened.rows_with_candidates(working)).size:
                return working
            search = screened.search(working_set.take(working, rows))
        joining, features = find_violations(
            self.passes, search, self.regularizer, self.max_neighbors
        )
        return working_set.extend(working, rows[joining], features)

    def _step(self, working: WorkingSet) -> tuple[Array, Array, Array]:
        """One Newton step: the new values, and per row its promise and whether it failed."""
        targets = np.empty_like(working.values)
        promised, objective = np.empty((2, working.words.size))
        for rows, step in self.passes.run(_Curvature(self.regularizer), working):
            targets[working_set.positions(working, rows)], promised[rows], objective[rows] = step
        promised[promised < _ROUNDING * (np.abs(objective) + self.tokens[working.words])] = 0

        values = working.values.copy()
        searching = promised > 0
        for sizes in _STEP_SIZES:
            if not searching.any():
                break
            rows = np.repeat(np.flatnonzero(searching), len(sizes))
            steps = np.resize(sizes, rows.size)
            trials = working_set.take(working, rows)
            at = working_set.positions(working, rows)
            step = steps[row_numbers(trials)]
            trials = trials._replace(values=(1 - step) * trials.values + step * targets[at])
            reached = self.objective(trials)
            reached[~(reached <= objective[rows] - _ARMIJO * steps * promised[rows])] = np.inf

            firsts = np.arange(0, rows.size, len(sizes))
            best = firsts + reached.reshape(-1, len(sizes)).argmin(axis=1)
            best = best[np.isfinite(reached[best])]
            accepted = working_set.positions(trials, best)
            values[at[accepted]] = trials.values[accepted]
            searching[rows[best]] = False
        return values, promised, searching

    def objective(self, working: WorkingSet) -> Array:
        objective = np.empty(working.words.size)
        for rows, values in self.passes.run(_Losses(self.regularizer), working):
            objective[rows] = values
        return objective


def _row_costs(working: WorkingSet, regularizer: Regularizer) -> Array:
    """About the nanoseconds for each document that a round takes, by row.

    They grow with the square of the neighbors that a document holds. A common word will come to
    have common neighbors, if it has none yet. The factors are rough, and only balance blocks.
    """
    presence = -np.expm1(-np.exp(regularizer.log_rates))
    neighbors = (working.features.astype(np.int64) - regularizer.layers.n_nodes) % presence.size
    is_edge = regularizer.layers.is_edge(working)
    held = np.bincount(row_numbers(working), presence[neighbors] * is_edge)
    held = np.maximum(held, 10 * np.sqrt(presence[working.words]))
    return 4 + presence.sum() / 20 + held + held**2 / 8


@dataclass(frozen=True)
class _Losses:
    """A pass for the objective of each row."""

    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float64

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Batch]:
        blocks = [np.arange(working.words.size)]
        if n_blocks > 1:
            blocks = deal_blocks(_row_costs(working, self.regularizer), n_blocks)
        batches = in_batches(blocks, 8 * self._row_sizes(working), batch_bytes)
        return [(rows, working_set.take(working, rows)) for rows in batches]

    def _row_sizes(self, working: WorkingSet) -> Array:
        return np.ones(working.words.size, np.int64)

    def size(self, working: WorkingSet) -> int:
        return working.words.size

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        newton.add_losses(design, working, sums)

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        return sums[: working.words.size] + self.regularizer.by_row(working)


class _Curvature(_Losses):
    """A pass for the losses, the gradient and the Hessians of the working sets."""

    def _row_sizes(self, working: WorkingSet) -> Array:
        return newton.hessian_sizes(working)

    def size(self, working: WorkingSet) -> int:
        return newton.statistics_size(working)

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        summed = newton.as_statistics(working, sums)
        newton.add_statistics(design, working, self.regularizer.layers.n_nodes, summed)

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array, Array]:
        """Where a Newton step leads, and by row what it promises and the objective."""
        summed = newton.as_statistics(working, np.require(sums, requirements="W"))
        terms = self.regularizer.terms(working)
        step = newton.newton_targets(working, self.regularizer.layers.n_nodes, summed, terms)
        return *step, super().finish(working, sums)
