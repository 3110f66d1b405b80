"""Perplexity by the published protocol, and a lower bound on its true value.

Documents are scored twice: with the approximate normalisers, and with their lower bounds.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span
from dask_apm.engine import Runner, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.evaluate import partition, prediction
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array
from dask_apm.options import Annealing
from dask_apm.topics.inference import unknown_words
from dask_apm.topics.selection import component_tasks, kind_of, topic_coordinates, word_positions
from dask_apm.topics.splitter import Splitter, splitter_of


def perplexity(
    dataset: xr.Dataset, corpus: StoredCorpus, annealing: Annealing, runner: Runner
) -> xr.Dataset:
    positions, components = word_positions(dataset, corpus), component_tasks(dataset)
    if not corpus.vocabulary.tokens[positions >= 0].any():
        raise InputError("no document has any of the model's words")
    verdicts = runner.compute(partition.verdict_tasks(dataset, components, None, annealing))
    splitters = task(both_splitters, kind_of(dataset), positions, verdicts, *components)
    parts = runner.compute(tasks_over(score_span, corpus.tiles(), splitters))
    values, highest, lengths = (np.concatenate(part) for part in zip(*parts, strict=True))

    figure, at_least = (
        prediction.perplexity(-logs.sum() / lengths.sum()) for logs in (values, highest)
    )
    warning = partition.objection(dataset, verdicts)
    if not warning and np.mean((values - highest)[lengths > 0]) > partition.LEAST_EXCESS:
        warning = partition.shortfall(dataset, verdicts, np.unique(lengths))
    if warning and at_least > figure:
        warning = f"the perplexity of {figure:,.4g} is at least {at_least:,.4g} in truth; {warning}"
    partition.warn_caller(warning)
    return xr.Dataset(
        {
            "perplexity": figure,
            "at_least": at_least,
            "refuted": bool(warning),
            "constant": ("topic", [verdict.constant for verdict in verdicts]),
            "log_likelihood": ("document", values),
            "length": ("document", lengths),
        },
        coords={**topic_coordinates(dataset), "document": pd.RangeIndex(values.size)},
        attrs=unknown_words(corpus, positions),
    )


def both_splitters(
    kind: str, positions: Array, verdicts: list[partition.Verdict], *components: Component
) -> tuple[Splitter, Splitter]:
    """With the approximate normalisers, and with their lower bounds."""
    pairs = zip(components, verdicts, strict=True)
    estimated = (component._replace(constant=verdict.constant) for component, verdict in pairs)
    splitter = splitter_of(kind, positions, *estimated)
    return splitter, replace(splitter, normalisers=[verdict.bound for verdict in verdicts])


def score_span(span: Span, splitters: tuple[Splitter, Splitter]) -> tuple[Array, Array, Array]:
    approximate, bounded = splitters
    counts = approximate.counts(span)
    split = approximate.split(counts)
    # Under the bounds a document may prefer other topics, and must be given its best.
    highest = [bounded.split(counts, start).log_likelihood for start in (split.parts, None)]
    return split.log_likelihood, np.maximum(*highest), counts.sum(axis=1)
