"""The rates of a few words in every document of a tile.

Each word has a lane of a vector, and its rate in document i stands at ``i * DOUBLE_LANES + lane``.
The nodes are then worked for all the words at once, and the edges word by word. No lane depends on
another.
"""

import numpy as np

from dask_apm.kernels.jit import routine
from dask_apm.kernels.records import Array, Design, WorkingSet
from dask_apm.kernels.vectors import DOUBLE_LANES, exp, load, multiply_add, spread, store


@routine
def word_rates(design: Design, working: WorkingSet, first: int, rates: Array) -> Array:
    """Fill `rates` with exp(η_i) for the rows from `first` on, and return their losses
    Σ exp(η_i) − x_i·η_i. Lanes beyond the last row are filled too, and mean nothing.
    """
    n_rows = min(DOUBLE_LANES, working.words.size - first)
    n_layers = len(design.weights) * DOUBLE_LANES
    nodes, losses = np.zeros(n_layers * DOUBLE_LANES), np.zeros(DOUBLE_LANES)
    for lane in range(n_rows):
        start = working.indptr[first + lane]
        # The padding of the weights takes a few values that are no nodes, and never uses them.
        for j in range(min(n_layers, working.indptr[first + lane + 1] - start)):
            nodes[j * DOUBLE_LANES + lane] = working.values[start + j]
    order, starts, layers, weights = design.uses
    for place in range(order.size):
        sums = spread(design.offsets[order[place]])
        for q in range(starts[place], starts[place + 1]):
            sums = multiply_add(weights[q], load(nodes, layers[q] * DOUBLE_LANES), sums)
        store(rates, order[place] * DOUBLE_LANES, sums)

    for lane in range(n_rows):
        row, own = first + lane, rates[lane:]
        indptr, documents, values = design.features
        for a in range(working.indptr[row], working.indptr[row + 1]):
            feature, value = working.features[a], working.values[a]
            if value != 0:
                for q in range(indptr[feature], indptr[feature + 1]):
                    own[np.uint64(documents[q] * DOUBLE_LANES)] += value * values[q]
        (indptr, documents, values), word, linear = design.counts, working.words[row], 0.0
        for q in range(indptr[word], indptr[word + 1]):
            linear += values[q] * own[np.uint64(documents[q] * DOUBLE_LANES)]
        if design.surplus.size:
            linear -= design.surplus[word] * nodes[lane]
        losses[lane] = -linear

    sums = logs = spread(0.0)
    for at in range(0, rates.size, DOUBLE_LANES):
        logs = multiply_add(1.0, load(rates, at), logs)
        own_rates = exp(load(rates, at))
        sums = multiply_add(1.0, own_rates, sums)
        store(rates, at, own_rates)
    if design.smoothing:
        sums = multiply_add(-design.smoothing, logs, sums)
    store(losses, 0, multiply_add(1.0, load(losses, 0), sums))
    return losses[:n_rows]
