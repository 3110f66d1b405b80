"""Choosing the one reader for whatever `ingest` is given."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.engine import Runner
from dask_apm.errors import InputError, InputTypeError
from dask_apm.reading.arrays import from_array, from_npz, is_array, open_zarr_array
from dask_apm.reading.count_files import from_lda_c, from_matrix_market, from_ten_x, from_uci
from dask_apm.reading.counts import Matrix
from dask_apm.reading.finding import find_files, paths_in
from dask_apm.reading.formats import find_format, zarr_format
from dask_apm.reading.frames import from_frame
from dask_apm.reading.iterables import from_bag, from_iterable
from dask_apm.reading.labelled import (
    LABELLED_OPTIONS,
    from_anndata,
    from_h5ad,
    from_xarray,
    from_zarr_group,
)
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batches
from dask_apm.reading.table_files import from_table_files
from dask_apm.storage.files import File
from dask_apm.storage.location import Location, PathLike, on_disk, without_query

#: The options that each has a use for.
_COUNT_FORMATS: dict[str, Sequence[str]] = {
    **dict.fromkeys(["uci", "lda-c", "npz", "10x"], ("words",)),
    "mtx": ("words", "rows"),
    "h5ad": LABELLED_OPTIONS,
}


def open_source(
    source: Any,
    request: Request,
    notes: list[str],
    runner: Runner,
    receipts: Receipts | None = None,
) -> Batches | Matrix:
    """With `receipts`, what a corpus has already is passed over, and the rest is noted in them."""
    if isinstance(source, Iterator):  # It may be the paths that Path.glob gives.
        head = list(itertools.islice(source, 1))
        source = itertools.chain(head, source)
        source = list(source) if head and isinstance(head[0], os.PathLike) else source
    if paths := paths_in(source):
        return _from_paths(paths, request, notes, receipts)
    if request.format is not None:
        raise InputError(f"the format option applies to files, not to a {type(source).__name__}")
    request.refuses(f"a {type(source).__name__}", "path_pattern")

    if isinstance(source, pd.DataFrame | pd.Series) or _is(
        source, "dask.dataframe", "DataFrame", "Series"
    ):
        return from_frame(source, request)
    if _is(source, "dask.bag", "Bag"):
        return from_bag(source, request, runner)
    if _is(source, "anndata", "AnnData"):
        return from_anndata(source, request)
    if isinstance(source, xr.Dataset | xr.DataArray):
        return from_xarray(source, f"the {type(source).__name__}", request)
    is_texts = isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "OUT"
    if is_array(source) and not is_texts:
        request.takes("an array of counts, which is documents × words", "words")
        return from_array(source)
    # Other libraries' tables give their columns, or their columns' names, when iterated.
    if hasattr(source, "to_pandas"):
        return from_frame(source.to_pandas(), request)
    is_unfit = isinstance(source, Mapping | Set | bytes) or hasattr(source, "columns")
    if isinstance(source, Iterable) and not is_unfit:
        return from_iterable(source, request)
    raise InputTypeError(
        "the source must be a path, a table, an array of counts, or an iterable of documents in "
        f"their order; got {type(source).__name__}"
    )


def _from_paths(
    paths: Sequence[PathLike], request: Request, notes: list[str], receipts: Receipts | None
) -> Batches | Matrix:
    location = Location.of(paths[0], request.storage_options)
    name = without_query(str(paths[0])) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    if len(paths) == 1 and (zarr_kind := zarr_format(location)):
        request.refuses("a Zarr store", "path_pattern")
        matrix = _from_zarr(zarr_kind, location, request)
    else:
        files = find_files(paths, request.storage_options)
        # The files that options name may lie in the same folder.
        beside = request.covariates, request.words, request.ids
        named = {
            os.path.abspath(on_disk(one)) for one in beside if isinstance(one, str | os.PathLike)
        }
        if named:
            files = [file for file in files if os.path.abspath(file.path) not in named] or files
        kind, chosen = find_format(files, request, notes)
        if kind not in _COUNT_FORMATS:
            return from_table_files(kind, chosen, name, request, notes, receipts)
        request.refuses("a file of counts", "path_pattern")
        matrix = _from_count_files(kind, chosen, name, request, notes)
    if receipts:
        receipts.matrix = str(location)
    return matrix


def _from_zarr(kind: str, location: Location, request: Request) -> Matrix:
    if kind == "array":
        request.takes("a Zarr array", "words")
        return open_zarr_array(location)
    if kind == "group":
        return from_zarr_group(location, request)
    raise InputError(f"{location} is a {kind} store already, not a source of counts")


def _from_count_files(
    kind: str, files: Sequence[File], name: str, request: Request, notes: list[str]
) -> Matrix:
    what = "a 10x folder" if kind == "10x" else f"{name}, which has the format {kind!r}"
    request.takes(what, *_COUNT_FORMATS[kind])
    if kind == "10x":
        return from_ten_x(files, request, notes)
    if len(files) > 1:
        raise InputError(f"counts are read from one file, and got {files[0]} and {files[1]}")
    if kind == "npz":
        return from_npz(files[0])
    if kind == "h5ad":
        return from_h5ad(files[0], request)
    read = {"mtx": from_matrix_market, "uci": from_uci, "lda-c": from_lda_c}[kind]
    return read(files[0], request, notes)


def _is(source: Any, module: str, *classes: str) -> bool:
    """Without importing the module: until it is loaded, nothing is of its classes."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(source, tuple(getattr(loaded, c) for c in classes))
