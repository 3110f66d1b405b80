"""One refit of every topic on its parts: regressions over word blocks, then its constant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed
from scipy.special import log_softmax

from dask_apm.engine.plan import Load, Plan, plan_step
from dask_apm.engine.ranges import Ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import task
from dask_apm.evaluate.annealing import constant_task
from dask_apm.fitting.fixed.capping import make_sound
from dask_apm.fitting.fixed.objective import Objective, Setting, multinomials, objectives
from dask_apm.fitting.fixed.parts import Parts, Point
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.designs import Designs
from dask_apm.fitting.solver.passes import Passes, Schedule, Split, map_blocks
from dask_apm.fitting.solver.regressions import Regressions, Solution
from dask_apm.kernels.design import design_bytes
from dask_apm.kernels.records import Array, Design, WorkingSet
from dask_apm.options import Annealing, Options
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location
from dask_apm.topics.component import Component
from dask_apm.topics.store import csr_arrays, read_csr


class Graphs(NamedTuple):
    """The topics after a refit, as the driver knows them."""

    edge_free: Sequence[Component]  # with their constants
    folder: Location | None = None
    stored: tuple[int, ...] = ()  # the topics that have regressions in `folder`
    damping: float = 1.0  # of their predictors
    n_coefficients: int = 0
    n_full: int = 0  # regressions that reached max_neighbors
    n_unsettled: int = 0

    def place(self, topic: int) -> Location | None:
        return self.folder / topic if self.folder and topic in self.stored else None

    def components(self) -> list[Component | Delayed]:
        return [
            task(load_component, place, *own[2:]) if (place := self.place(topic)) else own
            for topic, own in enumerate(self.edge_free)
        ]


class _Warm(NamedTuple):
    place: Location
    stretch: float  # makes up for a change in the damping


class _Finished(NamedTuple):
    component: Component
    sizes: Array  # of the regressions
    n_unsettled: int


@dataclass(frozen=True)
class Refits:
    options: Options
    runner: Runner
    accuracy: float  # per token
    annealing: Annealing | None  # None leaves the constants at 0

    def run(self, point: Point, setting: Setting, old: Graphs, folder: Location) -> Graphs:
        """Starts from the regressions of `old`, and stores the new ones in `folder`."""
        robust = self.options.variant == "robust"
        goals, damping = objectives(point.sums, setting, robust), setting.damping(robust)
        split, results = Split(self._plan(point, len(goals)), self.runner), []
        for topic, goal in goals.items():
            cold = goal.penalty.edge_free()
            warm = _Warm(place, old.damping / damping) if (place := old.place(topic)) else None
            shared = topic, goal, point.parts, warm, self.accuracy, self.options.max_neighbors
            solved = map_blocks(regress_block, cold, goal.penalty, split, *shared)
            finished = task(finish_topic, goal, folder / topic, *solved)
            results.append(self._facts_task(finished, goal.edge_free.mean_length))

        topics = multinomials(point.sums, setting.length_scale)
        constants, sizes, n_unsettled = zip(*self.runner.compute(results), strict=True)
        for topic, value in zip(goals, constants, strict=True):
            topics[topic] = topics[topic]._replace(constant=value)
        n_full = int(np.sum(np.array(sizes) >= self.options.max_neighbors))
        return Graphs(
            topics, folder, tuple(goals), damping, int(np.sum(sizes)), n_full, sum(n_unsettled)
        )

    def _facts_task(self, finished: Delayed, mean_length: float) -> Delayed:
        value: Delayed | float = 0.0
        if self.annealing:
            value = constant_task(task(getattr, finished, "component"), mean_length, self.annealing)
        return task(topic_facts, finished, value)

    def _plan(self, point: Point, n_topics: int) -> Plan:
        """For each of the `n_topics` that have parts."""
        (_, _, n_words, n_tiles), sums = point
        entries, n_entries = sums.holders.sum(axis=1), int(sums.holders.sum())
        sizes = [
            design_bytes(own // n_tiles, (n_parts // n_tiles, 1), 1, n_words)
            for own, n_parts in zip(entries, sums.n_parts, strict=True)
        ]
        ranges = Ranges.of(n_tiles, n_entries // len(sizes), n_words)
        # A tile is read with the parts of all topics, and may be all of one.
        load = Load(ranges, n_words, 1, n_tiles * sum(sizes), sum(sizes), n_entries // n_tiles)
        plan = plan_step(self.runner.resources(), load)
        return plan if plan.is_split else plan._replace(n_blocks=-(-plan.n_blocks // n_topics))


def regress_block(
    words: Array,
    schedule: Schedule,
    topic: int,
    goal: Objective,
    parts: Parts,
    old: _Warm | None,
    accuracy: float,
    max_neighbors: int,
) -> Solution:
    penalty, build = goal.penalty, partial(_design, parts, topic, goal)
    name = (parts.location.url, topic, goal.edge_free.length_scale)
    tokens = penalty.n_documents * np.exp(penalty.log_rates)
    regressions = Regressions(
        Passes(Designs(name, build), schedule), penalty, tokens, max_neighbors
    )
    if old is None:
        return regressions.solve(working_set.take(penalty.edge_free(), words), accuracy)
    warm = working_set.take(read_regressions(old.place), words)
    warm.values[warm.features > 0] *= old.stretch
    return regressions.solve_warm(warm, accuracy, accuracy)


def _design(parts: Parts, topic: int, goal: Objective, tile: int) -> Design | None:
    own = parts.of_topic(tile, topic)
    return goal.design(own) if own.nnz else None


def finish_topic(goal: Objective, place: Location, *blocks: Solution) -> _Finished:
    regressions = working_set.join([block.coefficients for block in blocks])
    (nodes,), (coefficients,), _ = working_set.by_topic(regressions, 1, False)
    edges = (coefficients + coefficients.T) / 4
    component = goal.edge_free._replace(nodes=log_softmax(nodes), edges=edges)
    if goal.robust:
        component = make_sound(goal.edge_free, edges)
    write_regressions(place, regressions, component)
    n_unsettled = sum(block.n_unsettled for block in blocks)
    return _Finished(component, np.diff(coefficients.indptr), n_unsettled)


def topic_facts(finished: _Finished, value: float) -> tuple[float, Array, int]:
    return value, finished.sizes, finished.n_unsettled


def write_regressions(place: Location, regressions: WorkingSet, component: Component) -> None:
    arrays = regressions._asdict() | csr_arrays("edges", component.edges)
    write_arrays(place, arrays | {"nodes": component.nodes})


def read_regressions(place: Location) -> WorkingSet:
    return WorkingSet(*read_arrays(place, *WorkingSet._fields))


def read_coefficients(place: Location | None, topic: Component) -> tuple[Array, sp.csr_array]:
    """The intercepts of the topic's regressions, and the rest."""
    if place is None:
        return topic.nodes + np.log(topic.mean_length), sp.csr_array(topic.edges.shape)
    (intercepts,), (coefficients,), _ = working_set.by_topic(read_regressions(place), 1, False)
    return intercepts, coefficients


def load_component(place: Location, *facts: float) -> Component:
    return Component(read_array(place / "nodes"), read_csr(place, "edges"), *facts)
