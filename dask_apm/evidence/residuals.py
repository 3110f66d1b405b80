"""The passes over the documents that compare the meetings of words with what the topics predict.

The prediction knows a document's topics and its number of distinct words, and no edge. Each word's
rates start as its shares, take a step of EM, and are scaled until its chances add up to the
documents that hold it. Near copies of an earlier document are left out.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, row_ranges, stop_if_cancelled, sum_task, task, tasks_over
from dask_apm.engine.memory import Resources
from dask_apm.evidence.copies import copies_task
from dask_apm.evidence.weighed import (
    BATCH_CELLS,
    BATCH_DOCUMENTS,
    Pieces,
    Read,
    Weighed,
    exposures_of,
    layout_of,
)
from dask_apm.kernels import evidence as kernels
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array, Csr

# Each topic lends this part of its rates to the others, so that no word is impossible in any.
_SMOOTHING = 0.01
_HALF_STEP_SIZE = 50  # distinct words in the mean document, which halve the step of EM
_NEWTON_STEPS, _LONGEST_STEP = 2, 10.0
_TINY = 1e-12


class _Credits(NamedTuple):
    """The sums for a step of EM, over documents with the exposures e and the chances c."""

    n_documents: int
    held: Array  # Σ e/c over those that hold a word, by topic and word
    exposures: Array  # Σ e, by topic


class Margins(NamedTuple):
    """Sums over the documents that count, which have D distinct words and the weights w."""

    n_documents: int
    holders: Array  # by word
    chances: Array  # Σ c, by word
    slopes: Array  # of those, in the log of the word's rates
    n_pairs: float  # Σ D·(D − 1)
    sizes: Array  # Σ w, by topic
    squares: Array  # Σ w²
    gram: Array  # Σ D²·w·wᵀ


class _PairTotals(NamedTuple):
    """By pair, for one topic's pairs after another's."""

    sums: Array  # with the `PairSums` in its columns
    support: Array  # over all documents, copies too


class Baseline(NamedTuple):
    """What the topics predict, and for which documents."""

    rates: Array  # by topic and word
    margins: Margins
    copies: list[Array]  # by piece: whether each document is a near copy


class Residuals(NamedTuple):
    """The sums for some pairs of words, in one topic or in all."""

    pairs: sp.coo_array
    sums: PairSums
    support: Array


def baseline_task(
    share: Delayed, documents: Pieces, read: Delayed, resources: Resources
) -> Delayed:
    """The `Baseline` of the `documents`, which `read` reads."""
    rates, runs = task(first_rates, share), documents.runs
    copies = copies_task(documents, read, rates, resources)
    credits = sum_task(tasks_over(sum_credits, runs, read, copies, rates))
    rates = task(sharpen_rates, rates, credits)
    for _ in range(_NEWTON_STEPS):
        margins = sum_task(tasks_over(sum_margins, runs, read, copies, rates))
        rates = task(scale_rates, rates, margins)
    return task(Baseline, rates, margins, copies)


def residuals_task(
    baseline: Delayed,
    pairs: Delayed,
    read: Delayed,
    runs: Sequence[range],
    topics: Sequence[int | None],
) -> Delayed:
    """The `Residuals` of each of these `topics`, which share one reading of the documents.

    `pairs` has those of each, and None stands for all topics. No cluster lies in two `runs`.
    """
    words = task(pair_words, pairs)
    totals = sum_task(tasks_over(sum_pairs, runs, read, baseline, topics, words))
    return task(split_totals, pairs, totals)


def pair_words(pairs: list[sp.coo_array]) -> list[Array]:
    return [np.column_stack(linked.coords).astype(np.uint32) for linked in pairs]


def split_totals(pairs: list[sp.coo_array], totals: _PairTotals) -> list[Residuals]:
    parts = _topic_views([linked.nnz for linked in pairs], *totals)
    return [
        Residuals(linked, PairSums(*sums.T.copy()), support)
        for linked, (sums, support) in zip(pairs, parts, strict=True)
    ]


def _topic_views(sizes: list[int], *by_pair: Array) -> list[tuple[Array, ...]]:
    """Views of each topic's part of the arrays."""
    return list(zip(*(np.split(array, np.cumsum(sizes)[:-1]) for array in by_pair), strict=True))


def first_rates(share: Array) -> Array:
    return np.array((share + _SMOOTHING * share.mean(axis=0)), np.float32, order="C")


def sum_credits(pieces: range, read: Read, copies: list[Array], rates: Array) -> _Credits:
    n_documents, held, total = 0, np.zeros(rates.shape), np.zeros(len(rates))
    for piece in pieces:
        for (counts, _, _), exposures in _batches(read(piece), ~copies[piece]):
            kernels.add_credits(*layout_of(counts), exposures, rates, held)
            total += np.bincount(exposures.columns, exposures.values, total.size)
            n_documents += counts.shape[0]
    return _Credits(n_documents, held, total)


