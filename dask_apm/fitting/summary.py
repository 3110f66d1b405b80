"""The last pass of a fit: store the weights, and measure the words' shares and edges' strengths."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine.runner import Runner, task, tasks_over
from dask_apm.fitting import working_set
from dask_apm.fitting.problem import Problem, State
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.pairs import pair_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.store import symmetrise, write_documents

# An edge that rests on this many documents counts for half.
_HALF_SUPPORT = 10


class TopicSums(NamedTuple):
    """Sums over the documents that take part, by topic, and then by word or by edge."""

    documents: Array  # Σ w
    tokens: Array  # Σ w·x
    holders: Array  # Σ w where the word occurs
    first: Array  # Σ w·z
    second: Array  # Σ w·z²
    feature_squares: Array  # Σ (w·z)²
    products: Array  # Σ w·z_s·z_t, for each topic's `edge_pairs` in turn
    together: Array  # Σ w where both words occur


def edge_pairs(coefficients: sp.csr_array, tokens: Array) -> sp.coo_array:
    """Each edge once, from its commoner word."""
    edges = symmetrise(coefficients).tocoo()
    rank = np.argsort(np.argsort(tokens, kind="stable"))
    once = rank[edges.row] > rank[edges.col]
    places = (edges.row[once], edges.col[once])
    return sp.coo_array((edges.data[once], places), shape=edges.shape)


def sum_topics(problem: Problem, state: State, data: Location, runner: Runner) -> TopicSums:
    pairs = task(load_pairs, problem, state)
    sums: TopicSums = runner.sum(
        tasks_over(summarise_tile, problem.copy.tiles, problem, state, pairs, data)
    )
    return sums


def load_pairs(problem: Problem, state: State) -> list[sp.coo_array]:
    _, graphs = working_set.by_topic(state.coefficients(), problem.options.n_topics)
    return [edge_pairs(coefficients, problem.tokens) for coefficients in graphs]


def summarise_tile(
    number: int, problem: Problem, state: State, pairs: list[sp.coo_array], data: Location
) -> TopicSums:
    tile, weights, n_words = problem.tile(number), state.weights(number), problem.copy.n_words
    write_documents(data, number, weights, problem.copy.ids(number))
    by_topic = np.ascontiguousarray(weights.T * np.isfinite(tile.offsets))

    def by_word(left: Array, values: Array) -> Array:
        matrix = sp.csr_array((values, tile.words, tile.indptr), shape=(len(weights), n_words))
        return np.asarray(left @ matrix)

    columns, squares = word_columns(tile, tile.predictors, n_words), tile.predictors**2
    met = [
        pair_sums(columns, topic, edges.row.astype(np.int64), edges.col.astype(np.int64))
        for topic, edges in zip(by_topic, pairs, strict=True)
    ]
    return TopicSums(
        by_topic.sum(axis=1),
        by_word(by_topic, tile.counts),
        by_word(by_topic, np.ones(tile.counts.size)),
        by_word(by_topic, tile.predictors),
        by_word(by_topic, squares),
        by_word(by_topic**2, squares),
        *(np.concatenate(part) for part in zip(*met, strict=True)),
    )


def strengths(problem: Problem, graphs: list[sp.csr_array], sums: TopicSums) -> list[sp.csr_array]:
    """sign(edge)·sqrt(|e·r|)·d/(d + 10) for each edge of each topic.

    e is the edge times the rms of its two features, averaged: how far it moves a log-rate.
    r is the correlation of the two words within the topic. d is the number of the topic's
    documents that hold both words or, for a negative edge, that would if they were unrelated.
    """
    result, first = [], 0
    for topic, coefficients in enumerate(graphs):
        edges = edge_pairs(coefficients, problem.tokens)
        s, t, part = edges.row, edges.col, slice(first, first + edges.nnz)
        first = part.stop

        size = sums.documents[topic] or 1.0
        mean = sums.first[topic] / size
        spread = np.sqrt(np.maximum(sums.second[topic] / size - mean**2, 1e-12))
        correlation = (sums.products[part] / size - mean[s] * mean[t]) / (spread[s] * spread[t])
        rms = np.sqrt(sums.feature_squares[topic] / problem.penalty.n_documents)
        effect = edges.data * (rms[s] + rms[t]) / 2
        by_chance = sums.holders[topic, s] * sums.holders[topic, t] / size
        support = np.where(edges.data > 0, sums.together[part], by_chance)

        value = np.sqrt(np.abs(effect * correlation)) * support / (support + _HALF_SUPPORT)
        # Even an edge without support keeps its sign.
        half = sp.csr_array(
            (np.copysign(np.maximum(value, 1e-12), edges.data), (s, t)), edges.shape
        )
        result.append(half + half.T)
    return result
