"""The two passes of a contrast: a census of the groups, and then the counts on each side.

Both set the counts beside those that the model expects. A fixed-length model is taken as a mixture
whose documents are the parts, and whose rates are scaled to add up to each part's length.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from dask_apm.corpus_store.segments import read_segment
from dask_apm.engine import row_ranges, stop_if_cancelled
from dask_apm.evidence.weighed import BATCH_CELLS, BATCH_DOCUMENTS, WeighedCopy
from dask_apm.formulas.pieces.component import weighting
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.kernels.contrast import (
    SideBatch,
    SideSums,
    add_sides,
    add_word_sides,
    finished,
    finished_words,
    new_sums,
    new_word_sums,
)
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.records import Array, Parameters, Tile, row_numbers
from dask_apm.kernels.vectors import exp_in_place
from dask_apm.kernels.weights import log_rates, row_width
from dask_apm.topics.inference import by_neighbor, load_parameters
from dask_apm.topics.store import StoredModel

_LENGTH_CLASSES = 24  # each twice as long as the last
_STRIP = 32  # documents, which the kernels sum at once
# A document counts for the topics that have at least this part of its largest weight. Smaller
# weights add little to a test, and would let one topic's edges show in all.
_PROMINENT = 0.5
_TINY = 1e-12


class Documents(NamedTuple):
    """Those of one cluster stand together."""

    tile: Tile
    weights: Array  # by document and topic
    rows: Array  # in the piece. The parts of one document have the same.

    @classmethod
    def of_parts(cls, parts: sp.csr_array, reach: Array) -> Self:
        """`parts` has the column topic·p + word, and `reach` is c·L̄ by topic."""
        n_words = parts.shape[1] // reach.size
        topics, words = np.divmod(parts.indices, n_words)
        keys, places = np.unique(row_numbers(parts) * reach.size + topics, return_inverse=True)
        counts = sp.csr_array((parts.data, (places, words)), (keys.size, n_words))
        (rows, topics), lengths = np.divmod(keys, reach.size), counts.sum(axis=1)
        tile, factors = plain_tile(counts), weighting(lengths, reach[topics]) * (1 - 1 / lengths)
        predictors = tile.counts * factors[row_numbers(tile)]
        tile = tile._replace(predictors=predictors, offsets=np.log(lengths))
        return cls(tile, (topics[:, None] == np.arange(reach.size)).astype(float), rows)

    @property
    def lengths(self) -> Array:
        return np.bincount(row_numbers(self.tile), self.tile.counts, self.rows.size)

    @property
    def strata(self) -> Array:
        """Documents are alike if they have the same main topic and about the same length."""
        classes = np.minimum(np.log2(self.lengths).astype(int), _LENGTH_CLASSES - 1)
        return self.weights.argmax(axis=1) * _LENGTH_CLASSES + classes

    def matrix(self, values: Array, n_words: int) -> sp.csr_array:
        """By document and word, with `values` in the place of the counts."""
        return sp.csr_array((values, self.tile.words, self.tile.indptr), (self.rows.size, n_words))

    def take(self, chosen: Array) -> Self:
        tile = self.tile
        starts = tile.indptr[chosen].astype(np.int64)
        sizes = tile.indptr[chosen + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(starts - indptr[:-1], sizes) + np.arange(indptr[-1])
        words, counts, predictors = (values[entries] for values in tile[1:4])
        taken = Tile(indptr.astype(np.uint32), words, counts, predictors, tile.offsets[chosen])
        return type(self)(taken, self.weights[chosen], self.rows[chosen])


class Conditionals(NamedTuple):
    """The model's rate for each word, given the rest of a document."""

    parameters: Parameters
    is_fixed_length: bool

    @property
    def n_topics(self) -> int:
        return len(self.parameters.nodes)

    @property
    def n_words(self) -> int:
        return int(self.parameters.nodes.shape[1])

    def coefficients(self, layer: int, words: Array, neighbors: Array) -> Array:
        """What a topic adds to the shared ones, which are the layer after the last topic."""
        if not words.size:
            return np.zeros(words.shape)
        _, indptr, targets, values, _ = self.parameters
        width = row_width(self.n_words)
        table = sp.csr_array((values, targets, indptr), (self.n_words, (self.n_topics + 1) * width))
        return table[neighbors.ravel(), layer * width + words.ravel()].reshape(words.shape)

    def rates(self, documents: Documents) -> Array:
        rates = log_rates(documents.tile, self.parameters, documents.weights)
        if self.is_fixed_length:
            rates += (documents.tile.offsets - logsumexp(rates, axis=1))[:, None]
        exp_in_place(rates.reshape(-1))
        return rates


