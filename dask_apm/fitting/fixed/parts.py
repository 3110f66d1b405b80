"""The state of a fixed-length fit: which tokens of each document belong to which topic."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.segments import read_segment, write_counts
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, Runner, Sweep, task, tasks_over
from dask_apm.formulas.pieces.component import PartSums, longest_length
from dask_apm.kernels.records import Array, row_numbers
from dask_apm.storage.location import Location, unique_name
from dask_apm.topics.splitter import Splitter, part_lengths, whole_documents, whole_parts

# The most documents that restart an empty topic. The moves let it grow from there.
_RESTART_DOCUMENTS = 10


class Parts(NamedTuple):
    """In Zarr, by tile: a row for each document, and the column topic·p + word."""

    location: Location
    n_topics: int
    n_words: int
    n_tiles: int

    @property
    def tiles(self) -> range:
        return range(self.n_tiles)

    def next(self) -> Self:
        """A new place beside this one."""
        return self._replace(location=self.location.parent / unique_name())

    def read(self, tile: int) -> sp.csr_array:
        return read_segment(self.location / tile, self.n_topics * self.n_words)

    def of_topic(self, tile: int, topic: int) -> sp.csr_array:
        """Its parts that are not empty."""
        counts = self.read(tile)[:, topic * self.n_words : (topic + 1) * self.n_words]
        return counts[np.flatnonzero(np.diff(counts.indptr))]

    def write(self, tile: int, parts: sp.csr_array) -> PartSums:
        write_counts(self.location / tile, parts)
        lengths, values = part_lengths(parts, self.n_topics), parts.data.astype(float)
        rows = row_numbers(parts)
        squares = values**2 / lengths[rows, parts.indices // self.n_words]
        tokens, holders, squares = (
            np.bincount(parts.indices, terms, parts.shape[1]).reshape(self.n_topics, -1)
            for terms in (values, None, squares)
        )
        return PartSums(np.count_nonzero(lengths, axis=0), tokens, holders, squares)


class Allocation(NamedTuple):
    """Of every token to a topic."""

    parts: Parts
    sums: PartSums


def allocate_whole(parts: Parts, copy: WorkingCopy, start: Sweep, runner: Runner) -> Allocation:
    """Give each document to the topic that scores highest in `start`."""
    return Allocation(parts, runner.total(start.then(store_start, copy, parts)))


def store_start(tile: int, scores: Array, copy: WorkingCopy, parts: Parts) -> PartSums:
    counts = copy.counts(tile)
    longest_length(counts)  # It refuses a document that is too long.
    return parts.write(tile, whole_parts(counts, scores.argmax(axis=1), parts.n_topics))


def split_tile(tile: int, copy: WorkingCopy, parts: Parts, splitter: Splitter) -> PartSums:
    return parts.write(tile, splitter.split(copy.counts(tile)).parts)


def move(parts: Parts, splitter: Delayed, runner: Runner, *, afresh: bool = False) -> Allocation:
    """Improve each document's split or, `afresh`, split it as a new document would be."""
    new = parts.next()
    moves = tasks_over(move_documents, parts.tiles, parts, new, splitter, afresh)
    return Allocation(new, runner.sum(moves))


def move_documents(
    tile: int, parts: Parts, new: Parts, splitter: Splitter, afresh: bool
) -> PartSums:
    old = parts.read(tile)
    split = splitter.split(whole_documents(old, parts.n_words), None if afresh else old)
    sums = new.write(tile, split.parts)
    return sums._replace(log_likelihood=split.log_likelihood.sum(), gain=split.gain.sum())


class _Candidate(NamedTuple):
    """A document that could restart an empty topic."""

    loss: float  # −log P under that topic
    tile: int
    row: int
    owners: Array  # the topics that hold parts of it


def revive(
    allocation: Allocation, emptied: list[int], splitter: Delayed, runner: Runner
) -> Allocation:
    """Give each emptied topic its likeliest documents. No topic gives up its last one for this."""
    parts, n_parts = allocation.parts, allocation.sums.n_parts.copy()
    wanted = int(np.clip(n_parts.max() // (len(emptied) + 1), 1, _RESTART_DOCUMENTS))
    enough = wanted * len(emptied) + parts.n_topics
    found = tasks_over(find_candidates, parts.tiles, parts, splitter, emptied, enough)
    moves: list[dict[int, int]] = [{} for _ in parts.tiles]
    ranked = runner.compute([task(merge_candidates, enough, *found)])[0]
    for topic, candidates in zip(emptied, ranked, strict=True):
        for _, tile, row, owners in candidates:
            if n_parts[topic] < wanted and row not in moves[tile] and n_parts[owners].min() > 1:
                moves[tile][row] = topic
                n_parts[owners] -= 1
                n_parts[topic] += 1
    new = parts.next()
    return Allocation(new, runner.sum(tasks_over(hand_over, enumerate(moves), parts, new)))


def find_candidates(
    tile: int, parts: Parts, splitter: Splitter, emptied: list[int], enough: int
) -> list[list[_Candidate]]:
    held = parts.read(tile)
    lengths, rows = part_lengths(held, parts.n_topics), np.flatnonzero(np.diff(held.indptr))
    losses = -splitter.whole_likelihoods(whole_documents(held, parts.n_words))
    return [
        [
            _Candidate(losses[row, topic], tile, int(row), np.flatnonzero(lengths[row]))
            for row in rows[np.argsort(losses[rows, topic], kind="stable")[:enough]]
        ]
        for topic in emptied
    ]


def merge_candidates(enough: int, *by_tile: list[list[_Candidate]]) -> list[list[_Candidate]]:
    return [
        sorted(candidate for found in by_topic for candidate in found)[:enough]
        for by_topic in zip(*by_tile, strict=True)
    ]


def hand_over(item: tuple[int, dict[int, int]], parts: Parts, new: Parts) -> PartSums:
    tile, moves = item
    held = parts.read(tile)
    rows, topics = np.array(list(moves), int), np.array(list(moves.values()), int)
    moved = whole_parts(whole_documents(held[rows], parts.n_words), topics, parts.n_topics)
    order = np.arange(held.shape[0])
    order[rows] = held.shape[0] + np.arange(rows.size)
    return new.write(tile, sp.vstack([held, moved], format="csr")[order])
