"""The stages of a fixed-length fit: how far one has come, its loop, and its checkpoint."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, Runner, once, task, tasks_over
from dask_apm.fitting.common.context import (
    Context,
    Warm,
    carry_graph,
    carry_regressions,
    carry_values,
)
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.fixed.phi_step import (
    Allocation,
    Graphs,
    Parts,
    Setting,
    move_documents,
    write_regressions,
)
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import Component, PartSums, longest_length, multinomials
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics.splitter import (
    Splitter,
    part_lengths,
    splitter_of,
    whole_documents,
    whole_parts,
)
from dask_apm.topics.store import COMPONENT_FACTS, INTERCEPTS, StoredModel

# A topic that is emptied yet again is left empty.
_MOST_REVIVALS = 2

FitTopics = Callable[[Allocation, Graphs], Graphs]

_DOCUMENTS = 10  # at most: a seed, from which the moves let the topic grow


class Position(NamedTuple):
    kind: str  # of the model that is being fitted, which may be a simpler one than was asked for
    allocation: Allocation
    graphs: Graphs
    history: tuple[Iteration, ...] = ()
    converged: bool = False
    revivals: tuple[int, ...] = ()  # a topic for each time that it was revived
    revived_before: tuple[int, ...] = ()  # under the simpler kinds
    setting: Setting | None = None
    path: Sequence[dict[str, Any]] = ()  # the rows of the search that chose it

    @classmethod
    def first(cls, kind: str, allocation: Allocation) -> Self:
        return cls(kind, allocation, Graphs(multinomials(allocation.sums)))

    @property
    def revived(self) -> tuple[int, ...]:
        return tuple(sorted({*self.revivals, *self.revived_before}))

    def then(self, kind: str) -> Self:
        return self.first(kind, self.allocation)._replace(revived_before=self.revived)


def save_position(at: Position, checkpoint: Checkpoint) -> None:
    (parts, sums), graphs, own = at.allocation, at.graphs, checkpoint.new_state()
    nodes = [topic.nodes for topic in graphs.edge_free]
    write_arrays(own, {"by_word": np.array([sums.tokens, sums.holders, sums.squares, nodes])})
    position = at._asdict() | {
        "allocation": [parts.location.name, *parts[1:], sums.n_parts.tolist()],
        "graphs": [graphs.folder and graphs.folder.name, *graphs[2:]],
        "topics": [topic[2:] for topic in graphs.edge_free],
        "by_word": own.name,
    }
    checkpoint.save(position, [parts.location, own, *([graphs.folder] if graphs.folder else [])])


def load_position(saved: dict[str, Any], checkpoint: Checkpoint) -> Position:
    states = checkpoint.states
    tokens, holders, squares, nodes = read_array(states / saved["by_word"] / "by_word")
    (name, *shape, n_parts), (folder, stored, *facts) = saved["allocation"], saved["graphs"]
    sums = PartSums(np.array(n_parts), tokens, holders.astype(np.int64), squares)
    no_edges = sp.csr_array((nodes.shape[1],) * 2)
    topics = [
        Component(own, no_edges, *rest) for own, rest in zip(nodes, saved["topics"], strict=True)
    ]
    return Position(
        saved["kind"],
        Allocation(Parts(states / name, *shape), sums),
        Graphs(topics, folder and states / folder, tuple(stored), *facts),
        tuple(Iteration(*row) for row in saved["history"]),
        saved["converged"],
        tuple(saved["revivals"]),
        tuple(saved["revived_before"]),
        saved["setting"] and Setting(*saved["setting"]),
        saved["path"],
    )


def fit_multinomials(allocation: Allocation, _old: Graphs) -> Graphs:
    return Graphs(multinomials(allocation.sums))


def splitter_task(kind: str, graphs: Graphs) -> Delayed:
    return task(splitter_of, kind, None, *graphs.components())


@dataclass(frozen=True)
class Stages:
    options: Options
    formula: FixedLengthFormula
    runner: Runner
    n_documents: int  # that are not empty
    checkpoint: Checkpoint

    def run(self, at: Position, fit: FitTopics, limit: int, progress: Progress) -> Position:
        while not at.converged and len(at.history) < limit:
            at = self._iterate(at, fit, progress)
            save_position(at, self.checkpoint)
            progress.advance(at.history[-1])
        return at

    def _iterate(self, at: Position, fit: FitTopics, progress: Progress) -> Position:
        began, kind, allocation = time.perf_counter(), at.kind, at.allocation
        if emptied := _emptied(allocation.sums, at.revivals):
            allocation = revive(allocation, emptied, splitter_task(kind, at.graphs), self.runner)
        revivals = (*at.revivals, *emptied)
        progress.phase("fitting topics")
        graphs = fit(allocation, at.graphs)
        progress.phase("moving documents")
        _, sums = allocation = self.move(kind, allocation, graphs)

        objective = float(-sums.log_likelihood / self.n_documents)
        seconds = time.perf_counter() - began
        row = Iteration(len(at.history) + 1, objective, graphs.n_coefficients, seconds)
        is_settled = sums.gain <= self.formula.least_gain(self.options, kind, sums)
        return at._replace(
            allocation=allocation,
            graphs=graphs,
            history=(*at.history, row),
            converged=bool(is_settled) and not _emptied(sums, revivals),
            revivals=revivals,
        )

    def move(
        self, kind: str, allocation: Allocation, graphs: Graphs, *, afresh: bool = False
    ) -> Allocation:
        """With `afresh`, as new documents would be split."""
        parts, new = allocation.parts, allocation.parts.next()
        shared = parts, new, splitter_task(kind, graphs), afresh
        return Allocation(new, self.runner.sum(tasks_over(move_documents, parts.tiles, *shared)))


def _emptied(sums: PartSums, revivals: Sequence[int]) -> list[int]:
    topics = np.flatnonzero(sums.n_parts == 0).tolist()
    return [topic for topic in topics if revivals.count(topic) < _MOST_REVIVALS]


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


def first_allocation(context: Context) -> Allocation:
    parts = _new_parts(context)
    shared = once(context.problem.copy), once(parts)
    stored = [task(store_start, tile, own, *shared) for tile, own in enumerate(context.start())]
    return Allocation(parts, context.runner.sum(stored))


def _new_parts(context: Context) -> Parts:
    copy, n_topics = context.problem.copy, context.problem.options.n_topics
    return Parts(context.checkpoint.new_state(), n_topics, copy.n_words, len(copy.tiles))


def store_start(tile: int, scores: Array, copy: WorkingCopy, parts: Parts) -> PartSums:
    counts = copy.counts(tile)
    longest_length(counts)
    return parts.write(tile, whole_parts(counts, scores.argmax(axis=1), parts.n_topics))


def warm_position(context: Context, warm: Warm, formula: FixedLengthFormula) -> Position:
    """The stored weights came from such a split, so old documents start where they were."""
    problem, runner, model = context.problem, context.runner, warm.model
    options, copy, positions = problem.options, problem.copy, warm.positions(context.words)
    # A word that enters favours no topic.
    chances = np.tile(np.log(problem.tokens / problem.tokens.sum()), (options.n_topics, 1))
    nodes = log_softmax(carry_values(model.by_word("nodes"), positions, chances), axis=1)
    no_edges = sp.csr_array((copy.n_words,) * 2)
    topics = [
        Component(own, no_edges, *(facts[name] for name in COMPONENT_FACTS))
        for own, facts in zip(nodes, model.manifest["topics"], strict=True)
    ]
    folder = context.checkpoint.new_state()
    runner.compute(tasks_over(carry_topic, enumerate(topics), model, positions, folder))
    graphs = Graphs(topics, folder, tuple(model.topics), formula.damping(topics[0].length_scale))

    parts = _new_parts(context)
    splits = tasks_over(split_tile, parts.tiles, copy, parts, splitter_task(options.model, graphs))
    return Position(options.model, Allocation(parts, runner.sum(splits)), graphs)


def carry_topic(
    item: tuple[int, Component], model: StoredModel, positions: Array, folder: Location
) -> None:
    topic, edge_free = item
    rates = edge_free.nodes + np.log(edge_free.mean_length)
    intercepts = carry_values(model.by_word(INTERCEPTS)[topic], positions, rates)
    regressions = carry_regressions(intercepts[None], [model.own(topic)], positions)
    edges = carry_graph(model.matrix("edges", topic), positions, rates.size)
    write_regressions(folder / topic, regressions, edge_free._replace(edges=edges))


def split_tile(tile: int, copy: WorkingCopy, parts: Parts, splitter: Splitter) -> PartSums:
    return parts.write(tile, splitter.split(copy.counts(tile)).parts)
