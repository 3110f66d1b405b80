"""What each kind of pass adds up over the tiles, and what it makes of the sum.

A sum is one flat array, so that adding two is the same for every kind.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from dask_apm.engine.plan import deal_blocks
from dask_apm.fitting.solver import working_set
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels import statistics
from dask_apm.kernels.newton import newton_targets
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers

#: Some rows that share a read of the tiles, and their part of what the pass was given.
Batch: TypeAlias = tuple[Array, Any]


class Pass(Protocol):
    """Its subject has a row for each of some words, in a form that is up to the kind of pass."""

    dtype: ClassVar[Any]

    def batches(self, subject: Any, batch_bytes: int, n_blocks: int, /) -> list[Batch]:
        """At least `n_blocks` of them, if there are rows enough."""

    def size(self, part: Any, /) -> int:
        """Of the sum."""

    def add(self, design: Design, part: Any, sums: Array, /) -> None: ...

    def finish(self, part: Any, sums: Array, /) -> Any:
        """It leaves `sums` as they are."""


def in_batches(blocks: Iterable[Array], sizes: Array, limit: int) -> Iterator[Array]:
    """Cut each block into runs whose `sizes` stay within `limit`, unless one alone is larger."""
    for block in blocks:
        ends, first = working_set.indptr_of(sizes[block]), 0
        while first < block.size:
            last = max(first + 1, int(np.searchsorted(ends, ends[first] + limit, "right")) - 1)
            yield block[first:last]
            first = last


def interleaved_batches(sizes: Array, limit: int, n_blocks: int) -> Iterator[Array]:
    """`in_batches` of blocks that take the items in turn."""
    blocks = (np.arange(first, sizes.size, n_blocks) for first in range(n_blocks))
    return in_batches(blocks, sizes, limit)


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
class Losses:
    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float64

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Batch]:
        blocks = [np.arange(working.words.size)]
        if n_blocks > 1:
            blocks = deal_blocks(row_costs(working, self.regularizer), n_blocks)
        batches = in_batches(blocks, 8 * self._row_sizes(working), batch_bytes)
        return [(rows, working_set.take(working, rows)) for rows in batches]

    def _row_sizes(self, working: WorkingSet) -> Array:
        return np.ones(working.words.size, np.int64)

    def size(self, working: WorkingSet) -> int:
        return working.words.size

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        statistics.add_losses(design, working, sums)

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """The objective of each row."""
        return sums[: working.words.size] + self.regularizer.by_row(working)


class Curvature(Losses):
    """The losses, the gradient and the Hessians of the working sets."""

    def _row_sizes(self, working: WorkingSet) -> Array:
        return statistics.hessian_sizes(working)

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
