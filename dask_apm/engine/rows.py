"""Ranges of rows: cutting them, their random numbers, and joining them as a lazy array."""

import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from dask_apm.kernels.records import Array


def row_ranges(n_rows: int, step: int) -> list[range]:
    return [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def uniform_by_row(rows: range, n_columns: int, seed: int) -> Array:
    """A document's draws follow from the seed and its row alone."""
    stream = np.random.PCG64(seed).advance(rows.start * n_columns)
    return np.random.Generator(stream).random((len(rows), n_columns))


def stack_rows(
    tasks: Sequence[Delayed], n_rows: Sequence[int], row_shape: tuple[int, ...], meta: Any
) -> da.Array:
    """Join blocks along their first axis. `meta` is an empty array of the blocks' kind."""
    blocks = [
        da.from_delayed(block, (rows, *row_shape), meta=meta)
        for block, rows in zip(tasks, n_rows, strict=True)
    ]
    return da.concatenate(blocks)


def computed_rows(values: Array) -> da.Array:
    """An array that is at hand, as a Dask array of one block.

    numpy gets its values without a scheduler, which would take milliseconds or a cluster. That is
    set on the array itself, since xarray refuses to combine a subclass with other Dask arrays.
    """
    name, chunks = f"computed-{uuid.uuid4()}", tuple((size,) for size in values.shape)
    array = da.Array({(name, *[0] * values.ndim): values}, name, chunks, meta=values)
    held = weakref.proxy(array)

    def as_numpy(dtype: Any = None, **_options: Any) -> Array:
        is_unchanged = held.name == name  # An assignment renames it.
        return np.array(values if is_unchanged else held.compute(), dtype)

    vars(array).update(__array__=as_numpy, __dask_optimize__=_as_it_is)
    return array


def _as_it_is(graph: Any, _keys: Any, **_options: Any) -> Any:
    """Dask's optimiser would keep the name of every array in a cache."""
    return graph
