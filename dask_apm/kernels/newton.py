"""A proximal Newton step: the statistics of working sets on each tile, and the step from their sum.

With μ_i = exp(η_i) and features f, the gradient is Σ_i (μ_i − x_i)·f_ia and the Hessian
Σ_i μ_i·f_ia·f_ib. Each row is computed alone, so its result does not depend on the others.

With gradient g and Hessian H at v, the ridge included, a row's step goes to the u that minimises

    gᵀ(u − v) + ½·(u − v)ᵀH(u − v) + Σ_a lasso_a·|u_a|
"""

import numpy as np

from dask_apm.kernels.design import word_rates
from dask_apm.kernels.jit import inlined, kernel, routine
from dask_apm.kernels.records import Array, Columns, Design, Penalties, Statistics, WorkingSet
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    aligned_zeros,
    dot,
    load,
    multiply_add,
    spread,
    store,
)

# Features whose products with another are summed at once. More would not stay in the cache.
_PANEL = 2 * DOUBLE_LANES

# Added to the diagonal, relative to it, so that features which repeat each other have one answer.
_DAMPING = 1e-9
# The least curvature. It bounds the step of a feature whose documents all have rates near zero.
_FLOOR = 1e-10
_MAX_SWEEPS = 500
# Coordinate descent ends when a sweep adds less than this part of what all sweeps gained.
_SWEEP_GAIN = 1e-4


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
    rates = aligned_zeros(design.offsets.size * DOUBLE_LANES, np.float64)
    for first in range(0, working.words.size, DOUBLE_LANES):
        for lane, loss in enumerate(word_rates(design, working, first, rates)):
            losses[first + lane] += loss


