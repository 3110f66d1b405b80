"""Every kind of source as tasks that each give some consecutive documents as checked CSR."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse as sp
import sparse
import zarr
from dask.delayed import Delayed

from dask_apm.corpus.counts import check_dtype, check_matrix, clean_counts
from dask_apm.corpus.files import read_counts
from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.runner import task
from dask_apm.errors import InputError, InputTypeError, NotFoundError, StoreError
from dask_apm.storage.location import Location
from dask_apm.storage.versions import kind_of, read_node

# Small chunks are joined up to this many documents, or this many cells of a dense matrix.
_PIECE_DOCUMENTS = 4096
_PIECE_CELLS = 1 << 24


class Source(NamedTuple):
    shape: tuple[int, int]
    pieces: list[tuple[range, Delayed]]  # which documents, and their counts
    in_memory: bool  # Sending it to a cluster would cost more than storing it from here.


def open_source(source: Any, n_words: int | None, options: dict[str, Any] | None) -> Source:
    if isinstance(source, str | os.PathLike):
        source = _open_path(Location.of(source, options), n_words)
    if isinstance(source, zarr.Array):
        check_matrix(source.shape, source.dtype)
        if isinstance(source.store, zarr.storage.LocalStore):
            # On a worker in another folder, a relative path would read as zeros.
            root = Location.of(source.store.root)
            source = zarr.open_array(root.store(read_only=True), path=source.path, mode="r")
        source = da.from_array(source, source.chunks, name=False, getitem=read_chunk)
    if isinstance(source, da.Array):
        return _from_dask(source)
    if sp.issparse(source) or isinstance(source, np.ndarray | sparse.SparseArray):
        return _from_memory(source)
    raise InputTypeError(
        "counts must be a numpy, scipy, pydata-sparse, Dask or Zarr array, or a path; "
        f"got {type(source).__name__}. For a labelled table, pass its array and the words option"
    )


def is_zarr_array(location: Location) -> bool:
    return read_node(location).get("node_type") == "array" or (location / ".zarray").exists()


def _open_path(location: Location, n_words: int | None) -> Any:
    if is_zarr_array(location):
        return zarr.open_array(location.store(read_only=True), mode="r")
    if kind := kind_of(location):
        raise InputError(f"{location} is a {kind} store already, not a source of counts")
    if read_node(location) or (location / ".zgroup").exists():
        raise InputError(f"{location} is a Zarr group; give the path of the array inside it")
    if location.is_local:
        return read_counts(Path(location.url), n_words)
    raise NotFoundError(f"there is no Zarr array at {location}; files are read from local paths")


def _from_memory(matrix: Any) -> Source:
    check_matrix(matrix.shape, matrix.dtype)
    step = _PIECE_DOCUMENTS
    if isinstance(matrix, np.ndarray):
        step = _dense_step(matrix.shape[1])
    elif not (sp.issparse(matrix) and matrix.format == "csr"):
        matrix = clean_counts(matrix)  # Only CSR is cheap to slice by rows.
    ranges = row_ranges(matrix.shape[0], step)
    return Source(matrix.shape, [(rows, task(slice_counts, matrix, rows)) for rows in ranges], True)


def _from_dask(array: da.Array) -> Source:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    check_matrix(array.shape, array.dtype)
    row_starts, column_starts = (np.cumsum([0, *sizes]).tolist() for sizes in array.chunks)
    step = _dense_step(array.shape[1])
    pieces, grid, first = [], [], 0
    for row, blocks in enumerate(array.to_delayed()):
        corners = [(row_starts[row], column) for column in column_starts[:-1]]
        shapes = [(array.chunks[0][row], width) for width in array.chunks[1]]
        grid.append([task(clean_block, *b) for b in zip(blocks, corners, shapes, strict=True)])
        stop = row_starts[row + 1]
        if stop - first >= step or first < stop == array.shape[0]:
            flat = (block for line in grid for block in line)
            pieces.append((range(first, stop), task(join_counts, len(corners), *flat)))
            grid, first = [], stop
    return Source(array.shape, pieces, False)


def _dense_step(n_words: int) -> int:
    return max(1, min(_PIECE_DOCUMENTS, _PIECE_CELLS // n_words))


def read_chunk(array: Any, index: tuple[slice, slice]) -> Any:
    try:
        return array[index]
    except (OSError, RuntimeError, ValueError) as error:
        raise StoreError(
            f"cannot read the Zarr array's chunk at row {index[0].start}, "
            f"column {index[1].start}: {error}"
        ) from error


def clean_block(block: Any, corner: tuple[int, int], shape: tuple[int, int]) -> sp.csr_array:
    """Dask takes a block's shape and type on trust."""
    if block.shape != shape:
        raise InputError(
            f"the Dask array's block at row {corner[0]}, column {corner[1]} has shape "
            f"{block.shape}, where its chunks say {shape}; call compute_chunk_sizes() on it"
        )
    check_dtype(block.dtype)
    return clean_counts(block, corner)


def slice_counts(matrix: Any, rows: range) -> sp.csr_array:
    return clean_counts(matrix[rows.start : rows.stop], (rows.start, 0))


def join_counts(width: int, *blocks: sp.csr_array) -> sp.csr_array:
    """Join a grid of blocks, given row after row."""
    grid = [blocks[first : first + width] for first in range(0, len(blocks), width)]
    return sp.block_array(grid, format="csr")
