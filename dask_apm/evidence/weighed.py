"""A temporary copy of a corpus as a model sees it: weighed, and with each cluster in one place.

Every later pass then reads small pieces, and infers no weights again.

A fixed-length model is taken as a mixture whose documents are the parts, and whose rates are
scaled to add up to each part's length.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from dask_apm.corpus_store.clusters import whole_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import read_segment, span_length, write_counts
from dask_apm.engine import Runner, row_ranges, stop_if_cancelled, tasks_over
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.formulas.pieces.component import Component, weighting
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.kernels.records import Array, Parameters, Tile, row_numbers
from dask_apm.kernels.weights import log_rates, row_width
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.topics import inference
from dask_apm.topics.inference import by_neighbor
from dask_apm.topics.recognition import Carried, is_same_store
from dask_apm.topics.splitter import Splitter, part_weights, whole_documents
from dask_apm.topics.store import StoredModel

_BATCH_CELLS = 2 << 20  # of dense log-rates
_BATCH_DOCUMENTS = 512
_STRIP = 32  # documents, which the kernels sum at once
# A document speaks for the topics that have at least this part of its largest weight.
_PROMINENT = 0.5


class Documents(NamedTuple):
    """Those of one cluster stand together."""

    tile: Tile
    weights: Array  # by document and topic
    rows: Array  # where each stood among the documents that were read, some of which are left out
    clusters: Array | None = None

    @classmethod
    def whole(cls, tile: Tile, weights: Array) -> Self:
        everything = cls(tile, weights, np.arange(len(weights)))
        return everything.take(np.flatnonzero(np.diff(tile.indptr)))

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

    def matrix(self, values: Array, n_words: int) -> sp.csr_array:
        """By document and word, with `values` in the place of the counts."""
        return sp.csr_array((values, self.tile.words, self.tile.indptr), (self.rows.size, n_words))

    def take(self, chosen: Array) -> Self:
        if np.array_equal(chosen, np.arange(self.rows.size)):
            return self
        tile = self.tile
        starts = tile.indptr[chosen].astype(np.int64)
        sizes = tile.indptr[chosen + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(starts - indptr[:-1], sizes) + np.arange(indptr[-1])
        words, counts, predictors = (values[entries] for values in tile[1:4])
        taken = Tile(indptr.astype(np.uint32), words, counts, predictors, tile.offsets[chosen])
        clusters = None if self.clusters is None else self.clusters[chosen]
        return type(self)(taken, self.weights[chosen], self.rows[chosen], clusters)

    def prominent_weights(self) -> Array:
        """Small weights add little to a test, and would let one topic's edges show in all."""
        least = _PROMINENT * self.weights.max(axis=1, keepdims=True)
        return np.where(self.weights >= least, self.weights, 0.0)


