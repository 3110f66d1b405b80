"""Lay a tile out for the Φ step, and compute one word's rates on it."""

import numpy as np

from dask_apm.kernels.dense import copy, exp_in_place, total
from dask_apm.kernels.jit import kernel, reduction
from dask_apm.kernels.records import Array, Columns, Design, Tile, WorkingSet
from dask_apm.kernels.vectors import TOPIC_GROUP, TOPIC_LANES


def build_design(tile: Tile, weights: Array, n_words: int) -> Design:
    """Multiply the weights into the predictors, so that a zero weight costs nothing later."""
    weights = np.ascontiguousarray(weights * np.isfinite(tile.offsets)[:, None])
    groups = _pad(weights, TOPIC_GROUP).reshape(len(weights), -1, TOPIC_GROUP)
    return Design(
        features=weighted_columns(tile, tile.predictors, weights, n_words),
        predictors=word_columns(tile, tile.predictors, n_words, groups.sum(axis=2) > 0),
        counts=word_columns(tile, tile.counts, n_words),
        offsets=tile.offsets,
        weights=_pad(weights, TOPIC_LANES),
        group_weights=np.ascontiguousarray(groups.swapaxes(0, 1), np.float32),
    )


def word_columns(tile: Tile, values: Array, n_words: int, subsets: Array | None = None) -> Columns:
    """`values` by word; once for each subset of the documents (document × subset), if given."""
    used = np.ones((tile.offsets.size, 1)) if subsets is None else subsets.astype(float, order="C")
    columns = weighted_columns(tile, values, used, n_words)
    return columns._replace(indptr=columns.indptr[used.shape[1] :])


def design_bytes(n_entries: int, weights: Array, n_words: int) -> int:
    """About what `build_design` returns, for a tile with `n_entries` counts."""
    n_documents, n_topics = weights.shape
    used = np.count_nonzero(weights) / n_documents
    copies = used + min(used, -(-n_topics // TOPIC_GROUP)) + 1
    dense = 5 * n_words * (n_topics + 2) + 12 * n_documents * (n_topics + TOPIC_LANES)
    return int(10 * copies * (n_entries + n_documents) + dense)


def _pad(weights: Array, multiple: int) -> Array:
    return np.pad(weights, [(0, 0), (0, -weights.shape[1] % multiple)])


@kernel
def weighted_columns(tile: Tile, values: Array, weights: Array, n_words: int) -> Columns:
    """The columns w_j, then the columns w_j·v_t, for `values` v laid out like the counts."""
    n_documents, n_topics = weights.shape
    # Shifted by one more than usual, so that filling the columns leaves their starts behind.
    cursor = np.zeros(n_topics * (n_words + 1) + 2, np.uint32)
    for j in range(n_topics):
        for i in range(n_documents):
            if weights[i, j] > 0:
                cursor[j + 2] += 1
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    cursor[n_topics + j * n_words + tile.words[q] + 2] += 1
    for column in range(1, cursor.size):
        cursor[column] += cursor[column - 1]

    documents = np.empty(cursor[-1], np.uint16)
    products = np.empty(cursor[-1])
    for j in range(n_topics):
        for i in range(n_documents):
            if weights[i, j] > 0:
                documents[cursor[j + 1]] = i
                products[cursor[j + 1]] = weights[i, j]
                cursor[j + 1] += 1
                for q in range(tile.indptr[i], tile.indptr[i + 1]):
                    slot = n_topics + j * n_words + tile.words[q] + 1
                    documents[cursor[slot]] = i
                    products[cursor[slot]] = weights[i, j] * values[q]
                    cursor[slot] += 1
    return Columns(cursor[:-1], documents, products)


@kernel
def word_rates(design: Design, working: WorkingSet, row: int, rates: Array) -> float:
    """Fill `rates` with exp(η_i) for one row's word, and return its loss Σ exp(η_i) − x_i·η_i."""
    indptr, documents, values = design.features
    copy(rates, design.offsets)
    for a in range(working.indptr[row], working.indptr[row + 1]):
        feature, coefficient = working.features[a], working.values[a]
        if coefficient != 0:
            for q in range(indptr[feature], indptr[feature + 1]):
                rates[documents[q]] += coefficient * values[q]

    linear = column_dot(design.counts, working.words[row], rates)
    exp_in_place(rates)
    return total(rates) - linear


@kernel
def subtract_counts(counts: Columns, word: int, rates: Array) -> None:
    """Turn a word's rates into its residuals exp(η_i) − x_i."""
    for q in range(counts.indptr[word], counts.indptr[word + 1]):
        rates[counts.documents[q]] -= counts.values[q]


@reduction
def column_dot(columns: Columns, column: int, dense: Array) -> float:
    result = 0.0
    for q in range(columns.indptr[column], columns.indptr[column + 1]):
        result += columns.values[q] * dense[columns.documents[q]]
    return result
