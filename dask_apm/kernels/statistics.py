"""The loss, gradient and Hessian of working sets on one tile, in float64.

With μ_i = exp(η_i) and features f, the gradient is Σ_i (μ_i − x_i)·f_ia and the Hessian
Σ_i μ_i·f_ia·f_ib. Each row is computed alone, so its result does not depend on the others.
"""

import numpy as np

from dask_apm.kernels.design import column_dot, subtract_counts, word_rates
from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Columns, Design, Statistics, WorkingSet
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    multiply_add,
    store,
    zeros_like,
)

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
    rates = np.empty(design.offsets.size)
    for row in range(working.words.size):
        losses[row] += word_rates(design, working, row, rates)


def add_statistics(design: Design, working: WorkingSet, n_topics: int, sums: Statistics) -> None:
    panel = aligned_zeros(design.offsets.size * _PANEL, np.float64)
    _add_statistics(design, working, n_topics, panel, sums)


@kernel
def _add_statistics(
    design: Design, working: WorkingSet, n_topics: int, panel: Array, sums: Statistics
) -> None:
    rates = np.empty(design.offsets.size)
    for row in range(working.words.size):
        first, last = working.indptr[row], working.indptr[row + 1]
        features = working.features[first:last]
        hessian = sums.hessian[sums.hessian_start[row] : sums.hessian_start[row + 1]]
        sums.loss[row] += word_rates(design, working, row, rates)
        _add_node_curvature(design, features, n_topics, rates, hessian)
        if features.size > n_topics:
            _add_edge_curvature(design.features, features, n_topics, rates, panel, hessian)
        subtract_counts(design, working.words[row], rates)
        for a in range(features.size):
            sums.gradient[first + a] += column_dot(design.features, features[a], rates)
        if design.surplus.size:
            sums.gradient[first] += design.surplus[working.words[row]]


@kernel
def _add_node_curvature(
    design: Design, features: Array, n_topics: int, rates: Array, hessian: Array
) -> None:
    """The Hessian's first k columns. A node's feature is a weight, so a vector covers several."""
    indptr, documents, values = design.features
    weights, width = design.weights.reshape(-1), design.weights.shape[1]
    lanes, scaled = np.empty(DOUBLE_LANES), np.empty(rates.size)
    for a in range(features.size):
        n_nodes = min(a + 1, n_topics)
        column = values[indptr[features[a]] : indptr[features[a] + 1]]
        if column.size == rates.size:
            for i in range(rates.size):
                scaled[i] = column[i] * rates[i]
            for j in range(n_nodes):
                hessian[a * (a + 1) // 2 + j] += column_dot(design.features, features[j], scaled)
            continue
        for first in range(0, n_nodes, DOUBLE_LANES):
            sums = zeros_like(weights)
            for q in range(indptr[features[a]], indptr[features[a] + 1]):
                i = documents[q]
                sums = multiply_add(values[q] * rates[i], load(weights, i * width + first), sums)
            store(lanes, 0, sums)
            for j in range(first, min(first + DOUBLE_LANES, n_nodes)):
                hessian[a * (a + 1) // 2 + j] += lanes[j - first]


@kernel
def _add_edge_curvature(
    columns: Columns, features: Array, n_topics: int, rates: Array, panel: Array, hessian: Array
) -> None:
    """The rest: spread some features over `panel`, by document, and run down the later columns.

    The longest columns come first, so that they meet the fewest panels. `panel` is left as zeros.
    """
    indptr, documents, values = columns
    order, products = _longest_first(indptr, features, n_topics), np.empty(_PANEL)
    for first in range(0, order.size, _PANEL):
        spread = order[first : first + _PANEL]
        for lane, b in enumerate(spread):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                panel[np.uint64(documents[q] * _PANEL + lane)] = values[q] * rates[documents[q]]
        for n_before, a in enumerate(order[first:]):
            _multiply(columns, features[a], panel, products)
            for lane, b in enumerate(spread[: n_before + 1]):
                high = max(a, b)
                hessian[np.uint64(high * (high + 1) // 2 + min(a, b))] += products[lane]
        for lane, b in enumerate(spread):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                panel[np.uint64(documents[q] * _PANEL + lane)] = 0


@kernel
def _longest_first(indptr: Array, features: Array, n_topics: int) -> Array:
    """The positions of the edges that occur. An insertion sort costs less than their Hessian."""
    order, lengths, n = np.empty(features.size, np.int64), np.empty(features.size, np.uint32), 0
    for a in range(n_topics, features.size):
        length, place = indptr[features[a] + 1] - indptr[features[a]], n
        while length and place and lengths[place - 1] < length:
            order[place], lengths[place] = order[place - 1], lengths[place - 1]
            place -= 1
        order[place], lengths[place] = a, length
        n += length > 0
    return order[:n]


@kernel
def _multiply(columns: Columns, column: int, panel: Array, products: Array) -> None:
    indptr, documents, values = columns
    low = high = zeros_like(panel)
    for q in range(indptr[column], indptr[column + 1]):
        at = documents[q] * _PANEL
        low = multiply_add(values[q], load(panel, at), low)
        high = multiply_add(values[q], load(panel, at + DOUBLE_LANES), high)
    store(products, 0, low)
    store(products, DOUBLE_LANES, high)
