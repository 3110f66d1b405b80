"""AnnData, in memory, in Zarr or in HDF5. Observations are the documents."""

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
import zarr

from dask_apm.corpus_store.ingesting.entries import RUN_ENTRIES, Entries, from_runs, sort_entries
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.engine import row_ranges
from dask_apm.errors import Error, InputError
from dask_apm.reading.arrays import dense_step, from_array
from dask_apm.reading.counts import check_matrix, clean_counts
from dask_apm.reading.labelled import LABELLED_OPTIONS, with_labels
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Source
from dask_apm.storage.files import File
from dask_apm.storage.location import Location

_LONGEST_RUN = 256


def is_anndata_store(location: Location) -> bool:
    return all((location / name).exists() for name in ("obs", "var")) and (
        zarr.open_group(location.store(), mode="r").attrs.get("encoding-type") == "anndata"
    )


def from_anndata(data: Any, reading: Request, stage: Stage, name: str = "the AnnData") -> Source:
    layers = [*filter(None, data.layers), *["raw"] * (data.raw is not None)]
    _check_layer(name, data.X is not None, layers, reading)
    owner = data.raw if reading.layer == "raw" and "raw" not in data.layers else data
    matrix = owner.X if reading.layer is None or owner is not data else data.layers[reading.layer]
    source = _from_matrix(matrix, _called(name, layers, reading), stage)
    return with_labels(source, owner.var_names, data.obs_names, _columns(data.obs), reading)


def from_anndata_store(location: Location, reading: Request, stage: Stage) -> Source:
    _require_anndata(str(location))
    group = zarr.open_group(location.store(), mode="r")
    return _from_group(group, str(location), reading, stage)


def from_h5ad(file: File, reading: Request, stage: Stage) -> Source:
    _require_anndata(file.path)
    import anndata
    import h5py

    with file.binary() as stream:
        with h5py.File(stream) as group:
            if not isinstance(group.get("obs"), h5py.Dataset):
                return _from_group(group, file.path, reading, stage)
        # Before anndata 0.7, the layout was another, which can only be read whole.
        with _readable(file.path), warnings.catch_warnings(action="ignore"):
            data = anndata.read_h5ad(stream)
    return from_anndata(data, reading, stage, file.path)


def _columns(obs: Any) -> dict[str, Any]:
    return {name: obs[name] for name in obs.columns}


def _require_anndata(name: str) -> None:
    if importlib.util.find_spec("anndata") is None:
        raise InputError(f"reading {name} needs the extra 'anndata': pip install anndata")


def _from_group(group: Any, name: str, reading: Request, stage: Stage) -> Source:
    from anndata.io import read_elem, sparse_dataset

    paths = {layer: f"layers/{layer}" for layer in group.get("layers", ())}
    if "raw" in group and hasattr(group["raw"], "keys"):
        paths.setdefault("raw", "raw/X")
    _check_layer(name, "X" in group, list(paths), reading)
    path = paths.get(reading.layer, "X")
    with _readable(name):
        matrix = sparse_dataset(group[path]) if hasattr(group[path], "keys") else group[path]
        check_matrix(matrix.shape, matrix.dtype, f"{name}: ")  # before its labels are read
        obs = read_elem(group["obs"])
        var = read_elem(group["raw/var" if path == "raw/X" else "var"])
        if tuple(matrix.shape) != (len(obs), len(var)):
            raise ValueError(f"it has {len(obs):,} × {len(var):,} labels for {matrix.shape} counts")
        source = _from_matrix(matrix, _called(name, list(paths), reading), stage)
    return with_labels(source, var.index, obs.index, _columns(obs), reading)


def _check_layer(name: str, has_x: bool, layers: list[str], reading: Request) -> None:
    reading.takes(name, *LABELLED_OPTIONS)
    if not has_x if reading.layer is None else reading.layer not in layers:
        raise InputError(f"{name} has no {reading.layer or 'X'!r}; its layers are {layers}")


def _called(name: str, layers: list[str], reading: Request) -> str:
    """X is often normalised, with the counts in a layer."""
    if reading.layer is None and layers:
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


def _from_matrix(matrix: Any, name: str, stage: Stage) -> Source:
    if sp.issparse(matrix) or isinstance(matrix, np.ndarray | da.Array):
        return from_array(matrix, name)
    check_matrix(matrix.shape, matrix.dtype, f"{name}: ")
    runs = sort_entries(block_entries, _blocks(matrix, name), stage, name)
    return from_runs(runs, matrix.shape, name)


def _blocks(matrix: Any, name: str) -> Iterator[tuple[tuple[int, int], Any]]:
    """Of a matrix on disk, each with its corner, in the direction in which it is stored."""
    if not hasattr(matrix, "group"):
        for rows in row_ranges(matrix.shape[0], dense_step(matrix.shape[1])):
            yield (rows.start, 0), matrix[rows.start : rows.stop]
        return
    # anndata's own slices depend on scipy's private methods, and break between its releases.
    indices, data = matrix.group["indices"], matrix.group["data"]
    indptr, start, is_csr = matrix.group["indptr"][...].astype(np.int64), 0, matrix.format == "csr"
    if indptr.size != matrix.shape[not is_csr] + 1 or indptr[-1] != data.shape[0]:
        raise InputError(f"{name} is damaged: its indptr does not fit its shape and its data")
    while start < indptr.size - 1:
        stop = max(start + 1, int(np.searchsorted(indptr, indptr[start] + RUN_ENTRIES)) - 1)
        own = slice(int(indptr[start]), int(indptr[stop]))
        parts = data[own], indices[own], indptr[start : stop + 1] - own.start
        block = sp.csr_array(parts, (stop - start, matrix.shape[is_csr]))
        block.check_format()  # scipy's C code trusts the indices.
        # Zarr reads a missing chunk as zeros: as no counts, or as one index over and over.
        repeats = np.any(np.diff(block.tocoo().row[block.indices == 0]) == 0)
        if _has_run(block.data == 0) or (repeats and _has_run(block.indices == 0)):
            raise InputError(
                f"{name} seems to lack a chunk, as zeros stand in a long run after entry "
                f"{own.start:,}; if they belong there, load it with anndata and pass that"
            )
        yield ((start, 0), block) if is_csr else ((0, start), block.T)
        start = stop


def _has_run(flags: Any) -> bool:
    ends = np.flatnonzero(~np.concatenate([[False], flags, [False]]))
    return bool(np.diff(ends).max() > _LONGEST_RUN)


def block_entries(part: tuple[tuple[int, int], Any], name: str) -> Entries:
    corner, block = part
    entries = clean_counts(block, corner, f"{name}: ").tocoo()
    return Entries(entries.row + corner[0], entries.col + corner[1], entries.data, entries.nnz)