class Conditionals(NamedTuple):
    parameters: Parameters
    is_fixed_length: bool = False

    @classmethod
    def of_components(cls, *components: Component) -> Self:
        nodes = np.array([own.log_chances for own in components])
        nothing = sp.csr_array(components[0].edges.shape)
        return cls(by_neighbor(nodes, [2 * own.edges for own in components], nothing), True)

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

    def batches(self, documents: Documents) -> Iterator[tuple[Documents, Array]]:
        """A few documents at a time, with their log-rates by document and word."""
        step = min(_BATCH_DOCUMENTS, max(1, _BATCH_CELLS // self.n_words))
        step -= step % _STRIP if step > _STRIP else 0
        for rows in row_ranges(documents.rows.size, step):
            stop_if_cancelled()
            batch = documents.take(np.arange(rows.start, rows.stop))
            rates = log_rates(batch.tile, self.parameters, batch.weights)
            if self.is_fixed_length:
                rates += (batch.tile.offsets - logsumexp(rates, axis=1))[:, None]
            yield batch, rates


class Weighed(NamedTuple):
    """Documents in a model's words. Those of one cluster stand together."""

    counts: sp.csr_array
    weights: Array  # by document and topic
    clusters: Array | None = None


#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Weighed]


def csr_layout(counts: sp.csr_array) -> tuple[Array, Array]:
    """Where each document starts, and its words, in the one type that the kernels are built for."""
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int64)


class WeighedCopy(NamedTuple):
    location: Location
    model: StoredModel
    is_clustered: bool

    def weighed(self, piece: int) -> Weighed:
        n_topics, n_words = len(self.model.topics), self.model.manifest["n_words"]
        place = self.location / piece
        clusters = self.labels(piece, "cluster") if self.is_clustered else None
        if not self.model.is_fixed_length:
            return Weighed(read_segment(place, n_words), read_array(place / "weights"), clusters)
        parts = read_segment(place, n_topics * n_words)
        return Weighed(whole_documents(parts, n_words), part_weights(parts, n_topics), clusters)

    def documents(self, piece: int) -> Documents:
        """As the model's conditionals see them."""
        manifest, place = self.model.manifest, self.location / piece
        if self.model.is_fixed_length:
            reach = np.array(
                [own["length_scale"] * own["mean_length"] or 1.0 for own in manifest["topics"]]
            )
            found = Documents.of_parts(read_segment(place, reach.size * manifest["n_words"]), reach)
        else:
            counts = read_segment(place, manifest["n_words"])
            tile = self.model.formula.tile(counts, manifest["corpus_mean_length"])
            found = Documents.whole(tile, read_array(place / "weights"))
        if self.is_clustered:
            found = found._replace(clusters=self.labels(piece, "cluster")[found.rows])
        return found

    def labels(self, piece: int, name: str) -> Array:
        return read_array(self.location / piece / name)


@contextlib.contextmanager
def weighed_copy(
    model: StoredModel,
    corpus: StoredCorpus,
    clusters: Array | None,
    runner: Runner,
    work_dir: Location | None,
    **labels: Array,
) -> Iterator[tuple[WeighedCopy, list[range]]]:
    """The copy, and its runs of pieces. The `clusters` and `labels` have a number for each row."""
    require_shared(model.data, runner)
    scorer, known = inference.scorer_for(model, corpus), np.full(corpus.n_documents, -1)
    if is_same_store(model, corpus) and not model.is_fixed_length:
        rows = inference.recognise(model, corpus, runner).rows[: known.size]
        known[: len(rows)] = rows
    labels["cluster"] = np.arange(known.size) if clusters is None else clusters
    pieces, runs = _pieces(labels["cluster"], max(1, span_length(corpus.tiles()[0])))
    items = [
        (number, (corpus.span_of(rows), known[rows]), {k: v[rows] for k, v in labels.items()})
        for number, rows in enumerate(pieces)
    ]
    place = temporary_place(runner, work_dir, corpus.version.root)
    try:
        copy = WeighedCopy(place, model, clusters is not None)
        runner.compute(tasks_over(copy_piece, items, copy, scorer))
        yield copy, runs
    finally:
        place.remove()


def _pieces(clusters: Array, size: int) -> tuple[list[Array], list[range]]:
    """The rows of each piece, and runs of pieces that hold whole clusters."""
    pieces, runs = list[Array](), []
    for own in whole_clusters(clusters, size):
        first = len(pieces)
        pieces += [np.sort(own[part.start : part.stop]) for part in row_ranges(own.size, size)]
        runs.append(range(first, len(pieces)))
    return pieces, runs


def joined(runs: Sequence[range], groups: Sequence[range]) -> list[range]:
    """One run for each group of consecutive `runs`."""
    return [range(runs[own[0]].start, runs[own[-1]].stop) for own in groups]


def copy_piece(
    item: tuple[int, Carried, dict[str, Array]], copy: WeighedCopy, scorer: inference.AnyScorer
) -> None:
    number, carried, labels = item
    counts, order = scorer.counts(carried[0]), np.argsort(labels["cluster"], kind="stable")
    if isinstance(scorer, Splitter):
        counts = scorer.split(counts).parts
    else:
        labels = labels | {"weights": inference.carry_weights(carried, copy.model, scorer)}
    write_counts(copy.location / number, counts[order], **{k: v[order] for k, v in labels.items()})


def load_conditionals(model: StoredModel) -> Conditionals:
    if model.is_fixed_length:
        return Conditionals.of_components(*model.components())
    return Conditionals(inference.load_parameters(model))
