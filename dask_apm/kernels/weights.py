"""The W step: each document's weights, with Φ fixed.

With A_js = θ_js + Σ_t Θ_jst·z_t over topic j's own edges, and S_s that sum over the shared ones,
a document's log-rates are η = o + S + Aᵀw, and its loss is

    Σ_s [exp(η_s) − x_s·η_s]  +  ½·τ·L·‖w − a‖²

over w on the simplex, or over its corners for a mixture. The last term is a prior that draws the
weights of a document of length L towards a. It is absent unless the tile brings a and τ. If the
tile is confined, only the topics that a has may get weight, and the others cost no time.

The method is Newton's on the simplex, with pairwise moves for the direction. The rows of A and S
are kept from one document to the next, and only what a document changed is put back.
"""

from typing import Any, NamedTuple

import numpy as np

from dask_apm.kernels.jit import inlined, kernel, routine
from dask_apm.kernels.records import Array, Parameters, Tile
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    add_lanes,
    add_scaled,
    aligned_zeros,
    copy,
    dot,
    exp,
    load,
    multiply_add,
    spread,
    store,
)

_MAX_STEPS = 200
_MAX_HALVINGS = 50
_ARMIJO = 1e-4
# A promised fall below this part of the loss is lost in rounding.
_ROUNDING = 1e-14
# Newton lowers a log-rate by about 1 a step, so above this loss a corner is the better start.
_HOPELESS = 1e15
# Putting one value back costs as much as copying this many.
_UNDOING = 8

_STRIP = 4 * DOUBLE_LANES
# This many words of all the rows stay in the cache while every two are multiplied.
_STRETCH = 256


class _Document(NamedTuple):
    """Scratch arrays, which hold one document after another."""

    rows: Array  # A, and then S
    blank: Array  # the rows of an empty document
    observed: Array  # Σ_s x_s·row_s by row, with o added to S
    rates: Array
    number: Array  # of the document that it holds, alone in an array
    shared_starts: Array  # by neighbor: where its targets in S begin
    prior_weights: Array  # a
    precision: Array  # τ·L, alone in an array
    topics: Array  # those that it may use come first
    n_topics: Array  # how many they are, alone in an array


@kernel
def improve_weights(tile: Tile, parameters: Parameters, weights: Array, accuracy: float) -> float:
    """Run Newton's method from `weights`, in place, and return the tile's loss.

    A document is done after a step that promised less than `accuracy` per token.
    """
    document, loss = _new_document(parameters), 0.0
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            length = _read(tile, i, parameters, document)
            loss += _newton(document, tile.offsets[i], weights[i], accuracy * max(length, 1))
    return loss


@kernel
def assign_topics(tile: Tile, parameters: Parameters, weights: Array) -> float:
    """Give each document wholly to its likeliest topic, and return the tile's loss."""
    document, loss = _new_document(parameters), 0.0
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            _read(tile, i, parameters, document)
            loss += _best_corner(document, tile.offsets[i], weights[i])
    return loss


