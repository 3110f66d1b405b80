"""A prior on each document's weights, from topics without edges.

Edges can explain which words go together, and so leave the weights free to fit something other
than the subject. The prior holds the weights near those that the words alone suggest. Its topics
are stored with the model, since new documents need them too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep
from dask_apm.formulas.pieces.documents import likeliest_weights
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.kernels.plsa import topic_counts
from dask_apm.kernels.records import Array, Parameters, Tile

# Jeffreys's prior. It is added to a topic's count of each word, and to a document's count of each
# topic, so that neither a rare word nor a short document decides much.
_SMOOTHING = 0.5
_ACCURACY = 1e-3  # of folding a document in, in counts
# τ. The counts give the weights about as much precision for each token, so the two weigh alike.
_PULL = 2.0
#: The most topics of a document, where it has few. More predict no better.
MOST_TOPICS = 12
_ROUGH_ACCURACY = 0.02  # of folding such a document in


class WordCounts(NamedTuple):
    by_topic: Array


class EarlierPrior(NamedTuple):
    """That of the model which a re-fit follows."""

    topics: Array  # by the re-fit's words, with 0 for one that enters
    is_old: list[Array]  # by tile and document: whether they were learnt from it
    totals: Array  # by topic, of all its own words: 1, or more for a merged one


def learn_prior(problem: Problem, runner: Runner, weights: Sweep) -> Array:
    """The prior's topics, by topic and word, from each tile's starting `weights`.

    One pass is enough. More would lead the topics away from their seeds, and from the clusters on
    which different samples agree.
    """
    return topics_from(_sum_words(problem, runner, weights), problem.seeds)


def update_prior(problem: Problem, runner: Runner, weights: Sweep, earlier: EarlierPrior) -> Array:
    """Add the new documents to the earlier topics, which stand in for the old documents.

    To learn from those again would move the topics a little at every re-fit, news or no news.
    """
    both = weights.then(_all_and_marked, [np.packbits(is_old) for is_old in earlier.is_old])
    sums = np.split(_sum_words(problem, runner, both).by_topic, 2)
    every, old = (_smoothed(WordCounts(part), problem.seeds) for part in sums)
    stays = earlier.topics.any(axis=0)
    scales = old[:, stays].sum(axis=1) / earlier.topics.sum(axis=1)
    updated = every + stays * (scales[:, None] * earlier.topics - old)
    return _normalised(updated) * earlier.totals[:, None]


def _sum_words(problem: Problem, runner: Runner, weights: Sweep) -> WordCounts:
    counts: WordCounts = runner.total(weights.then(count_tile, problem.copy))
    return counts


def _all_and_marked(tile: int, weights: Array, marks: list[Array]) -> Array:
    """The weights, and beside them those of the documents that have a bit in their tile's marks."""
    return np.hstack([weights, weights * np.unpackbits(marks[tile], count=len(weights))[:, None]])


def count_tile(tile: int, weights: Array, copy: WorkingCopy) -> WordCounts:
    return count_words(copy.counts(tile), weights)


def count_words(counts: sp.csr_array, weights: Array | sp.csr_array) -> WordCounts:
    """Roots of the counts, so that one much repeated word does not claim a topic."""
    return WordCounts((sp.csr_array(weights.T) @ counts.sqrt()).toarray())


def topics_from(counts: WordCounts, seeds: Sequence[Array]) -> Array:
    return _normalised(_smoothed(counts, seeds))


def _smoothed(counts: WordCounts, seeds: Sequence[Array]) -> Array:
    """A seed word counts only for the topics that it seeds, wherever it occurs."""
    is_seed = np.zeros_like(counts.by_topic)
    for topic, words in enumerate(seeds):
        is_seed[topic, words] = 1
    n_owners = is_seed.sum(axis=0)
    seeded = is_seed * counts.by_topic.sum(axis=0) / np.maximum(n_owners, 1)
    return np.where(n_owners > 0, seeded, counts.by_topic) + _SMOOTHING


def _normalised(rows: Array) -> Array:
    return rows / rows.sum(axis=1, keepdims=True)


def prior_weights(tile: Tile, topics: Array, accuracy: float = _ACCURACY) -> Array:
    """A topic that gets no more than the smoothing has no weight, which saves the Φ step work."""
    damped, by_word = tile._replace(counts=np.sqrt(tile.counts)), np.ascontiguousarray(topics.T)
    counts = topic_counts(damped, by_word, _SMOOTHING, accuracy)
    weights = np.maximum(counts - _SMOOTHING, 0)
    is_slight = ~weights.any(axis=1)
    weights[is_slight] = counts[is_slight] + np.finfo(float).tiny  # An empty one gets equal ones.
    return _normalised(weights)


def few_prior_weights(tile: Tile, topics: Array) -> Array:
    """Only the largest of each document. Of equal ones, the earlier topics stay."""
    weights = prior_weights(tile, topics, _ROUGH_ACCURACY)
    crowded = np.count_nonzero(weights, axis=1) > MOST_TOPICS
    rows = np.flatnonzero(crowded & (np.diff(tile.indptr) > 0))
    places = rows[:, None], np.argsort(-weights[rows], axis=1, kind="stable")[:, :MOST_TOPICS]
    kept, weights[rows] = weights[places], 0
    weights[places] = kept + (1 - kept.sum(axis=1, keepdims=True)) / MOST_TOPICS
    return weights


def topics_expected(n_topics: int) -> float:
    """About how many get some weight in a document of a few paragraphs."""
    return min(n_topics, 2 + n_topics / 2)


def weights_near_prior(kind: str, tile: Tile, phi: Parameters, weights: Array, tol: float) -> float:
    """The W step. A single topic has no prior."""
    if weights.shape[1] > 1:
        tile = tile._replace(prior_weights=prior_weights(tile, phi.prior_topics), pull=_PULL)
    return likeliest_weights(kind, tile, phi, weights, tol)


def weights_among_few(kind: str, tile: Tile, phi: Parameters, weights: Array, tol: float) -> float:
    """The same among the few topics that the prior gives. A document with others starts anew."""
    if weights.shape[1] > 1:
        expected = few_prior_weights(tile, phi.prior_topics)
        strays = (weights * (expected == 0)).any(axis=1)
        weights[strays] = expected[strays]
        tile = tile._replace(prior_weights=expected, pull=_PULL, is_confined=True)
    return likeliest_weights(kind, tile, phi, weights, tol)
