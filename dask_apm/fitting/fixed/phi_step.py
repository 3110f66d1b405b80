"""The Φ step: each topic's regressions on its parts, over word blocks, and then its constant."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, Runner, task
from dask_apm.engine.plan import Load, Plan, Ranges, plan_step
from dask_apm.evaluate.annealing import constant_task
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Designs, Passes, Placement
from dask_apm.fitting.solver.regressions import Regressions, Solution, map_blocks
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import SMOOTHING, Component, multinomials
from dask_apm.formulas.pieces.layers import Layers, Regularizer, Ridges
from dask_apm.kernels.design import design_bytes
from dask_apm.kernels.records import Array, Design, WorkingSet
from dask_apm.options import Annealing, Options
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location
from dask_apm.topics.splitter import splitter_of
from dask_apm.topics.store import csr_arrays, read_csr


class Setting(NamedTuple):
    penalty: float
    length_scale: float


class Graphs(NamedTuple):
    """The topics after a Φ step, as the driver knows them."""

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
            task(load_component, place, *topic[2:]) if (place := self.place(number)) else topic
            for number, topic in enumerate(self.edge_free)
        ]

    def splitter(self, kind: str) -> Delayed:
        return task(splitter_of, kind, None, *self.components())


class _TopicProblem(NamedTuple):
    """The regressions of one topic, which has at least one part."""

    topic: int
    parts: Parts
    formula: FixedLengthFormula
    edge_free: Component
    regularizer: Regularizer
    warm: Location | None  # its earlier regressions
    stretch: float  # for those, to make up for a change in the damping

    def design(self, tile: int) -> Design | None:
        counts = self.parts.of_topic(tile, self.topic)
        if not counts.nnz:
            return None
        return self.formula.design(counts, self.edge_free)._replace(smoothing=SMOOTHING)


@dataclass(frozen=True)
class PhiStep:
    options: Options
    formula: FixedLengthFormula
    runner: Runner
    accuracy: float  # per token
    annealing: Annealing | None  # None leaves the constants at 0

    def run(
        self, allocation: Allocation, setting: Setting, old: Graphs, folder: Location
    ) -> Graphs:
        """Starts from the regressions of `old`, and stores the new ones in `folder`."""
        (parts, sums), formula, scale = allocation, self.formula, setting.length_scale
        topics, used = multinomials(sums, scale), np.flatnonzero(sums.n_parts).tolist()
        scales, damping = formula.penalty_scales(sums), formula.damping(scale)
        plan, results = self._plan(allocation, len(used)), []
        for topic in used:
            n, edge_free = int(sums.n_parts[topic]), topics[topic]
            regularizer = Regularizer(
                penalty=setting.penalty,
                n_documents=n,
                layers=Layers(1),
                scales=(scales[0][topic], scales[1][topic] * damping),
                log_rates=np.log(sums.tokens[topic] / n + SMOOTHING),
                ridges=Ridges(edge=formula.edge_ridge * edge_free.mean_length),
            )
            warm = old.place(topic), old.damping / damping
            problem = _TopicProblem(topic, parts, formula, edge_free, regularizer, *warm)
            cold = working_set.without_edges(regularizer.centers)
            shared = problem, self.accuracy, self.options.max_neighbors
            solved = map_blocks(regress_block, cold, regularizer, plan, self.runner, *shared)
            finished = task(finish_topic, problem, folder / topic, *solved)
            constant: Delayed | float = 0.0
            if self.annealing:
                component = task(operator.getitem, finished, 0)
                constant = constant_task(component, edge_free.mean_length, self.annealing)
            results.append(task(topic_facts, constant, finished))

        constants, sizes, n_unsettled = zip(*self.runner.compute(results), strict=True)
        for topic, value in zip(used, constants, strict=True):
            topics[topic] = topics[topic]._replace(constant=value)
        n_full = int(np.sum(np.array(sizes) >= self.options.max_neighbors))
        facts = int(np.sum(sizes)), n_full, sum(n_unsettled)
        return Graphs(topics, folder, tuple(used), damping, *facts)

    def _plan(self, allocation: Allocation, n_topics: int) -> Plan:
        """For each of the `n_topics` that have parts."""
        (_, _, n_words, n_tiles), sums = allocation
        entries, n_entries = sums.holders.sum(axis=1), int(sums.holders.sum())
        sizes = [
            design_bytes(size // n_tiles, (n_parts // n_tiles, 1), 1, n_words)
            for size, n_parts in zip(entries, sums.n_parts, strict=True)
        ]
        ranges = Ranges.of(n_tiles, n_entries // len(sizes), n_words)
        # A tile is read with the parts of all topics, and may be all of one.
        load = Load(ranges, n_words, 1, n_tiles * sum(sizes), sum(sizes), n_entries // n_tiles)
        plan = plan_step(self.runner.resources(), load)
        return plan if plan.by_range else plan._replace(n_blocks=-(-plan.n_blocks // n_topics))


def regress_block(
    words: Array, placement: Placement, problem: _TopicProblem, accuracy: float, max_neighbors: int
) -> Solution:
    regularizer = problem.regularizer
    name = problem.parts.location.url, problem.topic, problem.edge_free.length_scale
    passes = Passes(Designs(name, problem.design), placement)
    tokens = regularizer.n_documents * np.exp(regularizer.log_rates)
    regressions = Regressions(passes, regularizer, tokens, max_neighbors)
    if problem.warm is None:
        cold = working_set.without_edges(regularizer.centers)
        return regressions.solve(working_set.take(cold, words), accuracy)
    warm = working_set.take(_read_regressions(problem.warm), words)
    warm.values[warm.features > 0] *= problem.stretch
    return regressions.solve_warm(warm, accuracy, accuracy)


def finish_topic(problem: _TopicProblem, place: Location, *blocks: Solution) -> tuple[Any, ...]:
    """Returns the topic, the sizes of its regressions, and how many did not settle."""
    regressions = working_set.join([block.coefficients for block in blocks])
    (intercepts,), (coefficients,), _ = Layers(1).to_topics(regressions)
    edges = (coefficients + coefficients.T) / 4
    component = problem.formula.component(problem.edge_free, intercepts, edges)
    write_regressions(place, regressions, component)
    n_unsettled = sum(block.n_unsettled for block in blocks)
    return component, np.diff(coefficients.indptr), n_unsettled


def topic_facts(constant: float, finished: tuple[Any, ...]) -> tuple[Any, ...]:
    return constant, *finished[1:]  # The edges stay off the driver.


def write_regressions(place: Location, regressions: WorkingSet, component: Component) -> None:
    arrays = regressions._asdict() | csr_arrays("edges", component.edges)
    write_arrays(place, arrays | {"nodes": component.nodes})


def _read_regressions(place: Location) -> WorkingSet:
    return WorkingSet(*read_arrays(place, *WorkingSet._fields))


def read_coefficients(place: Location | None, topic: Component) -> tuple[Array, sp.csr_array]:
    """The intercepts of the topic's regressions, and the rest."""
    if place is None:
        return topic.nodes + np.log(topic.mean_length), sp.csr_array(topic.edges.shape)
    (intercepts,), (coefficients,), _ = Layers(1).to_topics(_read_regressions(place))
    return intercepts, coefficients


def load_component(place: Location, *facts: float) -> Component:
    return Component(read_array(place / "nodes"), read_csr(place, "edges"), *facts)
