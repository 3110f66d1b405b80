"""Lay a tile out for the Φ step, and compute one word's rates on it."""

import numpy as np

from dask_apm.kernels.dense import add_scaled, copy, dot, exp_in_place, total
from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array, Columns, Design, Tile, WorkingSet
from dask_apm.kernels.vectors import DOUBLE_LANES, TOPIC_GROUP

# A node column with this share of the documents lists them all, and so runs in vector lanes.
_FULL_COLUMN = 0.25


def build_design(tile: Tile, weights: Array, n_words: int, shared: bool = False) -> Design:
    """Multiply the weights into the predictors, so that a zero weight costs nothing later.

    The shared layer is in no topic group: its gradient is the sum of the topics' gradients.
    """
    taking_part = np.isfinite(tile.offsets)[:, None]
    weights = np.ascontiguousarray(weights * taking_part)
    layers = np.hstack([weights, taking_part]) if shared else weights
    groups = _pad(weights, TOPIC_GROUP).reshape(len(weights), -1, TOPIC_GROUP)
    predictors = word_columns(tile, tile.predictors, n_words, groups.sum(axis=2) > 0)
    return Design(
        features=weighted_columns(tile, tile.predictors, layers, n_words),
        predictors=predictors._replace(values=predictors.values.astype(np.float32)),
        counts=word_columns(tile, tile.counts, n_words),
        offsets=tile.offsets,
        weights=_pad(layers, DOUBLE_LANES),
        group_weights=np.ascontiguousarray(groups.swapaxes(0, 1), np.float32),
    )


def word_columns(tile: Tile, values: Array, n_words: int, subsets: Array | None = None) -> Columns:
    """`values` by word; once for each subset of the documents (document × subset), if given."""
    used = np.ones((tile.offsets.size, 1)) if subsets is None else subsets.astype(float, order="C")
    columns = weighted_columns(tile, values, used, n_words)
    return columns._replace(indptr=columns.indptr[used.shape[1] :])


def design_bytes(
    n_entries: int, shape: tuple[int, ...], used: float, n_words: int, shared: bool = False
) -> int:
    """About what `build_design` returns, for weights of `shape` with `used` above 0 in a row."""
    n_documents, n_topics = shape
    copies = used + min(used, -(-n_topics // TOPIC_GROUP)) + 1 + shared
    dense = 5 * n_words * (n_topics + 2 + shared) + 12 * n_documents * (n_topics + DOUBLE_LANES)
    return int(10 * copies * (n_entries + n_documents) + dense)


def _pad(weights: Array, multiple: int) -> Array:
    return np.pad(weights, [(0, 0), (0, -weights.shape[1] % multiple)])


@kernel
def weighted_columns(tile: Tile, values: Array, weights: Array, n_words: int) -> Columns:
    """The columns w_j, then the columns w_j·v_t, for `values` v laid out like the counts."""
    n_documents, n_topics = weights.shape
    # Shifted by one more than usual, so that filling the columns leaves their starts behind.
    cursor = np.zeros(n_topics * (n_words + 1) + 2, np.uint32)
    full = np.empty(n_topics, np.bool_)
    for j in range(n_topics):
        for i in range(n_documents):
            if weights[i, j] > 0:
                cursor[j + 2] += 1
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    cursor[n_topics + j * n_words + tile.words[q] + 2] += 1
        full[j] = cursor[j + 2] >= _FULL_COLUMN * n_documents
        if full[j]:
            cursor[j + 2] = n_documents
    for column in range(1, cursor.size):
        cursor[column] += cursor[column - 1]

    documents = np.empty(cursor[-1], np.uint16)
    products = np.empty(cursor[-1])
    for j in range(n_topics):
        for i in range(n_documents):
            if weights[i, j] > 0 or full[j]:
                documents[cursor[j + 1]] = i
                products[cursor[j + 1]] = weights[i, j]
                cursor[j + 1] += 1
            if weights[i, j] > 0:
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    slot = n_topics + j * n_words + tile.words[q] + 1
                    documents[cursor[slot]] = i
                    products[cursor[slot]] = weights[i, j] * values[q]
                    cursor[slot] += 1
    return Columns(cursor[:-1], documents, products)


@kernel
def word_rates(design: Design, working: WorkingSet, row: int, rates: Array) -> float:
    """Fill `rates` with exp(η_i) for one row's word, and return its loss Σ exp(η_i) − x_i·η_i."""
    copy(rates, design.offsets)
    for a in range(working.indptr[row], working.indptr[row + 1]):
        if working.values[a] != 0:
            _add_column(rates, working.values[a], design.features, working.features[a])

    linear = column_dot(design.counts, working.words[row], rates)
    if design.smoothing:
        linear += design.smoothing * total(rates)
    if design.surplus.size:
        linear -= design.surplus[working.words[row]] * working.values[working.indptr[row]]
    exp_in_place(rates)
    return total(rates) - linear


@kernel
def subtract_counts(design: Design, word: int, rates: Array) -> None:
    """Turn a word's rates into its residuals exp(η_i) − x_i."""
    _add_column(rates, -1.0, design.counts, word)
    for i in range(rates.size if design.smoothing else 0):
        rates[i] -= design.smoothing


@kernel
def _add_column(dense: Array, scale: float, columns: Columns, column: int) -> None:
    start, stop = columns.indptr[column], columns.indptr[column + 1]
    if stop - start == dense.size:
        add_scaled(dense, scale, columns.values[start:stop])
    else:
        for q in range(start, stop):
            dense[columns.documents[q]] += scale * columns.values[q]


@reduction
def column_dot(columns: Columns, column: int, dense: Array) -> float:
    start, stop = columns.indptr[column], columns.indptr[column + 1]
    if stop - start == dense.size:
        return dot(columns.values[start:stop], dense)
    result = 0.0
    for q in range(start, stop):
        result += columns.values[q] * dense[columns.documents[q]]
    return result
