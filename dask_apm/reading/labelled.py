"""Counts that carry their own labels: xarray's and AnnData's, in memory and on disk."""

import contextlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
import xarray as xr
import zarr

from dask_apm.engine import row_ranges
from dask_apm.errors import Error, InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.arrays import dense_step, from_array
from dask_apm.reading.columns import ID_NAMES, WORD_NAMES, Headings, key_of
from dask_apm.reading.counts import (
    MAX_DOCUMENTS,
    RUN_ENTRIES,
    Entries,
    Matrix,
    check_matrix,
    clean_counts,
)
from dask_apm.reading.labels import distinct_labels
from dask_apm.reading.request import METADATA_OPTIONS, Request
from dask_apm.reading.rows import cell_text
from dask_apm.storage.files import File
from dask_apm.storage.location import Location

LABELLED_OPTIONS = ("words", "layer", "id_column", *METADATA_OPTIONS)

_WORD_AXES = (*WORD_NAMES, "vocab", "vocabulary", "gene", "var")
_DOCUMENT_AXES = (*ID_NAMES, "document", "doc", "cell", "obs", "sample")

_LONGEST_RUN = 256


def from_zarr_group(location: Location, request: Request) -> Matrix:
    """One that AnnData or xarray wrote."""
    store = location.store()
    if all((location / name).exists() for name in ("obs", "var")):
        group = zarr.open_group(store, mode="r")
        if group.attrs.get("encoding-type") == "anndata":
            _require_anndata(str(location))
            opened = partial(contextlib.nullcontext, group)
            return _from_stored_anndata(opened, str(location), request)
    for key, array in zarr.open_group(store, mode="r", use_consolidated=False).arrays():
        if max(array.shape, default=0) > MAX_DOCUMENTS:  # xarray would load its coordinate.
            raise InputError(
                f"{location}: {key} has the shape {array.shape}; the limit is {MAX_DOCUMENTS:,}"
            )
    try:
        dataset = xr.open_zarr(store, consolidated=False)
    except (KeyError, ValueError, TypeError, OSError):
        dataset = xr.Dataset()
    if not dataset.data_vars:
        raise InputError(
            f"{location} is a Zarr group, but not a corpus store, an xarray dataset or AnnData; "
            "give the path of the array inside it"
        )
    return from_xarray(dataset, str(location), request)


def from_xarray(data: xr.Dataset | xr.DataArray, name: str, request: Request) -> Matrix:
    request.takes(name, "rows", *LABELLED_OPTIONS)
    counts = data if isinstance(data, xr.DataArray) else _variable(data, name, request.layer)
    if counts.ndim != 2:
        raise InputError(f"counts must be 2-D (documents × words), and {name} has {counts.dims}")
    if counts.encoding.get("_FillValue") == 0:  # xarray has made NaN of its zeros.
        counts = counts.fillna(0)
    if _words_are_rows(counts, name, request):
        counts = counts.T
    document, word = counts.dims
    variables = data.coords if isinstance(data, xr.DataArray) else data.variables
    columns = {
        str(key): variable for key, variable in variables.items() if variable.dims == (document,)
    }
    words, index = (counts.indexes.get(axis) for axis in (word, document))
    if words is None or words.dtype.kind in "iu":
        named = (
            variable
            for key, variable in variables.items()
            if variable.dims == (word,) and key_of(str(key)) in _WORD_AXES
        )
        words = next((variable for variable in named if variable.dtype.kind not in "iuf"), words)
    return _with_labels(from_array(counts.data, name), words, index, columns, request)


def _with_labels(matrix: Matrix, words: Any, index: Any, columns: Any, request: Request) -> Matrix:
    """`columns` are by document, under their names. Those that are used are held in memory."""
    name, keys = matrix.name, list(columns)
    headings = Headings(keys, name)
    # Beside names of its own, an "id" is likelier that of a patient or an author.
    obvious = ID_NAMES if index is None or index.dtype.kind in "iu" else ()
    if (position := headings.find(request.id_column, obvious, "id_column")) is not None:
        index = columns[keys[position]]
    kept = headings.kept(request).items()
    has_ids = index is not None and request.takes_source_ids
    return matrix._replace(
        columns={heading: list(np.asarray(columns[keys[at]])) for heading, at in kept},
        ids=_labels(index, "ids", name) if has_ids else None,
        words=None if words is None or request.words is not None else _labels(words, "words", name),
    )


