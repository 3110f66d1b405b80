"""The last pass of a fit: measure the words' shares, weigh the edges, and store it all."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import add_in_turn, once, sum_task, task, tasks_over
from dask_apm.engine.rows import tile_groups
from dask_apm.evidence.conditionals import Conditionals, Documents
from dask_apm.evidence.edges import OwnDocuments
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.result import Written, finish_model
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.strength import TopicSums, edge_pairs, topic_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store


def write_model(problem: PoissonProblem, state: State, context: Context) -> Written:
    """Write the model's arrays, but for the evidence.

    A task has one topic's edges at a time: with the shared ones, all topics' would be large.
    """
    store.prepare(data := context.data)
    tiles, phi = problem.copy.tiles, task(state.phi, problem)
    groups, topics = tile_groups(len(tiles), problem.options.n_topics), []
    shared = once(problem), once(state)
    for topic in range(problem.options.n_topics):
        pairs = task(load_pairs, topic, phi, shared[0])
        sums = sum_task(tasks_over(sum_topic, groups, topic, pairs, *shared))
        topics.append(task(write_topic, topic, phi, pairs, sums, shared[0], data))
    documents = tasks_over(write_documents, tiles, problem, state, data)
    nodes, *results = context.runner.compute([task(write_shared, phi, data), *topics, *documents])
    shares, facts = zip(*results[: len(topics)], strict=True)
    more = dict(zip(store.SCALES, problem.regularizer.scales, strict=True))
    if problem.prior:
        more[store.PRIOR_TOPICS] = state.prior_topics(problem)
    words = store.WordArrays(context.words, nodes, np.array(shares))
    conditionals = task(Conditionals, task(state.parameters, problem))
    read = partial(read_documents, problem, state)
    return finish_model(data, words, facts, **more), OwnDocuments(conditionals, read, len(tiles))


def read_documents(problem: PoissonProblem, state: State, tile: int) -> Documents:
    return Documents.whole(problem.tile(tile), state.weights(tile))


def load_pairs(topic: int, phi: Phi, problem: PoissonProblem) -> sp.coo_array:
    return edge_pairs(store.symmetrise(phi.own[topic] + phi.shared), problem.tokens)


def sum_topic(
    tiles: range, topic: int, pairs: sp.coo_array, problem: PoissonProblem, state: State
) -> TopicSums:
    return add_in_turn(topic_sums(problem.tile(t), state.weights(t), topic, pairs) for t in tiles)


def write_topic(
    topic: int,
    phi: Phi,
    pairs: sp.coo_array,
    sums: TopicSums,
    problem: PoissonProblem,
    data: Location,
) -> tuple[Array, dict[str, Any]]:
    """Returns its words' shares, and its facts."""
    store.write_topic(data, topic, phi.own[topic], problem.formula.strength(pairs, sums))
    size, n_tokens = sums.documents, sums.tokens.sum()
    return sums.tokens / (n_tokens or 1), {
        "prevalence": float(size / problem.n_documents),
        "mean_length": float(n_tokens / size) if size else 0.0,
        "n_edges": int(pairs.nnz),
    }


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(tile: int, problem: PoissonProblem, state: State, data: Location) -> None:
    ids, lengths = problem.copy.ids(tile), problem.copy.counts(tile).sum(axis=1)
    store.write_documents(data, tile, state.weights(tile), ids, lengths)
