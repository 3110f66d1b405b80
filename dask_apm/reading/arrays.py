"""Arrays of counts, documents × words: numpy, scipy, pydata-sparse, Dask, Zarr and .npz."""

import math
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
import sparse
import zarr

from dask_apm.engine import Runner, row_ranges, task
from dask_apm.errors import Error, InputError, StoreError
from dask_apm.reading.counts import (
    Matrix,
    Piece,
    check_dtype,
    check_empty,
    check_matrix,
    clean_counts,
)
from dask_apm.storage.files import File
from dask_apm.storage.location import Location

# Small chunks are joined up to this many documents, or this many cells of a dense matrix.
_PIECE_DOCUMENTS = 4096
_PIECE_CELLS = 1 << 24
_SAMPLED_PIECES = 8


def is_array(source: Any) -> bool:
    kinds = np.ndarray, sparse.SparseArray, da.Array, zarr.Array
    return sp.issparse(source) or isinstance(source, kinds)


def from_array(array: Any, name: str = "counts") -> Matrix:
    """Errors of a named array start with its name."""
    prefix = "" if name == "counts" else f"{name}: "
    chunk_bytes = 0
    if isinstance(array, zarr.Array):
        chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
        check_matrix(array.shape, array.dtype, prefix)
        if isinstance(array.store, zarr.storage.LocalStore):
            # On a worker in another folder, a relative path would read as zeros.
            root = Location.of(array.store.root)
            array = zarr.open_array(root.store(), path=array.path, mode="r")
        array = da.from_array(array, array.chunks, name=False, getitem=read_chunk)
    read = _from_dask if isinstance(array, da.Array) else _from_memory
    return read(array, prefix)._replace(name=name, chunk_bytes=chunk_bytes)


def open_zarr_array(location: Location) -> Matrix:
    with location.trying_to("read"):
        array = zarr.open_array(location.store(), mode="r")
    return from_array(array, str(location))


def sample_zarr_array(location: Location) -> tuple[sp.csr_array, int]:
    """Some evenly spaced chunks' rows, and the number of all rows."""
    source = open_zarr_array(location)
    pieces = source.pieces[:: -(-len(source.pieces) // _SAMPLED_PIECES)]
    counts = Runner().compute([piece.counts for piece in pieces])
    return sp.vstack(counts, format="csr"), source.pieces[-1].rows.stop


def _from_memory(matrix: Any, prefix: str) -> Matrix:
    check_matrix(matrix.shape, matrix.dtype, prefix)
    check_empty(matrix.shape[0], getattr(matrix, "nnz", matrix.shape[0]), prefix)
    step = _PIECE_DOCUMENTS
    if isinstance(matrix, np.ndarray):
        step = dense_step(matrix.shape[1])
    elif not (sp.issparse(matrix) and matrix.format == "csr"):
        matrix = clean_counts(matrix, prefix=prefix)  # Only CSR is cheap to slice by rows.
    ranges = row_ranges(matrix.shape[0], step)
    pieces = [Piece(rows, task(slice_counts, matrix, rows, prefix)) for rows in ranges]
    return Matrix("counts", matrix.shape, pieces, in_memory=True)


def _from_dask(array: da.Array, prefix: str) -> Matrix:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    check_matrix(array.shape, array.dtype, prefix)
    row_starts, column_starts = (np.cumsum([0, *sizes]).tolist() for sizes in array.chunks)
    step = dense_step(array.shape[1])
    pieces, grid, first = [], [], 0
    for row, blocks in enumerate(array.to_delayed()):
        corners = [(row_starts[row], column) for column in column_starts[:-1]]
        shapes = [(array.chunks[0][row], width) for width in array.chunks[1]]
        grid.append(
            [task(clean_block, *b, prefix) for b in zip(blocks, corners, shapes, strict=True)]
        )
        stop = row_starts[row + 1]
        if stop - first >= step or first < stop == array.shape[0]:
            flat = (block for line in grid for block in line)
            pieces.append(Piece(range(first, stop), task(join_counts, len(corners), *flat)))
            grid, first = [], stop
    return Matrix("counts", array.shape, pieces)


def dense_step(n_words: int) -> int:
    return max(1, min(_PIECE_DOCUMENTS, _PIECE_CELLS // max(1, n_words)))


def read_chunk(array: Any, index: tuple[slice, slice]) -> Any:
    try:
        return array[index]
    except (OSError, RuntimeError, ValueError) as error:
        raise StoreError(
            f"cannot read the Zarr array's chunk at row {index[0].start}, "
            f"column {index[1].start}: {error}"
        ) from error


def clean_block(
    block: Any, corner: tuple[int, int], shape: tuple[int, int], prefix: str
) -> sp.csr_array:
    """Dask takes a block's shape and type on trust."""
    if block.shape != shape:
        raise InputError(
            f"the Dask array's block at row {corner[0]}, column {corner[1]} has shape "
            f"{block.shape}, where its chunks say {shape}; call compute_chunk_sizes() on it"
        )
    check_dtype(block.dtype)
    return clean_counts(block, corner, prefix)


def slice_counts(matrix: Any, rows: range, prefix: str) -> sp.csr_array:
    return clean_counts(matrix[rows.start : rows.stop], (rows.start, 0), prefix)


def join_counts(width: int, *blocks: sp.csr_array) -> sp.csr_array:
    """Join a grid of blocks, given row after row."""
    grid = [blocks[first : first + width] for first in range(0, len(blocks), width)]
    return sp.block_array(grid, format="csr")


def from_npz(file: File) -> Matrix:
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
