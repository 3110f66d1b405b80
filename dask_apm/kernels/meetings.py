"""Which words meet often enough, or are expected to, for an edge to be worth its lasso.

The gradient of the edge from word s to neighbor t, in any layer, is the difference of two sums:

    Σ_i w_ij·z_it·μ_is  −  Σ_i w_ij·z_it·x_is

The second is at most the words' *meetings* Σ_i z_it·x_is, so no positive edge can form where these
stay below the lasso. The first is what the model expects of the meetings. It has no such bound, and
is taken to be at most a multiple of what unrelated words would have, plus the meetings themselves.
"""

import numpy as np

from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Design


@kernel
def add_meetings(design: Design, words: Array, sums: Array) -> None:
    """A row of `sums` for each word, and then one for a word that is spread as the tokens are."""
    (starts, neighbors, predictors), (indptr, documents, counts) = design.by_document, design.counts
    for row, word in enumerate(words):
        own = sums[row]
        for c in range(indptr[word], indptr[word + 1]):
            i, count = documents[c], np.float32(counts[c])
            for q in range(starts[i], starts[i + 1]):
                own[neighbors[q]] += count * predictors[q]
    own = sums[words.size]
    for i in range(design.offsets.size):
        count = np.float32(np.exp(design.offsets[i]))
        for q in range(starts[i], starts[i + 1]):
            own[neighbors[q]] += count * predictors[q]


@kernel
def may_pay(sums: Array, factors: Array, bounds: Array, scales: Array) -> Array:
    """By word and neighbor: whether the meetings, and the word's factor times the last row of
    `sums`, together exceed its bound times the neighbor's scale.
    """
    found, even = np.empty((bounds.size, scales.size), np.bool_), sums[bounds.size]
    for row in range(bounds.size):
        factor, bound = factors[row], bounds[row]
        for t in range(scales.size):
            found[row, t] = sums[row, t] + factor * even[t] > bound * scales[t]
    return found
