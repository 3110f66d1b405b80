"""The two passes of a contrast: a census of the groups, and then the counts on each side."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.evidence.weighed import Conditionals, Documents, WeighedCopy
from dask_apm.kernels.contrast import SideBatch, SideSums, add_sides, finished, new_sums
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.records import Array, Columns, row_numbers
from dask_apm.kernels.vectors import exp_in_place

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
                labels = groups[batch.rows], clusters[batch.rows], piece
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
    piece: int

    @property
    def counts(self) -> sp.csr_array:
        return self.documents.matrix(self.documents.tile.counts, self.rates.shape[1])

    @property
    def strata(self) -> Array:
        """Documents are alike if they have the same main topic and about the same length."""
        classes = np.minimum(np.log2(self.documents.lengths).astype(int), _LENGTH_CLASSES - 1)
        return self.documents.weights.argmax(axis=1) * _LENGTH_CLASSES + classes


class Census(NamedTuple):
    """Of the documents that take part. The sums go by their weights."""

    n_documents: Array  # by group
    n_clusters: Array  # that have documents inside each group, and that have some outside it
    tokens: Array  # by group and word
    expected: Array  # the same, as the model has them
    strata: Array  # documents, by group and stratum
    holders: Array  # documents, by word
    predictors: Array  # Σ w·z, by topic and word


def take_census(pieces: range, subjects: Subjects, conditionals: Conditionals) -> Census:
    n_groups, n_topics, n_words = subjects.n_groups, conditionals.n_topics, conditionals.n_words
    sums = Census(
        n_documents=np.zeros(n_groups, int),
        n_clusters=np.zeros((2, n_groups), int),
        tokens=np.zeros((n_groups, n_words)),
        expected=np.zeros((n_groups, n_words)),
        strata=np.zeros((n_groups, n_topics * _LENGTH_CLASSES)),
        holders=np.zeros(n_words),
        predictors=np.zeros((n_topics, n_words)),
    )
    met = [np.empty((4, 0), int)]
    for members in subjects.batches(pieces, conditionals):
        documents, rates, weights, groups, clusters, piece = members
        met.append(np.array([groups, clusters, np.full(groups.size, piece), documents.rows]))
        tile, (present, places) = documents.tile, np.unique(groups, return_inverse=True)
        by_group = sp.csr_array((weights, (places, np.arange(weights.size))))
        sums.tokens[present] += (by_group @ members.counts).toarray()
        sums.expected[present] += by_group @ rates
        np.add.at(sums.strata, (groups, members.strata), weights)
        sums.holders[:] += np.bincount(tile.words, weights[row_numbers(tile)], n_words)
        predictors = documents.matrix(tile.predictors, n_words)
        sums.predictors[:] += (predictors.T @ (documents.weights * weights[:, None])).T
    # A fixed-length model's document may come as several parts.
    groups, clusters, *_ = np.unique(np.hstack(met), axis=1)
    sums.n_documents[:] = np.bincount(groups, minlength=n_groups)
    groups, clusters = np.unique([groups, clusters], axis=1)
    _, places, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    only_inside = np.bincount(groups[sizes[places] == 1], minlength=n_groups)
    sums.n_clusters[:] = np.bincount(groups, minlength=n_groups), sizes.size - only_inside
    return sums


class Matching(NamedTuple):
    """Pairs, and the strata in which the two sides are made alike for them."""

    pairs: Array  # uint32: the commoner words in row 0, and the rarer in row 1
    propensity: Array  # by group and stratum: its part of the documents

    @classmethod
    def of(cls, pairs: Array, census: Census, *, by_topic: bool) -> Self:
        sizes: Array = census.strata.reshape(len(census.strata), -1, _LENGTH_CLASSES)
        if not by_topic:
            sizes = np.broadcast_to(sizes.sum(axis=1, keepdims=True), sizes.shape)
        sizes = sizes.reshape(census.strata.shape)
        return cls(np.ascontiguousarray(pairs), sizes / np.maximum(sizes.sum(axis=0), _TINY))


class Questions(NamedTuple):
    """What the second pass needs to know, besides the groups that it is to compare."""

    matchings: Sequence[Matching]
    scales: Array  # by group and word: its tokens over those that the model expects
    shares: Array  # of all tokens, by word

    @classmethod
    def of(cls, matchings: Sequence[Matching], census: Census) -> Self:
        shares = census.tokens.sum(axis=0) / max(census.tokens.sum(), _TINY)
        return cls(matchings, census.tokens / np.maximum(census.expected, _TINY), shares)


def tally(
    pieces: range, groups: range, asked: Questions, subjects: Subjects, conditionals: Conditionals
) -> list[SideSums]:
    """For each matching, the sums of its pairs and of their distinct words; then of all words.

    A word is counted as a pair whose neighbor is in every document.
    """
    n_words, items = conditionals.n_words, []
    for pairs, _ in asked.matchings:
        items += [pairs, _alone(np.unique(pairs[0]))]
    items.append(_alone(np.arange(n_words)))
    held = [new_sums(own.shape[1], len(groups)) for own in items]
    for members in subjects.batches(pieces, conditionals):
        documents, rates, weights, own, clusters, _ = members
        tile, n, lengths = documents.tile, weights.size, documents.lengths
        is_inside = own[:, None] == groups
        sides = np.stack([is_inside, ~is_inside], axis=2) * weights[:, None, None]
        everyone = Columns(np.array([0, n], np.uint32), np.arange(n, dtype=np.uint16), np.empty(0))
        holders = word_columns(tile, tile.predictors, n_words)
        rates *= asked.scales[own]
        batch = SideBatch(members.counts.toarray(), rates, everyone, sides, lengths, clusters)
        for at, matching in zip(range(0, len(items), 2), asked.matchings, strict=False):
            # Overlap weights give both sides the same strata. Two words that meet in a short
            # document say more than in a long one, where they often would by chance.
            part = matching.propensity[groups.start : groups.stop, members.strata].T
            overlap = np.stack([1 - part, part], axis=2) / np.sqrt(lengths)[:, None, None]
            matched = np.ascontiguousarray(sides * overlap)
            add_sides(batch._replace(holders=holders, sides=matched), items[at], *held[at])
            add_sides(batch._replace(sides=matched), items[at + 1], *held[at + 1])
        np.multiply(lengths[:, None], asked.shares, out=rates)
        add_sides(batch, items[-1], *held[-1])
    return [finished(*own) for own in held]


def _alone(words: Array) -> Array:
    return np.array([words, np.zeros(words.size)], np.uint32)
