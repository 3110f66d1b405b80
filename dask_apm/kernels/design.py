"""A tile as the Φ step sees it: its layout, and the rates that the regressions give in it."""

import numpy as np

from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Array, Columns, Csr, Design, Tile, Uses, WorkingSet
from dask_apm.kernels.vectors import (
    DOUBLE_LANES,
    TOPIC_GROUP,
    aligned_zeros,
    exp,
    load,
    multiply_add,
    spread,
    store,
)


def build_design(tile: Tile, weights: Array, n_words: int, by_layer: Array | None = None) -> Design:
    """Multiply the weights into the predictors, so that a zero weight costs nothing later.

    `by_layer` has the layers' weights, if they are not the topics'. Only topics are put in groups,
    since a layer's gradient is the sum of those of the topics that it serves.
    """
    weights = _of_those_taking_part(tile, weights)
    by_layer = weights if by_layer is None else _of_those_taking_part(tile, by_layer)
    groups = _split(weights, TOPIC_GROUP)
    predictors = word_columns(tile, tile.predictors, n_words, groups.sum(axis=2) > 0)
    edges = word_columns(tile, tile.predictors, n_words, by_layer)
    return _design(tile, n_words, edges, predictors, by_layer, _uses(by_layer), groups)


def build_owned_design(
    tile: Tile, weights: Array, fixed_nodes: Array, owners: Array, *, is_thorough: bool
) -> Design:
    """With one node, a shared layer, a layer for each row of `owners`, and each topic's own node.

    In such a layer, neighbor t has the weight of the topic ``owners[row, t]``. Unless the search
    `is_thorough`, it sees a topic only in the documents where none has more weight.
    """
    n_words, ones = len(fixed_nodes), _of_those_taking_part(tile, np.ones((len(weights), 1)))
    weights = _of_those_taking_part(tile, weights)
    shared = word_columns(tile, tile.predictors, n_words, ones)
    edges = searched = _with_owned(shared, weights, owners)
    if not is_thorough:
        is_main = weights == weights.max(axis=1, keepdims=True)
        searched = _with_owned(shared, weights * is_main, owners)
    uses = _uses(np.hstack([_pad(ones, DOUBLE_LANES), weights]))
    design = _design(tile, n_words, edges, searched, ones, uses, np.zeros((0, 0, 0)))
    return design._replace(fixed_nodes=fixed_nodes)


def _of_those_taking_part(tile: Tile, weights: Array) -> Array:
    return np.ascontiguousarray(weights * np.isfinite(tile.offsets)[:, None])


def _design(
    tile: Tile,
    n_words: int,
    edges: Columns,
    predictors: Columns,
    by_node: Array,
    uses: Uses,
    groups: Array,
) -> Design:
    return Design(
        features=edges._replace(indptr=np.pad(edges.indptr, (by_node.shape[1], 0))),
        predictors=predictors._replace(values=predictors.values.astype(np.float32)),
        by_document=Csr(tile.indptr, tile.words, tile.predictors.astype(np.float32)),
        counts=word_columns(tile, tile.counts, n_words),
        offsets=np.array(tile.offsets, float),
        weights=_aligned(_split(by_node, DOUBLE_LANES).swapaxes(0, 1)),
        uses=uses,
        nodes=_node_columns(by_node),
        group_weights=_aligned(groups.swapaxes(0, 1).astype(np.float32)),
    )


def word_columns(tile: Tile, values: Array, n_words: int, weights: Array | None = None) -> Columns:
    """`values` by word. With `weights` by document, the words come once for each column of them."""
    weights = np.ones((tile.offsets.size, 1)) if weights is None else weights
    return _weighted_columns(tile.indptr, tile.words, values, weights.astype(float, "C"), n_words)


