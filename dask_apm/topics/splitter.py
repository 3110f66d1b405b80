"""Scoring documents under a fixed-length model, by assigning them or splitting them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from dask_apm.corpus_store.segments import Span, read_words
from dask_apm.formulas.pieces.component import Component, longest_length
from dask_apm.kernels import splits
from dask_apm.kernels.records import Array, Csr, Topics, as_csr
from dask_apm.kernels.vectors import EXP_LIMIT
from dask_apm.options import is_mixture

# The most cells of dense log-rates at a time.
_BATCH_CELLS = 1 << 20


class Split(NamedTuple):
    parts: sp.csr_array  # by document, and topic·p + word
    log_likelihood: Array
    gain: Array  # over the start


@dataclass(frozen=True)
class Splitter:
    kind: str
    nodes: Array
    edges: Csr
    reach: Array
    normalisers: Sequence[Callable[[Array], Array]]  # a_L, by topic
    positions: Array  # for each word of the corpus, its place in the model, or -1

    def counts(self, span: Span) -> sp.csr_array:
        return read_words(span, self.positions, self.nodes.shape[1])

    def whole_likelihoods(self, counts: sp.csr_array) -> Array:
        return splits.whole_likelihoods(as_csr(counts, np.int64), self._topics(counts))

    def split(self, counts: sp.csr_array, start: sp.csr_array | None = None) -> Split:
        """Improve the parts `start`. Without them a document starts in its likeliest topic."""
        return self._split(counts, start, self._topics(counts))

    def _split(self, counts: sp.csr_array, start: sp.csr_array | None, topics: Topics) -> Split:
        counts.sort_indices()
        if is_mixture(self.kind):
            return self._assign(counts, start, topics)
        if start is None:
            start = self._assign(counts, None, topics).parts
        parts, before, after = splits.improve_splits(
            as_csr(counts, np.int64), as_csr(start, np.int64), topics
        )
        matrix = sp.csr_array((parts.values, parts.columns, parts.indptr), start.shape)
        return Split(matrix, after, after - before)

    def infer(self, counts: sp.csr_array) -> Array:
        return part_weights(self.split(counts).parts, len(self.nodes))

    def log_rates(self, counts: sp.csr_array) -> Array:
        topics = self._topics(counts)
        parts = as_csr(self._split(counts, None, topics).parts, np.int64)
        chances = splits.next_word_chances(parts, topics)
        return np.log(np.maximum(chances, np.exp(-EXP_LIMIT), out=chances), out=chances)

    def pseudo_likelihoods(self, counts: sp.csr_array) -> Array:
        """Each count as Poisson, with L times the chance of its word as the mean."""
        step = max(1, _BATCH_CELLS // counts.shape[1])
        batches = (counts[first : first + step] for first in range(0, counts.shape[0], step))
        linear = np.concatenate([(part * self.log_rates(part)).sum(axis=1) for part in batches])
        lengths = counts.sum(axis=1)
        return linear + lengths * (np.log(np.maximum(lengths, 1)) - 1) - log_factorials(counts)

    def _assign(self, counts: sp.csr_array, start: sp.csr_array | None, topics: Topics) -> Split:
        scores = splits.whole_likelihoods(as_csr(counts, np.int64), topics)
        rows = np.arange(counts.shape[0])
        best = old = scores.argmax(axis=1)
        if start is not None:
            old = part_lengths(start, len(self.nodes)).argmax(axis=1)
            best = np.where(scores[rows, best] > scores[rows, old], best, old)
        parts = whole_parts(counts, best, len(self.nodes))
        return Split(parts, scores[rows, best], scores[rows, best] - scores[rows, old])

    def _topics(self, counts: sp.csr_array) -> Topics:
        lengths = np.arange(longest_length(counts) + 1)
        normalisers = np.empty((len(self.nodes), lengths.size))
        for row, normaliser in zip(normalisers, self.normalisers, strict=True):
            row[:] = normaliser(lengths)
        return Topics(self.nodes, self.edges, self.reach, normalisers, gammaln(lengths + 1))


def splitter_of(kind: str, positions: Array | None, *components: Component) -> Splitter:
    """With the approximate normalisers. Without `positions`, for counts in the model's words."""
    nodes = np.array([component.log_chances for component in components])
    edges = sp.vstack([component.edges for component in components], format="csr")
    return Splitter(
        kind,
        nodes,
        as_csr(edges, float),
        np.array([component.reach for component in components]),
        [component.approximation for component in components],
        np.arange(nodes.shape[1]) if positions is None else positions,
    )


def whole_parts(counts: sp.csr_array, topics: Array, n_topics: int) -> sp.csr_array:
    """The parts of documents that each lie in one topic."""
    n_documents, n_words = counts.shape
    columns = counts.indices + np.repeat(topics, np.diff(counts.indptr)) * n_words
    return sp.csr_array((counts.data, columns, counts.indptr), (n_documents, n_topics * n_words))


def part_lengths(parts: sp.csr_array, n_topics: int) -> Array:
    topics = parts.indices // (parts.shape[1] // n_topics)
    return sp.csr_array((parts.data, topics, parts.indptr), (parts.shape[0], n_topics)).toarray()


def whole_documents(parts: sp.csr_array, n_words: int) -> sp.csr_array:
    """The documents that `parts` add up to."""
    layout = parts.data, parts.indices % n_words, parts.indptr
    counts = sp.csr_array(layout, (parts.shape[0], n_words), copy=True)
    counts.sum_duplicates()
    return counts


def part_weights(parts: sp.csr_array, n_topics: int) -> Array:
    """Each topic's part of a document's length; uniform for an empty document."""
    lengths = part_lengths(parts, n_topics)
    lengths += ~lengths.any(axis=1, keepdims=True)
    return lengths / lengths.sum(axis=1, keepdims=True)


def log_factorials(counts: sp.csr_array) -> Array:
    """Σ_s log x_s!, by document."""
    terms = sp.csr_array((gammaln(counts.data + 1), counts.indices, counts.indptr), counts.shape)
    return terms.sum(axis=1)
