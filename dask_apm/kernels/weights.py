"""The W step: each document's weights, with Φ fixed.

With A_js = θ_js + Σ_t Θ_jst·z_t, a document's log-rates are η = o + Aᵀw, and its loss is

    Σ_s exp(η_s) − x_s·η_s,    over w on the simplex, or over its corners for a mixture.
"""

from typing import NamedTuple

import numpy as np

from dask_apm.kernels.dense import add_scaled, copy, dot, exp_in_place, total
from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Parameters, Tile

_MAX_STEPS = 200
_MAX_HALVINGS = 50
_ARMIJO = 1e-4
# A promised fall below this part of the loss is lost in rounding.
_ROUNDING = 1e-14
# Newton lowers a log-rate by about 1 a step, so above this loss a corner is the better start.
_HOPELESS = 1e15
# Words in a strip: the strips of a few topics fit the first-level cache together.
_STRIP = 512


class _Document(NamedTuple):
    by_topic: Array  # A
    words: Array
    counts: Array
    offset: float


@kernel
def improve_weights(tile: Tile, parameters: Parameters, weights: Array, accuracy: float) -> float:
    """Run Newton's method from `weights`, in place, and return the tile's loss.

    A document is done after a step that promised less than `accuracy` per token.
    """
    by_topic, rates = _scratch(parameters), np.empty(parameters.nodes.shape[1])
    loss = 0.0
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            document = _document(tile, i, parameters, by_topic)
            loss += _newton(document, weights[i], rates, accuracy * max(total(document.counts), 1))
    return loss


@kernel
def assign_topics(tile: Tile, parameters: Parameters, weights: Array) -> float:
    """Give each document wholly to its likeliest topic, and return the tile's loss."""
    by_topic, rates = _scratch(parameters), np.empty(parameters.nodes.shape[1])
    loss = 0.0
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            loss += _best_corner(_document(tile, i, parameters, by_topic), weights[i], rates)
    return loss


@kernel
def log_rates(tile: Tile, parameters: Parameters, weights: Array) -> Array:
    """η, by document and word."""
    by_topic = _scratch(parameters)
    out = np.empty((weights.shape[0], by_topic.shape[1]))
    for i in range(weights.shape[0]):
        _mix(_document(tile, i, parameters, by_topic), weights[i], out[i])
    return out


@kernel
def document_losses(tile: Tile, parameters: Parameters, weights: Array) -> Array:
    by_topic, rates = _scratch(parameters), np.empty(parameters.nodes.shape[1])
    losses = np.zeros(weights.shape[0])
    for i in range(weights.shape[0]):
        if np.isfinite(tile.offsets[i]):
            losses[i] = _loss(_document(tile, i, parameters, by_topic), weights[i], rates)
    return losses


@kernel
def _scratch(parameters: Parameters) -> Array:
    """Room for A, and a last row for what the topics share."""
    return np.zeros((parameters.nodes.shape[0] + 1, parameters.nodes.shape[1]))


@kernel
def _document(tile: Tile, i: int, parameters: Parameters, by_topic: Array) -> _Document:
    nodes, indptr, targets, values, shared = parameters
    flat = by_topic.reshape(-1)
    copy(flat[: nodes.size], nodes.reshape(-1))
    first, last = tile.indptr[i], tile.indptr[i + 1]
    for q in range(first, last):
        neighbor, predictor = tile.words[q], tile.predictors[q]
        for c in range(indptr[neighbor], indptr[neighbor + 1]):
            flat[targets[c]] += predictor * values[c]
    if shared:
        for j in range(len(nodes)):
            add_scaled(by_topic[j], 1.0, by_topic[-1])
        by_topic[-1].fill(0.0)
    return _Document(by_topic, tile.words[first:last], tile.counts[first:last], tile.offsets[i])


@kernel
def _mix(document: _Document, weights: Array, out: Array) -> None:
    for s in range(out.size):
        out[s] = document.offset
    for j in range(weights.size):
        if weights[j] > 0:
            add_scaled(out, weights[j], document.by_topic[j])


@kernel
def _observed(document: _Document, values: Array) -> float:
    """Σ_s x_s·values_s."""
    result = 0.0
    for q in range(document.words.size):
        result += document.counts[q] * values[document.words[q]]
    return result


@kernel
def _loss(document: _Document, weights: Array, rates: Array) -> float:
    """The loss at `weights`, leaving exp(η) in `rates`."""
    _mix(document, weights, rates)
    linear = _observed(document, rates)
    exp_in_place(rates)
    return total(rates) - linear


@kernel
def _best_corner(document: _Document, weights: Array, rates: Array) -> float:
    best, lowest = 0, np.inf
    weights.fill(0.0)
    for j in range(weights.size):
        weights[j] = 1.0
        loss = _loss(document, weights, rates)
        weights[j] = 0.0
        if loss < lowest:
            best, lowest = j, loss
    weights[best] = 1.0
    return lowest


@kernel
def _newton(document: _Document, weights: Array, rates: Array, enough: float) -> float:
    k = weights.size
    gradient, target, trial = np.empty(k), np.empty(k), np.empty(k)
    loss = _loss(document, weights, rates)
    if loss > _HOPELESS:
        if _best_corner(document, trial, rates) < loss:
            copy(weights, trial)
        loss = _loss(document, weights, rates)

    for _ in range(_MAX_STEPS):
        for j in range(k):
            gradient[j] = dot(document.by_topic[j], rates)
            gradient[j] -= _observed(document, document.by_topic[j])
        free = _free_topics(weights, gradient)
        if free.size == 1:
            break
        copy(target, weights)
        _minimise_on_simplex(_hessian(document.by_topic, free, rates), gradient, free, target)
        promised = 0.0
        for j in free:
            promised -= (gradient[j] - gradient[free[0]]) * (target[j] - weights[j])
        if not promised > _ROUNDING * abs(loss):
            break

        step = 1.0
        for _ in range(_MAX_HALVINGS):
            for j in range(k):
                trial[j] = (1 - step) * weights[j] + step * target[j]
            trial_loss = _loss(document, trial, rates)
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


@kernel
def _free_topics(weights: Array, gradient: Array) -> Array:
    """The topics in use, and those that would gain by taking weight from one of them."""
    steepest = -np.inf
    for j in range(weights.size):
        if weights[j] > 0:
            steepest = max(steepest, gradient[j])
    free, size = np.empty(weights.size, np.int64), 0
    for j in range(weights.size):
        if weights[j] > 0 or gradient[j] < steepest:
            free[size] = j
            size += 1
    return free[:size]


@kernel
def _hessian(by_topic: Array, free: Array, rates: Array) -> Array:
    """Σ_s exp(η_s)·A_as·A_bs over the free topics."""
    hessian, scaled = np.zeros((free.size, free.size)), np.empty(_STRIP)
    for start in range(0, rates.size, _STRIP):
        stop = min(start + _STRIP, rates.size)
        strip = rates[start:stop]
        for a in range(free.size):
            row = by_topic[free[a], start:stop]
            for s in range(row.size):
                scaled[s] = strip[s] * row[s]
            for b in range(a + 1):
                hessian[a, b] += dot(by_topic[free[b], start:stop], scaled)
                hessian[b, a] = hessian[a, b]
    return hessian


@kernel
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
