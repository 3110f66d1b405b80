"""Places for a graph's words, in the units of their labels, such that no two labels overlap."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from dask_apm.kernels.records import Array

_STEPS = 300
_ASPECT = 1.5


def place_words(sizes: Array, pairs: Array, gap: float) -> Array:
    """The centres of boxes of these `sizes` (word × 2), linked by `pairs` (edge × 2).

    A topic's strongest edges form many small groups. Each is laid out alone, and they fill rows.
    """
    links = sp.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (len(sizes),) * 2)
    n_groups, owners = csgraph.connected_components(links, directed=False)
    groups = sorted((np.flatnonzero(owners == own) for own in range(n_groups)), key=len)[::-1]
    centres, boxes = np.zeros(sizes.shape), []
    for group in groups:
        hops = csgraph.shortest_path(links[group][:, group], directed=False)
        own, half = _apart(_by_stress(hops), sizes[group] + gap), sizes[group] / 2
        centres[group] = own - (own - half).min(axis=0)
        boxes.append((centres[group] + half).max(axis=0) + 1.5 * gap)

    width = max([np.sqrt(_ASPECT * sum(map(np.prod, boxes))), *(box[0] for box in boxes)])
    skyline = np.zeros(int(width) + 2)
    for group, (across, down) in zip(groups, boxes, strict=True):
        reach = np.lib.stride_tricks.sliding_window_view(skyline, int(across) + 1).max(axis=1)
        left = int(reach.argmin())
        centres[group] += left, reach[left]
        skyline[left : left + int(across) + 1] = reach[left] + down
    return centres


def _by_stress(hops: Array) -> Array:
    """Points whose distances follow `hops`, the short ones most. The long axis is upright."""
    if len(hops) <= 2:
        return np.array([[0, 0], [0, 1.0]])[: len(hops)]
    squares = hops**2 - (hops**2).mean(axis=0)
    values, vectors = np.linalg.eigh(-(squares - squares.mean(axis=1, keepdims=True)) / 2)
    points = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))
    points += np.random.default_rng(0).normal(0, 0.05, points.shape)  # Twins would never part.
    weights = np.divide(1, hops**2, out=np.zeros(hops.shape), where=hops > 0)
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_STEPS):
        offsets = points[:, None] - points
        pulls = weights * hops / np.maximum(np.hypot(*offsets.T), 1e-9)
        points = solver @ np.einsum("ab,abd->ad", pulls, offsets)
    return points


def _apart(points: Array, sizes: Array) -> Array:
    """Scale the points to their boxes, and push apart those that still overlap."""
    points, room = points * np.median(sizes, axis=0) * 1.1, (sizes[:, None] + sizes) / 2
    others = ~np.eye(len(points), dtype=bool)
    while True:
        offsets = (points[:, None] - points) / room
        reach = np.abs(offsets).max(axis=2)
        if not (overlap := others & (reach < 0.95)).any():
            return points
        pushes = overlap * (1 - reach) / np.maximum(reach, 1e-9) / 4
        points = 1.003 * points + np.einsum("ab,abd->ad", pushes, offsets * room)
