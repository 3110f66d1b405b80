"""The Φ step for one block of words: an L1 Poisson regression per word, with W fixed.

A round makes three kinds of pass over the tiles, each of which only adds up statistics:

1. the float32 gradient of the candidate edges, whose worst violations join the working sets;
2. the float64 loss, gradient and Hessian on the working sets, which give a Newton step;
3. the loss along that step.

A word leaves after a round that promised little. Nothing that happens to it depends on the
other words of the block, or on how they are batched to fit the memory.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Curvature, Losses, Passes
from dask_apm.fitting.solver.search import (
    Screened,
    Seekers,
    SteepestEdge,
    Violations,
    joined,
    shortlisted_violations,
)
from dask_apm.fitting.solver.working_set import select
from dask_apm.formulas.pieces.layers import Layers, Regularizer
from dask_apm.kernels.records import Array, WorkingSet, row_numbers

_MAX_ROUNDS = 200
# The step sizes of successive passes. Most words take the whole step and need only the first.
_STEP_SIZES = [[1.0], [0.5, 0.25], *(4.0 ** -np.arange(2, 26).reshape(-1, 4))]
_ARMIJO = 1e-4
# A promised fall below this part of the objective is lost in rounding.
_ROUNDING = 1e-13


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
    #: Whether they are `shortlist`ed too, for which the designs must be built.
    shortlists: bool = False

    @property
    def _n_layers(self) -> int:
        return len(self.regularizer.layers)

    def solve_warm(self, warm: WorkingSet, accuracy: float, cold_accuracy: float) -> Solution:
        """From `warm`, except that a word which is better off without it starts again.

        One document that has just arrived can make an old rate overflow.
        """
        cold = working_set.take(working_set.without_edges(self.regularizer.centers), warm.words)
        is_warm = self.objective(warm) < self.objective(cold)
        is_warm &= np.diff(warm.indptr) - self._n_layers <= self.max_neighbors
        start = working_set.join([select(warm, is_warm), select(cold, ~is_warm)])
        by_word = np.full(self.tokens.size, cold_accuracy, float)
        by_word[warm.words[is_warm]] = accuracy
        return self.solve(start, by_word)

    def solve(self, working: WorkingSet, accuracy: float | Array) -> Solution:
        """Improve each row until a round promises less than `accuracy` per token of its word."""
        finished, n_unsettled, enough = [], 0, accuracy * self.tokens
        screened = None
        if self.is_screened and self.max_neighbors:
            screened = Screened.of(working.words, self.passes, self.regularizer)
        for _ in range(_MAX_ROUNDS):
            if self.max_neighbors:
                working = self._grow(working, screened)
            values, promised, failed = self._step(working)
            working = working_set.drop_zeros(working._replace(values=values), self._n_layers)

            unsettled = promised > enough[working.words]
            n_unsettled += int(np.sum(unsettled & failed))
            finished.append(select(working, ~unsettled | failed))
            working = select(working, unsettled & ~failed)
            if not working.words.size:
                break
        return Solution(working_set.join([*finished, working]), n_unsettled + working.words.size)

    def emptying_penalty(self, working: WorkingSet) -> float:
        """The least λ at which no edge would join these rows."""
        layers = Layers(1) if self.shortlists else self.regularizer.layers
        found = self.passes.run(SteepestEdge(self.regularizer, layers), Seekers(working))
        return max(penalty for _, penalty in found)

    def _grow(self, working: WorkingSet, screened: Screened | None) -> WorkingSet:
        rows, seekers = np.arange(working.words.size), Seekers(working)
        if screened is not None:
            if not (rows := screened.seeking(working)).size:
                return working
            seekers = screened.seekers(working_set.take(working, rows))
        joining, features = self._violations(seekers)
        return working_set.extend(working, rows[joining], features)

    def _violations(self, seekers: Seekers) -> tuple[Array, Array]:
        regularizer, most = self.regularizer, self.max_neighbors
        if self.shortlists:
            return shortlisted_violations(self.passes, seekers, regularizer, most)
        return joined(self.passes.run(Violations(regularizer, regularizer.layers, most), seekers))

    def _step(self, working: WorkingSet) -> tuple[Array, Array, Array]:
        """One Newton step: the new values, and per row its promise and whether it failed."""
        targets = np.empty_like(working.values)
        promised, objective = np.empty((2, working.words.size))
        for rows, step in self.passes.run(Curvature(self.regularizer), working):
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
        for rows, own in self.passes.run(Losses(self.regularizer), working):
            objective[rows] = own
        return objective
