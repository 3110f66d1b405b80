"""The passes over the documents that compare the meetings of words with what the topics predict.

The prediction knows a document's topics and its number of distinct words, and no edge. Each word's
rates start as its shares, take a step of EM, and are scaled until its chances add up to the
documents that hold it. Near copies of an earlier document are left out.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.engine import Delayed, row_ranges, stop_if_cancelled, sum_task, task, tasks_over
from dask_apm.engine.sweeps import even_runs, flatten
from dask_apm.evidence.weighed import BATCH_CELLS, BATCH_DOCUMENTS, Weighed
from dask_apm.kernels import evidence as kernels
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array, Csr, as_csr

# Each topic lends this part of its rates to the others, so that no word is impossible in any.
_SMOOTHING = 0.01
_HALF_STEP_SIZE = 50  # distinct words in the mean document, which halve the step of EM
_NEWTON_STEPS, _LONGEST_STEP = 2, 10.0
_TINY = 1e-12

_PLACES = 32  # of a signature. Two documents are compared if a band of four of them agrees.
# Near copies share this part of their words' information, given their topics or given the whole
# corpus. The second is needed because a text that is copied very often becomes a topic, which then
# predicts all its words.
_SHARED = 0.6, 0.84

#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Weighed]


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
    share: Delayed, read: Delayed, runs: Sequence[range], size: int, n_processes: int
) -> Delayed:
    """The `Baseline` of `size` documents."""
    rates = task(first_rates, share)
    signed = tasks_over(sign_pieces, runs, read, rates, size)
    # Such a task holds every document's signature, so a process gets only one.
    bands = list(itertools.product(range(len(_SHARED)), range(_PLACES // 4)))
    shares = (bands[run.start : run.stop] for run in even_runs(len(bands), n_processes))
    sizes = task(flatten, *tasks_over(piece_sizes, signed))
    copies = task(join_copies, sizes, *tasks_over(find_copies, shares, *signed))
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
            kernels.add_credits(*_layout(counts), exposures, rates, held)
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


def sign_pieces(pieces: range, read: Read, rates: Array, n_documents: int) -> list[Array]:
    """For each piece, two signatures of each document. One too short to be told apart has zeros.

    Among so many pairs of documents, two short ones may well be alike by chance.
    """
    draws = np.random.default_rng(0).standard_exponential((rates.shape[1], _PLACES), np.float32)
    found, overall = [], rates.mean(axis=0, keepdims=True)
    for counts, weights, _ in map(read, pieces):
        layout, both = _layout(counts), []
        views = (weights, rates), (np.ones((len(weights), 1)), overall)
        for (parts, view_rates), shared in zip(views, _SHARED, strict=True):
            exposures = _exposures(parts, counts.sum(axis=1))
            signatures, information = kernels.sign_documents(*layout, exposures, view_rates, draws)
            both.append(signatures * (shared * information > 2 * np.log(n_documents))[:, None])
        found.append(np.array(both))
    return found


def find_copies(bands: list[tuple[int, int]], *signed: list[Array]) -> Array:
    """A bit for each document, which is set if one of these `bands` shows it to be a near copy.

    A band says which of the two signatures is meant, and which four bytes of it.
    """
    found = []
    for view, in_view in itertools.groupby(bands, key=lambda band: band[0]):
        signatures = np.concatenate([piece[view] for run in signed for piece in run])
        found += [_copies_in_band(signatures, number, _SHARED[view]) for _, number in in_view]
    return np.bitwise_or.reduce(np.array(found))


def _copies_in_band(signatures: Array, number: int, shared: float) -> Array:
    """Each document is compared with the first that has the same four bytes in that band."""
    rows = np.flatnonzero(signatures.view(np.uint64).any(axis=1))
    buckets, _ = pd.factorize(signatures.view(np.uint32)[rows, number])
    is_first = np.diff(np.maximum.accumulate(buckets), prepend=-1) > 0  # They are numbered in turn.
    later, firsts = rows[~is_first], rows[is_first][buckets[~is_first]]
    n_alike = np.count_nonzero(signatures[later] == signatures[firsts], axis=1)
    is_copy = np.zeros(len(signatures), bool)
    is_copy[later] = n_alike / _PLACES >= shared
    return np.packbits(is_copy)


def piece_sizes(signed: list[Array]) -> list[int]:
    return [piece.shape[1] for piece in signed]


def join_copies(sizes: list[int], *found: Array) -> list[Array]:
    """For each piece, whether each document is a near copy of an earlier one."""
    is_copy = np.unpackbits(np.bitwise_or.reduce(found), count=sum(sizes)).astype(bool)
    return np.split(is_copy, np.cumsum(sizes)[:-1])


def _layout(counts: sp.csr_array) -> tuple[Array, Array]:
    """Where each document starts, and its words, in the one type that the kernels are built for."""
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int64)


def _holds(counts: sp.csr_array) -> Array:
    return kernels.presence_bits(*_layout(counts), counts.shape[1])


def _exposures(weights: Array, sizes: Array) -> Csr:
    return as_csr(sp.csr_array(weights * sizes[:, None]), np.float32)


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
        yield batch, _exposures(batch.weights, sizes[rows])
