"""Loops over dense arrays, written so that LLVM vectorises them."""

import numpy as np

from dask_apm.kernels.jit import kernel, reduction, routine
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    exp,
    first_lane,
    load,
    multiply_add,
    spread,
    store,
)


@kernel
def exp_in_place(values: Array) -> None:
    whole = values.size - values.size % DOUBLE_LANES
    for i in range(0, whole, DOUBLE_LANES):
        store(values, i, exp(load(values, i)))
    for i in range(whole, values.size):
        values[i] = first_lane(exp(spread(values[i])))


@reduction
def total(values: Array) -> float:
    result = 0.0
    for i in range(values.size):
        result += values[i]
    return result


@reduction
def dot(left: Array, right: Array) -> float:
    result = 0.0
    for i in range(left.size):
        result += left[i] * right[i]
    return result


@routine
def add_scaled(out: Array, scale: float, values: Array) -> None:
    for i in range(out.size):
        out[i] += scale * values[i]


@routine
def copy(out: Array, values: Array) -> None:
    """``out[:] = values``, which numba compiles slowly and does not vectorise."""
    for i in range(out.size):
        out[i] = values[i]


def row_products(left: Array, right: Array) -> Array:
    """``left @ right.T``. BLAS would start threads of its own, and round by their number."""
    columns = np.zeros((right.shape[1], -(-len(right) // DOUBLE_LANES) * DOUBLE_LANES))
    columns[:, : len(right)] = right.T
    out = np.empty((len(left), columns.shape[1]))
    _multiply(np.require(left, float, ["C", "W"]), columns, out)
    return out[:, : len(right)]


@kernel
def _multiply(left: Array, right: Array, out: Array) -> None:
    """Four rows at a time, so that no sum waits for itself. The last row may be worked again."""
    last, width = len(left) - 1, right.shape[1]
    for i in range(0, len(left), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for first in range(0, width, DOUBLE_LANES):
            a = b = c = d = spread(0.0)
            for inner in range(len(right)):
                row = load(right, inner * width + first)
                a, b = multiply_add(left[i, inner], row, a), multiply_add(left[j, inner], row, b)
                c, d = multiply_add(left[k, inner], row, c), multiply_add(left[m, inner], row, d)
            store(out, i * width + first, a)
            store(out, j * width + first, b)
            store(out, k * width + first, c)
            store(out, m * width + first, d)
