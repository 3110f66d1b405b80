"""How well a model predicts a word from the rest of its document: masked, or as a count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy.special import digamma

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Numbered, Span
from dask_apm.engine import Runner, stop_if_cancelled, tasks_over
from dask_apm.engine.rows import uniform_by_row
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import EXP_LIMIT
from dask_apm.topics.inference import AnyScorer, unknown_words
from dask_apm.topics.selection import scorer_task, word_positions

# By default a small corpus gives several words from each document, to reach this many.
_PREDICTIONS = 20_000
_TASK_PREDICTIONS = 4096
_BATCH_CELLS = 1 << 20


class Scores(NamedTuple):
    """For each document with at least two distinct words, the means over its masked words."""

    recall: Array
    reciprocal_rank: Array
    surprisal: Array  # −log of the masked word's chance
    n_masks: Array


class _Totals(NamedTuple):
    recall: float
    reciprocal_rank: float
    surprisal: float
    n_predictions: int
    n_documents: int


def word_prediction(
    dataset: xr.Dataset,
    corpus: StoredCorpus,
    top: int,
    n_masks: int | None,
    seed: int,
    runner: Runner,
) -> xr.Dataset:
    n_masks = n_masks or default_masks(corpus.n_documents)
    positions = word_positions(dataset, corpus)
    items = corpus.numbered(max(1, _TASK_PREDICTIONS // n_masks))
    scorer = scorer_task(dataset, positions)
    totals: _Totals = runner.sum(tasks_over(predict_words, items, scorer, top, n_masks, seed))
    if not (n := totals.n_documents):
        raise InputError("no document has two of the model's words, one to mask and one to go by")
    return xr.Dataset(
        {
            "recall": totals.recall / n,
            "mrr": totals.reciprocal_rank / n,
            "masked_perplexity": perplexity(totals.surprisal / n),
            "n_documents": n,
            "n_predictions": totals.n_predictions,
        },
        attrs={"top": top, **unknown_words(corpus, positions)},
    )


def perplexity(mean_surprisal: float) -> float:
    """Capped at e³⁰⁰, as a rate is, because JSON has no infinity."""
    return float(np.exp(min(mean_surprisal, EXP_LIMIT)))


def default_masks(n_documents: int) -> int:
    return -(-_PREDICTIONS // n_documents)


def predict_words(item: Numbered, scorer: AnyScorer, top: int, n_masks: int, seed: int) -> _Totals:
    span, rows = item
    draws = uniform_by_row(rows, 1, seed)[:, 0]
    scores = score_masks(scorer.counts(span), scorer.log_rates, draws, n_masks, top)
    return _Totals._make([*map(np.sum, scores), scores.recall.size])


def score_masks(
    counts: sp.csr_array,
    log_rates: Callable[[sp.csr_array], Array],
    draws: Array,
    n_masks: int,
    top: int,
    sample: Array | None = None,
) -> Scores:
    """Mask up to `n_masks` words of each document in turn, for any model's `log_rates`.

    The words are evenly spaced from the document's uniform draw, so each has the same chance.
    With an even `sample` of the vocabulary, in rising order, `log_rates` gives those words alone.
    They are then masked and ranked for all, and the scores are estimates.
    """
    counts.sort_indices()
    sample = np.arange(counts.shape[1]) if sample is None else sample
    maskable = np.flatnonzero(np.isin(counts.indices, sample))
    stride = counts.shape[1] / sample.size
    starts = np.searchsorted(maskable, counts.indptr)
    n_distinct, has_rest = np.diff(starts), np.diff(counts.indptr) > 1
    sizes = np.where(has_rest, np.minimum(n_distinct, min(n_masks, sample.size)), 0)
    rows = np.repeat(np.arange(sizes.size), sizes)
    turns = np.arange(rows.size) - np.searchsorted(rows, rows)
    places = (turns * n_distinct[rows] + (draws * n_distinct).astype(int)[rows]) // sizes[rows]
    places = maskable[starts[rows] + places] - counts.indptr[rows]

    results, step = np.empty((3, rows.size)), max(1, _BATCH_CELLS // sample.size)
    for first in range(0, rows.size, step):
        stop_if_cancelled()
        batch = slice(first, first + step)
        rest = counts[rows[batch]]
        at = rest.indptr[:-1] + places[batch]
        masked = np.searchsorted(sample, rest.indices[at])
        rest.data[at] = 0
        rest.eliminate_zeros()
        results[:, batch] = _rank(log_rates(rest), rest[:, sample], masked, top / stride)
    results[2] += np.log(stride)
    scored = np.flatnonzero(sizes)
    means = (np.bincount(rows, values, sizes.size)[scored] / sizes[scored] for values in results)
    return Scores(next(means), next(means), next(means), sizes[scored])


def _rank(log_rates: Array, rest: sp.csr_array, masked: Array, top: float) -> tuple[Array, ...]:
    """Words that tie are taken in random order, and the expected scores are returned."""
    log_rates[rest.nonzero()] = -np.inf
    masked_rate = log_rates[np.arange(masked.size), masked]
    above = np.count_nonzero(log_rates > masked_rate[:, None], axis=1)
    tied = np.count_nonzero(log_rates == masked_rate[:, None], axis=1)
    highest = log_rates.max(axis=1)
    return (
        np.clip((min(top, rest.shape[1]) - above) / tied, 0, 1),
        (digamma(above + tied + 1) - digamma(above + 1)) / tied,
        np.log(np.exp(log_rates - highest[:, None]).sum(axis=1)) + highest - masked_rate,
    )


def pseudo_likelihood(dataset: xr.Dataset, corpus: StoredCorpus, runner: Runner) -> xr.Dataset:
    positions = word_positions(dataset, corpus)
    parts = runner.compute(tasks_over(score_span, corpus.tiles(), scorer_task(dataset, positions)))
    values, lengths = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not lengths.any():
        raise InputError("no document has any of the model's words")
    return xr.Dataset(
        {
            "per_document": values.mean(),
            "per_token": values.sum() / lengths.sum(),
            "log_likelihood": ("document", values),
            "length": ("document", lengths),
        },
        coords={"document": pd.RangeIndex(values.size)},
        attrs=unknown_words(corpus, positions),
    )


def score_span(span: Span, scorer: AnyScorer) -> tuple[Array, Array]:
    counts = scorer.counts(span)
    return scorer.pseudo_likelihoods(counts), counts.sum(axis=1)
