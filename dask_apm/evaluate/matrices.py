"""Any matrix of weights for pairs of words, as a labelled array."""

from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
import sparse
import xarray as xr

from dask_apm.corpus.labels import Labels, read_labels
from dask_apm.errors import InputError, InputTypeError
from dask_apm.topics.selection import variable

_PAIR = ("word", "neighbor")


def pair_matrix(source: Any, by: str, words: Labels | None) -> xr.DataArray:
    """[topic ×] word × neighbor. `by` picks the variable of a dataset."""
    if isinstance(source, xr.Dataset | xr.DataArray | pd.DataFrame):
        if words is not None:
            raise InputError("words names the rows of a plain matrix; this has its own labels")
        matrix = _labelled(source, by)
    else:
        matrix = _plain(source, words)
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(
            f"the weights must be a word × neighbor matrix of numbers, got {matrix.dtype} values"
        )
    return matrix


def _labelled(source: xr.Dataset | xr.DataArray | pd.DataFrame, by: str) -> xr.DataArray:
    if isinstance(source, pd.DataFrame):
        labels = source.index.to_numpy(object), source.columns.to_numpy(object)
        if not all(map(pd.api.types.is_numeric_dtype, source.dtypes)):
            raise InputTypeError(
                "a DataFrame of weights must be a square matrix of numbers, with the words as its "
                "index and its columns; `pivot` makes one from a list of pairs"
            )
        values = source.to_numpy(float, na_value=np.nan)
        return xr.DataArray(values, dict(zip(_PAIR, labels, strict=True)), _PAIR)
    if isinstance(source, xr.DataArray):
        by = str(source.name or "matrix")
        source = source.to_dataset(name=by)
    return variable(source, by, *_PAIR)


def _plain(source: Any, words: Labels | None) -> xr.DataArray:
    if sp.issparse(source):
        entries = sp.coo_array(source)
        source = sparse.COO(np.array(entries.coords), entries.data, entries.shape)
    elif not isinstance(source, np.ndarray | da.Array | sparse.SparseArray):
        raise InputTypeError(
            f"expected a model, its dataset or a matrix of weights; got {type(source).__name__}"
        )
    labels = read_labels(words, "words")
    if labels is None:
        raise InputError("name the rows and columns of a plain matrix with the words option")
    if source.ndim not in (2, 3) or source.shape[-2:] != (labels.size, labels.size):
        raise InputError(
            f"with {labels.size:,} words the matrix must be {labels.size:,} × {labels.size:,}, or "
            f"one such for each topic; got the shape {source.shape}"
        )
    return xr.DataArray(source, dict.fromkeys(_PAIR, labels), ("topic", *_PAIR)[-source.ndim :])
