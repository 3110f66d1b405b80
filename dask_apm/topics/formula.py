"""What a variant makes of the counts.

A model stores its formula by name, so that it keeps its meaning when a default improves. A
formula that has been released is never edited: add another and point the variant at it.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.working import Moments
from dask_apm.kernels.records import Array, Tile


@dataclass(frozen=True)
class Formula:
    name: str
    #: True: o_i = log(L_i/L̄), z_it = sqrt(x_it·L̄/L_i), c_st = rms(z_t)·sqrt(mean(x_s)), and
    #: empty documents take no part. False: o_i = 0, z_it = x_it and c_st = 1.
    by_length: bool
    node_ridge: float
    edge_ridge: float

    def tile(self, counts: sp.csr_array, mean_length: float) -> Tile:
        values = counts.data.astype(float)
        predictors, offsets = values, np.zeros(counts.shape[0])
        if self.by_length:
            relative = counts.sum(axis=1) / mean_length
            predictors = np.sqrt(values / np.repeat(relative, np.diff(counts.indptr)))
            with np.errstate(divide="ignore"):
                offsets = np.log(relative)
        indptr, words = counts.indptr.astype(np.uint32), counts.indices.astype(np.uint32)
        return Tile(indptr, words, values, predictors, offsets)

    def n_documents(self, moments: Moments) -> int:
        """The n of the objective."""
        return moments.n_documents - (moments.n_empty if self.by_length else 0)

    def mean_length(self, moments: Moments) -> float:
        return float(moments.tokens.sum() / self.n_documents(moments))

    def noise_scales(self, moments: Moments) -> tuple[Array, Array]:
        """sqrt(mean(x_s)) and rms(z_t). Between unrelated words, the gradient of an edge has
        their product over √n as its standard deviation.
        """
        n = self.n_documents(moments)
        squares = (
            self.mean_length(moments) * moments.proportions if self.by_length else moments.squares
        )
        return np.sqrt(moments.tokens / n), np.sqrt(squares / n)

    def penalty_scales(self, moments: Moments) -> tuple[Array, Array]:
        """The factors of c_st, for s and for t."""
        ones = np.ones(moments.tokens.size)
        return self.noise_scales(moments) if self.by_length else (ones, ones)


FORMULAS = {
    formula.name: formula
    for formula in (
        Formula("paper", by_length=False, node_ridge=0.0, edge_ridge=0.0),
        Formula("robust-1", by_length=True, node_ridge=1.0, edge_ridge=0.1),
    )
}
VARIANTS = {"robust": FORMULAS["robust-1"], "paper": FORMULAS["paper"]}
