"""A topic that has lost all its documents takes those that are likeliest under it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, Runner, task, tasks_over
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.formulas.pieces.part_sums import PartSums
from dask_apm.kernels.records import Array
from dask_apm.topics.splitter import Splitter, part_lengths, whole_documents, whole_parts

_DOCUMENTS = 10  # at most: a seed, from which the moves let the topic grow


class _Candidate(NamedTuple):
    surprise: float
    tile: int
    row: int
    owners: Array  # the topics that hold parts of it


def revive(
    allocation: Allocation, emptied: list[int], splitter: Delayed, runner: Runner
) -> Allocation:
    """No topic gives up its last document for this."""
    parts, n_parts = allocation.parts, allocation.sums.n_parts.copy()
    wanted = int(np.clip(n_parts.max() // (len(emptied) + 1), 1, _DOCUMENTS))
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
    return [
        [
            _Candidate(surprise[row], tile, int(row), np.flatnonzero(lengths[row]))
            for row in rows[np.argsort(surprise[rows], kind="stable")[:enough]]
        ]
        for surprise in -splitter.whole_likelihoods(whole_documents(held, parts.n_words))[
            :, emptied
        ].T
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
