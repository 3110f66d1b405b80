"""One fixed-length Poisson MRF. For counts x of length L,

    log P(x | L) = θᵀx + ω(L)·xᵀΦx − Σ_s log x_s! − A_L,    ω(L) = 1 / (1 + (L / (c·L̄))²)

What Φ adds to the multinomial's log partition is a_L = A_L − L·logsumexp(θ) + log L!.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, log_softmax, logsumexp

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array, Csr
from dask_apm.options import MAX_LENGTH


class Component(NamedTuple):
    nodes: Array  # θ
    edges: sp.csr_array  # Φ: symmetric, with a zero diagonal
    mean_length: float
    length_scale: float
    constant: float = 0.0  # C, of the approximation a_L ≈ C·ω(L)·L²

    @property
    def reach(self) -> float:
        """c·L̄. A multinomial may have been given no L̄, and does not need one."""
        return self.length_scale * self.mean_length or 1.0

    @property
    def log_chances(self) -> Array:
        """Of the words under the multinomial."""
        return log_softmax(self.nodes)

    def weighting(self, lengths: Any) -> Any:
        return weighting(lengths, self.reach)

    def approximation(self, lengths: Array) -> Array:
        return self.constant * self.weighting(lengths) * np.square(lengths, dtype=float)

    def multinomial_partition(self, lengths: Array) -> Array:
        return lengths * logsumexp(self.nodes) - gammaln(lengths + 1)


def weighting(lengths: Any, reach: Any) -> Any:
    """ω(L)."""
    return 1 / (1 + (lengths / reach) ** 2)


def as_csr(matrix: sp.csr_array, dtype: Any) -> Csr:
    indptr, columns = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    return Csr(indptr, columns, matrix.data.astype(dtype))


def longest_length(counts: sp.csr_array) -> int:
    longest = int(counts.sum(axis=1).max(initial=0))
    if longest > MAX_LENGTH:
        raise InputError(
            f"a document is too long: the limit for fixed-length models is {MAX_LENGTH:,} "
            "tokens; cut it into shorter documents"
        )
    return longest
