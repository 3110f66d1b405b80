"""Perplexity by the published protocol, and the least that it can truly be."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import Span
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import task, tasks_over
from dask_apm.errors import InputError
from dask_apm.evaluate import masked
from dask_apm.evaluate.partition import (
    ADVICE,
    LEAST_EXCESS,
    Verdict,
    listed,
    objection,
    verdict_tasks,
    warn_caller,
)
from dask_apm.kernels.records import Array
from dask_apm.options import Annealing
from dask_apm.topics.component import Component, weighting
from dask_apm.topics.inference import unknown_words
from dask_apm.topics.selection import component_tasks, kind_of, topic_labels, word_positions
from dask_apm.topics.splitter import Splitter, splitter_of


def perplexity(
    dataset: xr.Dataset, corpus: StoredCorpus, annealing: Annealing, runner: Runner
) -> xr.Dataset:
    positions, components = word_positions(dataset, corpus), component_tasks(dataset)
    if not corpus.vocabulary.tokens[positions >= 0].any():
        raise InputError("no document has any of the model's words")
    verdicts = runner.compute(verdict_tasks(dataset, components, None, annealing))
    splitters = task(both_splitters, kind_of(dataset), positions, verdicts, *components)
    parts = runner.compute(tasks_over(score_span, corpus.tiles(), splitters))
    values, highest, lengths = (np.concatenate(part) for part in zip(*parts, strict=True))

    figure, at_least = (
        masked.perplexity(-logs.sum() / lengths.sum()) for logs in (values, highest)
    )
    warning = objection(dataset, verdicts)
    if not warning and np.mean((values - highest)[lengths > 0]) > LEAST_EXCESS:
        warning = _shortfall(dataset, verdicts, np.unique(lengths))
    if warning and at_least > figure:
        warning = f"the perplexity of {figure:,.4g} is at least {at_least:,.4g} in truth; {warning}"
    warn_caller(warning)
    return xr.Dataset(
        {
            "perplexity": figure,
            "at_least": at_least,
            "refuted": bool(warning),
            "constant": ("topic", [verdict.constant for verdict in verdicts]),
            "log_likelihood": ("document", values),
            "length": ("document", lengths),
        },
        coords={"topic": topic_labels(dataset), "document": pd.RangeIndex(values.size)},
        attrs=unknown_words(corpus, positions),
    )


def _shortfall(dataset: xr.Dataset, verdicts: list[Verdict], lengths: Array) -> str:
    """For estimates that pass at the published lengths, and documents that have others."""
    lengths = np.union1d(lengths, [1])  # Parts can be shorter than any document.
    gaps = np.array(
        [
            own.bound(lengths) - own.constant * lengths**2 * weighting(lengths, own.bound.reach)
            for own in verdicts
        ]
    )
    topic, at = divmod(int(gaps.argmax()), lengths.size)
    names = listed(dataset["word"].values[verdicts[topic].bound.culprits(int(lengths[at]))])
    return (
        "at the lengths of these documents, the approximation of the log partition lies below its "
        f"exact lower bound: by {gaps.max():,.2f} in topic {topic_labels(dataset)[topic]} at "
        f"length {lengths[at]}{f', where the edges favour {names}' * bool(names)}. {ADVICE}"
    )


def both_splitters(
    kind: str, positions: Array, verdicts: list[Verdict], *components: Component
) -> tuple[Splitter, Splitter]:
    """With the approximate normalisers, and with their lower bounds."""
    pairs = zip(components, verdicts, strict=True)
    splitter = splitter_of(
        kind, positions, *(own._replace(constant=v.constant) for own, v in pairs)
    )
    return splitter, replace(splitter, normalisers=[verdict.bound for verdict in verdicts])


def score_span(span: Span, splitters: tuple[Splitter, Splitter]) -> tuple[Array, Array, Array]:
    approximate, bounded = splitters
    counts = approximate.counts(span)
    split = approximate.split(counts)
    # Under the bounds a document may prefer other topics, and must be given its best.
    highest = [bounded.split(counts, start).log_likelihood for start in (split.parts, None)]
    return split.log_likelihood, np.maximum(*highest), counts.sum(axis=1)
