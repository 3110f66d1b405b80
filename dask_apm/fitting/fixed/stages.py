"""The stages of a fixed-length fit: how far one has come, its loop, and its checkpoint."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, Runner, task, tasks_over
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.fixed.parts import Allocation, Parts, move_documents
from dask_apm.fitting.fixed.phi_step import Graphs, Setting
from dask_apm.fitting.fixed.revival import revive
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import Component
from dask_apm.formulas.pieces.part_sums import PartSums, multinomials
from dask_apm.options import Options
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.topics.splitter import splitter_of

# A topic that is emptied yet again is left empty.
_MOST_REVIVALS = 2

FitTopics = Callable[[Allocation, Graphs], Graphs]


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
