"""The last pass of a fixed-length fit: weigh the edges, and store it all."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine import add_in_turn, sum_task, task, tasks_over
from dask_apm.engine.rows import tile_groups
from dask_apm.evidence.conditionals import Conditionals, Documents
from dask_apm.evidence.edges import OwnDocuments
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.result import Written, finish_model
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.fitting.fixed.phi_step import Graphs, read_coefficients
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import Component
from dask_apm.formulas.pieces.strength import TopicSums, edge_pairs, topic_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.splitter import part_weights


def write_model(
    allocation: Allocation, graphs: Graphs, formula: FixedLengthFormula, context: Context
) -> Written:
    """Write the model's arrays, but for the evidence."""
    (parts, sums), data, topics = allocation, context.data, []
    store.prepare(data)
    store.write_shared(data, sp.csr_array((parts.n_words, parts.n_words)))
    holders, groups = sums.holders.sum(axis=0), tile_groups(parts.n_tiles, parts.n_topics)
    for topic, component in enumerate(graphs.components()):
        strength = None
        if graphs.place(topic) and sums.n_parts[topic]:
            pairs = task(edge_pairs, task(getattr, component, "edges"), context.problem.tokens)
            met = sum_task(tasks_over(sum_topic, groups, topic, pairs, parts, formula))
            strength = task(measure_strength, pairs, met, holders, formula)
        topics.append(task(write_topic, topic, component, graphs.place(topic), strength, data))
    documents = tasks_over(write_documents, parts.tiles, parts, context.problem.copy, data)
    results = context.runner.compute([*topics, *documents])
    nodes, intercepts, facts = zip(*results[: len(topics)], strict=True)

    share = sums.tokens / np.maximum(sums.tokens.sum(axis=1, keepdims=True), 1)
    words = store.WordArrays(context.words, np.array(nodes), share)
    sizes = np.sum(results[len(topics) :], axis=0)
    described = [
        {"prevalence": float(sizes[j] / sizes.sum()), **own} for j, own in enumerate(facts)
    ]
    conditionals = task(Conditionals.of_components, *graphs.components())
    read = partial(read_parts, parts, np.array([own.reach for own in graphs.edge_free]))
    described = finish_model(data, words, described, intercepts=np.array(intercepts))
    return described, OwnDocuments(conditionals, read, parts.n_tiles)


def read_parts(parts: Parts, reach: Array, tile: int) -> Documents:
    return Documents.of_parts(parts.read(tile), reach)


def sum_topic(
    tiles: range, topic: int, pairs: sp.coo_array, parts: Parts, formula: FixedLengthFormula
) -> TopicSums:
    """The mean length cancels in a correlation."""
    return add_in_turn(
        topic_sums(formula.tile(own, 1.0), np.ones((own.shape[0], 1)), 0, pairs)
        for own in (parts.of_topic(tile, topic) for tile in tiles)
    )


def measure_strength(
    pairs: sp.coo_array, sums: TopicSums, holders: Array, formula: FixedLengthFormula
) -> sp.csr_array:
    return formula.strength(pairs, sums._replace(all_holders=holders))


def write_topic(
    topic: int, component: Component, place: Location | None, strength: Any, data: Location
) -> tuple[Array, Array, dict[str, Any]]:
    """A topic without parts has no `strength`, and its edges stand in."""
    strength = sp.triu(component.edges, format="csr") if strength is None else strength
    intercepts, coefficients = read_coefficients(place, component)
    store.write_topic(data, topic, coefficients, strength, component.edges)
    return component.nodes, intercepts, store.component_facts(component)


def write_documents(tile: int, parts: Parts, copy: WorkingCopy, data: Location) -> Array:
    """Returns the sum of the weights of the documents that are not empty."""
    held = parts.read(tile)
    weights = part_weights(held, parts.n_topics)
    store.write_documents(data, tile, weights, copy.ids(tile), held.sum(axis=1))
    return weights[np.diff(held.indptr) > 0].sum(axis=0)
