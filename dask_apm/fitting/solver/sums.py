"""What each kind of pass adds up over the tiles, and what it makes of the sum.

A sum is one flat array, so that adding two is the same for every kind.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from dask_apm.engine.plan import deal_blocks
from dask_apm.fitting.penalty import Penalty
from dask_apm.kernels.gradient import add_block_gradient
from dask_apm.kernels.newton import newton_targets
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers
from dask_apm.kernels.statistics import (
    add_losses,
    add_statistics,
    as_statistics,
    hessian_sizes,
    statistics_size,
)
from dask_apm.kernels.vectors import WORD_LANES, aligned_zeros
from dask_apm.kernels.violations import worst_violations

# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999


class Kind(Protocol):
    dtype: ClassVar[Any]

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        """The rows that share a read of the tiles, in at least `n_blocks` parts if they can be."""

    def size(self, working: WorkingSet) -> int:
        """Of the sum."""

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None: ...

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """It leaves `sums` as they are."""


def row_costs(working: WorkingSet, penalty: Penalty) -> Array:
    """About the nanoseconds for each document that a round takes, by row.

    They grow with the square of the neighbors that a document holds. A common word will come to
    have common neighbors, if it has none yet.
    """
    presence = -np.expm1(-np.exp(penalty.log_rates))
    edges = working.features.astype(np.int64) - penalty.n_layers
    held = np.bincount(row_numbers(working), presence[edges % presence.size] * (edges >= 0))
    held = np.maximum(held, 10 * np.sqrt(presence[working.words]))
    return 4 + presence.sum() / 20 + held + held**2 / 8


@dataclass(frozen=True)
class _Gradient:
    """Of every edge, by panel of words, topic, neighbor and word of the panel."""

    penalty: Penalty
    dtype: ClassVar[Any] = np.float32

    @property
    def _panel_shape(self) -> tuple[int, int, int]:
        return self.penalty.n_layers - self.penalty.shared, self.penalty.log_rates.size, WORD_LANES

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        n_rows, at_once = working.words.size, batch_bytes // (4 * math.prod(self._panel_shape))
        n_panels = -(-n_rows // WORD_LANES)
        n_batches = min(n_panels, max(n_blocks, -(-n_panels // max(1, at_once))))
        return np.split(
            np.arange(n_rows), np.arange(1, n_batches) * n_panels // n_batches * WORD_LANES
        )

    def size(self, working: WorkingSet) -> int:
        return -(-working.words.size // WORD_LANES) * math.prod(self._panel_shape)

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        scratch = aligned_zeros(2 * design.offsets.size * WORD_LANES, self.dtype)
        add_block_gradient(design, working, scratch, sums.reshape(-1, *self._panel_shape))

    def _worst(
        self, working: WorkingSet, sums: Array, bounds: Array, room: Array
    ) -> tuple[Array, Array]:
        gradient = np.require(sums, requirements="W").reshape(-1, *self._panel_shape)
        scales = self.penalty.neighbor_scale.astype(np.float32)
        places = np.concatenate([[0], np.cumsum(room)])
        return worst_violations(gradient, working, self.penalty.shared, scales, bounds, places)


class SteepestEdge(_Gradient):
    def finish(self, working: WorkingSet, sums: Array) -> float:
        """The least λ at which no edge would join these rows."""
        n_rows, penalty = working.words.size, self.penalty
        _, sizes = self._worst(working, sums, np.zeros(n_rows), np.ones(n_rows, np.int64))
        return float(np.max(sizes / penalty.word_scale[working.words])) / penalty.n_documents


@dataclass(frozen=True)
class Violations(_Gradient):
    max_neighbors: int

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array]:
        """The rows and features that most violate the condition |gradient| ≤ lasso."""
        penalty = self.penalty
        bounds = _NEARLY * penalty.n_documents * penalty.level * penalty.word_scale[working.words]
        n_held = np.diff(working.indptr) - penalty.n_layers
        room = np.minimum(np.maximum(n_held, _LEAST_GROWTH), self.max_neighbors - n_held)
        features, _ = self._worst(working, sums, bounds, room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0]


@dataclass(frozen=True)
class Losses:
    penalty: Penalty
    dtype: ClassVar[Any] = np.float64

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        if n_blocks == 1:
            return [np.arange(working.words.size)]
        return deal_blocks(row_costs(working, self.penalty), n_blocks)

    def size(self, working: WorkingSet) -> int:
        return working.words.size

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        add_losses(design, working, sums)

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """The objective of each row."""
        return sums[: working.words.size] + self.penalty.by_row(working)


class Curvature(Losses):
    """The losses, the gradient and the Hessians of the working sets."""

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        """The Hessians of a batch fit together, the last one aside."""
        sizes, found = 8 * hessian_sizes(working), []
        for rows in super().batches(working, batch_bytes, n_blocks):
            batch = (np.cumsum(sizes[rows]) - sizes[rows]) // batch_bytes
            found += np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
        return found

    def size(self, working: WorkingSet) -> int:
        return statistics_size(working)

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        add_statistics(design, working, self.penalty.n_layers, as_statistics(working, sums))

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array, Array]:
        """Where a Newton step leads, and by row what it promises and the objective."""
        statistics = as_statistics(working, np.require(sums, requirements="W"))
        terms = self.penalty.terms(working)
        targets, promised = newton_targets(working, self.penalty.n_layers, statistics, terms)
        return targets, promised, super().finish(working, sums)