def _labels(values: Any, what: str, name: str) -> Array:
    texts = (cell if isinstance(cell, str) else cell_text(cell) for cell in np.asarray(values))
    return distinct_labels(dict(enumerate(texts)), what, f"{name}, positions")


def _variable(dataset: xr.Dataset, name: str, layer: str | None) -> xr.DataArray:
    tables = [str(key) for key, variable in dataset.data_vars.items() if variable.ndim == 2]
    if layer is None and (len(tables) == 1 or "counts" in tables):
        layer = tables[0] if len(tables) == 1 else "counts"
    if not tables:
        raise InputError(f"{name} has no 2-D variable of counts")
    if layer not in tables:
        raise InputError(f"choose the counts of {name} with the layer option, among {tables}")
    return dataset[layer]


def _words_are_rows(counts: xr.DataArray, name: str, request: Request) -> bool:
    first, second = (key_of(str(axis)).removesuffix("s") or "s" for axis in counts.dims)
    documents = tuple(axis.removesuffix("s") for axis in _DOCUMENT_AXES)
    by_documents = first in documents or second in _WORD_AXES
    by_words = first in _WORD_AXES or second in documents
    if request.rows is None and by_documents != by_words:
        return by_words
    if request.rows is None and first == "dim0":  # Unnamed, it is an array like any other.
        words = request.word_list
        return words is not None and counts.shape[0] == words.size != counts.shape[1]
    return request.words_are_rows((counts.shape[0], counts.shape[1]), f"{name} {counts.dims}")


def from_anndata(data: Any, request: Request, name: str = "the AnnData") -> Matrix:
    """Its observations are the documents."""
    layers = [*filter(None, data.layers), *["raw"] * (data.raw is not None)]
    _check_layer(name, data.X is not None, layers, request)
    owner = data.raw if request.layer == "raw" and "raw" not in data.layers else data
    counts = owner.X if request.layer is None or owner is not data else data.layers[request.layer]
    name = _called(name, layers, request)
    if sp.issparse(counts) or isinstance(counts, np.ndarray | da.Array):
        matrix = from_array(counts, name)
    else:  # It is backed by a file.
        check_matrix(counts.shape, counts.dtype, f"{name}: ")
        matrix = Matrix(name, counts.shape, entries=_entries(counts, name))
    return _with_labels(matrix, owner.var_names, data.obs_names, data.obs, request)


def from_h5ad(file: File, request: Request) -> Matrix:
    _require_anndata(file.path)
    import anndata
    import h5py

    @contextlib.contextmanager
    def opened() -> Iterator[Any]:
        with file.binary() as stream, h5py.File(stream) as group:
            yield group

    with opened() as group:
        is_old = isinstance(group.get("obs"), h5py.Dataset)
    if not is_old:
        return _from_stored_anndata(opened, file.path, request)
    # Before anndata 0.7, the layout was another, which can only be read whole.
    with file.binary() as stream, _readable(file.path), warnings.catch_warnings(action="ignore"):
        data = anndata.read_h5ad(stream)
    return from_anndata(data, request, file.path)


def _require_anndata(name: str) -> None:
    if importlib.util.find_spec("anndata") is None:
        raise InputError(f"reading {name} needs the extra 'anndata': pip install anndata")


