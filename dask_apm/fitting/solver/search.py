"""The passes that find which of the candidate edges should join."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.sums import Batch, interleaved_batches
from dask_apm.formulas.pieces.layers import Layers
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels.gradient import add_block_gradient
from dask_apm.kernels.records import Array, Candidates, Design, WorkingSet
from dask_apm.kernels.vectors import WORD_LANES
from dask_apm.kernels.violations import worst_violations

# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999


def lasso_bounds(regularizer: Regularizer, words: Array) -> Array:
    """The lasso of a word's edges, before the neighbor's scale."""
    return _NEARLY * regularizer.n_documents * regularizer.penalty * regularizer.scales[0][words]


def room_to_grow(working: WorkingSet, regularizer: Regularizer, max_neighbors: int) -> Array:
    """How many edges may join each row in one round."""
    n_held = np.diff(working.indptr) - len(regularizer.layers)
    return np.minimum(np.maximum(n_held, _LEAST_GROWTH), max_neighbors - n_held)


def joined(found: list[tuple[Array, Any]]) -> tuple[Array, Array]:
    """Each batch has found some of its rows, and a value for each. These are those of all."""
    rows = np.concatenate([batch[own] for batch, (own, _) in found])
    return rows, np.concatenate([values for _, (_, values) in found])


class Seekers(NamedTuple):
    """Rows that look for edges, `WORD_LANES` to a panel."""

    working: WorkingSet
    candidates: Candidates | None = None  # or else all words are

    def widths(self, n_words: int) -> Array:
        """The number of candidates, by panel."""
        if self.candidates is None:
            return np.full(-(-self.working.words.size // WORD_LANES), n_words)
        return np.diff(self.candidates.indptr)

    def listed(self, n_words: int) -> Candidates:
        if self.candidates is not None:
            return self.candidates
        n_panels = self.widths(n_words).size
        neighbors = np.tile(np.arange(n_words, dtype=np.uint32), n_panels)
        every_lane = np.full(neighbors.size, 2**WORD_LANES - 1, np.uint16)
        return Candidates(np.arange(n_panels + 1) * n_words, neighbors, every_lane)

    def bare(self) -> Self:
        """With rows that hold no edge, so that no candidate is passed over."""
        words = self.working.words
        return self._replace(
            working=working_set.without_edges(np.zeros((1, words.size)))._replace(words=words)
        )

    def batch(self, panels: Array) -> Batch:
        rows = (WORD_LANES * panels[:, None] + np.arange(WORD_LANES)).ravel()
        rows, candidates = rows[rows < self.working.words.size], self.candidates
        if candidates is not None:
            at = working_set.positions(candidates, panels)
            indptr = working_set.indptr_of(np.diff(candidates.indptr)[panels])
            candidates = Candidates(indptr, candidates.neighbors[at], candidates.lanes[at])
        return rows, Seekers(working_set.take(self.working, rows), candidates)


@dataclass(frozen=True)
class Gradient:
    """Of the candidate edges, by panel of words, topic, candidate and word of the panel."""

    regularizer: Regularizer
    #: The regularizer's. With `Layers(1)`, the sum over the topics takes their place.
    layers: Layers
    dtype: ClassVar[Any] = np.float32

    def _sizes(self, seekers: Seekers) -> Array:
        return seekers.widths(self.regularizer.log_rates.size) * self.layers.n_topics * WORD_LANES

    def batches(self, seekers: Seekers, batch_bytes: int, n_blocks: int) -> list[Batch]:
        sizes = 4 * self._sizes(seekers)
        return [
            seekers.batch(panels) for panels in interleaved_batches(sizes, batch_bytes, n_blocks)
        ]

    def size(self, seekers: Seekers) -> int:
        return int(self._sizes(seekers).sum())

    def add(self, design: Design, seekers: Seekers, sums: Array) -> None:
        candidates = seekers.listed(self.regularizer.log_rates.size)
        add_block_gradient(design, seekers.working, candidates, self.layers.n_topics, sums)

    def _worst(
        self, seekers: Seekers, sums: Array, bounds: Array, room: Array
    ) -> tuple[Array, Array]:
        gradient, spans = np.require(sums, requirements="W"), self.layers.spans
        scales, places = self.regularizer.scales[1].astype(np.float32), working_set.indptr_of(room)
        candidates = seekers.listed(scales.size)
        return worst_violations(
            gradient, seekers.working, candidates, spans, scales, bounds, places
        )


class SteepestEdge(Gradient):
    def finish(self, seekers: Seekers, sums: Array) -> float:
        """The least λ at which no edge would join these rows."""
        scales, seekers = self.regularizer.scales[0][seekers.working.words], seekers.bare()
        _, sizes = self._worst(seekers, sums, np.zeros(scales.size), np.ones(scales.size, np.int64))
        return float(np.max(sizes / scales)) / self.regularizer.n_documents


@dataclass(frozen=True)
class Violations(Gradient):
    max_neighbors: int

    def finish(self, seekers: Seekers, sums: Array) -> tuple[Array, Array]:
        """The rows and features that most violate the condition |gradient| ≤ lasso."""
        regularizer, working = self.regularizer, seekers.working
        room = room_to_grow(working, regularizer, self.max_neighbors)
        features, _ = self._worst(seekers, sums, lasso_bounds(regularizer, working.words), room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0]
