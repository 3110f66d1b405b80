"""The driver's loop for one kind of model: refit the topics, then move the documents."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import task, tasks_over
from dask_apm.fitting.common.progress import Progress, Record
from dask_apm.fitting.fixed.objective import multinomials
from dask_apm.fitting.fixed.parts import PartSums, Point, move_documents
from dask_apm.fitting.fixed.position import Position, save_position
from dask_apm.fitting.fixed.refit import Graphs
from dask_apm.fitting.fixed.revival import revive
from dask_apm.options import Options, is_mixture
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.topics.splitter import splitter_of

# The authors' code ends a topic model when the moves gain this part of the log-likelihood.
_PUBLISHED_GAIN = 1e-6
# A topic that is emptied yet again is left empty.
_MOST_REVIVALS = 2

Refit = Callable[[Point, Graphs], Graphs]


def refit_multinomials(point: Point, _old: Graphs) -> Graphs:
    return Graphs(multinomials(point.sums))


def splitter_task(kind: str, graphs: Graphs) -> Delayed:
    return task(splitter_of, kind, None, *graphs.components())


@dataclass(frozen=True)
class Stages:
    options: Options
    runner: Runner
    n_documents: int  # that are not empty
    checkpoint: Checkpoint

    def run(self, at: Position, refit: Refit, limit: int, progress: Progress) -> Position:
        while not at.converged and len(at.history) < limit:
            at = self._iterate(at, refit, progress)
            save_position(at, self.checkpoint)
            progress.advance(at.history[-1])
        return at

    def _iterate(self, at: Position, refit: Refit, progress: Progress) -> Position:
        began, kind, point = time.perf_counter(), at.kind, at.point
        if emptied := _emptied(point.sums, at.revivals):
            point = revive(point, emptied, splitter_task(kind, at.graphs), self.runner)
        revivals = (*at.revivals, *emptied)
        progress.phase("fitting topics")
        graphs = refit(point, at.graphs)
        progress.phase("moving documents")
        point = self.move(kind, point, graphs)

        objective = float(-point.sums.log_likelihood / self.n_documents)
        seconds = time.perf_counter() - began
        record = Record(len(at.history) + 1, objective, graphs.n_coefficients, seconds)
        return at._replace(
            point=point,
            graphs=graphs,
            history=(*at.history, record),
            converged=self._is_settled(kind, point.sums) and not _emptied(point.sums, revivals),
            revivals=revivals,
        )

    def move(self, kind: str, point: Point, graphs: Graphs, *, afresh: bool = False) -> Point:
        """With `afresh`, as new documents would be split."""
        parts, new = point.parts, point.parts.next()
        shared = parts, new, splitter_task(kind, graphs), afresh
        return Point(new, self.runner.sum(tasks_over(move_documents, parts.tiles, *shared)))

    def _is_settled(self, kind: str, sums: PartSums) -> bool:
        enough = self.options.tol * sums.tokens.sum()
        if self.options.variant == "paper":
            enough = 0 if is_mixture(kind) else _PUBLISHED_GAIN * abs(sums.log_likelihood)
        return bool(sums.gain <= enough)


def _emptied(sums: PartSums, revivals: Sequence[int]) -> list[int]:
    topics = np.flatnonzero(sums.n_parts == 0).tolist()
    return [topic for topic in topics if revivals.count(topic) < _MOST_REVIVALS]
