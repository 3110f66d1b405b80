"""Each word's expected count given the rest of its document, in one form for every kind of model.

A fixed-length model is taken as a mixture whose documents are the parts, and whose rates are
scaled to add up to each part's length.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from dask_apm.engine import row_ranges, stop_if_cancelled
from dask_apm.formulas.pieces.component import Component, weighting
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.kernels.records import Array, Parameters, Tile, row_numbers
from dask_apm.kernels.rows import row_width
from dask_apm.kernels.weights import log_rates
from dask_apm.topics.inference import by_neighbor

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
