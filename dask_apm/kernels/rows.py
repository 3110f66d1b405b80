"""A few long, dense rows: the topics by word, in the W step.

It mixes such rows into log-rates, and sums their products under the rates.
"""

from typing import Any

import numpy as np

from dask_apm.kernels.jit import inlined, routine
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    add_lanes,
    aligned_zeros,
    exp,
    load,
    multiply_add,
    spread,
    store,
)

_STRIP = 4 * DOUBLE_LANES
# This many words of all the rows stay in the cache while every two are multiplied.
_STRETCH = 256


@inlined
def row_width(length: int) -> int:
    """An odd number of strips, so that the rows do not all fall on the same lines of the cache."""
    return (-(-length // _STRIP) | 1) * _STRIP


@inlined
def new_rows(n_rows: int, length: int) -> Array:
    return aligned_zeros(n_rows * row_width(length), np.float64).reshape(n_rows, -1)


@inlined
def _strip(values: Array, at: int) -> tuple[Any, Any, Any, Any]:
    return (
        load(values, at),
        load(values, at + DOUBLE_LANES),
        load(values, at + 2 * DOUBLE_LANES),
        load(values, at + 3 * DOUBLE_LANES),
    )


@inlined
def _times(u: Any, v: Any, add: Any) -> tuple[Any, Any, Any, Any]:
    return (
        multiply_add(u[0], v[0], add[0]),
        multiply_add(u[1], v[1], add[1]),
        multiply_add(u[2], v[2], add[2]),
        multiply_add(u[3], v[3], add[3]),
    )


@inlined
def _everywhere(value: float) -> tuple[Any, Any, Any, Any]:
    vector = spread(value)
    return vector, vector, vector, vector


@routine
def mixed_rates(rows: Array, chosen: Array, factors: Array, shift: float, out: Array) -> float:
    """out = exp(shift + the last row + Σ factors[j]·rows[j]), over the chosen j. Returns Σ out."""
    total, last = spread(0.0), (len(rows) - 1) * out.size
    for start in range(0, out.size, _STRIP):
        sums = _times(_everywhere(1.0), _strip(rows, last + start), _everywhere(shift))
        for j in chosen:
            sums = _times(_everywhere(factors[j]), _strip(rows, j * out.size + start), sums)
        for part in range(4):
            rates = exp(sums[part])
            total = multiply_add(1.0, rates, total)
            store(out, start + part * DOUBLE_LANES, rates)
    return add_lanes(total)


@inlined
def _four_rows(chosen: Array, first: int, width: int) -> tuple[int, int, int, int]:
    """Where four of the chosen rows start. The last one stands in for any that are lacking."""
    last = chosen.size - 1
    return (
        chosen[first] * width,
        chosen[min(first + 1, last)] * width,
        chosen[min(first + 2, last)] * width,
        chosen[min(first + 3, last)] * width,
    )


@inlined
def _across(rows: Array, starts: tuple[int, int, int, int], at: int) -> tuple[Any, Any, Any, Any]:
    return (
        load(rows, starts[0] + at),
        load(rows, starts[1] + at),
        load(rows, starts[2] + at),
        load(rows, starts[3] + at),
    )


@routine
def weighted_sums(rows: Array, chosen: Array, rates: Array) -> Array:
    """Σ rates·rows[a], for each of the chosen rows."""
    sums = np.empty(chosen.size)
    for first in range(0, chosen.size, 4):
        starts, lanes = _four_rows(chosen, first, rates.size), _everywhere(0.0)
        for at in range(0, rates.size, DOUBLE_LANES):
            own = load(rates, at)
            lanes = _times((own, own, own, own), _across(rows, starts, at), lanes)
        for a in range(min(4, chosen.size - first)):
            sums[first + a] = add_lanes(lanes[a])
    return sums


@routine
def weighted_products(rows: Array, chosen: Array, rates: Array) -> Array:
    """Σ rates·rows[a]·rows[b], for every two of the chosen rows.

    The sums of two rows with four are held in registers, along a stretch of words.
    """
    n, zero = chosen.size, spread(0.0)
    products = np.zeros((n + 1, n + 3))  # with room for the stand-ins
    for start in range(0, rates.size, _STRETCH):
        for a in range(0, n, 2):
            pair = _four_rows(chosen, a, rates.size)
            for b in range(0, a + 1, 4):
                starts = _four_rows(chosen, b, rates.size)
                upper = lower = _everywhere(0.0)
                for at in range(start, min(start + _STRETCH, rates.size), DOUBLE_LANES):
                    own, others = load(rates, at), _across(rows, starts, at)
                    u = multiply_add(own, load(rows, pair[0] + at), zero)
                    v = multiply_add(own, load(rows, pair[1] + at), zero)
                    upper = _times((u, u, u, u), others, upper)
                    lower = _times((v, v, v, v), others, lower)
                for other in range(4):
                    products[a, b + other] += add_lanes(upper[other])
                    products[a + 1, b + other] += add_lanes(lower[other])
    for a in range(n):
        for b in range(a):
            products[b, a] = products[a, b]
    return products[:n, :n]
