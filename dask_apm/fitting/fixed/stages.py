"""The driver's loop for one kind of model: refit the topics, then move the documents."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.runner import Runner, task, tasks_over
from dask_apm.fitting.fixed.objective import multinomials
from dask_apm.fitting.fixed.parts import PartSums, Point, move_documents
from dask_apm.fitting.fixed.refit import Graphs
from dask_apm.fitting.fixed.revival import revive
from dask_apm.fitting.progress import Progress, Record
from dask_apm.options import Options, is_mixture
from dask_apm.topics.splitter import splitter_of

# The authors' code ends a topic model when the moves gain this part of the log-likelihood.
_PUBLISHED_GAIN = 1e-6
# A topic that is emptied yet again is left empty.
_MOST_REVIVALS = 2

Refit = Callable[[Point, Graphs], Graphs]


class Outcome(NamedTuple):
    point: Point
    graphs: Graphs
    history: list[Record]
    converged: bool


def refit_multinomials(point: Point, _old: Graphs) -> Graphs:
    return Graphs(multinomials(point.sums))


def splitter_task(kind: str, graphs: Graphs) -> Delayed:
    return task(splitter_of, kind, None, *graphs.components)


@dataclass(frozen=True)
class Stages:
    options: Options
    runner: Runner
    n_documents: int  # that are not empty
    revived: set[int] = field(default_factory=set)

    def run(self, kind: str, point: Point, refit: Refit, limit: int, progress: Progress) -> Outcome:
        graphs, revivals = Graphs(multinomials(point.sums)), Counter[int]()
        history: list[Record] = []
        converged = False
        while not converged and len(history) < limit:
            began = time.perf_counter()
            if emptied := _emptied(point.sums, revivals):
                point = revive(point, emptied, splitter_task(kind, graphs), self.runner)
                revivals.update(emptied)
                self.revived.update(emptied)
            progress.phase("fitting topics")
            graphs, old = refit(point, graphs), graphs
            old.remove()
            progress.phase("moving documents")
            point = self.move(kind, point, graphs)

            converged = self._is_settled(kind, point.sums) and not _emptied(point.sums, revivals)
            objective = float(-point.sums.log_likelihood / self.n_documents)
            seconds = time.perf_counter() - began
            history.append(Record(len(history) + 1, objective, graphs.n_coefficients, seconds))
            progress.advance(history[-1])
        return Outcome(point, graphs, history, converged)

    def move(self, kind: str, point: Point, graphs: Graphs, *, afresh: bool = False) -> Point:
        """With `afresh`, as new documents would be split. The old parts are removed."""
        parts = point.parts
        tasks = tasks_over(move_documents, parts.tiles, parts, splitter_task(kind, graphs), afresh)
        sums = self.runner.sum(tasks)
        parts.location.remove()
        return Point(parts.next(), sums)

    def _is_settled(self, kind: str, sums: PartSums) -> bool:
        enough = self.options.tol * sums.tokens.sum()
        if self.options.variant == "paper":
            enough = 0 if is_mixture(kind) else _PUBLISHED_GAIN * abs(sums.log_likelihood)
        return bool(sums.gain <= enough)


def _emptied(sums: PartSums, revivals: Counter[int]) -> list[int]:
    topics = np.flatnonzero(sums.n_parts == 0).tolist()
    return [topic for topic in topics if revivals[topic] < _MOST_REVIVALS]
