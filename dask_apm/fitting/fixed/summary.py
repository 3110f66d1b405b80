"""The last pass of a fixed-length fit, which stores it."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine import task, tasks_over
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.result import finish_model
from dask_apm.fitting.fixed.parts import Allocation, Parts
from dask_apm.fitting.fixed.phi_step import Graphs, read_coefficients
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.splitter import part_weights


def write_model(allocation: Allocation, graphs: Graphs, context: Context) -> list[dict[str, Any]]:
    """Write the model's arrays, but for strength and evidence. Returns the topics' facts."""
    (parts, sums), data = allocation, context.data
    store.prepare(data)
    store.write_shared(data, sp.csr_array((parts.n_words, parts.n_words)))
    topics = [
        task(write_topic, topic, component, graphs.place(topic), data)
        for topic, component in enumerate(graphs.components())
    ]
    documents = tasks_over(write_documents, parts.tiles, parts, context.problem.copy, data)
    results = context.runner.compute([*topics, *documents])
    nodes, intercepts, facts = zip(*results[: len(topics)], strict=True)

    share = sums.tokens / np.maximum(sums.tokens.sum(axis=1, keepdims=True), 1)
    words = store.WordArrays(context.words, np.array(nodes), share)
    sizes = np.sum(results[len(topics) :], axis=0)
    described = [
        {"prevalence": float(sizes[j] / sizes.sum()), **own} for j, own in enumerate(facts)
    ]
    return finish_model(data, words, described, intercepts=np.array(intercepts))


def write_topic(
    topic: int, component: Component, place: Location | None, data: Location
) -> tuple[Array, Array, dict[str, Any]]:
    intercepts, coefficients = read_coefficients(place, component)
    store.write_topic(data, topic, coefficients, component.edges)
    return component.nodes, intercepts, store.component_facts(component)


def write_documents(tile: int, parts: Parts, copy: WorkingCopy, data: Location) -> Array:
    """Returns the sum of the weights of the documents that are not empty."""
    held = parts.read(tile)
    weights = part_weights(held, parts.n_topics)
    store.write_documents(data, tile, weights, copy.ids(tile), held.sum(axis=1))
    return weights[np.diff(held.indptr) > 0].sum(axis=0)
