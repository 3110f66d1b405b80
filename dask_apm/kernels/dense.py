"""Loops over dense arrays, written so that LLVM vectorises them."""

import numpy as np

from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import DOUBLE_LANES, exp, first_lane, load, spread, store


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


@kernel
def add_scaled(out: Array, scale: float, values: Array) -> None:
    for i in range(out.size):
        out[i] += scale * values[i]


@kernel
def copy(out: Array, values: Array) -> None:
    """``out[:] = values``, which numba compiles slowly and does not vectorise."""
    for i in range(out.size):
        out[i] = values[i]


@kernel
def row_products(left: Array, right: Array) -> Array:
    """``left @ right.T``. BLAS would start threads of its own, and round by their number."""
    out = np.empty((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            out[i, j] = dot(left[i], right[j])
    return out
