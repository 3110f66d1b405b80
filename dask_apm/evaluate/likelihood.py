"""The pseudo-likelihood: each word's count, given the rest of its document.

Rates and perplexities are capped at e³⁰⁰, which a long document can reach under `"paper"`.
"""

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import Span
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.inference import AnyScorer, unknown_words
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


def score_span(span: Span, scorer: AnyScorer) -> tuple[Array, Array]:
    counts = scorer.counts(span)
    return scorer.pseudo_likelihoods(counts), counts.sum(axis=1)
