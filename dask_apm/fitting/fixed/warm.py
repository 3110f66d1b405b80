"""Where a fixed-length re-fit starts: the earlier topics, and the documents split among them."""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.tasks import tasks_over
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.warm import Warm, carry_graph, carry_regressions, carry_values
from dask_apm.fitting.fixed.objective import Setting
from dask_apm.fitting.fixed.parts import Parts, PartSums, Point
from dask_apm.fitting.fixed.position import Position
from dask_apm.fitting.fixed.refit import Graphs, write_regressions
from dask_apm.fitting.fixed.stages import splitter_task
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.component import Component
from dask_apm.topics.splitter import Splitter
from dask_apm.topics.store import COMPONENT_FACTS, INTERCEPTS, StoredModel


def warm_position(context: Context, warm: Warm) -> Position:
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
    damping = Setting(0.0, topics[0].length_scale).damping(options.variant == "robust")
    graphs = Graphs(topics, folder, tuple(model.topics), damping)

    parts = Parts(context.checkpoint.new_state(), options.n_topics, copy.n_words, len(copy.tiles))
    splits = tasks_over(split_tile, parts.tiles, copy, parts, splitter_task(options.model, graphs))
    return Position(options.model, Point(parts, runner.sum(splits)), graphs)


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
