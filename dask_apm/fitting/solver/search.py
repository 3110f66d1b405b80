"""The search for the edges that should join the working sets.

The plain search takes the gradient of every pair of words in every layer. *Screening* keeps only
the pairs that meet often enough, and docs/models.md says what that can miss.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Batch, Passes, interleaved_batches
from dask_apm.formulas.pieces.layers import Regularizer
from dask_apm.kernels.candidates import (
    add_block_gradient,
    add_meetings,
    screen_pairs,
    worst_violations,
)
from dask_apm.kernels.records import Array, Candidates, Design, WorkingSet
from dask_apm.kernels.vectors import WORD_LANES

# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999

_LANE_BITS = (1 << np.arange(WORD_LANES)).astype(np.uint16)
#: By a byte's value, its eight bits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint16)


class SearchRows(NamedTuple):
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

    def without_edges(self) -> Self:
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
        return rows, SearchRows(working_set.take(self.working, rows), candidates)


def find_violations(
    passes: Passes, search: SearchRows, regularizer: Regularizer, max_neighbors: int
) -> tuple[Array, Array]:
    """The rows and features that most violate the condition |gradient| ≤ lasso."""
    found = passes.run(_Violations(regularizer, max_neighbors), search)
    rows = np.concatenate([batch[places] for batch, (places, _) in found])
    return rows, np.concatenate([features for _, (_, features) in found])


def _lasso_bounds(regularizer: Regularizer, words: Array) -> Array:
    """The lasso of a word's edges, before the neighbor's scale."""
    return _NEARLY * regularizer.n_documents * regularizer.penalty * regularizer.scales[0][words]


def room_to_grow(working: WorkingSet, regularizer: Regularizer, max_neighbors: int) -> Array:
    """How many edges may join each row in one round."""
    n_held = regularizer.layers.n_edges(working)
    return np.minimum(np.maximum(n_held, _LEAST_GROWTH), max_neighbors - n_held)


@dataclass(frozen=True)
class _Gradient:
    """A pass for the gradient, by panel of words, sum, candidate and word of the panel."""

    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float32

    @property
    def _n_sums(self) -> int:
        return int(self.regularizer.layers.spans[-1, 1])

    def _sizes(self, search: SearchRows) -> Array:
        return search.widths(self.regularizer.log_rates.size) * self._n_sums * WORD_LANES

    def batches(self, search: SearchRows, batch_bytes: int, n_blocks: int) -> list[Batch]:
        sizes = 4 * self._sizes(search)
        return [
            search.batch(panels) for panels in interleaved_batches(sizes, batch_bytes, n_blocks)
        ]

    def size(self, search: SearchRows) -> int:
        return int(self._sizes(search).sum())

    def add(self, design: Design, search: SearchRows, sums: Array) -> None:
        candidates = search.listed(self.regularizer.log_rates.size)
        add_block_gradient(design, search.working, candidates, self._n_sums, sums)

    def _worst(
        self, search: SearchRows, sums: Array, bounds: Array, room: Array
    ) -> tuple[Array, Array]:
        gradient = np.require(sums, requirements="W")
        scales, places = self.regularizer.scales[1].astype(np.float32), working_set.indptr_of(room)
        rows, layers = (search.working, search.listed(scales.size)), self.regularizer.layers
        return worst_violations(
            gradient, *rows, layers.n_nodes, layers.spans, scales, bounds, places
        )


class SteepestEdge(_Gradient):
    def finish(self, search: SearchRows, sums: Array) -> float:
        """The least λ at which no edge would join these rows."""
        scales, search = self.regularizer.scales[0][search.working.words], search.without_edges()
        _, sizes = self._worst(search, sums, np.zeros(scales.size), np.ones(scales.size, np.int64))
        return float(np.max(sizes / scales)) / self.regularizer.n_documents


@dataclass(frozen=True)
class _Violations(_Gradient):
    max_neighbors: int

    def finish(self, search: SearchRows, sums: Array) -> tuple[Array, Array]:
        regularizer, working = self.regularizer, search.working
        room = room_to_grow(working, regularizer, self.max_neighbors)
        features, _ = self._worst(search, sums, _lasso_bounds(regularizer, working.words), room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0]


@dataclass(frozen=True)
class _Screening:
    """Counts the meetings of some words with all others, which do not depend on Φ or W."""

    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float32

    def batches(self, words: Array, batch_bytes: int, n_blocks: int) -> list[Batch]:
        # Beside a sum there is a byte for its verdict.
        sizes = np.full(words.size, 5 * self.regularizer.log_rates.size)
        return [(rows, words[rows]) for rows in interleaved_batches(sizes, batch_bytes, n_blocks)]

    def size(self, words: Array) -> int:
        return int((words.size + 1) * self.regularizer.log_rates.size)

    def add(self, design: Design, words: Array, sums: Array) -> None:
        add_meetings(design, words, sums.reshape(words.size + 1, -1))

    def finish(self, words: Array, sums: Array) -> Array:
        regularizer, sums = self.regularizer, np.require(sums, requirements="W")
        factors = np.exp(regularizer.log_rates[words])
        given = factors, _lasso_bounds(regularizer, words), regularizer.scales[1]
        found = screen_pairs(
            sums.reshape(words.size + 1, -1), *(a.astype(np.float32) for a in given)
        )
        return np.packbits(found, axis=1)


class Screened(NamedTuple):
    """The candidates of some words. In a large corpus most pairs are, so each takes one bit."""

    places: Array  # by word, its row
    bits: Array  # by row and neighbor
    sizes: Array  # by row

    @classmethod
    def of(cls, words: Array, passes: Passes, regularizer: Regularizer) -> Self:
        rows, parts = zip(*passes.run(_Screening(regularizer), words), strict=True)
        places = np.zeros(regularizer.log_rates.size, np.int64)
        places[words[np.concatenate(rows)]] = np.arange(words.size)
        sizes = [np.bitwise_count(part).sum(axis=1, dtype=np.int64) for part in parts]
        return cls(places, np.vstack(parts), np.concatenate(sizes))

    def rows_with_candidates(self, working: WorkingSet) -> Array:
        """The rows with any candidate. Those with about as many have many in common, so they come
        together and share a panel.
        """
        sizes = self.sizes[self.places[working.words]]
        return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]

    def search(self, working: WorkingSet) -> SearchRows:
        panels = np.split(self.places[working.words], range(0, working.words.size, WORD_LANES)[1:])
        neighbors, lanes = zip(*(_union(self.bits[rows]) for rows in panels), strict=True)
        indptr = working_set.indptr_of(np.array([panel.size for panel in neighbors]))
        return SearchRows(working, Candidates(indptr, *map(np.concatenate, (neighbors, lanes))))


def _union(bits: Array) -> tuple[Array, Array]:
    """Of one panel: the candidates of any row, and for each a bit for the lanes that have it."""
    used = np.flatnonzero(np.bitwise_or.reduce(bits))
    lanes = np.einsum("r,rbn->bn", _LANE_BITS[: len(bits)], _BITS.take(bits[:, used], axis=0))
    places, offsets = np.nonzero(lanes)
    return (8 * used[places] + offsets).astype(np.uint32), lanes[places, offsets]
