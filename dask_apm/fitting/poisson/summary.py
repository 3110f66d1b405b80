"""The last pass of a fit: measure the words' shares, and store them with the parameters."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import sum_task, task, tasks_over
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.result import finish_model
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store


class _Usage(NamedTuple):
    """By topic, over the documents that take part, with w their weight on it."""

    documents: Array  # Σ w
    tokens: Array  # Σ w·x, by word too


def write_model(problem: PoissonProblem, state: State, context: Context) -> list[dict[str, Any]]:
    """Write the model's arrays, but for strength and evidence. Returns the facts about its topics.

    A task has one topic's edges at a time: with the shared ones, all topics' would be large.
    """
    store.prepare(data := context.data)
    phi = task(state.phi, problem)
    topics = tasks_over(write_topic, range(problem.options.n_topics), phi, data)
    usage = sum_task(tasks_over(write_documents, problem.copy.tiles, problem, state, data))
    nodes, (sizes, tokens), *n_edges = context.runner.compute(
        [task(write_shared, phi, data), usage, *topics]
    )
    totals = tokens.sum(axis=1)
    facts = (
        {
            "prevalence": float(size / problem.n_documents),
            "mean_length": float(total / size) if size else 0.0,
            "n_edges": n,
        }
        for size, total, n in zip(sizes, totals, n_edges, strict=True)
    )
    more = dict(zip(store.SCALES, problem.regularizer.scales, strict=True))
    if problem.prior:
        more[store.PRIOR_TOPICS] = state.prior_topics(problem)
    words = store.WordArrays(context.words, nodes, tokens / np.where(totals, totals, 1)[:, None])
    return finish_model(data, words, facts, **more)


def write_topic(topic: int, phi: Phi, data: Location) -> int:
    """Returns the number of its edges."""
    store.write_topic(data, topic, phi.own[topic])
    return int(store.symmetrise(phi.own[topic] + phi.shared).nnz) // 2


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(tile: int, problem: PoissonProblem, state: State, data: Location) -> _Usage:
    counts, weights = problem.copy.counts(tile), state.weights(tile)
    store.write_documents(data, tile, weights, problem.copy.ids(tile), counts.sum(axis=1))
    takes_part = np.isfinite(problem.formula.tile(counts, problem.mean_length).offsets)
    return _Usage(weights[takes_part].sum(axis=0), (sp.csr_array(weights.T) @ counts).toarray())
