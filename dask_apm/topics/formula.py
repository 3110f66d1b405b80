"""What a variant makes of the counts.

A model stores its formula by name, so that it keeps its meaning when a default improves. A
formula that has been released is never edited: add another and point the variant at it.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.working import Moments
from dask_apm.errors import StoreError
from dask_apm.kernels.records import Array, Tile

_RARE = 1.5


@dataclass(frozen=True)
class Formula:
    name: str
    #: True: o_i = log(L_i/L̄), z_it = sqrt(x_it·L̄/L_i), c_st follows the words' frequencies,
    #: and empty documents take no part. False: o_i = 0, z_it = x_it and c_st = 1.
    by_length: bool
    #: Whether each topic's θ and Θ are its own part plus one that all topics share.
    shared: bool
    #: Precisions of normal priors: on θ, and on Θ·√L̄, the effect of sqrt(x_it/L_i).
    node_ridge: float
    edge_ridge: float
    #: More precision on a topic's own nodes, times the root of the word's tokens per topic. Without
    #: it the topics move apart and the weights inwards, until no document belongs anywhere. It
    #: grows as the lasso does: any faster, and shared edges would take over the nodes' work.
    topic_ridge: float = 0.0
    #: An L̄ that a re-fit has inherited, so that the coefficients keep their scale.
    fixed_mean_length: float | None = None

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
        return moments.n_filled if self.by_length else moments.n_documents

    def mean_length(self, moments: Moments) -> float:
        return self.fixed_mean_length or float(moments.tokens.sum() / self.n_documents(moments))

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
        if not self.by_length:
            return np.ones(moments.tokens.size), np.ones(moments.tokens.size)
        # For two rare words, meeting once is already many standard deviations from never.
        floor = _RARE / np.sqrt(self.n_documents(moments))
        word_noise, neighbor_noise = np.sqrt(np.square(self.noise_scales(moments)) + floor)
        typical = np.exp(np.log(neighbor_noise).mean())
        # Common neighbors have many small true effects, so they are penalised below their noise.
        return word_noise, np.cbrt(neighbor_noise**2 * typical)


FORMULAS = {
    formula.name: formula
    for formula in (
        Formula("paper", by_length=False, shared=False, node_ridge=0.0, edge_ridge=0.0),
        Formula(
            "robust-1",
            by_length=True,
            shared=True,
            node_ridge=0.5,
            edge_ridge=0.15,
            topic_ridge=1.0,
        ),
    )
}
VARIANTS = {"robust": FORMULAS["robust-1"], "paper": FORMULAS["paper"]}
#: These differ in how θ and Φ are fitted, and not in what they mean.
FIXED_LENGTH_FORMULAS = {"robust": "capped-1", "paper": "paper"}


def formula_named(name: str) -> Formula:
    require_known(name, FORMULAS)
    return FORMULAS[name]


def require_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise StoreError(f"the model uses the formula {name!r}: upgrade dask_apm")