@kernel
def log_rates(tile: Tile, parameters: Parameters, weights: Array) -> Array:
    """η, by document and word."""
    nodes, indptr, targets, values, _ = parameters
    (k, n_words), width = nodes.shape, np.uint32(row_width(nodes.shape[1]))
    out, shared = np.empty((len(weights), n_words)), np.uint32(k * width)
    for i in range(len(weights)):
        eta = out[i]
        eta.fill(tile.offsets[i])
        for j in range(k):
            if weights[i, j] > 0:
                add_scaled(eta, weights[i, j], nodes[j])
        for q in range(tile.indptr[i], tile.indptr[i + 1]):
            neighbor, predictor = tile.words[q], tile.predictors[q]
            for c in range(indptr[neighbor], indptr[neighbor + 1]):
                if targets[c] >= shared:
                    eta[np.uint32(targets[c] - shared)] += predictor * values[c]
                else:
                    row, word = np.uint32(targets[c] // width), np.uint32(targets[c] % width)
                    eta[word] += weights[i, row] * predictor * values[c]
    return out


@kernel
def document_losses(tile: Tile, parameters: Parameters, weights: Array) -> Array:
    document, losses = _new_document(parameters), np.zeros(weights.shape[0])
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            _read(tile, i, parameters, document)
            losses[i] = _loss(document, tile.offsets[i], weights[i])
    return losses


@routine
def _new_document(parameters: Parameters) -> _Document:
    k, n_words = parameters.nodes.shape
    rows, blank = _new_rows(k + 1, n_words), _new_rows(k + 1, n_words)
    for table in (rows, blank):
        for j in range(k):
            copy(table[j, :n_words], parameters.nodes[j])
        table[k, n_words:].fill(-np.inf)
    rates, number = _new_rows(1, n_words)[0], np.zeros(1, np.int64)
    starts, indptr = np.empty(n_words, np.uint32), parameters.indptr
    for t in range(n_words):
        starts[t] = indptr[t]
        while starts[t] < indptr[t + 1] and parameters.targets[starts[t]] < k * rates.size:
            starts[t] += 1
    prior, topics = (np.zeros(k), np.zeros(1)), (np.arange(k), np.full(1, k))
    return _Document(rows, blank, np.empty(k + 1), rates, number, starts, *prior, *topics)


@routine
def _read(tile: Tile, i: int, parameters: Parameters, document: _Document) -> float:
    """Put document i in the place of the last one, and return its length."""
    _, indptr, targets, values, _ = parameters
    flat, blank, last = document.rows.reshape(-1), document.blank.reshape(-1), document.number[0]
    n_changed, shared_starts = np.int64(0), document.shared_starts
    for q in range(tile.indptr[last], tile.indptr[last + 1]):
        n_changed += np.int64(shared_starts[tile.words[q]] - indptr[tile.words[q]])
    if n_changed * _UNDOING > flat.size:
        copy(flat, blank)
    else:
        copy(document.rows[-1], document.blank[-1])  # Most edges are shared ones.
        for q in range(tile.indptr[last], tile.indptr[last + 1]):
            for c in range(indptr[tile.words[q]], shared_starts[tile.words[q]]):
                flat[targets[c]] = blank[targets[c]]

    document.number[0], length = i, 0.0
    for q in range(tile.indptr[i], tile.indptr[i + 1]):
        neighbor, predictor = tile.words[q], tile.predictors[q]
        length += tile.counts[q]
        for c in range(indptr[neighbor], indptr[neighbor + 1]):
            flat[targets[c]] += predictor * values[c]
    if tile.is_confined:
        document.n_topics[0] = 0
        for j in range(document.topics.size):
            document.topics[document.n_topics[0]] = j
            document.n_topics[0] += tile.prior_weights[i, j] > 0
    document.observed.fill(0.0)
    for q in range(tile.indptr[i], tile.indptr[i + 1]):
        for j in _topics(document):
            document.observed[j] += tile.counts[q] * document.rows[j, tile.words[q]]
        document.observed[-1] += tile.counts[q] * document.rows[-1, tile.words[q]]
    document.observed[-1] += length * tile.offsets[i]
    if tile.pull:
        copy(document.prior_weights, tile.prior_weights[i])
        document.precision[0] = tile.pull * length
    return length


@inlined
def _topics(document: _Document) -> Array:
    return document.topics[: document.n_topics[0]]


@routine
def _loss(document: _Document, offset: float, weights: Array) -> float:
    """The loss at `weights`, leaving exp(η) in the rates."""
    used, size = np.empty(weights.size, np.int64), 0
    for j in range(weights.size):
        used[size] = j
        size += weights[j] > 0
    expected = _mixed_rates(document.rows, used[:size], weights, offset, document.rates)
    loss = expected - dot(weights, document.observed) - document.observed[-1]
    for j in range(weights.size):
        loss += document.precision[0] / 2 * (weights[j] - document.prior_weights[j]) ** 2
    return loss


@routine
def _best_corner(document: _Document, offset: float, weights: Array) -> float:
    best, lowest = document.topics[0], np.inf
    weights.fill(0.0)
    for j in _topics(document):
        weights[j] = 1.0
        loss = _loss(document, offset, weights)
        weights[j] = 0.0
        if loss < lowest:
            best, lowest = j, loss
    weights[best] = 1.0
    return lowest


@routine
def _newton(document: _Document, offset: float, weights: Array, enough: float) -> float:
    k, rows, rates, precision = weights.size, document.rows, document.rates, document.precision[0]
    topics, target, trial, gradient = _topics(document), np.empty(k), np.empty(k), np.zeros(k)
    loss = _loss(document, offset, weights)
    if loss > _HOPELESS:
        if _best_corner(document, offset, trial) < loss:
            copy(weights, trial)
        loss = _loss(document, offset, weights)

    for _ in range(_MAX_STEPS if topics.size > 1 else 0):
        for a, expected in enumerate(weighted_sums(rows, topics, rates)):
            gradient[topics[a]] = expected
        add_scaled(gradient, -1.0, document.observed)
        add_scaled(gradient, precision, weights)
        add_scaled(gradient, -precision, document.prior_weights)
        free = _free_topics(topics, weights, gradient)
        if free.size == 1:
            break
        copy(target, weights)
        hessian = weighted_products(rows, free, rates)
        for a in range(free.size):
            hessian[a, a] += precision
        _minimise_on_simplex(hessian, gradient, free, target)
        promised = 0.0
        for j in free:
            promised -= (gradient[j] - gradient[free[0]]) * (target[j] - weights[j])
        if not promised > _ROUNDING * abs(loss):
            break

        step = 1.0
        for _ in range(_MAX_HALVINGS):
            for j in range(k):
                trial[j] = (1 - step) * weights[j] + step * target[j]
            trial_loss = _loss(document, offset, trial)
            if trial_loss <= loss - _ARMIJO * step * promised:
                break
            step /= 2
        else:
            break  # A convex loss that does not fall over 2⁻⁵⁰ of the step is at its minimum.
        copy(weights, trial)
        loss = trial_loss
        if promised < enough:
            break
    return loss


@routine
def _free_topics(topics: Array, weights: Array, gradient: Array) -> Array:
    """The topics in use, and those that would gain by taking weight from all of them alike."""
    usual = dot(weights, gradient)
    free, size = np.empty(weights.size, np.int64), 0
    for j in topics:
        if weights[j] > 0 or gradient[j] < usual:
            free[size] = j
            size += 1
    return free[:size]


@routine
def _minimise_on_simplex(hessian: Array, gradient: Array, free: Array, weights: Array) -> None:
    """Minimise the quadratic model by moving weight from the steepest topic to the flattest."""
    slope = np.empty(free.size)
    for a in range(free.size):
        slope[a] = gradient[free[a]]
    first_gap = 0.0
    for _ in range(100 * free.size):
        giver, taker = -1, 0
        for a in range(free.size):
            if slope[a] < slope[taker]:
                taker = a
            if weights[free[a]] > 0 and (giver < 0 or slope[a] > slope[giver]):
                giver = a
        gap = slope[giver] - slope[taker]
        first_gap = max(first_gap, gap)
        if not gap > 1e-6 * first_gap:
            break
        curvature = hessian[giver, giver] + hessian[taker, taker] - 2 * hessian[giver, taker]
        amount = weights[free[giver]]
        if curvature * amount > gap:
            amount = gap / curvature
        weights[free[giver]] -= amount
        weights[free[taker]] = min(weights[free[taker]] + amount, 1.0)
        for a in range(free.size):
            slope[a] += amount * (hessian[taker, a] - hessian[giver, a])


@inlined
def row_width(length: int) -> int:
    """An odd number of strips, so that the rows do not all fall on the same lines of the cache."""
    return (-(-length // _STRIP) | 1) * _STRIP


@inlined
def _new_rows(n_rows: int, length: int) -> Array:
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
def _mixed_rates(rows: Array, chosen: Array, factors: Array, shift: float, out: Array) -> float:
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
            rate = load(rates, at)
            lanes = _times((rate, rate, rate, rate), _across(rows, starts, at), lanes)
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
                    rate, others = load(rates, at), _across(rows, starts, at)
                    u = multiply_add(rate, load(rows, pair[0] + at), zero)
                    v = multiply_add(rate, load(rows, pair[1] + at), zero)
                    upper = _times((u, u, u, u), others, upper)
                    lower = _times((v, v, v, v), others, lower)
                for other in range(4):
                    products[a, b + other] += add_lanes(upper[other])
                    products[a + 1, b + other] += add_lanes(lower[other])
    for a in range(n):
        for b in range(a):
            products[b, a] = products[a, b]
    return products[:n, :n]
