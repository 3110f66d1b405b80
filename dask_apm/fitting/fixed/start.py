"""Where a fixed-length fit starts: each document in one topic or, in a re-fit, where it was."""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine import once, task, tasks_over
from dask_apm.fitting.common.context import (
    Context,
    Warm,
    carry_graph,
    carry_regressions,
    carry_values,
)
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.fitting.fixed.phi_step import Graphs, write_regressions
from dask_apm.fitting.fixed.stages import Position, splitter_task
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import Component, longest_length
from dask_apm.formulas.pieces.part_sums import PartSums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.splitter import Splitter, whole_parts
from dask_apm.topics.store import COMPONENT_FACTS, INTERCEPTS, StoredModel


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