@kernel
def add_statistics(design: Design, working: WorkingSet, n_nodes: int, sums: Statistics) -> None:
    size, (indptr, documents, values) = design.offsets.size, design.counts
    rates, counts = aligned_zeros(size * DOUBLE_LANES, np.float64), np.zeros(size)
    panel, n_pairs = aligned_zeros(size * _PANEL, np.float64), n_nodes * (n_nodes + 1) // 2
    for first in range(0, working.words.size, DOUBLE_LANES):
        losses = word_rates(design, working, first, rates)
        slopes, products = _node_sums(design, n_nodes, rates)
        for lane in range(losses.size):
            row, row_rates = first + lane, rates[lane:]
            word, start, stop = working.words[row], working.indptr[row], working.indptr[row + 1]
            features, gradient = working.features[start:stop], sums.gradient[start:stop]
            hessian = sums.hessian[sums.hessian_start[row] : sums.hessian_start[row + 1]]
            sums.loss[row] += losses[lane]
            for pair in range(n_pairs):
                hessian[pair] += products[pair * DOUBLE_LANES + lane]
            for j in range(n_nodes):
                gradient[j] += slopes[j * DOUBLE_LANES + lane]
            if design.surplus.size:
                gradient[0] += design.surplus[word]
            for q in range(indptr[word], indptr[word + 1]):
                counts[documents[q]] = values[q]
                for j in range(n_nodes):
                    weight = design.weights[j // DOUBLE_LANES, documents[q], j % DOUBLE_LANES]
                    gradient[j] -= values[q] * weight
            if features.size > n_nodes:
                _add_edges(design, features, n_nodes, row_rates, counts, gradient, hessian)
                _add_edge_curvature(design.features, features, n_nodes, row_rates, panel, hessian)
            for q in range(indptr[word], indptr[word + 1]):
                counts[documents[q]] = 0


@inlined
def _packed(a: int, b: int) -> np.uint64:
    high = max(a, b)
    return np.uint64(high * (high + 1) // 2 + min(a, b))


@inlined
def _rate(rates: Array, document: int) -> float:
    """`rates` starts at the word's lane."""
    return float(rates[np.uint64(document * DOUBLE_LANES)])


@routine
def _node_sums(design: Design, n_nodes: int, rates: Array) -> tuple[Array, Array]:
    """A vector for each node, Σ w_ia·(μ_i − smoothing), and for every two, Σ w_ia·w_ib·μ_i.

    One node's products with eight others are held in registers, down the documents that use it.
    """
    slopes = aligned_zeros(n_nodes * DOUBLE_LANES, np.float64)
    products = aligned_zeros(n_nodes * (n_nodes + 1) // 2 * DOUBLE_LANES, np.float64)
    (indptr, documents, values), n_vectors, zero = design.nodes, len(design.weights), spread(0.0)
    if n_nodes == 1:  # Its weight is 1.
        slope = zero
        for at in range(0, rates.size, DOUBLE_LANES):
            slope = multiply_add(1.0, load(rates, at), slope)
        store(products, 0, slope)
        store(slopes, 0, multiply_add(-design.smoothing, spread(float(values.size)), slope))
        return slopes, products
    for vector in range(n_vectors):
        weights, first = design.weights[vector], vector * DOUBLE_LANES
        for j in range(first, n_nodes):
            column, weight = j * n_vectors + vector, 0.0
            slope = a = b = c = d = e = f = g = h = zero
            for q in range(indptr[column], indptr[column + 1]):
                rate = load(rates, documents[q] * DOUBLE_LANES)
                left, w = multiply_add(values[q], rate, zero), weights[documents[q]]
                slope, weight = multiply_add(values[q], rate, slope), weight + values[q]
                a, b = multiply_add(w[0], left, a), multiply_add(w[1], left, b)
                c, d = multiply_add(w[2], left, c), multiply_add(w[3], left, d)
                e, f = multiply_add(w[4], left, e), multiply_add(w[5], left, f)
                g, h = multiply_add(w[6], left, g), multiply_add(w[7], left, h)
            # The last vector that a layer meets is its own, which all of its documents use.
            store(slopes, j * DOUBLE_LANES, multiply_add(-design.smoothing, spread(weight), slope))
            for other, sums in enumerate((a, b, c, d, e, f, g, h)):
                if first + other <= j:
                    store(products, (j * (j + 1) // 2 + first + other) * DOUBLE_LANES, sums)
    return slopes, products


@routine
def _add_edges(
    design: Design,
    features: Array,
    n_nodes: int,
    rates: Array,
    counts: Array,
    gradient: Array,
    hessian: Array,
) -> None:
    """Each edge's gradient, and its curvature with the nodes.

    A node's feature is a weight, so a vector covers several.
    """
    indptr, documents, values = design.features
    weights, size, lanes = design.weights, design.offsets.size, np.empty(DOUBLE_LANES)
    for a in range(n_nodes, features.size):
        start, stop = indptr[features[a]], indptr[features[a] + 1]
        if n_nodes == 1:  # Its weight is 1.
            expected = observed = 0.0
            for q in range(start, stop):
                expected += values[q] * _rate(rates, documents[q])
                observed += values[q] * (counts[documents[q]] + design.smoothing)
            gradient[a] += expected - observed
            hessian[_packed(a, 0)] += expected
            continue
        for first in range(0, n_nodes if start < stop else 0, DOUBLE_LANES):
            # They swap at each entry, so that neither sum waits for its last addition.
            sums, others, slope = spread(0.0), spread(0.0), 0.0
            for q in range(start, stop):
                i = documents[q]
                rate, layer_weights = (
                    _rate(rates, i),
                    load(weights, first * size + i * DOUBLE_LANES),
                )
                sums, others = others, multiply_add(values[q] * rate, layer_weights, sums)
                if first == 0:
                    slope += values[q] * (rate - counts[i] - design.smoothing)
            gradient[a] += slope
            store(lanes, 0, multiply_add(1.0, sums, others))
            for j in range(first, min(first + DOUBLE_LANES, n_nodes)):
                hessian[_packed(a, j)] += lanes[j - first]


@routine
def _add_edge_curvature(
    columns: Columns, features: Array, n_nodes: int, rates: Array, panel: Array, hessian: Array
) -> None:
    """The rest: spread some features over `panel`, by document, and run down the later columns.

    The longest columns come first, so that they meet the fewest panels. `panel` is left as zeros.
    """
    indptr, documents, values = columns
    order, products = _longest_first(indptr, features, n_nodes), np.empty(_PANEL)
    for first in range(0, order.size, _PANEL):
        lanes = order[first : first + _PANEL]
        for lane, b in enumerate(lanes):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                i = documents[q]
                panel[np.uint64(i * _PANEL + lane)] = values[q] * _rate(rates, i)
        for n_before, a in enumerate(order[first:]):
            _multiply(columns, features[a], panel, products)
            for lane, b in enumerate(lanes[: n_before + 1]):
                hessian[_packed(a, b)] += products[lane]
        for lane, b in enumerate(lanes):
            for q in range(indptr[features[b]], indptr[features[b] + 1]):
                panel[np.uint64(documents[q] * _PANEL + lane)] = 0


@routine
def _longest_first(indptr: Array, features: Array, n_nodes: int) -> Array:
    """The positions of the edges that occur. An insertion sort costs less than their Hessian."""
    order, lengths, n = np.empty(features.size, np.int64), np.empty(features.size, np.uint32), 0
    for a in range(n_nodes, features.size):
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


@kernel
def newton_targets(
    working: WorkingSet, n_nodes: int, sums: Statistics, penalties: Penalties
) -> tuple[Array, Array]:
    """Return the minimisers u, and for each row the fall that the linear terms promise."""
    targets = working.values.copy()
    promised = np.zeros(working.words.size)
    for row in range(working.words.size):
        first, last = working.indptr[row], working.indptr[row + 1]
        size = last - first
        values, lasso = working.values[first:last], penalties.lasso[first:last]
        gradient, hessian = np.empty(size), np.empty((size, size))
        packed = sums.hessian_start[row]
        for a in range(size):
            for b in range(a + 1):
                hessian[a, b] = hessian[b, a] = sums.hessian[packed]
                packed += 1
            ridge, center = penalties.ridge[first + a], penalties.center[first + a]
            hessian[a, a] = hessian[a, a] * (1 + _DAMPING) + ridge + _FLOOR
            gradient[a] = sums.gradient[first + a] + ridge * (values[a] - center)

        target = targets[first:last]
        _minimise(hessian, gradient.copy(), lasso, n_nodes, target)
        for a in range(size):
            promised[row] -= gradient[a] * (target[a] - values[a])
            promised[row] -= lasso[a] * (abs(target[a]) - abs(values[a]))
    return targets, promised


@routine
def _minimise(hessian: Array, slope: Array, lasso: Array, n_nodes: int, values: Array) -> None:
    """Move `values` to the minimiser, overwriting `hessian` and `slope`.

    The nodes carry no lasso, so Gaussian elimination removes them exactly. That centres the
    edge features, without which coordinate descent would crawl.
    """
    size = values.size
    for j in range(n_nodes):
        for a in range(j + 1, size):
            factor = hessian[a, j] / hessian[j, j]
            for b in range(np.uint64(j + 1), np.uint64(size)):
                hessian[a, b] -= factor * hessian[j, b]
            slope[a] -= factor * slope[j]

    moves = np.zeros(size)
    gained = 0.0
    for _ in range(_MAX_SWEEPS):
        gain = 0.0
        for a in range(n_nodes, size):
            curvature = max(hessian[a, a], _FLOOR)
            free = values[a] - slope[a] / curvature
            shrunk = max(abs(free) - lasso[a] / curvature, 0.0)
            value = shrunk if free > 0 else -shrunk
            move = value - values[a]
            if move != 0:
                for b in range(np.uint64(n_nodes), np.uint64(size)):
                    slope[b] += move * hessian[a, b]
                values[a] = value
                moves[a] += move
                gain += curvature * move * move
        gained += gain
        if gain <= _SWEEP_GAIN * gained:
            break

    for j in range(n_nodes - 1, -1, -1):
        moves[j] = -(slope[j] + dot(hessian[j, j + 1 :], moves[j + 1 :])) / hessian[j, j]
        values[j] += moves[j]
