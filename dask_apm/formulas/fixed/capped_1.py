"""The LPMRF fitted given each part's length, with its edges capped. See docs/fixed-length.md."""

import numpy as np
import scipy.sparse as sp

from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.capping import make_sound
from dask_apm.formulas.pieces.component import Component
from dask_apm.formulas.pieces.documents import plain_tile, tile_given_length
from dask_apm.formulas.pieces.part_sums import FEW_CHAINS, PartSums
from dask_apm.formulas.pieces.penalty_rules import MaskedRule
from dask_apm.formulas.pieces.plsa import plsa_start
from dask_apm.formulas.pieces.regularizer import Scales, typical
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Design

# Over √n, added to each word's variance, so that one meeting of two rare words makes no edge.
_RARE = 1.5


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
    least_gain=lambda options, _, sums: options.tol * sums.tokens.sum(),
)
