"""The LPMRF fitted given each part's length, and then repaired. See docs/fixed-length.md.

Regressions fit each word to real documents, and say nothing of the documents that do not occur.
Left as fitted, a pair or a clique of words that attract each other outweighs everything else.
"""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.engine import stop_if_cancelled
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import (
    FEW_CHAINS,
    Component,
    PartSums,
    largest_coupling,
    narrow_modes,
    start_at,
)
from dask_apm.formulas.pieces.documents import plain_tile, tile_given_length
from dask_apm.formulas.pieces.layers import Scales, typical
from dask_apm.formulas.pieces.penalty_rules import MaskedRule
from dask_apm.formulas.pieces.starts import plsa_start
from dask_apm.kernels.design import build_design
from dask_apm.kernels.modes import climb
from dask_apm.kernels.records import Array, Design, as_csr, row_numbers

# Over √n, added to each word's variance, so that one meeting of two rare words makes no edge.
_RARE = 1.5

# At 2, a pair of words would be as likely as all other documents together.
_KAPPA = 0.8
# Rivals are sought at this much more than the largest coupling that any length has.
_MARGIN = 1.2
_STARTS = 12
# A rival lies this far from the topic's word frequencies, and comes this near to them in F.
_DIVERGENCE, _NEARLY = 0.1, 0.02
_LEAST_CUT, _MOST_CUT = 0.1, 0.5
# Where ω·L is small, words follow θ alone, which must therefore stay near their frequencies.
_FARTHEST_NODES = 0.25
# After this many rounds every edge is cut as well, which is sure to end.
_PATIENCE = 8


def design(parts: sp.csr_array, edge_free: Component) -> Design:
    """The loss for word s is, with u = ω(L)·Θ_s·x,

        (L/L̄)·exp(θ_s + u·(L − 1)/L) − x_s·(θ_s + u)

    which approximates that of the Gibbs conditionals. Each of the L tokens that could be s
    sees only the L − 1 others. Without that factor, words would get negative edges just by
    competing for the length.
    """
    tile, lengths, n_words = plain_tile(parts), parts.sum(axis=1), parts.shape[1]
    counts, spread = tile.counts, np.repeat(lengths, np.diff(parts.indptr))
    # The factor goes into the predictors. The responses undo it, except for the node.
    predictors = edge_free.weighting(spread) * counts * (1 - 1 / spread)
    extra = np.where(spread > 1, counts / np.maximum(spread - 1, 1), 0)
    offsets = np.log(lengths / edge_free.mean_length)
    tile = tile._replace(counts=counts + extra, predictors=predictors, offsets=offsets)
    built = build_design(tile, np.ones((lengths.size, 1)), n_words)
    return built._replace(surplus=np.bincount(tile.words, extra, n_words))


def penalty_scales(sums: PartSums) -> Scales:
    """The noise in the edge's gradient, made about 1 for typical words, as it is in `paper`."""
    word_noise, neighbor_noise = sums.noise(_RARE)
    return word_noise / typical(*sums.held(word_noise * neighbor_noise)), neighbor_noise


FORMULA = FixedLengthFormula(
    name="capped-1",
    skips_empty=True,
    start=plsa_start,
    penalty_rule=MaskedRule,
    tile=tile_given_length,
    design=design,
    damping=lambda length_scale: 1 / (1 + length_scale**-2),
    penalty_scales=penalty_scales,
    edge_ridge=0.2,  # It spreads an effect over many edges, which then stay below the cap.
    component=lambda edge_free, _, edges: make_sound(edge_free, edges),
    n_chains=lambda _: FEW_CHAINS,
    max_iter=lambda options: options.max_iter,
    least_gain=lambda options, _, sums: options.least_gain * sums.tokens.sum(),
)


def make_sound(edge_free: Component, edges: sp.csr_array) -> Component:
    """The repair: match θ to the frequencies, cap the edges, and cut those behind rival modes.

    `edge_free` has the topic's word frequencies, which the result keeps at its mean length.
    """
    edges = _capped(edge_free, edges)
    for round_number in itertools.count():
        component = edge_free._replace(nodes=_matching_nodes(edge_free, edges))
        component = component._replace(edges=_capped(component, edges))
        cuts = _cuts(component, edge_free.nodes)
        if np.sum(np.exp(component.nodes) * (component.nodes - edge_free.nodes)) > _FARTHEST_NODES:
            cuts = np.maximum(cuts, _LEAST_CUT)
        if not cuts.any():
            break
        edges = component.edges
        edges.data *= 1 - np.maximum(cuts, _LEAST_CUT * (round_number >= _PATIENCE))
    return component


def _capped(component: Component, edges: sp.csr_array) -> sp.csr_array:
    """Φ_st ≤ −κ·(θ_s + θ_t + log 4) / (c·L̄), but no positive edge turns negative."""
    nodes, capped = component.nodes, edges.copy()
    room = -(nodes[row_numbers(edges)] + nodes[edges.indices] + np.log(4))
    capped.data = np.minimum(edges.data, _KAPPA * np.maximum(room, 0) / component.reach)
    capped.eliminate_zeros()
    return capped


def _matching_nodes(edge_free: Component, edges: sp.csr_array) -> Array:
    """Take off each log-frequency what the other L̄ − 1 tokens will add, if independent."""
    length, lifts = edge_free.mean_length, edges.copy()
    lifts.data = np.expm1(2 * edge_free.weighting(length) * edges.data)
    mean_lift = np.log1p(lifts @ np.exp(edge_free.nodes))
    return log_softmax(edge_free.nodes - (length - 1) * mean_lift)


def _cuts(component: Component, log_usual: Array) -> Array:
    """The part to take off each stored edge, against the modes that rival the usual words."""
    nodes, edges, usual = component.nodes, component.edges, np.exp(log_usual)
    graph, coupling = as_csr(edges, float), _MARGIN * largest_coupling(component)
    to_beat = coupling * np.sum(usual * (edges @ usual)) - np.sum(usual * (log_usual - nodes))
    modes = itertools.islice(narrow_modes(nodes, graph, coupling), _STARTS)
    s, t, cuts = row_numbers(edges), edges.indices, np.zeros(edges.nnz)
    for logs in [log_usual.copy(), *(start_at(nodes, *mode) for mode in modes)]:
        stop_if_cancelled()
        energy, divergence = climb(nodes, graph, coupling, logs)
        chances, excess = np.exp(logs), coupling * energy - divergence - to_beat + _NEARLY
        if excess > 0 and np.sum(chances * (logs - log_usual)) > _DIVERGENCE:
            # To blame: positive edges among the words that it lifts, and negative ones from them.
            shift = chances - usual
            lift, push = shift / np.maximum(chances, usual), edges.data * (shift[s] * shift[t])
            blame = np.abs(lift[s] * lift[t]) * (push > 0) * ((lift[s] > 0) | (lift[t] > 0))
            blame = blame if blame.any() else np.ones(edges.nnz)
            needed = excess / max(coupling * np.sum(blame * push), excess)
            np.maximum(cuts, np.clip(1.5 * needed, _LEAST_CUT, _MOST_CUT) * blame, out=cuts)
    return cuts
