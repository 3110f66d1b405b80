"""The last pass of a fit: measure the words' shares and the edges' strengths, and store it all."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import add_in_turn, once, sum_task, task, tasks_over
from dask_apm.fitting.poisson.problem import Problem, State
from dask_apm.fitting.solver.working_set import Phi
from dask_apm.fitting.strength import TopicSums, edge_pairs, strength, topic_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.tables import labels

_MOST_TASKS = 4096


class _Written(NamedTuple):
    documents: float
    tokens: Array
    n_edges: int


def write_model(
    problem: Problem, state: State, words: Array, data: Location, runner: Runner
) -> list[dict[str, Any]]:
    """Write the model's arrays, and return the facts about each topic.

    A task has one topic's edges at a time: with the shared ones, all topics' would be large.
    """
    store.prepare(data)
    tiles, penalty, phi = problem.copy.tiles, problem.penalty, task(state.phi, problem)
    groups, topics = tile_groups(len(tiles), problem.options.n_topics), []
    shared = once(problem), once(state)
    for topic in range(problem.options.n_topics):
        pairs = task(load_pairs, topic, phi, shared[0])
        sums = sum_task(tasks_over(sum_topic, groups, topic, pairs, *shared))
        topics.append(task(write_topic, topic, phi, pairs, sums, data))
    documents = tasks_over(write_documents, tiles, problem, state, data)
    results = runner.compute([task(write_shared, phi, data), *topics, *documents])
    nodes, written = results[0], results[1 : 1 + len(topics)]

    share = np.array([topic.tokens / (topic.tokens.sum() or 1) for topic in written])
    scales = {name: getattr(penalty, name) for name in store.SCALES}
    store.write_words(data, store.WordArrays(words, nodes, share), **scales)
    return [
        {
            "prevalence": float(size / penalty.n_documents),
            "mean_length": float(tokens.sum() / size) if size else 0.0,
            "n_edges": n_edges,
            "label": label,
        }
        for (size, tokens, n_edges), label in zip(written, labels(words, share), strict=True)
    ]


def tile_groups(n_tiles: int, n_topics: int) -> list[range]:
    """The tiles of each task that sums for one topic."""
    return row_ranges(n_tiles, -(-n_tiles * n_topics // _MOST_TASKS))


def load_pairs(topic: int, phi: Phi, problem: Problem) -> sp.coo_array:
    return edge_pairs(phi.own[topic] + phi.shared, problem.tokens)


def sum_topic(
    tiles: range, topic: int, pairs: sp.coo_array, problem: Problem, state: State
) -> TopicSums:
    return add_in_turn(
        topic_sums(problem.tile(tile), state.weights(tile), topic, pairs) for tile in tiles
    )


def write_topic(
    topic: int, phi: Phi, pairs: sp.coo_array, sums: TopicSums, data: Location
) -> _Written:
    store.write_topic(data, topic, phi.own[topic], strength(pairs, sums))
    return _Written(sums.documents, sums.tokens, int(pairs.nnz))


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(tile: int, problem: Problem, state: State, data: Location) -> None:
    ids, lengths = problem.copy.ids(tile), problem.copy.counts(tile).sum(axis=1)
    store.write_documents(data, tile, state.weights(tile), ids, lengths)
