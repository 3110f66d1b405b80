"""The block gradient: every edge feature against many words at once, in float32.

It only picks candidates for the working sets. What is solved is computed again in float64.
"""

import numpy as np

from dask_apm.kernels.design import subtract_counts, word_rates
from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Design, WorkingSet
from dask_apm.kernels.vectors import (
    CACHE_LINE,
    TOPIC_GROUP,
    WORD_LANES,
    aligned_zeros,
    load,
    multiply_add,
    spread,
    store,
)

# Smaller residuals decide nothing, and their products would be slow subnormal numbers.
_NEGLIGIBLE = 1e-20


@kernel
def add_block_gradient(design: Design, working: WorkingSet, panel: Array, gradient: Array) -> None:
    """Add Σ_i w_ij·z_it·(exp(η_is) − x_is) to ``gradient[row // lanes, j, t, row % lanes]``.

    `panel` is scratch, with room for two values per document and lane.
    """
    n_documents = design.offsets.size
    size = n_documents * WORD_LANES
    by_document, by_word = panel[:size], panel[size : 2 * size]
    residuals = aligned_zeros(n_documents, np.float64)
    for first in range(0, working.words.size, WORD_LANES):
        lanes = min(WORD_LANES, working.words.size - first)
        for lane in range(lanes):
            word_rates(design, working, first + lane, residuals)
            subtract_counts(design, working.words[first + lane], residuals)
            narrow = by_word[lane * n_documents : (lane + 1) * n_documents]
            for i in range(n_documents):
                narrow[i] = residuals[i] if abs(residuals[i]) > _NEGLIGIBLE else 0.0
        _transpose(by_word, by_document, lanes, n_documents)
        if gradient.shape[1] == 1:
            _add_plain_products(design, by_document, gradient[first // WORD_LANES])
        else:
            _add_products(design, by_document, gradient[first // WORD_LANES])


@kernel
def _transpose(by_word: Array, by_document: Array, lanes: int, n_documents: int) -> None:
    strip = CACHE_LINE
    for start in range(0, n_documents, strip):
        for lane in range(lanes):
            for i in range(start, min(start + strip, n_documents)):
                by_document[np.uint64(i * WORD_LANES + lane)] = by_word[
                    np.uint64(lane * n_documents + i)
                ]


@kernel
def _add_plain_products(design: Design, residuals: Array, gradient: Array) -> None:
    """For a single topic, whose weights are all 1."""
    indptr, documents, values = design.predictors
    for t in range(gradient.shape[1]):
        # They swap at each entry, so that neither sum waits for its last addition.
        a, b = spread(np.float32(0)), spread(np.float32(0))
        for q in range(indptr[t], indptr[t + 1]):
            a, b = b, multiply_add(values[q], load(residuals, documents[q] * WORD_LANES), a)
        sums = multiply_add(1, a, multiply_add(1, b, load(gradient, t * WORD_LANES)))
        store(gradient, t * WORD_LANES, sums)


@kernel
def _add_products(design: Design, residuals: Array, gradient: Array) -> None:
    """Run down each predictor's column, with a topic × word block of sums held in registers.

    A row of residuals is loaded once and serves five topics, so the loop is bound by
    arithmetic, as a dense matrix product is, and not by the cache.
    """
    indptr, documents, values = design.predictors
    n_topics, n_words = gradient.shape[:2]
    flat = gradient.reshape(-1)
    zero, one = spread(np.float32(0)), np.float32(1)
    for group in range(design.group_weights.shape[0]):
        weights, first = design.group_weights[group].reshape(-1), group * TOPIC_GROUP
        for t in range(n_words):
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
                    at = ((first + j) * n_words + t) * WORD_LANES
                    store(flat, at, multiply_add(one, sums, load(flat, at)))
