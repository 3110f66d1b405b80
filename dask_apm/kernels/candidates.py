"""The search for edges: which pairs meet, their gradients, and those that most violate the lasso.

The gradient of the edge from word s to neighbor t, in any layer, is the difference of two sums:

    Σ_i w_ij·z_it·μ_is  −  Σ_i w_ij·z_it·x_is

The second is at most the words' *meetings* Σ_i z_it·x_is, so no positive edge can form where these
stay below the lasso. The first is what the model expects of the meetings. It has no such bound, and
is taken to be at most a multiple of what unrelated words would have, plus the meetings themselves.

These kernels work in float32, since they only pick candidates for the working sets. What is solved
is computed again in float64.
"""

import numpy as np

from dask_apm.kernels.design import word_rates
from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Array, Candidates, Design, WorkingSet
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    TOPIC_GROUP,
    WORD_LANES,
    aligned_zeros,
    any_beyond,
    load,
    multiply_add,
    spread,
    store,
    store_narrow,
)


@kernel
def add_block_gradient(
    design: Design, working: WorkingSet, candidates: Candidates, n_sums: int, gradient: Array
) -> None:
    """Add Σ_i w_ij·z_it·(exp(η_is) − x_is) for each panel of rows in turn.

    A panel's part of `gradient` is by j, candidate t and lane. The j are the design's `n_sums`
    topics or, if it has no groups of topics, its first `n_sums` layers.
    """
    rates = aligned_zeros(design.offsets.size * DOUBLE_LANES, np.float64)
    residuals = aligned_zeros(design.offsets.size * WORD_LANES, np.float32)
    for panel in range(candidates.indptr.size - 1):
        _fill_residuals(design, working, panel * WORD_LANES, rates, residuals)
        start, stop = candidates.indptr[panel], candidates.indptr[panel + 1]
        panel_gradient = gradient[start * n_sums * WORD_LANES : stop * n_sums * WORD_LANES]
        neighbors = candidates.neighbors[start:stop]
        if n_sums == 1 or not design.group_weights.size:
            _add_plain_products(design, residuals, neighbors, n_sums, panel_gradient)
        else:
            _add_products(design, residuals, neighbors, n_sums, panel_gradient)


@routine
def _fill_residuals(
    design: Design, working: WorkingSet, start: int, rates: Array, residuals: Array
) -> None:
    """exp(η) − x, by document and lane, for the panel that begins with row `start`."""
    indptr, documents, values = design.counts
    for first in range(start, min(start + WORD_LANES, working.words.size), DOUBLE_LANES):
        for lane in range(word_rates(design, working, first, rates).size):
            word = working.words[first + lane]
            for q in range(indptr[word], indptr[word + 1]):
                rates[documents[q] * DOUBLE_LANES + lane] -= values[q]
        for i in range(design.offsets.size):
            excess = multiply_add(-design.smoothing, spread(1.0), load(rates, i * DOUBLE_LANES))
            store_narrow(residuals, i * WORD_LANES + first - start, excess)


@routine
def _add_plain_products(
    design: Design, residuals: Array, neighbors: Array, n_layers: int, gradient: Array
) -> None:
    """For layers whose weights are all 1, or are in the predictors."""
    indptr, documents, values = design.predictors
    n_words, zero = design.counts.indptr.size - 1, spread(np.float32(0))
    for layer in range(n_layers):
        for place, t in enumerate(neighbors):
            start, stop = indptr[layer * n_words + t], indptr[layer * n_words + t + 1]
            if start == stop:
                continue
            # The sums take turns, so that none waits for its last addition.
            a = b = c = d = zero
            for q in range(start, stop):
                row = load(residuals, documents[q] * WORD_LANES)
                a, b, c, d = b, c, d, multiply_add(values[q], row, a)
            at = (layer * neighbors.size + place) * WORD_LANES
            sums = multiply_add(1, multiply_add(1, a, b), multiply_add(1, c, d))
            store(gradient, at, multiply_add(1, sums, load(gradient, at)))


@routine
def _add_products(
    design: Design, residuals: Array, neighbors: Array, n_topics: int, gradient: Array
) -> None:
    """Run down each predictor's column, with a topic × word block of sums held in registers.

    A row of residuals is loaded once and serves five topics, so the loop is bound by
    arithmetic, as a dense matrix product is, and not by the cache.
    """
    indptr, documents, values = design.predictors
    n_words = design.counts.indptr.size - 1
    zero, one = spread(np.float32(0)), np.float32(1)
    for group in range(design.group_weights.shape[0]):
        weights, first = design.group_weights[group].reshape(-1), group * TOPIC_GROUP
        for place, t in enumerate(neighbors):
            start, stop = indptr[group * n_words + t], indptr[group * n_words + t + 1]
            if start == stop:
                continue
            a = b = c = d = e = zero
            for q in range(start, stop):
                i = documents[q]
                row = multiply_add(values[q], load(residuals, i * WORD_LANES), zero)
                a = multiply_add(weights[i * TOPIC_GROUP], row, a)
                b = multiply_add(weights[i * TOPIC_GROUP + 1], row, b)
                c = multiply_add(weights[i * TOPIC_GROUP + 2], row, c)
                d = multiply_add(weights[i * TOPIC_GROUP + 3], row, d)
                e = multiply_add(weights[i * TOPIC_GROUP + 4], row, e)
            for j, sums in enumerate((a, b, c, d, e)):
                if first + j < n_topics:
                    at = ((first + j) * neighbors.size + place) * WORD_LANES
                    store(gradient, at, multiply_add(one, sums, load(gradient, at)))


@kernel
def worst_violations(
    gradient: Array,
    working: WorkingSet,
    candidates: Candidates,
    n_nodes: int,
    spans: Array,
    scales: Array,
    bounds: Array,
    places: Array,
) -> tuple[Array, Array]:
    """The candidates that a row lacks with the largest |gradient| / scale above its bound, and
    those sizes. A row has the places from ``places[row]`` to ``places[row + 1]``, and spare ones
    hold 0.

    `spans` has, for each layer, the run of sums that add up to its gradient. One
    comparison clears a whole panel of words, and a heap for each word raises its bound.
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
                    row, feature = panel * WORD_LANES + lane, n_nodes + j * n_words + t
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


@kernel
def add_meetings(design: Design, words: Array, sums: Array) -> None:
    """A row of `sums` for each word, and then one for a word that is spread as the tokens are."""
    (starts, neighbors, predictors), (indptr, documents, counts) = design.by_document, design.counts
    for row, word in enumerate(words):
        meetings = sums[row]
        for c in range(indptr[word], indptr[word + 1]):
            i, count = documents[c], np.float32(counts[c])
            for q in range(starts[i], starts[i + 1]):
                meetings[neighbors[q]] += count * predictors[q]
    meetings = sums[words.size]
    for i in range(design.offsets.size):
        count = np.float32(np.exp(design.offsets[i]))
        for q in range(starts[i], starts[i + 1]):
            meetings[neighbors[q]] += count * predictors[q]


@kernel
def screen_pairs(sums: Array, factors: Array, bounds: Array, scales: Array) -> Array:
    """By word and neighbor: whether the meetings, and the word's factor times the last row of
    `sums`, together exceed its bound times the neighbor's scale.
    """
    found, unrelated = np.empty((bounds.size, scales.size), np.bool_), sums[bounds.size]
    for row in range(bounds.size):
        factor, bound = factors[row], bounds[row]
        for t in range(scales.size):
            found[row, t] = sums[row, t] + factor * unrelated[t] > bound * scales[t]
    return found
