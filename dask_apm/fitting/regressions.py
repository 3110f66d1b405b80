"""The Φ step for one block of words: an L1 Poisson regression per word, with W fixed.

A round makes three kinds of pass over the tiles, each of which only adds up statistics:

1. the float32 gradient of every edge, whose worst violations join the working sets;
2. the float64 loss, gradient and Hessian on the working sets, which give a Newton step;
3. the loss along that step.

A word leaves after a round that promised little. Nothing that happens to it depends on the
other words of the block, or on how they are batched to fit the memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_apm.fitting import working_set
from dask_apm.fitting.penalty import Penalty
from dask_apm.kernels.gradient import add_block_gradient, aligned_zeros
from dask_apm.kernels.newton import newton_targets
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers
from dask_apm.kernels.statistics import add_losses, add_statistics, hessian_sizes, zero_statistics
from dask_apm.kernels.vectors import WORD_LANES

_MAX_ROUNDS = 200
# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999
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
    designs: Iterable[Design]  # iterated once for each pass
    penalty: Penalty
    tokens: Array  # per word
    max_neighbors: int
    batch_bytes: int  # room for the statistics of one pass

    def solve(self, working: WorkingSet, accuracy: float) -> Solution:
        """Improve each row until a round promises less than `accuracy` per token of its word."""
        finished, n_unsettled = [], 0
        for _ in range(_MAX_ROUNDS):
            if self.max_neighbors:
                working = self._grow(working)
            steps = [self._step(batch) for batch in self._batches(working)]
            values, promised, failed = (np.concatenate(part) for part in zip(*steps, strict=True))
            working = working_set.drop_zeros(working._replace(values=values), self.penalty.n_layers)

            unsettled = promised > accuracy * self.tokens[working.words]
            n_unsettled += int(np.sum(unsettled & failed))
            finished.append(working_set.take(working, np.flatnonzero(~unsettled | failed)))
            working = working_set.take(working, np.flatnonzero(unsettled & ~failed))
            if not working.words.size:
                break
        return Solution(working_set.join([*finished, working]), n_unsettled + working.words.size)

    def emptying_level(self, working: WorkingSet) -> float:
        """The least λ at which no edge would join these rows."""
        return (
            max(
                float(np.max(size / self.penalty.word_scale[working.words[rows]]))
                for rows, size in self._edge_gradients(working)
            )
            / self.penalty.n_documents
        )

    def _grow(self, working: WorkingSet) -> WorkingSet:
        """Add the edges that most violate the optimality condition |gradient| ≤ lasso."""
        rows, features = [], []
        for panel_rows, size in self._edge_gradients(working):
            lanes, edges = self._violations(working_set.take(working, panel_rows), size)
            rows.append(panel_rows[lanes])
            features.append(self.penalty.n_layers + edges)
        return working_set.extend(working, np.concatenate(rows), np.concatenate(features))

    def _edge_gradients(self, working: WorkingSet) -> Iterator[tuple[Array, Array]]:
        """For each panel: its rows, and |gradient| / neighbor_scale by edge and row."""
        penalty, n_words = self.penalty, self.tokens.size
        n_panels = -(-working.words.size // WORD_LANES)
        panel_bytes = 4 * penalty.n_layers * n_words * WORD_LANES
        at_once = min(n_panels, max(1, self.batch_bytes // panel_bytes))
        gradient = aligned_zeros(at_once, penalty.n_layers, n_words, WORD_LANES)
        all_rows = np.arange(working.words.size)
        for first in range(0, all_rows.size, at_once * WORD_LANES):
            batch = all_rows[first : first + at_once * WORD_LANES]
            self._sum_gradient(working_set.take(working, batch), gradient)
            for panel, start in zip(gradient, range(0, batch.size, WORD_LANES), strict=False):
                rows = batch[start : start + WORD_LANES]
                if penalty.shared:  # A document's weights sum to 1.
                    panel[-1] = panel[:-1].sum(axis=0)
                panel /= penalty.neighbor_scale.astype(np.float32)[:, None]
                panel[:, working.words[rows], np.arange(rows.size)] = 0
                yield rows, np.abs(panel, out=panel).reshape(-1, WORD_LANES)[:, : rows.size]

    def _sum_gradient(self, working: WorkingSet, gradient: Array) -> None:
        gradient[: -(-working.words.size // WORD_LANES)] = 0
        scratch = aligned_zeros(0)
        for design in self.designs:
            if scratch.size < 2 * design.offsets.size * WORD_LANES:
                scratch = aligned_zeros(2 * design.offsets.size * WORD_LANES)
            add_block_gradient(design, working, scratch, gradient)

    def _violations(self, working: WorkingSet, size: Array) -> tuple[Array, Array]:
        """The rows and edges to add, from one panel of `_edge_gradients`, which is overwritten."""
        penalty, n_rows = self.penalty, working.words.size
        held = working.features >= penalty.n_layers
        size[working.features[held] - penalty.n_layers, row_numbers(working)[held]] = 0

        bound = _NEARLY * penalty.n_documents * penalty.level * penalty.word_scale[working.words]
        edges, rows = np.divmod(np.flatnonzero(size > bound.astype(np.float32)), n_rows)
        order = np.lexsort((-size[edges, rows], rows))
        edges, rows = edges[order], rows[order]
        n_held = np.diff(working.indptr) - penalty.n_layers
        room = np.minimum(np.maximum(n_held, _LEAST_GROWTH), self.max_neighbors - n_held)
        worst = np.arange(rows.size) - np.searchsorted(rows, rows) < room[rows]
        return rows[worst], edges[worst]

    def _batches(self, working: WorkingSet) -> Iterator[WorkingSet]:
        """Consecutive rows whose Hessians fit together, the last one aside."""
        sizes = 8 * hessian_sizes(working)
        batch = (np.cumsum(sizes) - sizes) // self.batch_bytes
        for rows in np.split(np.arange(batch.size), np.flatnonzero(np.diff(batch)) + 1):
            yield working_set.take(working, rows)

    def _step(self, working: WorkingSet) -> tuple[Array, Array, Array]:
        """One Newton step: the new values, and per row its promise and whether it failed."""
        sums = zero_statistics(working)
        for design in self.designs:
            add_statistics(design, working, self.penalty.n_layers, sums)
        terms = self.penalty.terms(working)
        targets, promised = newton_targets(working, self.penalty.n_layers, sums, terms)
        objective = sums.loss + self.penalty.by_row(working)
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

            best = reached.reshape(-1, len(sizes)).argmin(axis=1) + np.arange(
                0, rows.size, len(sizes)
            )
            best = best[np.isfinite(reached[best])]
            accepted = working_set.positions(trials, best)
            values[at[accepted]] = trials.values[accepted]
            searching[rows[best]] = False
        return values, promised, searching

    def objective(self, working: WorkingSet) -> Array:
        losses = np.zeros(working.words.size)
        for design in self.designs:
            add_losses(design, working, losses)
        return losses + self.penalty.by_row(working)
