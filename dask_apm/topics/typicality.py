"""Typicality: the part of the fitted documents of about its length that a document outscores.

The score is how likely its words are under the topics. A fitted document is scored as if it had
been left out, so that new documents of the same kind have typicalities spread evenly from 0 to 1.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_span
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep, task
from dask_apm.kernels.records import Array
from dask_apm.kernels.typicality import mean_log_chances
from dask_apm.storage.arrays import read_arrays, write_arrays
from dask_apm.topics.store import REFERENCE, TYPICALITY, StoredModel

#: One in twenty documents of the fitted kind lies below this.
ATYPICAL = 0.05
_SAMPLE = 20_000
# A document is set beside the nearest in size: a twentieth of the sample, or at least so many.
_PART, _LEAST_PEERS = 0.05, 100
_NEW = np.zeros((0, 0))


class _Holders(NamedTuple):
    by_word: Array  # and topic: the weights of the documents that hold it


class Reference(NamedTuple):
    """What a model keeps to judge documents by."""

    holders: Array
    sizes: Array  # in distinct words, of a sample of the fitted documents; rising
    scores: Array  # of the same

    @classmethod
    def of(cls, model: StoredModel) -> Self | None:
        """None for a model that was made from parameters, or by an earlier release."""
        return cls(*read_arrays(model.data / "words", *REFERENCE)) if model.has_reference else None

    def typicality(self, counts: sp.csr_array, positions: Array, own: Array = _NEW) -> Array:
        """`positions` are those of all the counted words in the model. An empty document has 0."""
        sizes, scores = _scored(counts, positions, self.holders, own)
        n_peers = min(max(int(_PART * self.sizes.size), _LEAST_PEERS), self.sizes.size)
        found = np.zeros(sizes.size)
        for size in np.unique(sizes[sizes > 0]):
            first, stop = np.searchsorted(self.sizes, [size, size + 1])
            if stop - first < n_peers:
                first = np.clip((first + stop - n_peers) // 2, 0, self.sizes.size - n_peers)
                stop = first + n_peers
            peers, rows = np.sort(self.scores[first:stop]), sizes == size
            places = peers.searchsorted(scores[rows]) + peers.searchsorted(scores[rows], "right")
            found[rows] = (places + 1) / (2 * peers.size + 2)
        return found


def typicality(counts: sp.csr_array, positions: Array, reference: Reference | None) -> Array:
    """Of new documents. It is NaN without a reference."""
    if reference is None:
        return np.full(counts.shape[0], np.nan)
    return reference.typicality(counts, positions)


def span_typicality(span: Span, positions: Array, reference: Reference | None) -> Array:
    return typicality(read_span(span, positions.size), positions, reference)


def _scored(
    counts: sp.csr_array, positions: Array, holders: Array, own: Array
) -> tuple[Array, Array]:
    """Sizes, and scores so rounded that a new document ties with fitted ones of the same words."""
    indptr, words = counts.indptr.astype(np.int64), positions[counts.indices].astype(np.int64)
    arrays = (np.require(array, float, ["C", "W"]) for array in (holders, own))
    return np.diff(indptr), mean_log_chances(indptr, words, *arrays).round(2)


def store_typicality(
    model: StoredModel, corpus: StoredCorpus, chosen: Array, copy: WorkingCopy, runner: Runner
) -> None:
    """At the end of a fit to the `chosen` words: the reference, and each document's typicality."""
    positions, spans = np.full(corpus.n_words, -1, np.int32), list(enumerate(corpus.tiles()))
    positions[chosen] = np.arange(chosen.size)
    holders = Sweep.of(count_holders, copy.tiles, model, copy).total()
    sample = Sweep.of(score_sample, spans, model, positions, holders, _SAMPLE / corpus.n_documents)
    reference = task(write_reference, model, holders, sample.gathered())
    runner.results(Sweep.of(write_typicality, spans, model, positions, reference))


def count_holders(tile: int, model: StoredModel, copy: WorkingCopy) -> _Holders:
    return _Holders((copy.counts(tile) > 0).T @ model.by_document("weights", tile))


def score_sample(
    item: tuple[int, Span], model: StoredModel, positions: Array, holders: _Holders, chance: float
) -> tuple[Array, Array]:
    tile, span = item
    counts, weights = read_span(span, positions.size), model.by_document("weights", tile)
    draws = np.random.default_rng(tile).random(len(weights))
    rows = np.flatnonzero((draws < chance) & (np.diff(counts.indptr) > 0))
    return _scored(counts[rows], positions, holders.by_word, weights[rows])


def write_reference(
    model: StoredModel, holders: _Holders, parts: list[tuple[Array, Array]]
) -> Reference:
    sizes, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((np.random.default_rng(0).random(sizes.size), sizes))
    reference = Reference(holders.by_word, sizes[order], scores[order])
    write_arrays(model.data / "words", dict(zip(REFERENCE, reference, strict=True)))
    return reference


def write_typicality(
    item: tuple[int, Span], model: StoredModel, positions: Array, reference: Reference
) -> None:
    tile, span = item
    counts, weights = read_span(span, positions.size), model.by_document("weights", tile)
    found = reference.typicality(counts, positions, weights)
    write_arrays(model.data / "documents" / tile, {TYPICALITY: found})
