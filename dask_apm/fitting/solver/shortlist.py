"""A search for edges in two passes, whose cost hardly grows with the number of topics.

The topics' gradients of a pair add up to that of its shared edge, which costs as little as one
topic's. Only where that sum comes near the lasso are the topics' own worked out. This misses a pair
that attracts in one topic about as much as it repels in the others.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Passes
from dask_apm.fitting.solver.search import Gradient, Seekers, joined, lasso_bounds, room_to_grow
from dask_apm.fitting.solver.sums import Batch, interleaved_batches
from dask_apm.formulas.pieces.layers import Layers
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels.gradient import add_pair_gradients
from dask_apm.kernels.records import Array, Design, Shortlist, WorkingSet, row_numbers
from dask_apm.kernels.vectors import WORD_LANES

# Of the lasso. On text, the sum reaches this for 99 in 100 of the edges that are a topic's own.
_NEAR = 0.7
# A row's shortlist has at most this many times the edges that may join it, were there no limit.
_LENGTH = 3


def shortlisted_violations(
    passes: Passes, seekers: Seekers, regularizer: Regularizer, max_neighbors: int
) -> tuple[Array, Array]:
    """The rows and features that should join."""
    rows, neighbors = joined(passes.run(NearMisses(regularizer, Layers(1)), seekers))
    if not rows.size:
        return rows, neighbors
    listed, sizes = np.unique(rows, return_counts=True)
    shortlist = Shortlist(working_set.indptr_of(sizes), neighbors[np.argsort(rows, kind="stable")])
    finalists = Finalists(working_set.take(seekers.working, listed), shortlist)
    rows, features = joined(passes.run(LayerViolations(regularizer, max_neighbors), finalists))
    return listed[rows], features


class NearMisses(Gradient):
    def finish(self, seekers: Seekers, sums: Array) -> tuple[Array, Array]:
        """The rows and neighbors of the shortlist, whether or not they have an edge already."""
        regularizer, working = self.regularizer, seekers.working
        room = _LENGTH * room_to_grow(working, regularizer, np.iinfo(np.int32).max)
        bounds = _NEAR * lasso_bounds(regularizer, working.words)
        features, _ = self._worst(seekers.bare(), sums, bounds, room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0] - 1


class Finalists(NamedTuple):
    working: WorkingSet
    shortlist: Shortlist

    def batch(self, rows: Array) -> Batch:
        indptr, neighbors = self.shortlist
        at = working_set.positions(self.shortlist, rows)
        own = Shortlist(working_set.indptr_of(np.diff(indptr)[rows]), neighbors[at])
        return rows, Finalists(working_set.take(self.working, rows), own)


@dataclass(frozen=True)
class LayerViolations:
    """The gradient by shortlisted pair and layer."""

    regularizer: Regularizer
    max_neighbors: int
    dtype: ClassVar[Any] = np.float32

    @property
    def _width(self) -> int:
        return -(-len(self.regularizer.layers) // WORD_LANES) * WORD_LANES

    def batches(self, finalists: Finalists, batch_bytes: int, n_blocks: int) -> list[Batch]:
        # Judging a sum takes a copy of it, and a byte for the verdict.
        sizes = 9 * self._width * np.diff(finalists.shortlist.indptr)
        return [finalists.batch(rows) for rows in interleaved_batches(sizes, batch_bytes, n_blocks)]

    def size(self, finalists: Finalists) -> int:
        return self._width * finalists.shortlist.neighbors.size

    def add(self, design: Design, finalists: Finalists, sums: Array) -> None:
        add_pair_gradients(design, *finalists, sums)

    def finish(self, finalists: Finalists, sums: Array) -> tuple[Array, Array]:
        """The rows and features that most violate the condition |gradient| ≤ lasso."""
        regularizer, (working, shortlist) = self.regularizer, finalists
        rows, neighbors = row_numbers(shortlist), shortlist.neighbors
        lasso = lasso_bounds(regularizer, working.words)[rows] * regularizer.scales[1][neighbors]
        sizes = np.abs(sums).reshape(lasso.size, self._width)
        places = np.flatnonzero(sizes > lasso.astype(np.float32)[:, None])
        pairs, layers = np.divmod(places, self._width)
        features = len(regularizer.layers) + layers * regularizer.log_rates.size + neighbors[pairs]
        rows, excess = rows[pairs], sizes.ravel()[places] / lasso[pairs]

        held, keys = row_numbers(working) << 32 | working.features, rows << 32 | features
        new = np.flatnonzero(held.take(np.searchsorted(held, keys), mode="clip") != keys)
        new = new[np.lexsort((-excess[new], rows[new]))]
        ranks = np.arange(new.size) - np.searchsorted(rows[new], rows[new])
        new = new[ranks < room_to_grow(working, regularizer, self.max_neighbors)[rows[new]]]
        return rows[new], features[new]
