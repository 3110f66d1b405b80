"""Choosing the reader for whatever `ingest` is given."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.corpus.readers.annotated import from_anndata
from dask_apm.corpus.readers.arrays import from_array, is_array
from dask_apm.corpus.readers.frames import from_frame
from dask_apm.corpus.readers.iterables import from_bag, from_iterable
from dask_apm.corpus.readers.labelled import from_xarray
from dask_apm.corpus.readers.paths import from_paths
from dask_apm.corpus.readers.receipts import Receipts
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.source import Source
from dask_apm.corpus.staging.stage import Stage
from dask_apm.errors import InputError, InputTypeError


def open_source(source: Any, reading: Reading, receipts: Receipts | None, stage: Stage) -> Source:
    if isinstance(source, Iterator):  # It may be the paths that Path.glob gives.
        head = list(itertools.islice(source, 1))
        source = itertools.chain(head, source)
        source = list(source) if head and isinstance(head[0], os.PathLike) else source
    if isinstance(source, str | os.PathLike):
        return from_paths([source], reading, receipts, stage)
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        return from_paths(source, reading, receipts, stage)
    if reading.format is not None:
        raise InputError(f"the format option applies to files, not to a {type(source).__name__}")
    reading.without_paths(f"a {type(source).__name__}")

    if isinstance(source, pd.DataFrame | pd.Series) or _is(
        source, "dask.dataframe", "DataFrame", "Series"
    ):
        return from_frame(source, reading, stage)
    if _is(source, "dask.bag", "Bag"):
        return from_bag(source, reading, stage)
    if _is(source, "anndata", "AnnData"):
        return from_anndata(source, reading, stage)
    if isinstance(source, xr.Dataset | xr.DataArray):
        return from_xarray(source, f"the {type(source).__name__}", reading)
    is_texts = isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "OUT"
    if is_array(source) and not is_texts:
        reading.takes("an array of counts, which is documents × words", "words")
        return from_array(source)
    # Other libraries' tables give their columns, or their columns' names, when iterated.
    if hasattr(source, "to_pandas"):
        return from_frame(source.to_pandas(), reading, stage)
    is_unfit = isinstance(source, Mapping | Set | bytes) or hasattr(source, "columns")
    if isinstance(source, Iterable) and not is_unfit:
        return from_iterable(source, reading, stage)
    raise InputTypeError(
        "the source must be a path, a table, an array of counts, or an iterable of documents in "
        f"their order; got {type(source).__name__}"
    )


def _is(source: Any, module: str, *classes: str) -> bool:
    """Without importing the module: until it is loaded, nothing is of its classes."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(source, tuple(getattr(loaded, c) for c in classes))
