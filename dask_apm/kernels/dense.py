"""Loops over dense arrays, written so that LLVM vectorises them."""

import math

import numpy as np

from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array

#: `exp` gives 0 below -EXP_LIMIT and stays flat above EXP_LIMIT. Rates in that range can be
#: multiplied and summed without an overflow or a slow subnormal number.
EXP_LIMIT = 300.0

_LOG2_E = math.log2(math.e)
_LN2_HIGH = float(np.float32(math.log(2)))  # Short, so that its multiples are exact.
_LN2_LOW = -1.904654299957768e-09  # ln 2 − _LN2_HIGH
# Adding this rounds to an integer and leaves that integer's biased exponent in the low bits.
_ROUND = 1.5 * 2.0**52 + 1023
_TAYLOR = tuple(1 / math.factorial(degree) for degree in range(13))


@kernel
def exp_in_place(values: Array) -> None:
    """exp(x) = 2ⁿ·exp(r) with |r| ≤ ½·ln 2, to a relative error below 1e-15."""
    c = _TAYLOR
    for i in range(values.size):
        x = max(min(values[i], EXP_LIMIT), -EXP_LIMIT)
        rounded = x * _LOG2_E + _ROUND
        n = rounded - _ROUND
        r = x - n * _LN2_HIGH - n * _LN2_LOW
        # Two short chains of multiply-adds overlap, where one long chain would wait on itself.
        r2 = r * r
        even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
        odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * c[11]))))
        power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        result = (1.0 + (r * odd + r2 * even)) * power
        values[i] = result if x > -EXP_LIMIT else 0.0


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