def design_bytes(
    n_entries: int, shape: tuple[int, ...], used: float, n_words: int, n_shared: int = 0
) -> int:
    """About what `build_design` returns, for weights of `shape` with `used` above 0 in a row."""
    n_documents, n_topics = shape
    n_groups = -(-n_topics // TOPIC_GROUP)
    by_entry = 10 * (used + n_shared + 1) + 6 * min(used, n_groups) + 8
    n_vectors = min(used + n_shared, -(-(n_topics + n_shared) // DOUBLE_LANES))
    by_document = 12 * (n_topics + DOUBLE_LANES) + (12 + 10 * n_vectors) * (used + n_shared)
    by_word = 4 * (n_topics + n_shared + n_groups + 1)
    return int(by_entry * n_entries + by_document * n_documents + by_word * n_words)


def owned_design_bytes(
    n_entries: int, n_documents: int, used: float, n_words: int, n_owners: int
) -> int:
    """About the most that `build_owned_design` returns, for `used` weights above 0 in a row."""
    by_entry = 16 * (1 + min(used, n_owners)) + 18
    by_document = 8 * DOUBLE_LANES + 22 * used + 42
    return int(by_entry * n_entries + by_document * n_documents + 4 * (2 * n_owners + 3) * n_words)


def _uses(weights: Array) -> Uses:
    sizes = np.count_nonzero(weights > 0, axis=1)
    order = np.argsort(sizes, kind="stable")
    places, layers = np.nonzero(weights[order] > 0)
    indptr = np.concatenate([[0], np.cumsum(sizes[order])]).astype(np.uint32)
    used = weights[order[places], layers]
    return Uses(order.astype(np.uint16), indptr, layers.astype(np.uint32), used)


def _node_columns(weights: Array) -> Columns:
    is_used = _split(weights, DOUBLE_LANES).any(axis=2)
    indptr = np.concatenate([[0], np.cumsum(is_used.sum(axis=1))]).astype(np.uint32)
    vectors = np.nonzero(is_used)[1].astype(np.uint32)
    return _weighted_columns(indptr, vectors, np.ones(vectors.size), weights, is_used.shape[1])


def _split(weights: Array, size: int) -> Array:
    """By document, run of `size` layers, and layer of the run."""
    return _pad(weights, size).reshape(len(weights), -1, size)


def _pad(weights: Array, multiple: int) -> Array:
    return np.pad(weights, [(0, 0), (0, -weights.shape[1] % multiple)])


def _aligned(values: Array) -> Array:
    copy = aligned_zeros(values.size, values.dtype.type).reshape(values.shape)
    copy[...] = values
    return copy


@kernel
def _weighted_columns(
    indptr: Array, words: Array, values: Array, weights: Array, n_words: int
) -> Columns:
    """Column j·p + t is w_j·v_t, for `values` v beside the `words`."""
    n_documents, n_layers = weights.shape
    # Shifted by one more than usual, so that filling the columns leaves their starts behind.
    cursor = np.zeros(n_layers * n_words + 2, np.uint32)
    for j in range(n_layers):
        for i in range(n_documents):
            if weights[i, j] > 0:
                for q in range(indptr[i], indptr[i + 1]):
                    cursor[j * n_words + words[q] + 2] += 1
    for column in range(1, cursor.size):
        cursor[column] += cursor[column - 1]

    documents = np.empty(cursor[-1], np.uint16)
    products = np.empty(cursor[-1])
    for j in range(n_layers):
        for i in range(n_documents):
            if weights[i, j] > 0:
                for q in range(indptr[i], indptr[i + 1]):
                    slot = j * n_words + words[q] + 1
                    documents[cursor[slot]] = i
                    products[cursor[slot]] = weights[i, j] * values[q]
                    cursor[slot] += 1
    return Columns(cursor[:-1], documents, products)


@kernel
def _with_owned(shared: Columns, weights: Array, owners: Array) -> Columns:
    """The shared layer's columns, those of each rank of owners, and the topics' own nodes."""
    (starts, rows, predictors), (n_owners, n_words) = shared, owners.shape
    (n_documents, n_topics), n_edges = weights.shape, (1 + n_owners) * n_words
    indptr = np.zeros(n_edges + n_topics + 1, np.uint32)
    documents = np.empty((1 + n_owners) * rows.size + np.count_nonzero(weights), np.uint16)
    values, size = np.empty(documents.size), 0
    for layer in range(1 + n_owners):
        for t in range(n_words):
            for q in range(starts[t], starts[t + 1]):
                weight = weights[rows[q], owners[layer - 1, t]] if layer else 1.0
                documents[size], values[size] = rows[q], weight * predictors[q]
                size += weight > 0
            indptr[layer * n_words + t + 1] = size
    for j in range(n_topics):
        for i in range(n_documents):
            if weights[i, j] > 0:
                documents[size], values[size] = i, weights[i, j]
                size += 1
        indptr[n_edges + j + 1] = size
    return Columns(indptr, documents[:size].copy(), values[:size].copy())


@routine
def word_rates(design: Design, working: WorkingSet, first: int, rates: Array) -> Array:
    """Fill `rates` with exp(η_i) for the rows from `first` on, and return their losses
    Σ exp(η_i) − x_i·η_i. Lanes beyond the last row are filled too, and mean nothing.

    Each word has a lane of a vector, and its rate in document i stands at
    ``i * DOUBLE_LANES + lane``. The nodes are worked for all the words at once, and the edges word
    by word. No lane depends on another.
    """
    n_rows = min(DOUBLE_LANES, working.words.size - first)
    n_layers = len(design.weights) * DOUBLE_LANES
    n_fixed = design.fixed_nodes.shape[1]
    nodes, losses = np.zeros((n_layers + n_fixed) * DOUBLE_LANES), np.zeros(DOUBLE_LANES)
    for lane in range(n_rows):
        start = working.indptr[first + lane]
        # The padding of the weights takes a few values that are no nodes, and never uses them.
        for j in range(min(n_layers, working.indptr[first + lane + 1] - start)):
            nodes[j * DOUBLE_LANES + lane] = working.values[start + j]
        for j in range(n_fixed):
            fixed = design.fixed_nodes[working.words[first + lane], j]
            nodes[(n_layers + j) * DOUBLE_LANES + lane] = fixed
    order, starts, layers, weights = design.uses
    for place in range(order.size):
        sums = spread(design.offsets[order[place]])
        for q in range(starts[place], starts[place + 1]):
            sums = multiply_add(weights[q], load(nodes, layers[q] * DOUBLE_LANES), sums)
        store(rates, order[place] * DOUBLE_LANES, sums)

    for lane in range(n_rows):
        row, log_rates = first + lane, rates[lane:]
        indptr, documents, values = design.features
        for a in range(working.indptr[row], working.indptr[row + 1]):
            feature, value = working.features[a], working.values[a]
            if value != 0:
                for q in range(indptr[feature], indptr[feature + 1]):
                    log_rates[np.uint64(documents[q] * DOUBLE_LANES)] += value * values[q]
        (indptr, documents, values), word, linear = design.counts, working.words[row], 0.0
        for q in range(indptr[word], indptr[word + 1]):
            linear += values[q] * log_rates[np.uint64(documents[q] * DOUBLE_LANES)]
        if design.surplus.size:
            linear -= design.surplus[word] * nodes[lane]
        losses[lane] = -linear

    sums = logs = spread(0.0)
    for at in range(0, rates.size, DOUBLE_LANES):
        logs = multiply_add(1.0, load(rates, at), logs)
        document_rates = exp(load(rates, at))
        sums = multiply_add(1.0, document_rates, sums)
        store(rates, at, document_rates)
    if design.smoothing:
        sums = multiply_add(-design.smoothing, logs, sums)
    store(losses, 0, multiply_add(1.0, load(losses, 0), sums))
    return losses[:n_rows]
