"""Choosing the reader for whatever `ingest` is given."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.errors import Error, InputError, InputTypeError
from dask_apm.reading import labelled
from dask_apm.reading.arrays import (
    from_array,
    is_array,
    is_zarr_array,
    is_zarr_group,
    open_zarr_array,
)
from dask_apm.reading.bags import from_lda_c
from dask_apm.reading.entry_files import from_matrix_market, from_ten_x, from_uci
from dask_apm.reading.finding import find_files
from dask_apm.reading.formats import find_format, is_named_as_a_file
from dask_apm.reading.frames import from_frame
from dask_apm.reading.iterables import from_bag, from_iterable
from dask_apm.reading.labelled import LABELLED_OPTIONS, from_anndata, from_xarray, from_xarray_store
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Source
from dask_apm.reading.table_files import from_table_files
from dask_apm.storage.credentials import without_query
from dask_apm.storage.files import File
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import kind_of


def open_source(source: Any, request: Request, receipts: Receipts | None, stage: Stage) -> Source:
    if isinstance(source, Iterator):  # It may be the paths that Path.glob gives.
        head = list(itertools.islice(source, 1))
        source = itertools.chain(head, source)
        source = list(source) if head and isinstance(head[0], os.PathLike) else source
    if isinstance(source, str | os.PathLike):
        return from_paths([source], request, receipts, stage)
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        return from_paths(source, request, receipts, stage)
    if request.format is not None:
        raise InputError(f"the format option applies to files, not to a {type(source).__name__}")
    request.without_paths(f"a {type(source).__name__}")

    if isinstance(source, pd.DataFrame | pd.Series) or _is(
        source, "dask.dataframe", "DataFrame", "Series"
    ):
        return from_frame(source, request, stage)
    if _is(source, "dask.bag", "Bag"):
        return from_bag(source, request, stage)
    if _is(source, "anndata", "AnnData"):
        return from_anndata(source, request, stage)
    if isinstance(source, xr.Dataset | xr.DataArray):
        return from_xarray(source, f"the {type(source).__name__}", request)
    is_texts = isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "OUT"
    if is_array(source) and not is_texts:
        request.takes("an array of counts, which is documents × words", "words")
        return from_array(source)
    # Other libraries' tables give their columns, or their columns' names, when iterated.
    if hasattr(source, "to_pandas"):
        return from_frame(source.to_pandas(), request, stage)
    is_unfit = isinstance(source, Mapping | Set | bytes) or hasattr(source, "columns")
    if isinstance(source, Iterable) and not is_unfit:
        return from_iterable(source, request, stage)
    raise InputTypeError(
        "the source must be a path, a table, an array of counts, or an iterable of documents in "
        f"their order; got {type(source).__name__}"
    )


def _is(source: Any, module: str, *classes: str) -> bool:
    """Without importing the module: until it is loaded, nothing is of its classes."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(source, tuple(getattr(loaded, c) for c in classes))


def from_paths(
    paths: Sequence[PathLike], request: Request, receipts: Receipts | None, stage: Stage
) -> Source:
    location = Location.of(paths[0], request.storage_options)
    name = without_query(str(paths[0])) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    if len(paths) == 1 and is_zarr(location):
        request.without_paths("a Zarr store")
        source = _from_zarr(location, request, stage)
    else:
        kind, files = find_format(find_files(paths, request.storage_options), request)
        if kind not in (*_MATRICES, "10x"):
            return from_table_files(kind, files, name, request, receipts, stage)
        request.without_paths("a file of counts")
        source = _from_matrix(kind, files, name, request, stage)
    if receipts:
        receipts.matrix = str(location)
    return source


def is_zarr(location: Location) -> bool:
    """A file is not probed for a store's metadata, which may be forbidden or get the file again."""
    # A web server may answer for a folder too, with a list of its files.
    could_be_list = location.url.startswith("http") and not is_named_as_a_file(location.url)
    if not could_be_list and location.is_file():
        return False
    return is_zarr_array(location) or is_zarr_group(location)


def _from_matrix(
    kind: str, files: Sequence[File], name: str, request: Request, stage: Stage
) -> Source:
    if kind == "10x":
        request.takes("a 10x folder", "words")
        return from_ten_x(files, request, stage)
    read, options = _MATRICES[kind]
    request.takes(f"{name}, which has the format {kind!r}", *options)
    if len(files) > 1:
        raise InputError(f"counts are read from one file, and got {files[0]} and {files[1]}")
    return read(files[0], request, stage)


def _from_zarr(location: Location, request: Request, stage: Stage) -> Source:
    if is_zarr_array(location):
        request.takes("a Zarr array", "words")
        return open_zarr_array(location)
    if kind := kind_of(location):
        raise InputError(f"{location} is a {kind} store already, not a source of counts")
    if labelled.is_anndata_store(location):
        return labelled.from_anndata_store(location, request, stage)
    return from_xarray_store(location, request)


def _from_npz(file: File, _request: Request, _stage: Stage) -> Source:
    try:
        with file.binary() as stream:
            matrix = sp.load_npz(stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # scipy's C code trusts the indices.
    except Error:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, MemoryError) as error:
        form = "a matrix from scipy.sparse.save_npz"
        raise InputError(f"cannot read {file} as {form}: {error}") from error
    return from_array(matrix, file.path)


_MATRICES: dict[str, tuple[Callable[[File, Request, Stage], Source], Sequence[str]]] = {
    "mtx": (from_matrix_market, ("words", "rows")),
    "uci": (from_uci, ("words",)),
    "lda-c": (from_lda_c, ("words",)),
    "npz": (_from_npz, ("words",)),
    "h5ad": (labelled.from_h5ad, LABELLED_OPTIONS),
}
