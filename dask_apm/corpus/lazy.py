"""Lazy, labelled arrays with a row for each document of a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sparse
import xarray as xr
from dask.delayed import Delayed

from dask_apm.corpus.segments import Span, read_ids, read_span, span_length
from dask_apm.corpus.store import StoredCorpus
from dask_apm.engine.lazy import stack_rows
from dask_apm.engine.runner import tasks_over
from dask_apm.kernels.records import Array


def by_document(
    spans: Sequence[Span], blocks: Sequence[Delayed], columns: tuple[str, Array], meta: Any
) -> xr.DataArray:
    """Join one block per span. `columns` gives the second dimension and its labels."""
    sizes, (dimension, labels) = [span_length(span) for span in spans], columns
    ids = stack_rows(tasks_over(read_ids, spans), sizes, (), np.empty(0, object))
    return xr.DataArray(
        stack_rows(blocks, sizes, (labels.size,), meta),
        dims=("document", dimension),
        coords={"document": pd.RangeIndex(sum(sizes)), "id": ("document", ids), dimension: labels},
    )


def lazy_counts(corpus: StoredCorpus) -> xr.DataArray:
    spans = corpus.tiles()
    blocks = tasks_over(read_counts, spans, corpus.n_words)
    meta = sparse.zeros((0, 0), np.int64)
    return by_document(spans, blocks, ("word", corpus.vocabulary.word), meta).rename("counts")


def read_counts(span: Span, n_words: int) -> sparse.COO:
    return sparse.COO.from_scipy_sparse(read_span(span, n_words))
