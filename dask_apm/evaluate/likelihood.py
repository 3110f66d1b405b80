"""The pseudo-likelihood: each word's count, given the rest of its document."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy.special import gammaln

from dask_apm.corpus.segments import Span
from dask_apm.corpus.store import StoredCorpus
from dask_apm.engine.runner import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.kernels.weights import document_losses
from dask_apm.topics.inference import Scorer, unknown_words
from dask_apm.topics.selection import scorer_task, word_positions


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


def score_span(span: Span, scorer: Scorer) -> tuple[Array, Array]:
    counts = scorer.counts(span)
    return log_likelihoods(counts, scorer), counts.sum(axis=1)


def log_likelihoods(counts: sp.csr_array, scorer: Scorer) -> Array:
    """Σ_s log Poisson(x_s | exp(η_s)) for each document, at its best weights."""
    tile = scorer.tile(counts)
    factorials = sp.csr_array(
        (gammaln(tile.counts + 1), counts.indices, counts.indptr), counts.shape
    )
    return -document_losses(tile, scorer.parameters, scorer.weights(tile)) - factorials.sum(axis=1)
