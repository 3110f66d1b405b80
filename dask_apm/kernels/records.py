"""The named tuples that kernels take.

Φ is fitted in *layers*, each of which has a weight w_ij in document i: a topic's layer has that
topic's weight, and a layer that all topics share has 1. With m nodes and p words, feature j < m of
a word's regression is layer j's node, with value w_ij. Feature m + j·p + t is neighbor t in layer
j, with value w_ij·z_it. Nodes that only some words have come after all of these.

Index arrays are unsigned, which spares every look-up numba's test for a negative index.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Tile(NamedTuple):
    """Consecutive documents as CSR, with what the formula derives from their counts."""

    indptr: Array  # uint32
    words: Array  # uint32
    counts: Array  # x
    predictors: Array  # z
    offsets: Array  # o, per document; -inf for one that takes no part
    prior_weights: Array = np.zeros((0, 0))  # a, by document and topic, if the W step has a prior
    pull: float = 0.0  # τ, the precision of that prior for each token
    is_confined: bool = False  # whether a document may use only the topics that a has


class Columns(NamedTuple):
    """A sparse matrix over the documents of one tile, held by column."""

    indptr: Array  # uint32
    documents: Array  # uint16, rising within a column
    values: Array


class Csr(NamedTuple):
    indptr: Array  # uint32
    columns: Array  # uint32
    values: Array


class Uses(NamedTuple):
    """The layers in which each document has some weight.

    Documents with equally many stand together, so that the CPU foresees where each loop ends.
    """

    documents: Array  # uint16
    indptr: Array  # uint32, by place in `documents`
    layers: Array  # uint32, rising within a document
    weights: Array


class Design(NamedTuple):
    """One tile as the Φ step sees it: the same features serve every word."""

    features: Columns  # without the entries whose weight is zero, and with the nodes' left empty
    predictors: Columns  # g·p + t: z_t, as float32, in the documents that use topic group g
    by_document: Csr  # z again, as float32
    counts: Columns
    offsets: Array
    weights: Array  # of the nodes: vector × document × node of the vector, padded with zeros
    uses: Uses  # the same without the zeros, and after the last vector those of the fixed nodes
    nodes: Columns  # j·B + b: w_j, in the documents that use a layer of vector b of the B
    #: Group × document × topic of the group, as float32. If there are none, each layer is a group
    #: whose weights are in its predictors.
    group_weights: Array
    fixed_nodes: Array = np.zeros((0, 0))  # word × topic: added to the log-rates, and not fitted
    smoothing: float = 0.0  # added to every response; needs finite offsets
    surplus: Array = np.zeros(0)  # by word, if at all: counts that the first node is not to fit


class WorkingSet(NamedTuple):
    """The coefficients of some words' regressions, a row each. A row opens with its m nodes."""

    words: Array  # int64
    indptr: Array  # int64
    features: Array  # uint32, rising within a row
    values: Array


class Candidates(NamedTuple):
    """The neighbors among which each panel of a working set's rows looks for edges."""

    indptr: Array  # int64, by panel
    neighbors: Array  # uint32, rising within a panel
    lanes: Array  # uint16: a bit for each row of the panel that has this candidate


class Statistics(NamedTuple):
    """Sums over documents at a working set. They add up across tiles."""

    loss: Array  # per row
    gradient: Array  # per coefficient
    hessian_start: Array  # per row, and one more: where its Hessian begins
    hessian: Array  # lower triangles, row after row


class Penalties(NamedTuple):
    """Per coefficient v: lasso·|v| + ½·ridge·(v − center)², on the summed loss."""

    lasso: Array
    ridge: Array
    center: Array


#: The topics of a flat prior on the weights.
NO_TOPICS = np.zeros((0, 0))


class Parameters(NamedTuple):
    """Φ as the W step sees it: for each neighbor, the log-rates that it moves."""

    nodes: Array  # topic × word
    indptr: Array  # uint32, by neighbor
    targets: Array  # uint32: row·row_width(p) + word; the row after the topics' moves them all
    values: Array
    prior_topics: Array = NO_TOPICS  # topic × word, from which the prior weights follow


class Alias(NamedTuple):
    """Walker's table: pick a column uniformly, and keep it or take its alias."""

    keep: Array  # the chance, times 2³²
    alias: Array  # uint32


class Topics(NamedTuple):
    """Fixed-length topics. A part z of length L has the log-probability

    θᵀz + ω(L)·zᵀΦz − Σ_s log z_s! + log L! − a_L
    """

    nodes: Array  # topic × word, with logsumexp(θ) = 0
    edges: Csr  # row j·p + s is Φ_js
    reach: Array  # c·L̄ by topic, the length at which ω is ½
    normalisers: Array  # topic × L: a_L, up to the longest document
    log_factorials: Array  # as far


def as_csr(matrix: Any, dtype: Any) -> Csr:
    """From one of scipy's CSR arrays."""
    indptr, columns = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    return Csr(indptr, columns, matrix.data.astype(dtype))


def row_numbers(matrix: Any) -> Array:
    """The row of each stored value, for anything that has an `indptr`."""
    return np.repeat(np.arange(matrix.indptr.size - 1), np.diff(matrix.indptr))
