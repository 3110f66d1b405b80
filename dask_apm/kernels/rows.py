"""A few long, dense rows: the topics by word, in the W step.

It mixes such rows into log-rates, and sums their products under the rates. It goes through
all the rows a strip at a time, so that each value is fetched once.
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
def _add_dot(u: Any, v: Any, lanes: Array, at: int) -> None:
    sums = load(lanes, at * DOUBLE_LANES)
    for part in range(4):
        sums = multiply_add(u[part], v[part], sums)
    store(lanes, at * DOUBLE_LANES, sums)


@routine
def weighted_sums(rows: Array, chosen: Array, rates: Array) -> Array:
    """Σ rates·rows[a], for each of the chosen rows."""
    lanes, sums = aligned_zeros(chosen.size * DOUBLE_LANES, np.float64), np.empty(chosen.size)
    for start in range(0, rates.size, _STRIP):
        weights = _strip(rates, start)
        for a in range(chosen.size):
            _add_dot(weights, _strip(rows, chosen[a] * rates.size + start), lanes, a)
    for a in range(chosen.size):
        sums[a] = add_lanes(load(lanes, a * DOUBLE_LANES))
    return sums


@routine
def weighted_products(rows: Array, chosen: Array, rates: Array) -> Array:
    """Σ rates·rows[a]·rows[b], for every two of the chosen rows."""
    n = chosen.size
    lanes = aligned_zeros(n * n * DOUBLE_LANES, np.float64)
    for start in range(0, rates.size, _STRIP):
        weights = _strip(rates, start)
        for a in range(n):
            left = _times(weights, _strip(rows, chosen[a] * rates.size + start), _everywhere(0.0))
            for b in range(a + 1):
                _add_dot(left, _strip(rows, chosen[b] * rates.size + start), lanes, a * n + b)
    products = np.empty((n, n))
    for a in range(n):
        for b in range(a + 1):
            products[a, b] = products[b, a] = add_lanes(load(lanes, (a * n + b) * DOUBLE_LANES))
    return products
