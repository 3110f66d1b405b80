"""The LPMRF as Inouye, Ravikumar and Dhillon fitted it: regressions on raw counts, as they come."""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import (
    FEW_CHAINS,
    MULTINOMIAL_ITERATIONS,
    Component,
    PartSums,
)
from dask_apm.formulas.pieces.documents import plain_tile, tile_given_length
from dask_apm.formulas.pieces.penalty_rules import MaskedRule
from dask_apm.formulas.pieces.starts import k_means_start
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Array, Design
from dask_apm.options import Annealing, Options, is_mixture, is_multinomial

# The authors' code ends a topic model when the moves gain this part of the log-likelihood, a
# mixture when nothing moves, and a model with edges after this many iterations in any case.
_LEAST_GAIN, _GRAPH_ITERATIONS = 1e-6, 10


def design(parts: sp.csr_array, _edge_free: Component) -> Design:
    return build_design(plain_tile(parts), np.ones((parts.shape[0], 1)), parts.shape[1])


def as_fitted(edge_free: Component, intercepts: Array, edges: sp.csr_array) -> Component:
    return edge_free._replace(nodes=log_softmax(intercepts), edges=edges)


def max_iter(options: Options) -> int:
    published = MULTINOMIAL_ITERATIONS if is_multinomial(options.model) else _GRAPH_ITERATIONS
    return min(options.max_iter, published)


def least_gain(_options: Options, kind: str, sums: PartSums) -> float:
    return 0 if is_mixture(kind) else _LEAST_GAIN * abs(sums.log_likelihood)


FORMULA = FixedLengthFormula(
    name="paper",
    skips_empty=False,
    start=k_means_start,
    penalty_rule=MaskedRule,
    tile=tile_given_length,
    design=design,
    damping=lambda _: 1.0,
    penalty_scales=lambda sums: (np.ones(sums.tokens.shape), np.ones(sums.tokens.shape)),
    edge_ridge=0.0,
    component=as_fitted,
    n_chains=lambda n_topics: Annealing.n_chains if n_topics > 1 else FEW_CHAINS,
    max_iter=max_iter,
    least_gain=least_gain,
)
