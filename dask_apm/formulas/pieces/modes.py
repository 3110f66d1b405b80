"""A search for the modes of a fixed-length Poisson MRF, as `kernels.modes` defines them."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from dask_apm.formulas.pieces.component import Component, as_csr
from dask_apm.kernels.modes import climb_circles
from dask_apm.kernels.records import Array, Csr, row_numbers
from dask_apm.options import MAX_LENGTH

# A circle is a word and this many of the neighbors that it attracts most.
_CIRCLE = 31
_MOST_CIRCLES = 1500
# These get a circle in any case, since negative edges can leave one word to fill a document.
_COMMONEST = 8
# A mode outlives the coupling at which a start would fall into it, so the climbs begin higher.
_OVERSHOOT = 2.0
# A mode with this much of its mass on the words of better ones is one of them.
_SAME = 0.5
_REST = 0.01  # the multinomial's part in a start


def largest_coupling(component: Component) -> float:
    """Of ω(L)·(L − 1), over all lengths."""
    length = min(1 + np.hypot(1, component.reach), MAX_LENGTH)
    return float(component.weighting(length) * (length - 1))


def narrow_modes(nodes: Array, edges: Csr, coupling: float) -> Iterator[tuple[Array, Array]]:
    """The words and μ of modes that lie within one word's circle: the best first, each once."""
    circles = _circles(nodes, edges, coupling)
    climb_circles(nodes, edges, _OVERSHOOT * coupling, circles)
    values, taken = climb_circles(nodes, edges, coupling, circles), np.zeros(nodes.size)
    for row in np.argsort(-values, kind="stable"):
        own = slice(circles.indptr[row], circles.indptr[row + 1])
        words, chances = circles.columns[own], np.exp(circles.values[own])
        if np.minimum(chances, 2 * taken[words]).sum() < _SAME:
            taken[words] = np.maximum(taken[words], chances)
            yield words, chances


def start_at(nodes: Array, words: Array, chances: Array) -> Array:
    """log μ over all the words, up to a constant, for a climb that may leave the circle."""
    logs = nodes + np.log(_REST) - np.logaddexp.reduce(nodes)
    logs[words] = np.log(np.exp(logs[words]) + chances + np.finfo(float).tiny)
    return logs


def strongest_pairs(nodes: Array, edges: sp.csr_array, coupling: float, n: int) -> Array:
    """Places in ``edges.data`` of the `n` positive edges with the highest F at half and half."""
    words = row_numbers(edges)
    places = np.flatnonzero((edges.data > 0) & (words < edges.indices))
    values = (nodes[words] + nodes[edges.indices] + coupling * edges.data)[places]
    return places[np.argsort(-values, kind="stable")[:n]]


def _circles(nodes: Array, edges: Csr, coupling: float) -> Csr:
    """Rows of words, with an even start."""
    positive = edges.values > 0
    words, neighbors = row_numbers(edges)[positive], edges.columns[positive]
    # The log of what the edge adds to the chance of drawing the pair.
    pull = 2 * coupling * edges.values[positive]
    gains = nodes[words] + nodes[neighbors] + pull + np.log(-np.expm1(-pull) + np.finfo(float).tiny)
    order = np.lexsort((-gains, words))
    words, neighbors, gains = words[order], neighbors[order], gains[order]
    near = np.arange(words.size) - np.searchsorted(words, words) < _CIRCLE
    centers, firsts = np.unique(words, return_index=True)
    promise = np.logaddexp.reduceat(gains, firsts) if centers.size else np.empty(0)
    centers = centers[np.argsort(-promise, kind="stable")[:_MOST_CIRCLES]]
    centers = np.union1d(centers, np.argsort(-nodes, kind="stable")[:_COMMONEST])

    rows, columns = np.r_[words[near], centers], np.r_[neighbors[near], centers]
    members = sp.csr_array((np.ones(rows.size), (rows, columns)), (nodes.size,) * 2)[centers]
    return as_csr(members, float)._replace(values=np.zeros(members.nnz))
