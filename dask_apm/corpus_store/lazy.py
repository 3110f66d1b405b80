"""Lazy, labelled arrays with a row for each document."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sparse
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import DTYPES, Column, read_values
from dask_apm.corpus_store.segments import Span, read_ids, read_span, read_texts, span_length
from dask_apm.engine import Delayed, stack_rows, tasks_over
from dask_apm.kernels.records import Array

_PREVIEW = {"name": "preview", "array": "preview", "type": "text", "format": "plain"}


class _ColumnArray(BackendArray):
    """Read when it is used. It is not a Dask array, by which xarray would refuse to group."""

    def __init__(
        self, read: Callable[[str, int], Array], sizes: Sequence[int], column: Column
    ) -> None:
        self._read, self._starts, self._column = read, np.cumsum([0, *sizes]), column
        self.shape, self.dtype = (int(self._starts[-1]),), np.dtype(DTYPES[column["type"]])

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._values)

    def __deepcopy__(self, _memo: object) -> "_ColumnArray":
        return self  # A store never changes.

    def _values(self, key: tuple[Any]) -> Array:
        rows = np.asarray(
            np.arange(*key[0].indices(*self.shape)) if isinstance(key[0], slice) else key[0]
        )
        flat, values = rows.ravel(), np.empty(rows.size, self.dtype)
        tiles = np.searchsorted(self._starts, flat, "right") - 1
        for tile, places in pd.Series(tiles).groupby(tiles).indices.items():
            texts = self._read(self._column["array"], int(tile))[flat[places] - self._starts[tile]]
            values[places] = read_values(texts, self._column)
        return values.reshape(rows.shape)


def column_coordinates(
    columns: Sequence[Column], read: Callable[[str, int], Array], sizes: Sequence[int]
) -> dict[str, xr.Variable]:
    """``read(array, tile)`` gives the texts of one of the tiles, which have these `sizes`."""
    arrays = {column["name"]: _ColumnArray(read, sizes, column) for column in columns}
    return {
        name: xr.Variable("document", indexing.LazilyIndexedArray(array))
        for name, array in arrays.items()
    }


def by_document(
    spans: Sequence[Span],
    metadata: Sequence[Column],
    blocks: Sequence[Delayed],
    columns: tuple[str, Array],
    meta: Any,
) -> xr.DataArray:
    """Join one block per span. `columns` gives the second dimension and its labels."""
    sizes, (dimension, labels) = [span_length(span) for span in spans], columns
    coordinates = {
        "document": pd.RangeIndex(sum(sizes)),
        "id": ("document", stack_rows(tasks_over(read_ids, spans), sizes, (), np.empty(0, object))),
        **column_coordinates(metadata, functools.partial(_read_tile, spans), sizes),
        dimension: labels,
    }
    data = stack_rows(blocks, sizes, (labels.size,), meta)
    return xr.DataArray(data, dims=("document", dimension), coords=coordinates)


def lazy_counts(corpus: StoredCorpus) -> xr.DataArray:
    spans = corpus.tiles()
    blocks = tasks_over(read_counts, spans, corpus.n_words)
    metadata = corpus.metadata + [_PREVIEW] * bool(corpus.version.manifest["preview"])
    words, meta = ("word", corpus.vocabulary.word), sparse.zeros((0, 0), np.int64)
    return by_document(spans, metadata, blocks, words, meta).rename("counts")


def read_counts(span: Span, n_words: int) -> sparse.COO:
    return sparse.COO.from_scipy_sparse(read_span(span, n_words))


def _read_tile(spans: Sequence[Span], name: str, tile: int) -> Array:
    return read_texts(spans[tile], name)
