"""Picking the edges that most violate the condition |gradient| ≤ lasso."""

import numpy as np

from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Array, Candidates, WorkingSet
from dask_apm.kernels.vectors import WORD_LANES, any_beyond, load, multiply_add, spread, store


@kernel
def worst_violations(
    gradient: Array,
    working: WorkingSet,
    candidates: Candidates,
    spans: Array,
    scales: Array,
    bounds: Array,
    places: Array,
) -> tuple[Array, Array]:
    """The candidates that a row lacks with the largest |gradient| / scale above its bound, and
    those sizes. A row has the places from ``places[row]`` to ``places[row + 1]``, and spare ones
    hold 0.

    `spans` has the topics that each layer serves, and its gradient is the sum of theirs.
    """
    n_layers, n_topics, n_words, zero = len(spans), spans[-1, 1], scales.size, spread(np.float32(0))
    features, sizes = np.zeros(places[-1], np.uint32), np.zeros(places[-1], np.float32)
    held, found = working.indptr[:-1].copy(), np.empty(WORD_LANES, np.float32)
    limits = np.empty(WORD_LANES, np.float32)
    for panel in range(candidates.indptr.size - 1):
        start, stop = candidates.indptr[panel], candidates.indptr[panel + 1]
        neighbors, lanes = candidates.neighbors[start:stop], candidates.lanes[start:stop]
        for lane in range(WORD_LANES):
            row = panel * WORD_LANES + lane
            has_room = row < working.words.size and places[row] < places[row + 1]
            limits[lane] = bounds[row] if has_room else np.inf
        for j in range(n_layers):
            for place, t in enumerate(neighbors):
                scaled, factor = zero, np.float32(1) / scales[t]
                for topic in range(spans[j, 0], spans[j, 1]):
                    at = start * n_topics + topic * neighbors.size + place
                    scaled = multiply_add(factor, load(gradient, at * WORD_LANES), scaled)
                if not any_beyond(scaled, load(limits, 0)):
                    continue
                store(found, 0, scaled)
                for lane in range(WORD_LANES):
                    row, feature = panel * WORD_LANES + lane, n_layers + j * n_words + t
                    # A lane past the last row has an infinite limit, so its row is never looked up.
                    is_beyond = lanes[place] >> lane & 1 and abs(found[lane]) > limits[lane]
                    if not is_beyond or t == working.words[row]:
                        continue
                    end = working.indptr[row + 1] - 1
                    while held[row] < end and working.features[held[row]] < feature:
                        held[row] += 1
                    if working.features[held[row]] != feature:
                        room = places[row], places[row + 1]
                        _replace_least(features, sizes, *room, feature, abs(found[lane]))
                        limits[lane] = max(limits[lane], sizes[places[row]])
    return features, sizes


@routine
def _replace_least(
    features: Array, sizes: Array, first: int, last: int, feature: int, size: float
) -> None:
    """The places from `first` to `last` are a heap, with the least size in front."""
    at = first
    while 2 * at - first + 1 < last:
        left = 2 * at - first + 1
        child = left + 1 if left + 1 < last and sizes[left + 1] < sizes[left] else left
        if sizes[child] >= size:
            break
        features[at], sizes[at], at = features[child], sizes[child], child
    features[at], sizes[at] = feature, size