def _from_stored_anndata(opened: Callable[[], Any], name: str, request: Request) -> Matrix:
    """`opened` gives its group in a context: now for the labels, and later for the counts."""
    from anndata.io import read_elem, sparse_dataset

    def counts_in(group: Any) -> Any:
        return sparse_dataset(group[path]) if hasattr(group[path], "keys") else group[path]

    def entries() -> Iterator[Callable[[], Entries]]:
        with opened() as group, _readable(name):
            yield from _entries(counts_in(group), called)

    with opened() as group:
        paths = {layer: f"layers/{layer}" for layer in group.get("layers", ())}
        if "raw" in group and hasattr(group["raw"], "keys"):
            paths.setdefault("raw", "raw/X")
        _check_layer(name, "X" in group, list(paths), request)
        path, called = paths.get(request.layer, "X"), _called(name, list(paths), request)
        with _readable(name):
            shape = (counts := counts_in(group)).shape
            check_matrix(shape, counts.dtype, f"{name}: ")  # before its labels are read
            obs = read_elem(group["obs"])
            var = read_elem(group["raw/var" if path == "raw/X" else "var"])
            if tuple(shape) != (len(obs), len(var)):
                raise ValueError(f"it has {len(obs):,} × {len(var):,} labels for {shape} counts")
    matrix = Matrix(called, shape, entries=entries())
    return _with_labels(matrix, var.index, obs.index, obs, request)


def _check_layer(name: str, has_x: bool, layers: list[str], request: Request) -> None:
    request.takes(name, *LABELLED_OPTIONS)
    if not has_x if request.layer is None else request.layer not in layers:
        raise InputError(f"{name} has no {request.layer or 'X'!r}; its layers are {layers}")


def _called(name: str, layers: list[str], request: Request) -> str:
    """X is often normalised, with the counts in a layer."""
    if request.layer is None and layers:
        return f"X of {name} (the layer option of ingest can choose from {layers})"
    return name


@contextlib.contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (AttributeError, KeyError, ValueError, TypeError, RuntimeError, OSError) as error:
        raise InputError(f"cannot read {name} as AnnData: {error}") from error


def _entries(matrix: Any, name: str) -> Iterator[Callable[[], Entries]]:
    """Of a matrix on disk, block by block, in the direction in which it is stored."""
    if not hasattr(matrix, "group"):
        for rows in row_ranges(matrix.shape[0], dense_step(matrix.shape[1])):
            yield partial(_block_entries, matrix[rows.start : rows.stop], (rows.start, 0), name)
        return
    # anndata's own slices depend on scipy's private methods, and break between its releases.
    indices, data = matrix.group["indices"], matrix.group["data"]
    indptr, start, is_csr = matrix.group["indptr"][...].astype(np.int64), 0, matrix.format == "csr"
    if indptr.size != matrix.shape[not is_csr] + 1 or indptr[-1] != data.shape[0]:
        raise InputError(f"{name} is damaged: its indptr does not fit its shape and its data")
    while start < indptr.size - 1:
        stop = max(start + 1, int(np.searchsorted(indptr, indptr[start] + RUN_ENTRIES)) - 1)
        span = slice(int(indptr[start]), int(indptr[stop]))
        parts = data[span], indices[span], indptr[start : stop + 1] - span.start
        block = sp.csr_array(parts, (stop - start, matrix.shape[is_csr]))
        block.check_format()  # scipy's C code trusts the indices.
        # Zarr reads a missing chunk as zeros: as no counts, or as one index over and over.
        repeats = np.any(np.diff(block.tocoo().row[block.indices == 0]) == 0)
        if _has_run(block.data == 0) or (repeats and _has_run(block.indices == 0)):
            raise InputError(
                f"{name} seems to lack a chunk, as zeros stand in a long run after entry "
                f"{span.start:,}; if they belong there, load it with anndata and pass that"
            )
        placed = (block, (start, 0)) if is_csr else (block.T, (0, start))
        yield partial(_block_entries, *placed, name)
        start = stop


def _has_run(flags: Any) -> bool:
    ends = np.flatnonzero(~np.concatenate([[False], flags, [False]]))
    return bool(np.diff(ends).max() > _LONGEST_RUN)


def _block_entries(block: Any, corner: tuple[int, int], name: str) -> Entries:
    entries = clean_counts(block, corner, f"{name}: ").tocoo()
    return Entries(entries.row + corner[0], entries.col + corner[1], entries.data, entries.nnz)
