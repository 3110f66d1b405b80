"""The proximal Newton step, from summed statistics and with no data at hand.

For each row, with gradient g and Hessian H at v (the ridge included), minimise over u

    gᵀ(u − v) + ½·(u − v)ᵀH(u − v) + Σ_a lasso_a·|u_a|
"""

import numpy as np

from dask_apm.kernels.dense import dot
from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Array, Penalties, Statistics, WorkingSet

# Added to the diagonal, relative to it, so that features which repeat each other have one answer.
_DAMPING = 1e-9
# The least curvature. It bounds the step of a feature whose documents all have rates near zero.
_FLOOR = 1e-10
_MAX_SWEEPS = 500
# Coordinate descent ends when a sweep adds less than this part of what all sweeps gained.
_SWEEP_GAIN = 1e-4


@kernel
def newton_targets(
    working: WorkingSet, n_layers: int, sums: Statistics, penalties: Penalties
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
        _minimise(hessian, gradient.copy(), lasso, n_layers, target)
        for a in range(size):
            promised[row] -= gradient[a] * (target[a] - values[a])
            promised[row] -= lasso[a] * (abs(target[a]) - abs(values[a]))
    return targets, promised


@routine
def _minimise(hessian: Array, slope: Array, lasso: Array, n_layers: int, values: Array) -> None:
    """Move `values` to the minimiser, overwriting `hessian` and `slope`.

    The nodes carry no lasso, so Gaussian elimination removes them exactly. That centres the
    edge features, without which coordinate descent would crawl.
    """
    size = values.size
    for j in range(n_layers):
        for a in range(j + 1, size):
            factor = hessian[a, j] / hessian[j, j]
            for b in range(np.uint64(j + 1), np.uint64(size)):
                hessian[a, b] -= factor * hessian[j, b]
            slope[a] -= factor * slope[j]

    moves = np.zeros(size)
    gained = 0.0
    for _ in range(_MAX_SWEEPS):
        gain = 0.0
        for a in range(n_layers, size):
            curvature = max(hessian[a, a], _FLOOR)
            free = values[a] - slope[a] / curvature
            shrunk = max(abs(free) - lasso[a] / curvature, 0.0)
            value = shrunk if free > 0 else -shrunk
            move = value - values[a]
            if move != 0:
                for b in range(np.uint64(n_layers), np.uint64(size)):
                    slope[b] += move * hessian[a, b]
                values[a] = value
                moves[a] += move
                gain += curvature * move * move
        gained += gain
        if gain <= _SWEEP_GAIN * gained:
            break

    for j in range(n_layers - 1, -1, -1):
        moves[j] = -(slope[j] + dot(hessian[j, j + 1 :], moves[j + 1 :])) / hessian[j, j]
        values[j] += moves[j]
