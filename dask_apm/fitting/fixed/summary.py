"""The last pass of a fixed-length fit: measure the edges' strengths, and store it all."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import add_in_turn, sum_task, task, tasks_over
from dask_apm.fitting.fixed.parts import Parts, Point
from dask_apm.fitting.fixed.refit import Graphs, read_coefficients
from dask_apm.fitting.poisson.problem import Problem
from dask_apm.fitting.poisson.summary import tile_groups
from dask_apm.fitting.strength import TopicSums, edge_pairs, strength, topic_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.component import Component
from dask_apm.topics.formula import VARIANTS
from dask_apm.topics.splitter import part_weights
from dask_apm.topics.tables import labels


def write_model(
    problem: Problem, point: Point, graphs: Graphs, words: Array, data: Location, runner: Runner
) -> list[dict[str, Any]]:
    """Write the model's arrays, and return the facts about each topic."""
    (parts, sums), topics = point, []
    store.prepare(data)
    store.write_shared(data, sp.csr_array((words.size, words.size)))
    holders, groups = sums.holders.sum(axis=0), tile_groups(parts.n_tiles, parts.n_topics)
    for topic, component in enumerate(graphs.components()):
        pairs, met = task(load_pairs, component, problem), None
        if graphs.place(topic) and sums.n_parts[topic]:
            met = sum_task(tasks_over(sum_topic, groups, topic, pairs, parts))
        found = component, graphs.place(topic), pairs, met, holders
        topics.append(task(write_topic, topic, *found, data))
    documents = tasks_over(write_documents, parts.tiles, parts, problem.copy, data)
    results = runner.compute([*topics, *documents])
    nodes, intercepts, facts = zip(*results[: len(topics)], strict=True)

    share = sums.tokens / np.maximum(sums.tokens.sum(axis=1, keepdims=True), 1)
    store.write_words(
        data, store.WordArrays(words, np.array(nodes), share), intercepts=np.array(intercepts)
    )
    sizes = np.sum(results[len(topics) :], axis=0)
    return [
        {"prevalence": float(size / sizes.sum()), **own, "label": label}
        for size, own, label in zip(sizes, facts, labels(words, share), strict=True)
    ]


def load_pairs(component: Component, problem: Problem) -> sp.coo_array:
    return edge_pairs(component.edges, problem.tokens)


def sum_topic(tiles: range, topic: int, pairs: sp.coo_array, parts: Parts) -> TopicSums:
    """Given each part's length, as the model is. The mean length cancels in a correlation."""
    return add_in_turn(
        topic_sums(VARIANTS["robust"].tile(own, 1.0), np.ones((own.shape[0], 1)), 0, pairs)
        for own in (parts.of_topic(tile, topic) for tile in tiles)
    )


def write_topic(
    topic: int,
    component: Component,
    regressions: Location | None,
    pairs: sp.coo_array,
    met: TopicSums | None,
    holders: Array,
    data: Location,
) -> tuple[Array, Array, dict[str, Any]]:
    strengths = sp.triu(component.edges, format="csr")
    if met is not None:
        strengths = strength(pairs, met._replace(all_holders=holders))
    intercepts, coefficients = read_coefficients(regressions, component)
    store.write_topic(data, topic, coefficients, strengths, component.edges)
    return component.nodes, intercepts, store.component_facts(component)


def write_documents(tile: int, parts: Parts, copy: WorkingCopy, data: Location) -> Array:
    """Returns the sum of the weights of the documents that are not empty."""
    held = parts.read(tile)
    weights = part_weights(held, parts.n_topics)
    store.write_documents(data, tile, weights, copy.ids(tile), held.sum(axis=1))
    return weights[np.diff(held.indptr) > 0].sum(axis=0)
