"""What each kind of pass adds up over the tiles, and what it makes of the sum.

A sum is one flat array, so that adding two is the same for every kind.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from dask_apm.engine.plan import deal_blocks
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels import statistics
from dask_apm.kernels.gradient import add_block_gradient
from dask_apm.kernels.newton import newton_targets
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers
from dask_apm.kernels.vectors import WORD_LANES, aligned_zeros
from dask_apm.kernels.violations import worst_violations

# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999


class Pass(Protocol):
    dtype: ClassVar[Any]

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        """The rows that share a read of the tiles, in at least `n_blocks` parts if they can be."""

    def size(self, working: WorkingSet) -> int:
        """Of the sum."""

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None: ...

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """It leaves `sums` as they are."""


def row_costs(working: WorkingSet, regularizer: Regularizer) -> Array:
    """About the nanoseconds for each document that a round takes, by row.

    They grow with the square of the neighbors that a document holds. A common word will come to
    have common neighbors, if it has none yet. The factors are rough, and only balance blocks.
    """
    presence = -np.expm1(-np.exp(regularizer.log_rates))
    edges = working.features.astype(np.int64) - len(regularizer.layers)
    held = np.bincount(row_numbers(working), presence[edges % presence.size] * (edges >= 0))
    held = np.maximum(held, 10 * np.sqrt(presence[working.words]))
    return 4 + presence.sum() / 20 + held + held**2 / 8


@dataclass(frozen=True)
class _Gradient:
    """Of every edge, by panel of words, topic, neighbor and word of the panel."""

    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float32

    @property
    def _panel_shape(self) -> tuple[int, int, int]:
        return self.regularizer.layers.n_topics, self.regularizer.log_rates.size, WORD_LANES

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
        scales = self.regularizer.scales[1].astype(np.float32)
        places = np.concatenate([[0], np.cumsum(room)])
        return worst_violations(
            gradient, working, self.regularizer.layers.spans, scales, bounds, places
        )


class SteepestEdge(_Gradient):
    def finish(self, working: WorkingSet, sums: Array) -> float:
        """The least λ at which no edge would join these rows."""
        n_rows, scales = working.words.size, self.regularizer.scales[0][working.words]
        _, sizes = self._worst(working, sums, np.zeros(n_rows), np.ones(n_rows, np.int64))
        return float(np.max(sizes / scales)) / self.regularizer.n_documents


@dataclass(frozen=True)
class Violations(_Gradient):
    max_neighbors: int

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array]:
        """The rows and features that most violate the condition |gradient| ≤ lasso."""
        regularizer = self.regularizer
        lasso = _NEARLY * regularizer.n_documents * regularizer.penalty
        bounds = lasso * regularizer.scales[0][working.words]
        n_held = np.diff(working.indptr) - len(regularizer.layers)
        room = np.minimum(np.maximum(n_held, _LEAST_GROWTH), self.max_neighbors - n_held)
        features, _ = self._worst(working, sums, bounds, room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0]


@dataclass(frozen=True)
class Losses:
    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float64

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        if n_blocks == 1:
            return [np.arange(working.words.size)]
        return deal_blocks(row_costs(working, self.regularizer), n_blocks)

    def size(self, working: WorkingSet) -> int:
        return working.words.size

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        statistics.add_losses(design, working, sums)

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """The objective of each row."""
        return sums[: working.words.size] + self.regularizer.by_row(working)


class Curvature(Losses):
    """The losses, the gradient and the Hessians of the working sets."""

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Array]:
        """The Hessians of a batch fit together, the last one aside."""
        sizes, found = 8 * statistics.hessian_sizes(working), []
        for rows in super().batches(working, batch_bytes, n_blocks):
            batch = (np.cumsum(sizes[rows]) - sizes[rows]) // batch_bytes
            found += np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
        return found

    def size(self, working: WorkingSet) -> int:
        return statistics.statistics_size(working)

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        summed = statistics.as_statistics(working, sums)
        statistics.add_statistics(design, working, len(self.regularizer.layers), summed)

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array, Array]:
        """Where a Newton step leads, and by row what it promises and the objective."""
        summed = statistics.as_statistics(working, np.require(sums, requirements="W"))
        terms = self.regularizer.terms(working)
        step = newton_targets(working, len(self.regularizer.layers), summed, terms)
        return *step, super().finish(working, sums)