def sharpen_rates(rates: Array, credits: _Credits) -> Array:
    """Where documents blend topics, a topic's shares hold some of the others' words.

    Left so, they would predict too few meetings for all the words of a topic. But the weights of a
    short document follow its few words, which sharpens the shares already and shortens the step.
    """
    size = credits.exposures.sum() / (credits.n_documents or 1)
    factors = credits.held / (credits.exposures[:, None] + _TINY)
    return np.array(rates * factors ** (size / (size + _HALF_STEP_SIZE)), np.float32)


def sum_margins(pieces: range, read: Read, copies: list[Array], rates: Array) -> Margins:
    (n_topics, n_words), n_documents, n_pairs = rates.shape, 0, 0.0
    by_word, by_topic = np.zeros((3, n_words)), np.zeros((2, n_topics))
    gram = np.zeros((n_topics, n_topics))
    for piece in pieces:
        for (counts, weights, _), exposures in _batches(read(piece), ~copies[piece]):
            by_word[0] += np.bincount(counts.indices, minlength=n_words)
            by_word[1:] += kernels.chance_sums(exposures, rates)
            by_topic += weights.sum(axis=0), np.square(weights).sum(axis=0)
            matrix = sp.csr_array(exposures[::-1], weights.shape, float)
            gram += (matrix.T @ matrix).toarray()
            sizes = np.diff(counts.indptr).astype(float)
            n_documents, n_pairs = n_documents + sizes.size, n_pairs + np.sum(sizes * (sizes - 1))
    return Margins(n_documents, *by_word, n_pairs, *by_topic, gram)  # type: ignore[call-arg]


def scale_rates(rates: Array, margins: Margins) -> Array:
    """A Newton step on log(−log(1 − the mean chance)), which is nearly straight in log-rates."""
    n = margins.n_documents + 0.5  # Even a word of every document keeps a finite rate.
    wanted, found = (
        -np.log1p(-np.clip(sums, _TINY, n - 0.25) / n)
        for sums in (margins.holders, margins.chances)
    )
    slopes = margins.slopes / np.maximum(n - margins.chances, 0.25) / found
    steps = np.log(wanted / found) / np.clip(slopes, 0.25, 1)
    return rates * np.exp(np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP), dtype=np.float32)


def sum_pairs(
    pieces: range, read: Read, baseline: Baseline, topics: Sequence[int | None], pairs: list[Array]
) -> _PairTotals:
    """A topic's sums are over the documents in which it has the most weight, and its support goes
    by its weights. For None, each document counts in full.
    """
    (rates, _, copies), sizes = baseline, list(map(len, pairs))
    totals = _PairTotals(np.zeros((sum(sizes), len(PairSums._fields))), np.zeros(sum(sizes)))
    parts = _topic_views(sizes, *totals, np.zeros((sum(sizes), 3)))
    last_clusters = [-1] * len(topics)
    for piece in pieces:
        documents = read(piece)
        leading = documents.weights.argmax(axis=1)
        for at, (topic, (sums, support, latest)) in enumerate(zip(topics, parts, strict=True)):
            _add_support(documents, topic, pairs[at], support)
            counted = ~copies[piece] & (topic is None or leading == topic)
            for (counts, _, clusters), exposures in _batches(documents, counted):
                holds, size = _holds(counts), counts.shape[0]
                starts = np.arange(size + 1)
                if clusters is not None:
                    starts = np.flatnonzero(np.diff(clusters, prepend=last_clusters[at]))
                    last_clusters[at] = clusters[-1]
                residuals = kernels.presence_residuals(holds, exposures, rates)
                bounds = np.array([0, *starts, size])
                kernels.add_products(holds, residuals, bounds, pairs[at], sums, latest)
    # An empty batch ends the last cluster.
    nothing = np.empty((rates.shape[1], 0), np.uint64), np.empty((rates.shape[1], 0), np.float32)
    for words, (sums, _, latest) in zip(pairs, parts, strict=True):
        kernels.add_products(*nothing, np.zeros(3, np.int64), words, sums, latest)
    return totals


def _add_support(documents: Weighed, topic: int | None, pairs: Array, support: Array) -> None:
    counts, weights, _ = documents
    row_weights = np.ones(len(weights)) if topic is None else weights[:, topic].astype(float)
    rows = np.flatnonzero(row_weights)
    kernels.add_support(_holds(counts[rows]), row_weights[rows], pairs, support)


def _holds(counts: sp.csr_array) -> Array:
    return kernels.presence_bits(*layout_of(counts), counts.shape[1])


def _batches(documents: Weighed, is_counted: Array) -> Iterator[tuple[Weighed, Csr]]:
    """Those of the counted documents that have words, with their exposures D·w."""
    counts, weights, clusters = documents
    sizes = np.diff(counts.indptr)
    counted = np.flatnonzero((sizes > 0) & is_counted)
    step = min(BATCH_DOCUMENTS, 64 * max(1, BATCH_CELLS // 64 // counts.shape[1]))
    for part in row_ranges(counted.size, step):
        stop_if_cancelled()
        rows = counted[part.start : part.stop]
        batch = Weighed(counts[rows], weights[rows], None if clusters is None else clusters[rows])
        yield batch, exposures_of(batch.weights, sizes[rows])
