"""The strength of each edge of one topic, from sums over the topic's documents."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.kernels.design import word_columns
from dask_apm.kernels.pairs import pair_sums
from dask_apm.kernels.records import Array, Tile

# The edge's part in the geometric mean with the correlation. The fit is good at saying which
# pairs are linked, but splits an effect at random among words that stand in for each other.
_EDGE_POWER = 0.1
# This many documents may be one text and its copies, and count for next to nothing.
_ANECDOTE = 4
_ANECDOTE_SHARE = 1e-6
# An edge that rests on this many more counts for half.
_HALF_SUPPORT = 2
_LEAST_STRENGTH = 1e-12
_MOST_TRENDS = 16
# The trends repeat each other where every weight is 0 or 1.
_COLLINEAR = 1e-8


class TopicSums(NamedTuple):
    """Sums over the documents that take part, with w their weight on the topic."""

    documents: float  # Σ w
    tokens: Array  # Σ w·x, by word
    holders: Array  # Σ w where the word occurs
    all_holders: Array  # Σ 1 where it occurs
    gram: Array  # Σ w·b·bᵀ, for the trends b: 1, and the square root of each topic's weight
    first: Array  # Σ w·b·z, by trend and word
    second: Array  # Σ w·z²
    products: Array  # Σ w·z_s·z_t, by pair
    together: Array  # Σ w where both words occur


def edge_pairs(graph: sp.csr_array, tokens: Array) -> sp.coo_array:
    """Each edge of a symmetric matrix once, from its commoner word."""
    edges = graph.tocoo()
    rank = np.argsort(np.argsort(tokens, kind="stable"))
    once = rank[edges.row] > rank[edges.col]
    places = (edges.row[once], edges.col[once])
    return sp.coo_array((edges.data[once], places), shape=edges.shape)


def topic_sums(tile: Tile, all_weights: Array, topic: int, pairs: sp.coo_array) -> TopicSums:
    weights, n_words = all_weights[:, topic] * np.isfinite(tile.offsets), pairs.shape[0]
    spread, z = np.repeat(weights, np.diff(tile.indptr)), tile.predictors
    tokens, holders, all_holders, second = (
        np.bincount(tile.words, values, n_words)
        for values in (spread * tile.counts, spread, None, spread * z**2)
    )
    trends = sp.csr_array(np.column_stack([np.ones(weights.size), np.sqrt(all_weights)]))
    weighted = (sp.diags_array(weights) @ trends).T.tocsr()
    predictors = sp.csr_array((z, tile.words, tile.indptr), (weights.size, n_words))
    gram, first = (weighted @ trends).toarray(), (weighted @ predictors).toarray()
    columns = word_columns(tile, tile.predictors, n_words, weights[:, None] > 0)
    met = pair_sums(columns, weights, pairs.row.astype(np.int64), pairs.col.astype(np.int64))
    return TopicSums(weights.sum(), tokens, holders, all_holders, gram, first, second, *met)


def strength(pairs: sp.coo_array, sums: TopicSums) -> sp.csr_array:
    """sign(edge)·|edge|^0.1·r^0.9·(d − 4)/(d − 2)·sqrt(h_s·h_t), as an upper triangle.

    r is `_correlations`, as far as it has the edge's sign.
    d is the number of the topic's documents that hold both words or, for a negative edge, that
    would if they were unrelated. h is the topic's part of the documents that hold a word.
    """
    s, t, edges, size = pairs.row, pairs.col, pairs.data, sums.documents or 1.0
    agreement = np.clip(np.sign(edges) * _correlations(s, t, sums), 0, 1)
    effect = np.abs(edges) ** _EDGE_POWER * agreement ** (1 - _EDGE_POWER)

    documents = np.where(edges > 0, sums.together, sums.holders[s] * sums.holders[t] / size)
    support = np.maximum(documents - _ANECDOTE, _ANECDOTE_SHARE * documents)
    belonging = np.sqrt(sums.holders / sums.all_holders)
    value = effect * support / (support + _HALF_SUPPORT) * belonging[s] * belonging[t]
    # Even an edge without support keeps its sign.
    value = np.maximum(value, _LEAST_STRENGTH)
    places = np.minimum(s, t), np.maximum(s, t)
    return sp.csr_array((np.copysign(value, edges), places), pairs.shape)


def _correlations(words: Array, neighbors: Array, sums: TopicSums) -> Array:
    """Within the topic, and without each word's trend in the weights.

    Any two words of one topic rise together as its weight does, linked or not.
    """
    used = np.argsort(-sums.gram.diagonal(), kind="stable")[:_MOST_TRENDS]
    first, gram = sums.first[used], sums.gram[np.ix_(used, used)]
    slopes = np.einsum("ab,bs->as", np.linalg.pinv(gram, _COLLINEAR, hermitian=True), first)
    variances = sums.second - np.sum(slopes * first, axis=0)
    spread = np.sqrt(np.maximum(variances, _COLLINEAR * sums.second + 1e-12))
    explained = sum(slope[words] * row[neighbors] for slope, row in zip(slopes, first, strict=True))
    return (sums.products - explained) / (spread[words] * spread[neighbors])