def load_conditionals(model: StoredModel) -> Conditionals:
    if not model.is_fixed_length:
        return Conditionals(load_parameters(model), False)
    components = model.components()
    nodes = np.array([component.log_chances for component in components])
    edges = [2 * component.edges for component in components]
    return Conditionals(by_neighbor(nodes, edges, sp.csr_array(edges[0].shape)), True)


class _GroupedBatch(NamedTuple):
    """A few of the documents that take part."""

    documents: Documents
    rates: Array  # by document and word
    weights: Array  # with which they count
    groups: Array
    clusters: Array
    piece: int


class GroupedCopy(NamedTuple):
    """The documents that are compared."""

    copy: WeighedCopy
    n_groups: int
    topic: int | None

    def batches(self, pieces: range, conditionals: Conditionals) -> Iterator[_GroupedBatch]:
        step = min(BATCH_DOCUMENTS, max(1, BATCH_CELLS // conditionals.n_words))
        step -= step % _STRIP if step > _STRIP else 0
        for piece in pieces:
            documents = self._read(piece)
            groups, clusters = (self.copy.labels(piece, name) for name in ("group", "cluster"))
            groups, clusters = groups[documents.rows], clusters[documents.rows]
            weights = np.ones(groups.size)
            if self.topic is not None:
                weights = documents.weights[:, self.topic]
                weights = weights * (weights >= _PROMINENT * documents.weights.max(axis=1))
            has_words = np.diff(documents.tile.indptr) > 0
            chosen = np.flatnonzero(has_words & (groups >= 0) & (weights > 0))
            for part in row_ranges(chosen.size, step):
                stop_if_cancelled()
                batch = documents.take(rows := chosen[part.start : part.stop])
                rates = conditionals.rates(batch)
                yield _GroupedBatch(
                    batch, rates, weights[rows], groups[rows], clusters[rows], piece
                )

    def _read(self, piece: int) -> Documents:
        model, place = self.copy.model, self.copy.location / piece
        topics, n_words = model.manifest["topics"], model.manifest["n_words"]
        if model.is_fixed_length:
            reach = np.array(
                [topic["length_scale"] * topic["mean_length"] or 1.0 for topic in topics]
            )
            return Documents.of_parts(read_segment(place, reach.size * n_words), reach)
        counts, weights, _ = self.copy.weighed(piece)
        tile = model.formula.tile(counts, model.manifest["corpus_mean_length"])
        return Documents(tile, weights, np.arange(len(weights)))


class Census(NamedTuple):
    """Of the documents that take part. The sums go by their weights."""

    n_documents: Array  # by group
    n_clusters: Array  # that have documents inside each group, and that have some outside it
    tokens: Array  # by group and word
    expected: Array  # the same, as the model has them
    strata: Array  # documents, by group and stratum
    holders: Array  # documents, by word
    predictors: Array  # Σ w·z, by topic and word


def take_census(pieces: range, grouped: GroupedCopy, conditionals: Conditionals) -> list[Census]:
    n_groups, n_topics, n_words = grouped.n_groups, conditionals.n_topics, conditionals.n_words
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
    for documents, rates, weights, groups, clusters, piece in grouped.batches(pieces, conditionals):
        met.append(np.array([groups, clusters, np.full(groups.size, piece), documents.rows]))
        tile, (present, places) = documents.tile, np.unique(groups, return_inverse=True)
        by_group = sp.csr_array((weights, (places, np.arange(weights.size))))
        sums.tokens[present] += (by_group @ documents.matrix(tile.counts, n_words)).toarray()
        sums.expected[present] += by_group @ rates
        np.add.at(sums.strata, (groups, documents.strata), weights)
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
    return [sums]  # A list, as in the second pass.


class Matching(NamedTuple):
    """Pairs, and the strata in which the two sides are made alike for them."""

    pairs: Array  # uint32: the commoner words in row 0, and the rarer in row 1
    propensity: Array  # by group and stratum: its part of the documents


class TallyPlan(NamedTuple):
    """What the second pass needs to know, besides the groups that it is to compare."""

    matchings: Sequence[Matching]
    scales: Array  # by group and word: its tokens over those that the model expects
    shares: Array  # of all tokens, by word


def plan_tally(conditionals: Conditionals, pairs: Array, census: Census) -> TallyPlan:
    """Where the topics differ in an edge, groups that favour other topics would seem to as well.

    Matching on the topic costs power, so the edges that all topics share go by length alone.
    """
    differs, matchings = np.zeros(pairs.shape[1], bool), []
    for topic in range(conditionals.n_topics):
        differs |= conditionals.coefficients(topic, pairs, pairs[::-1]).any(axis=0)
    by_topic = census.strata.reshape(len(census.strata), -1, _LENGTH_CLASSES)
    by_length = np.tile(by_topic.sum(axis=1), conditionals.n_topics)
    for chosen, sizes in (~differs, by_length), (differs, census.strata):
        propensity = sizes / np.maximum(sizes.sum(axis=0), _TINY)
        matchings.append(Matching(np.ascontiguousarray(pairs[:, chosen]), propensity))
    shares = census.tokens.sum(axis=0) / max(census.tokens.sum(), _TINY)
    return TallyPlan(matchings, census.tokens / np.maximum(census.expected, _TINY), shares)


def tally(
    pieces: range, groups: range, plan: TallyPlan, grouped: GroupedCopy, conditionals: Conditionals
) -> list[SideSums]:
    """For each matching, the sums of its pairs and of their distinct words; then of all words."""
    n_words, n_groups = conditionals.n_words, len(groups)
    of_pairs = [new_sums(pairs.shape[1], n_groups) for pairs, _ in plan.matchings]
    *of_words, of_all = (new_word_sums(n_words, n_groups) for _ in range(len(of_pairs) + 1))
    held = list(zip(plan.matchings, of_pairs, of_words, strict=True))
    for documents, rates, weights, labels, clusters, _ in grouped.batches(pieces, conditionals):
        tile, lengths = documents.tile, documents.lengths
        is_inside = labels[:, None] == groups
        sides = np.stack([is_inside, ~is_inside], axis=2) * weights[:, None, None]
        holders = word_columns(tile, tile.predictors, n_words)
        rates *= plan.scales[labels]
        counts = documents.matrix(tile.counts, n_words).toarray()
        batch = SideBatch(counts, rates, holders, sides, lengths, clusters)
        for matching, pair_sums, word_sums in held:
            # Overlap weights give both sides the same strata. Two words that meet in a short
            # document say more than in a long one, where they often would by chance.
            part = matching.propensity[groups.start : groups.stop, documents.strata].T
            overlap = np.stack([1 - part, part], axis=2) / np.sqrt(lengths)[:, None, None]
            matched = batch._replace(sides=np.ascontiguousarray(sides * overlap))
            if matching.pairs.size:
                add_sides(matched, matching.pairs, *pair_sums)
                add_word_sides(matched, *word_sums)
        np.multiply(lengths[:, None], plan.shares, out=rates)
        add_word_sides(batch, *of_all)
    found = []
    for (pairs, _), pair_sums, word_sums in held:
        found += [finished(*pair_sums), finished_words(np.unique(pairs[0]), *word_sums)]
    return [*found, finished_words(np.arange(n_words), *of_all)]
