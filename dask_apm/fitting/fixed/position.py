"""How far a fixed-length fit has come: all that its next iteration needs, and its checkpoint."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.fitting.common.progress import Record
from dask_apm.fitting.fixed.objective import Choice, Setting, multinomials
from dask_apm.fitting.fixed.parts import Parts, PartSums, Point
from dask_apm.fitting.fixed.refit import Graphs
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.topics.component import Component


class Position(NamedTuple):
    kind: str  # of the model that is being fitted, which may be a simpler one than was asked for
    point: Point
    graphs: Graphs
    history: tuple[Record, ...] = ()
    converged: bool = False
    revivals: tuple[int, ...] = ()  # a topic for each time that it was revived
    revived_before: tuple[int, ...] = ()  # under the simpler kinds
    choice: Choice | None = None

    @classmethod
    def first(cls, kind: str, point: Point) -> Position:
        return cls(kind, point, Graphs(multinomials(point.sums)))

    @property
    def revived(self) -> tuple[int, ...]:
        return tuple(sorted({*self.revivals, *self.revived_before}))

    def then(self, kind: str) -> Position:
        return self.first(kind, self.point)._replace(revived_before=self.revived)


def save_position(at: Position, checkpoint: Checkpoint) -> None:
    (parts, sums), graphs, own = at.point, at.graphs, checkpoint.new_state()
    nodes = [topic.nodes for topic in graphs.edge_free]
    write_arrays(own, {"by_word": np.array([sums.tokens, sums.holders, sums.squares, nodes])})
    position = at._asdict() | {
        "point": [parts.location.name, *parts[1:], sums.n_parts.tolist()],
        "graphs": [graphs.folder and graphs.folder.name, *graphs[2:]],
        "topics": [topic[2:] for topic in graphs.edge_free],
        "by_word": own.name,
    }
    checkpoint.save(position, [parts.location, own, *([graphs.folder] if graphs.folder else [])])


def load_position(saved: dict[str, Any], checkpoint: Checkpoint) -> Position:
    states = checkpoint.states
    tokens, holders, squares, nodes = read_array(states / saved["by_word"] / "by_word")
    (name, *shape, n_parts), (folder, stored, *facts) = saved["point"], saved["graphs"]
    sums = PartSums(np.array(n_parts), tokens, holders.astype(np.int64), squares)
    no_edges = sp.csr_array((nodes.shape[1],) * 2)
    topics = [
        Component(own, no_edges, *rest) for own, rest in zip(nodes, saved["topics"], strict=True)
    ]
    choice = saved["choice"] and Choice(Setting(*saved["choice"][0]), saved["choice"][1])
    return Position(
        saved["kind"],
        Point(Parts(states / name, *shape), sums),
        Graphs(topics, folder and states / folder, tuple(stored), *facts),
        tuple(Record(*record) for record in saved["history"]),
        saved["converged"],
        tuple(saved["revivals"]),
        tuple(saved["revived_before"]),
        choice,
    )
