"""The passes over the documents that compare the meetings of words with what the topics predict.

The prediction knows a document's topics and its number of distinct words, and no edge. Each word's
rates start as its shares, take a step of EM, and are scaled until its chances add up to the
documents that hold it. Near copies of an earlier document are left out.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, row_ranges, stop_if_cancelled, sum_task, task, tasks_over
from dask_apm.evidence.weighed import BATCH_CELLS, BATCH_DOCUMENTS, Weighed
from dask_apm.kernels import evidence as kernels
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array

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
    held: Array  # Σ e/c over those that hold a word, by word and topic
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


class _Support(NamedTuple):
    """By pair, over all documents, copies too."""

    weights: Array


class Baseline(NamedTuple):
    """What the topics predict, and for which documents."""

    rates: Array  # by word and topic
    margins: Margins
    copies: list[Array]  # by piece: whether each document is a near copy


class Residuals(NamedTuple):
    """The sums for some pairs of words, in one topic or in all."""

    pairs: sp.coo_array
    sums: PairSums
    support: Array


def baseline_task(share: Delayed, read: Delayed, runs: Sequence[range], size: int) -> Delayed:
    """The `Baseline` of `size` documents."""
    rates = task(first_rates, share)
    copies = task(find_copies, *tasks_over(sign_pieces, runs, read, rates, size))
    credits = sum_task(tasks_over(sum_credits, runs, read, copies, rates))
    rates = task(sharpen_rates, rates, credits)
    for _ in range(_NEWTON_STEPS):
        margins = sum_task(tasks_over(sum_margins, runs, read, copies, rates))
        rates = task(scale_rates, rates, margins)
    return task(Baseline, rates, margins, copies)


def residuals_task(
    baseline: Delayed, pairs: Delayed, read: Delayed, runs: Sequence[range], topic: int | None
) -> Delayed:
    """The `Residuals` of `pairs`. No cluster lies in two `runs`."""
    words = task(pair_words, pairs)
    sums = sum_task(tasks_over(sum_products, runs, read, baseline, topic, words))
    support = sum_task(tasks_over(sum_support, runs, read, topic, words))
    return task(Residuals, pairs, sums, task(getattr, support, "weights"))


def pair_words(pairs: sp.coo_array) -> Array:
    return np.column_stack(pairs.coords).astype(np.uint32)


def first_rates(share: Array) -> Array:
    return np.array((share + _SMOOTHING * share.mean(axis=0)).T, np.float32, order="C")


def sum_credits(pieces: range, read: Read, copies: list[Array], rates: Array) -> _Credits:
    n_documents, held, total = 0, np.zeros(rates.shape), np.zeros(rates.shape[1])
    for (counts, _, _), exposures in _batches(pieces, read, copies, None):
        kernels.add_credits(*_layout(counts), exposures, rates, held)
        total += exposures.sum(axis=1, dtype=float)
        n_documents += counts.shape[0]
    return _Credits(n_documents, held, total)


def sharpen_rates(rates: Array, credits: _Credits) -> Array:
    """Where documents blend topics, a topic's shares hold some of the others' words.

    Left so, they would predict too few meetings for all the words of a topic. But the weights of a
    short document follow its few words, which sharpens the shares already and shortens the step.
    """
    size = credits.exposures.sum() / (credits.n_documents or 1)
    factors = credits.held / (credits.exposures + _TINY)
    return np.array(rates * factors ** (size / (size + _HALF_STEP_SIZE)), np.float32)


def sum_margins(pieces: range, read: Read, copies: list[Array], rates: Array) -> Margins:
    (n_words, n_topics), n_documents, n_pairs = rates.shape, 0, 0.0
    by_word, by_topic = np.zeros((3, n_words)), np.zeros((2, n_topics))
    gram = np.zeros((n_topics, n_topics))
    for (counts, weights, _), exposures in _batches(pieces, read, copies, None):
        kernels.add_chances(exposures, rates, by_word[1], by_word[2])
        by_word[0] += np.bincount(counts.indices, minlength=n_words)
        by_topic += weights.sum(axis=0), np.square(weights).sum(axis=0)
        gram += np.einsum("ai,bi->ab", exposures, exposures)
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
    return rates * np.exp(np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP), dtype=np.float32)[:, None]


def sum_products(
    pieces: range, read: Read, baseline: Baseline, topic: int | None, pairs: Array
) -> PairSums:
    """With a `topic`, over the documents in which it has the most weight."""
    (rates, _, copies), cluster = baseline, -1
    sums, latest = np.zeros((len(pairs), len(PairSums._fields))), np.zeros((len(pairs), 3))
    for (counts, _, clusters), exposures in _batches(pieces, read, copies, topic):
        holds, size = _holds(counts), counts.shape[0]
        starts = np.arange(size + 1)
        if clusters is not None:
            starts, cluster = np.flatnonzero(np.diff(clusters, prepend=cluster)), clusters[-1]
        residuals = kernels.presence_residuals(holds, exposures, rates)
        kernels.add_products(holds, residuals, np.array([0, *starts, size]), pairs, sums, latest)
    # An empty batch ends the last cluster.
    nothing = np.empty((len(rates), 0), np.uint64), np.empty((len(rates), 0), np.float32)
    kernels.add_products(*nothing, np.zeros(3, np.int64), pairs, sums, latest)
    return PairSums(*sums.T)


def sum_support(pieces: range, read: Read, topic: int | None, pairs: Array) -> _Support:
    """Without a `topic`, each document counts in full."""
    support = np.zeros(len(pairs))
    for counts, weights, _ in map(read, pieces if support.size else ()):
        stop_if_cancelled()
        row_weights = np.ones(len(weights)) if topic is None else weights[:, topic].astype(float)
        rows = np.flatnonzero(row_weights)
        kernels.add_support(_holds(counts[rows]), row_weights[rows], pairs, support)
    return _Support(support)


def sign_pieces(pieces: range, read: Read, rates: Array, n_documents: int) -> list[Array]:
    """For each piece, two signatures of each document. One too short to be told apart has zeros.

    Among so many pairs of documents, two short ones may well be alike by chance.
    """
    draws = np.random.default_rng(0).standard_exponential((len(rates), _PLACES), np.float32)
    found, overall = [], rates.mean(axis=1, keepdims=True)
    for counts, weights, _ in map(read, pieces):
        layout, both = _layout(counts), []
        views = (weights.T, rates), (np.ones((1, len(weights))), overall)
        for (parts, view_rates), shared in zip(views, _SHARED, strict=True):
            exposures = np.array(parts * counts.sum(axis=1), np.float32, order="C")
            signatures, information = kernels.sign_documents(*layout, exposures, view_rates, draws)
            both.append(signatures * (shared * information > 2 * np.log(n_documents))[:, None])
        found.append(np.array(both))
    return found


def find_copies(*signed: list[Array]) -> list[Array]:
    """For each piece, whether each document is a near copy of an earlier one."""
    pieces = [piece for run in signed for piece in run]
    ends = np.cumsum([piece.shape[1] for piece in pieces])
    is_copy = np.zeros(ends[-1], bool)
    for view, shared in enumerate(_SHARED):
        signatures = np.concatenate([piece[view] for piece in pieces])
        rows = np.flatnonzero(signatures.any(axis=1))
        for band in signatures.view(np.uint32).T:
            _, firsts, buckets = np.unique(band[rows], return_index=True, return_inverse=True)
            firsts = rows[firsts[buckets]]
            later, firsts = rows[firsts != rows], firsts[firsts != rows]
            is_copy[later] |= (signatures[later] == signatures[firsts]).mean(axis=1) >= shared
    return np.split(is_copy, ends[:-1])


def _layout(counts: sp.csr_array) -> tuple[Array, Array]:
    """Where each document starts, and its words, in the one type that the kernels are built for."""
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int64)


def _holds(counts: sp.csr_array) -> Array:
    return kernels.presence_bits(*_layout(counts), counts.shape[1])


def _batches(
    pieces: range, read: Read, copies: list[Array], topic: int | None
) -> Iterator[tuple[Weighed, Array]]:
    """The documents that have words and are no copies, with their exposures D·w by topic."""
    for piece in pieces:
        counts, weights, clusters = read(piece)
        sizes = np.diff(counts.indptr)
        in_topic = topic is None or weights.argmax(axis=1) == topic
        counted = np.flatnonzero((sizes > 0) & ~copies[piece] & in_topic)
        step = min(BATCH_DOCUMENTS, 64 * max(1, BATCH_CELLS // 64 // counts.shape[1]))
        for part in row_ranges(counted.size, step):
            stop_if_cancelled()
            rows = counted[part.start : part.stop]
            batch = Weighed(
                counts[rows], weights[rows], None if clusters is None else clusters[rows]
            )
            yield batch, np.array(batch.weights.T * sizes[rows], np.float32, order="C")
