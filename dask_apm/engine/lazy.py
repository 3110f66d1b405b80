"""Lazy arrays made of one task per range of rows."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask.delayed import Delayed


def stack_rows(
    tasks: Sequence[Delayed], n_rows: Sequence[int], row_shape: tuple[int, ...], meta: Any
) -> da.Array:
    """Join blocks along their first axis. `meta` is an empty array of the blocks' kind."""
    blocks = [
        da.from_delayed(block, (rows, *row_shape), meta=meta)
        for block, rows in zip(tasks, n_rows, strict=True)
    ]
    return da.concatenate(blocks)


def row_ranges(n_rows: int, step: int) -> list[range]:
    return [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
