"""The two passes of a contrast: a census of the groups, and then the counts on each side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.evidence.conditionals import Conditionals, Documents
from dask_apm.evidence.weighed import WeighedCopy
from dask_apm.kernels.contrast import SideBatch, SideSums, add_sides, finished, new_sums
from dask_apm.kernels.dense import exp_in_place
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.records import Array, Columns, row_numbers

_LENGTH_CLASSES = 24  # each twice as long as the last
_TINY = 1e-12


class Subjects(NamedTuple):
    """The documents that are compared."""

    copy: WeighedCopy
    n_groups: int
    topic: int | None

    def batches(self, pieces: range, conditionals: Conditionals) -> Iterator["Members"]:
        for piece in pieces:
            documents, groups = self.copy.documents(piece), self.copy.labels(piece, "group")
            clusters = self.copy.labels(piece, "cluster")
            takes_part = (groups[documents.rows] >= 0) & (self._weights(documents) > 0)
            for batch, rates in conditionals.batches(documents.take(np.flatnonzero(takes_part))):
                exp_in_place(rates.reshape(-1))
                labels = groups[batch.rows], clusters[batch.rows]
                yield Members(batch, rates, self._weights(batch), *labels)

    def _weights(self, documents: Documents) -> Array:
        if self.topic is None:
            return np.ones(documents.rows.size)
        return documents.prominent_weights()[:, self.topic]


class Members(NamedTuple):
    documents: Documents
    rates: Array  # by document and word
    weights: Array
    groups: Array
    clusters: Array

    @property
    def counts(self) -> sp.csr_array:
        return self.documents.matrix(self.documents.tile.counts, self.rates.shape[1])

    @property
    def strata(self) -> Array:
        """Documents are alike if they have the same main topic and about the same length."""
        classes = np.minimum(np.log2(self.documents.lengths).astype(int), _LENGTH_CLASSES - 1)
        return self.documents.weights.argmax(axis=1) * _LENGTH_CLASSES + classes


class Census(NamedTuple):
    """Sums over the documents, by their weights."""

    tokens: Array  # by group and word
    expected: Array  # the same, as the model has them
    strata: Array  # documents, by group and stratum
    holders: Array  # documents, by word
    predictors: Array  # Σ w·z, by topic and word


def take_census(pieces: range, subjects: Subjects, conditionals: Conditionals) -> Census:
    n_groups, n_topics, n_words = subjects.n_groups, conditionals.n_topics, conditionals.n_words
    sums = Census(
        *np.zeros((2, n_groups, n_words)),
        strata=np.zeros((n_groups, n_topics * _LENGTH_CLASSES)),
        holders=np.zeros(n_words),
        predictors=np.zeros((n_topics, n_words)),
    )  # type: ignore[misc]
    for members in subjects.batches(pieces, conditionals):
        documents, rates, weights, groups, _ = members
        tile, (present, places) = documents.tile, np.unique(groups, return_inverse=True)
        by_group = sp.csr_array((weights, (places, np.arange(weights.size))))
        sums.tokens[present] += (by_group @ members.counts).toarray()
        sums.expected[present] += by_group @ rates
        np.add.at(sums.strata, (groups, members.strata), weights)
        sums.holders[:] += np.bincount(tile.words, weights[row_numbers(tile)], n_words)
        predictors = documents.matrix(tile.predictors, n_words)
        sums.predictors[:] += (predictors.T @ (documents.weights * weights[:, None])).T
    return sums


class Questions(NamedTuple):
    """What the second pass needs to know, to compare some of the groups with the rest."""

    groups: range
    pairs: Array  # uint32: the commoner words in row 0, and the rarer in row 1
    scales: Array  # by group and word: its tokens over those that the model expects
    propensity: Array  # by stratum and group: its part of the documents
    shares: Array  # of all tokens, by word

    @classmethod
    def of(cls, groups: range, pairs: Array, census: Census) -> "Questions":
        propensity = census.strata / np.maximum(census.strata.sum(axis=0), _TINY)
        shares = census.tokens.sum(axis=0) / max(census.tokens.sum(), _TINY)
        scales = census.tokens / np.maximum(census.expected, _TINY)
        return cls(groups, pairs, scales, propensity[groups.start : groups.stop].T, shares)


class Tallies(NamedTuple):
    pairs: SideSums
    margins: SideSums  # as for the pairs, but by word and in all documents
    words: SideSums


def tally(
    pieces: range, asked: Questions, subjects: Subjects, conditionals: Conditionals
) -> Tallies:
    """For the pairs, the two sides are weighted to have the same strata. Words are compared as
    they are. A word is counted as a pair whose neighbor is in every document.
    """
    n_words, n_groups = conditionals.n_words, len(asked.groups)
    held = [new_sums(size, n_groups) for size in (asked.pairs.shape[1], n_words, n_words)]
    of_pairs, of_margins, of_words = held
    words = np.array([np.arange(n_words), np.zeros(n_words)], np.uint32)
    for members in subjects.batches(pieces, conditionals):
        documents, rates, weights, groups, clusters = members
        counts, tile, n = members.counts, documents.tile, weights.size
        is_inside, propensity = groups[:, None] == asked.groups, asked.propensity[members.strata]
        sides = np.stack([is_inside, ~is_inside], axis=2) * weights[:, None, None]
        balanced = sides * np.stack([1 - propensity, propensity], axis=2)

        rates *= asked.scales[groups]
        holders = word_columns(tile, tile.predictors, n_words)
        batch = SideBatch(counts.toarray(), rates, holders, balanced, clusters)
        add_sides(batch, asked.pairs, *of_pairs)

        everyone = Columns(np.array([0, n], np.uint32), np.arange(n, dtype=np.uint16), np.empty(0))
        add_sides(batch._replace(holders=everyone), words, *of_margins)
        np.multiply(documents.lengths[:, None], asked.shares, out=rates)
        add_sides(batch._replace(holders=everyone, sides=sides), words, *of_words)
    return Tallies(*(finished(*own) for own in held))
