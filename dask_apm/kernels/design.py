"""Lay a tile out for the Φ step, and compute one word's rates on it."""

import numpy as np

from dask_apm.kernels.dense import exp_in_place, total
from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array, Columns, Design, NodePairs, Tile, WorkingSet
from dask_apm.kernels.rows import mix, new_rows, row_width
from dask_apm.kernels.vectors import DOUBLE_LANES, TOPIC_GROUP, aligned_zeros

# From this share of the documents, vector lanes over all of them beat a list of those that count.
_DENSE = 0.25


def build_design(tile: Tile, weights: Array, n_words: int, by_layer: Array | None = None) -> Design:
    """Multiply the weights into the predictors, so that a zero weight costs nothing later.

    `by_layer` has the layers' weights, if they are not the topics'. Only topics are put in groups,
    since a layer's gradient is the sum of those of the topics that it serves.
    """
    taking_part = np.isfinite(tile.offsets)[:, None]
    weights = np.ascontiguousarray(weights * taking_part)
    by_layer = weights if by_layer is None else np.ascontiguousarray(by_layer * taking_part)
    groups = _pad(weights, TOPIC_GROUP).reshape(len(weights), -1, TOPIC_GROUP)
    predictors = word_columns(tile, tile.predictors, n_words, groups.sum(axis=2) > 0)
    is_dense, size = (by_layer > 0).mean(axis=0) >= _DENSE, len(weights)
    rows = new_rows(by_layer.shape[1] + 1, size)
    rows[:-1, :size], rows[-1, :size], rows[-1, size:] = by_layer.T, tile.offsets, -np.inf
    return Design(
        features=weighted_columns(tile, tile.predictors, by_layer, ~is_dense, n_words),
        predictors=predictors._replace(values=predictors.values.astype(np.float32)),
        counts=word_columns(tile, tile.counts, n_words),
        offsets=rows[-1],
        weights=_aligned(_pad(by_layer, DOUBLE_LANES)),
        layers=rows[:-1],
        dense=np.flatnonzero(is_dense),
        node_pairs=node_pairs(by_layer, is_dense),
        group_weights=np.ascontiguousarray(groups.swapaxes(0, 1), np.float32),
    )


def word_columns(tile: Tile, values: Array, n_words: int, subsets: Array | None = None) -> Columns:
    """`values` by word; once for each subset of the documents (document × subset), if given."""
    used = np.ones((tile.offsets.size, 1)) if subsets is None else subsets.astype(float, order="C")
    columns = weighted_columns(tile, values, used, np.zeros(used.shape[1], bool), n_words)
    return columns._replace(indptr=columns.indptr[used.shape[1] :])


def design_bytes(
    n_entries: int, shape: tuple[int, ...], used: float, n_words: int, n_shared: int = 0
) -> int:
    """About what `build_design` returns, for weights of `shape` with `used` above 0 in a row."""
    n_documents, n_topics = shape
    copies = used + min(used, -(-n_topics // TOPIC_GROUP)) + 1 + n_shared
    dense = 5 * n_words * (n_topics + 2 + n_shared) + 12 * n_documents * (n_topics + DOUBLE_LANES)
    rows = 8 * (n_topics + 2) * row_width(n_documents)
    pairs = 7 * n_documents * (used + 1) ** 2 * (used < 2 * _DENSE * n_topics)
    return int(10 * copies * n_entries + dense + rows + pairs)


def _pad(weights: Array, multiple: int) -> Array:
    return np.pad(weights, [(0, 0), (0, -weights.shape[1] % multiple)])


def _aligned(values: Array) -> Array:
    copy = aligned_zeros(values.size, values.dtype.type).reshape(values.shape)
    copy[...] = values
    return copy


@kernel
def weighted_columns(
    tile: Tile, values: Array, weights: Array, is_listed: Array, n_words: int
) -> Columns:
    """The columns w_j, empty unless `is_listed`, then w_j·v_t, for `values` v beside the counts."""
    n_documents, n_layers = weights.shape
    # Shifted by one more than usual, so that filling the columns leaves their starts behind.
    cursor = np.zeros(n_layers * (n_words + 1) + 2, np.uint32)
    for j in range(n_layers):
        for i in range(n_documents):
            if weights[i, j] > 0:
                cursor[j + 2] += is_listed[j]
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    cursor[n_layers + j * n_words + tile.words[q] + 2] += 1
    for column in range(1, cursor.size):
        cursor[column] += cursor[column - 1]

    documents = np.empty(cursor[-1], np.uint16)
    products = np.empty(cursor[-1])
    for j in range(n_layers):
        for i in range(n_documents):
            if weights[i, j] > 0 and is_listed[j]:
                documents[cursor[j + 1]] = i
                products[cursor[j + 1]] = weights[i, j]
                cursor[j + 1] += 1
            if weights[i, j] > 0:
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    slot = n_layers + j * n_words + tile.words[q] + 1
                    documents[cursor[slot]] = i
                    products[cursor[slot]] = weights[i, j] * values[q]
                    cursor[slot] += 1
    return Columns(cursor[:-1], documents, products)


@kernel
def node_pairs(weights: Array, is_dense: Array) -> NodePairs:
    size = 0
    for own in weights:
        n_used = n_dense = 0
        for j in range(own.size):
            n_used += own[j] > 0
            n_dense += own[j] > 0 and is_dense[j]
        size += (n_used * (n_used + 1) - n_dense * (n_dense + 1)) // 2
    places, documents, values = np.empty(size, np.uint32), np.empty(size, np.uint16), np.empty(size)
    q = 0
    for i, own in enumerate(weights):
        for a in range(own.size):
            for b in range(a + 1 if own[a] > 0 else 0):
                if own[b] > 0 and not (is_dense[a] and is_dense[b]):
                    places[q], documents[q], values[q] = a * (a + 1) // 2 + b, i, own[a] * own[b]
                    q += 1
    return NodePairs(places, documents, values)


@kernel
def word_rates(design: Design, working: WorkingSet, row: int, rates: Array) -> float:
    """Fill `rates` with exp(η_i) for one row's word, and return its loss Σ exp(η_i) − x_i·η_i."""
    first, word = working.indptr[row], working.words[row]
    mix(design.layers, design.dense, working.values[first:], design.offsets, 0.0, rates)
    indptr, documents, values = design.features
    for a in range(first, working.indptr[row + 1]):
        feature, value = working.features[a], working.values[a]
        if value != 0:
            for q in range(indptr[feature], indptr[feature + 1]):
                rates[documents[q]] += value * values[q]

    linear = column_dot(design.counts, word, rates)
    if design.smoothing:
        linear += design.smoothing * total(rates[: len(design.weights)])
    if design.surplus.size:
        linear -= design.surplus[word] * working.values[first]
    exp_in_place(rates)
    return total(rates) - linear


@kernel
def subtract_counts(design: Design, word: int, rates: Array) -> None:
    """Turn a word's rates into its residuals exp(η_i) − x_i."""
    indptr, documents, values = design.counts
    for q in range(indptr[word], indptr[word + 1]):
        rates[documents[q]] -= values[q]
    for i in range(len(design.weights) if design.smoothing else 0):
        rates[i] -= design.smoothing


@kernel
def column_dot(columns: Columns, column: int, dense: Array) -> float:
    result = 0.0
    for q in range(columns.indptr[column], columns.indptr[column + 1]):
        result += columns.values[q] * dense[columns.documents[q]]
    return result
