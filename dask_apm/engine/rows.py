"""Ranges of rows: cutting them, joining their tasks as a lazy array, and their random numbers."""

import uuid
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from dask_apm.kernels.records import Array


def stack_rows(
    tasks: Sequence[Delayed], n_rows: Sequence[int], row_shape: tuple[int, ...], meta: Any
) -> da.Array:
    """Join blocks along their first axis. `meta` is an empty array of the blocks' kind."""
    blocks = [
        da.from_delayed(block, (rows, *row_shape), meta=meta)
        for block, rows in zip(tasks, n_rows, strict=True)
    ]
    return da.concatenate(blocks)


class _Computed(da.Array):
    """Gives its values to numpy without a scheduler, which takes milliseconds or a cluster."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: Any = None, **options: Any) -> Array:
        held = self.dask.get((self.name, 0, 0))
        if isinstance(held, np.ndarray):
            return np.array(held, dtype)
        return super().__array__(dtype, copy, **options)  # Something was assigned to it.


def computed_rows(values: Array) -> da.Array:
    """A matrix that is at hand, as a Dask array of one block."""
    name, chunks = f"computed-{uuid.uuid4()}", tuple((size,) for size in values.shape)
    return _Computed({(name, 0, 0): values}, name, chunks, meta=values[:0, :0])


def row_ranges(n_rows: int, step: int) -> list[range]:
    return [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def uniform_by_row(rows: range, n_columns: int, seed: int) -> Array:
    """A document's draws follow from the seed and its row alone."""
    stream = np.random.PCG64(seed).advance(rows.start * n_columns)
    return np.random.Generator(stream).random((len(rows), n_columns))
