"""The search for the edges that should join the working sets.

The plain search takes the gradient of every pair of words in every layer. Two shortcuts narrow it,
and docs/models.md says what each can miss. *Screening* keeps the pairs that meet often enough. A
*shortlist* keeps those whose gradient, summed over the topics, comes near the lasso: that sum is
the gradient of the shared edge, and costs as little as one topic's.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Batch, Passes, interleaved_batches
from dask_apm.formulas.pieces.layers import Layers, Regularizer
from dask_apm.kernels.candidates import (
    add_block_gradient,
    add_meetings,
    add_pair_gradients,
    screen_pairs,
    worst_violations,
)
from dask_apm.kernels.records import Array, Candidates, Design, Shortlist, WorkingSet, row_numbers
from dask_apm.kernels.vectors import WORD_LANES

# A working set may double in a round, and may always grow by this much.
_LEAST_GROWTH = 16
# float32 may hide a slight violation, so features this close to one are tried in float64.
_NEARLY = 0.9999

_LANE_BITS = (1 << np.arange(WORD_LANES)).astype(np.uint16)
#: By a byte's value, its eight bits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint16)

# A shortlist's bound, as a part of the lasso. On text, 99 in 100 of a topic's own edges reach it.
_NEAR = 0.7
# A row's shortlist has at most this many times the edges that may join it, were there no limit.
_LENGTH = 3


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
    passes: Passes,
    search: SearchRows,
    regularizer: Regularizer,
    max_neighbors: int,
    *,
    shortlists: bool,
) -> tuple[Array, Array]:
    """The rows and features that most violate the condition |gradient| ≤ lasso."""
    if not shortlists:
        kind = _Violations(regularizer, regularizer.layers, max_neighbors)
        return _joined(passes.run(kind, search))
    rows, neighbors = _joined(passes.run(_Shortlisting(regularizer, Layers(1)), search))
    if not rows.size:
        return rows, neighbors
    places, sizes = np.unique(rows, return_counts=True)
    shortlist = Shortlist(working_set.indptr_of(sizes), neighbors[np.argsort(rows, kind="stable")])
    listed = _ShortlistedRows(working_set.take(search.working, places), shortlist)
    rows, features = _joined(passes.run(_ShortlistViolations(regularizer, max_neighbors), listed))
    return places[rows], features


def _joined(found: list[tuple[Array, Any]]) -> tuple[Array, Array]:
    """Each batch has found some of its rows, and a value for each. These are those of all."""
    rows = np.concatenate([batch[places] for batch, (places, _) in found])
    return rows, np.concatenate([values for _, (_, values) in found])


def _lasso_bounds(regularizer: Regularizer, words: Array) -> Array:
    """The lasso of a word's edges, before the neighbor's scale."""
    return _NEARLY * regularizer.n_documents * regularizer.penalty * regularizer.scales[0][words]


def _room_to_grow(working: WorkingSet, regularizer: Regularizer, max_neighbors: int) -> Array:
    """How many edges may join each row in one round."""
    n_held = np.diff(working.indptr) - len(regularizer.layers)
    return np.minimum(np.maximum(n_held, _LEAST_GROWTH), max_neighbors - n_held)


@dataclass(frozen=True)
class _Gradient:
    """A pass for the gradient, by panel of words, topic, candidate and word of the panel."""

    regularizer: Regularizer
    #: The regularizer's. With `Layers(1)`, the sum over the topics takes their place.
    layers: Layers
    dtype: ClassVar[Any] = np.float32

    def _sizes(self, search: SearchRows) -> Array:
        return search.widths(self.regularizer.log_rates.size) * self.layers.n_topics * WORD_LANES

    def batches(self, search: SearchRows, batch_bytes: int, n_blocks: int) -> list[Batch]:
        sizes = 4 * self._sizes(search)
        return [
            search.batch(panels) for panels in interleaved_batches(sizes, batch_bytes, n_blocks)
        ]

    def size(self, search: SearchRows) -> int:
        return int(self._sizes(search).sum())

    def add(self, design: Design, search: SearchRows, sums: Array) -> None:
        candidates = search.listed(self.regularizer.log_rates.size)
        add_block_gradient(design, search.working, candidates, self.layers.n_topics, sums)

    def _worst(
        self, search: SearchRows, sums: Array, bounds: Array, room: Array
    ) -> tuple[Array, Array]:
        gradient, spans = np.require(sums, requirements="W"), self.layers.spans
        scales, places = self.regularizer.scales[1].astype(np.float32), working_set.indptr_of(room)
        candidates = search.listed(scales.size)
        return worst_violations(gradient, search.working, candidates, spans, scales, bounds, places)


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
        room = _room_to_grow(working, regularizer, self.max_neighbors)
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


class _Shortlisting(_Gradient):
    def finish(self, search: SearchRows, sums: Array) -> tuple[Array, Array]:
        """The rows and neighbors of the shortlist, whether or not they have an edge already."""
        regularizer, working = self.regularizer, search.working
        room = _LENGTH * _room_to_grow(working, regularizer, np.iinfo(np.int32).max)
        bounds = _NEAR * _lasso_bounds(regularizer, working.words)
        features, _ = self._worst(search.without_edges(), sums, bounds, room)
        return np.repeat(np.arange(room.size), room)[features > 0], features[features > 0] - 1


class _ShortlistedRows(NamedTuple):
    working: WorkingSet
    shortlist: Shortlist

    def batch(self, rows: Array) -> Batch:
        indptr, neighbors = self.shortlist
        at = working_set.positions(self.shortlist, rows)
        shortlist = Shortlist(working_set.indptr_of(np.diff(indptr)[rows]), neighbors[at])
        return rows, _ShortlistedRows(working_set.take(self.working, rows), shortlist)


@dataclass(frozen=True)
class _ShortlistViolations:
    """A pass for the gradient by shortlisted pair and layer."""

    regularizer: Regularizer
    max_neighbors: int
    dtype: ClassVar[Any] = np.float32

    @property
    def _width(self) -> int:
        return -(-len(self.regularizer.layers) // WORD_LANES) * WORD_LANES

    def batches(self, listed: _ShortlistedRows, batch_bytes: int, n_blocks: int) -> list[Batch]:
        # Judging a sum takes a copy of it, and a byte for the verdict.
        sizes = 9 * self._width * np.diff(listed.shortlist.indptr)
        return [listed.batch(rows) for rows in interleaved_batches(sizes, batch_bytes, n_blocks)]

    def size(self, listed: _ShortlistedRows) -> int:
        return self._width * listed.shortlist.neighbors.size

    def add(self, design: Design, listed: _ShortlistedRows, sums: Array) -> None:
        add_pair_gradients(design, *listed, sums)

    def finish(self, listed: _ShortlistedRows, sums: Array) -> tuple[Array, Array]:
        regularizer, (working, shortlist) = self.regularizer, listed
        rows, neighbors = row_numbers(shortlist), shortlist.neighbors
        lasso = _lasso_bounds(regularizer, working.words)[rows] * regularizer.scales[1][neighbors]
        sizes = np.abs(sums).reshape(lasso.size, self._width)
        places = np.flatnonzero(sizes > lasso.astype(np.float32)[:, None])
        pairs, layers = np.divmod(places, self._width)
        features = len(regularizer.layers) + layers * regularizer.log_rates.size + neighbors[pairs]
        rows, excess = rows[pairs], sizes.ravel()[places] / lasso[pairs]

        held, keys = row_numbers(working) << 32 | working.features, rows << 32 | features
        new = np.flatnonzero(held.take(np.searchsorted(held, keys), mode="clip") != keys)
        new = new[np.lexsort((-excess[new], rows[new]))]
        ranks = np.arange(new.size) - np.searchsorted(rows[new], rows[new])
        new = new[ranks < _room_to_grow(working, regularizer, self.max_neighbors)[rows[new]]]
        return rows[new], features[new]
