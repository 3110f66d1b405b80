"""The loss, gradient and Hessian of working sets on one tile, in float64.

With μ_i = exp(η_i) and features f, the gradient is Σ_i (μ_i − x_i)·f_ia and the Hessian
Σ_i μ_i·f_ia·f_ib. Each row is computed alone, so its result does not depend on the others.
"""

import numpy as np

from dask_apm.kernels.dense import copy
from dask_apm.kernels.design import column_dot, subtract_counts, word_rates
from dask_apm.kernels.jit import inlined, kernel
from dask_apm.kernels.records import Array, Columns, Design, Statistics, WorkingSet
from dask_apm.kernels.rows import weighted_products, weighted_sums
from dask_apm.kernels.vectors import DOUBLE_LANES, aligned_zeros, load, multiply_add, spread, store

# Features whose products with another are summed at once. More would not stay in the cache.
_PANEL = 2 * DOUBLE_LANES


def hessian_sizes(working: WorkingSet) -> Array:
    sizes = np.diff(working.indptr)
    return sizes * (sizes + 1) // 2


def statistics_size(working: WorkingSet) -> int:
    return working.words.size + working.values.size + int(hessian_sizes(working).sum())


def as_statistics(working: WorkingSet, sums: Array) -> Statistics:
    """Views of one array of `statistics_size` values."""
    loss, gradient, hessian = np.split(sums, np.cumsum([working.words.size, working.values.size]))
    start = np.concatenate([[0], np.cumsum(hessian_sizes(working))])
    return Statistics(loss, gradient, start, hessian)


@kernel
def add_losses(design: Design, working: WorkingSet, losses: Array) -> None:
    rates = aligned_zeros(design.offsets.size, np.float64)
    for row in range(working.words.size):
        losses[row] += word_rates(design, working, row, rates)


@kernel
def add_statistics(design: Design, working: WorkingSet, n_layers: int, sums: Statistics) -> None:
    size = design.offsets.size
    rates, residuals = aligned_zeros(size, np.float64), aligned_zeros(size, np.float64)
    panel = aligned_zeros(size * _PANEL, np.float64)
    for row in range(working.words.size):
        first, last = working.indptr[row], working.indptr[row + 1]
        features, gradient = working.features[first:last], sums.gradient[first:last]
        hessian = sums.hessian[sums.hessian_start[row] : sums.hessian_start[row + 1]]
        sums.loss[row] += word_rates(design, working, row, rates)
        copy(residuals, rates)
        subtract_counts(design, working.words[row], residuals)
        if design.surplus.size:
            gradient[0] += design.surplus[working.words[row]]

        _add_nodes(design, n_layers, rates, residuals, gradient, hessian)
        if features.size > n_layers:
            _add_edges(design, features, n_layers, rates, residuals, gradient, hessian)
            _add_edge_curvature(design.features, features, n_layers, rates, panel, hessian)


@inlined
def _packed(a: int, b: int) -> np.uint64:
    high = max(a, b)
    return np.uint64(high * (high + 1) // 2 + min(a, b))


@kernel
def _add_nodes(
    design: Design, n_layers: int, rates: Array, residuals: Array, gradient: Array, hessian: Array
) -> None:
    products = weighted_products(design.layers, design.dense, rates)
    slopes = weighted_sums(design.layers, design.dense, residuals)
    for a, j in enumerate(design.dense):
        gradient[j] += slopes[a]
        for b in range(a + 1):
            hessian[_packed(j, design.dense[b])] += products[a, b]
    for j in range(n_layers):
        gradient[j] += column_dot(design.features, j, residuals)
    places, documents, values = design.node_pairs
    for q in range(places.size):
        hessian[places[q]] += values[q] * rates[documents[q]]


@kernel
def _add_edges(
    design: Design,
    features: Array,
    n_layers: int,
    rates: Array,
    residuals: Array,
    gradient: Array,
    hessian: Array,
) -> None:
    """Each edge's gradient, and its curvature with the nodes.

    A node's feature is a weight, so a vector covers several.
    """
    indptr, documents, values = design.features
    weights, width, lanes = design.weights, design.weights.shape[1], np.empty(DOUBLE_LANES)
    for a in range(n_layers, features.size):
        start, stop = indptr[features[a]], indptr[features[a] + 1]
        slope = 0.0
        for first in range(0, n_layers if start < stop else 0, DOUBLE_LANES):
            sums, slope = spread(0.0), 0.0
            for q in range(start, stop):
                i = documents[q]
                slope += values[q] * residuals[i]
                sums = multiply_add(values[q] * rates[i], load(weights, i * width + first), sums)
            store(lanes, 0, sums)
            for j in range(first, min(first + DOUBLE_LANES, n_layers)):
                hessian[_packed(a, j)] += lanes[j - first]
        gradient[a] += slope


@kernel
def _add_edge_curvature(
    columns: Columns, features: Array, n_layers: int, rates: Array, panel: Array, hessian: Array
) -> None:
    """The rest: spread some features over `panel`, by document, and run down the later columns.

    The longest columns come first, so that they meet the fewest panels. `panel` is left as zeros.
    """
    indptr, documents, values = columns
    order, products = _longest_first(indptr, features, n_layers), np.empty(_PANEL)
    for first in range(0, order.size, _PANEL):
        lanes = order[first : first + _PANEL]
        for lane, b in enumerate(lanes):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                panel[np.uint64(documents[q] * _PANEL + lane)] = values[q] * rates[documents[q]]
        for n_before, a in enumerate(order[first:]):
            _multiply(columns, features[a], panel, products)
            for lane, b in enumerate(lanes[: n_before + 1]):
                hessian[_packed(a, b)] += products[lane]
        for lane, b in enumerate(lanes):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                panel[np.uint64(documents[q] * _PANEL + lane)] = 0


@kernel
def _longest_first(indptr: Array, features: Array, n_layers: int) -> Array:
    """The positions of the edges that occur. An insertion sort costs less than their Hessian."""
    order, lengths, n = np.empty(features.size, np.int64), np.empty(features.size, np.uint32), 0
    for a in range(n_layers, features.size):
        length, place = indptr[features[a] + 1] - indptr[features[a]], n
        while length and place and lengths[place - 1] < length:
            order[place], lengths[place] = order[place - 1], lengths[place - 1]
            place -= 1
        order[place], lengths[place] = a, length
        n += length > 0
    return order[:n]


@inlined
def _multiply(columns: Columns, column: int, panel: Array, products: Array) -> None:
    indptr, documents, values = columns
    low = high = spread(0.0)
    for q in range(indptr[column], indptr[column + 1]):
        at = documents[q] * _PANEL
        low = multiply_add(values[q], load(panel, at), low)
        high = multiply_add(values[q], load(panel, at + DOUBLE_LANES), high)
    store(products, 0, low)
    store(products, DOUBLE_LANES, high)
