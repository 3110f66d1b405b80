"""The loss, gradient and Hessian of working sets on one tile, in float64.

With μ_i = exp(η_i) and features f, the gradient is Σ_i (μ_i − x_i)·f_ia and the Hessian
Σ_i μ_i·f_ia·f_ib. Each row is computed alone, so its result does not depend on the others.
"""

import numpy as np

from dask_apm.kernels.design import column_dot, subtract_counts, word_rates
from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Columns, Design, Statistics, WorkingSet
from dask_apm.kernels.vectors import TOPIC_LANES, load, multiply_add, store, zeros_like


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


@kernel
def add_statistics(design: Design, working: WorkingSet, n_topics: int, sums: Statistics) -> None:
    rates, n_entries = np.empty(design.offsets.size), design.features.values.size
    # Only the pages that the largest row reaches are ever touched.
    positions, entries = np.empty(n_entries, np.uint32), np.empty(n_entries)
    for row in range(working.words.size):
        first, last = working.indptr[row], working.indptr[row + 1]
        features = working.features[first:last]
        hessian = sums.hessian[sums.hessian_start[row] : sums.hessian_start[row + 1]]
        sums.loss[row] += word_rates(design, working, row, rates)
        _add_node_curvature(design, features, n_topics, rates, hessian)
        if features.size > n_topics:
            _add_edge_curvature(
                design.features, features, n_topics, rates, hessian, positions, entries
            )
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
    lanes, scaled = np.empty(TOPIC_LANES), np.empty(rates.size)
    for a in range(features.size):
        n_nodes = min(a + 1, n_topics)
        column = values[indptr[features[a]] : indptr[features[a] + 1]]
        if column.size == rates.size:
            for i in range(rates.size):
                scaled[i] = column[i] * rates[i]
            for j in range(n_nodes):
                hessian[a * (a + 1) // 2 + j] += column_dot(design.features, features[j], scaled)
            continue
        for first in range(0, n_nodes, TOPIC_LANES):
            sums = zeros_like(weights)
            for q in range(indptr[features[a]], indptr[features[a] + 1]):
                i = documents[q]
                sums = multiply_add(values[q] * rates[i], load(weights, i * width + first), sums)
            store(lanes, 0, sums)
            for j in range(first, min(first + TOPIC_LANES, n_nodes)):
                hessian[a * (a + 1) // 2 + j] += lanes[j - first]


@kernel
def _add_edge_curvature(
    columns: Columns,
    features: Array,
    n_topics: int,
    rates: Array,
    hessian: Array,
    positions: Array,
    entries: Array,
) -> None:
    """The rest of the Hessian, visiting only the pairs of features that meet in a document.

    Each document lists the features seen so far, in `positions` and `entries`. A new feature
    meets those lists, and so writes to a single row of the Hessian, which stays in cache.
    """
    indptr, documents, values = columns
    starts = np.zeros(rates.size + 1, np.uint32)
    for a in range(n_topics, features.size):
        for q in range(indptr[features[a]], indptr[features[a] + 1]):
            starts[documents[q] + 1] += 1
    for i in range(rates.size):
        starts[i + 1] += starts[i]
    stops = starts.copy()

    for a in range(n_topics, features.size):
        row = hessian[a * (a + 1) // 2 :]
        square = 0.0
        for q in range(indptr[features[a]], indptr[features[a] + 1]):
            i = documents[q]
            scale, stop = values[q] * rates[i], stops[i]
            for seen in range(starts[i], stop):
                row[positions[seen]] += scale * entries[seen]
            square += scale * values[q]
            positions[stop], entries[stop] = a, values[q]
            stops[i] = stop + 1
        row[a] += square
