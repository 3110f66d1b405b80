"""What a fixed-length fit knows of its topics' parts, and what follows from that alone."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array

#: Added to every response, so that a word which a topic lacks keeps this rate and gets no edges.
SMOOTHING = 1e-4
#: The published limit on the iterations of a multinomial model, also where one is only a start.
MULTINOMIAL_ITERATIONS = 100
#: The constants of a fit only weigh one topic against another, for which a few chains do.
FEW_CHAINS = 10


class PartSums(NamedTuple):
    """Sums over the parts that are not empty, and over the moves that led to them."""

    n_parts: Array  # by topic
    tokens: Array  # Σ z_s, by topic and word
    holders: Array  # Σ 1 where z_s > 0
    squares: Array  # Σ z_s² / L
    log_likelihood: float = 0.0
    gain: float = 0.0

    def noise(self, rare: float = 0.0) -> tuple[Array, Array]:
        """By topic, for s and for t. Between unrelated words, the mean gradient of an edge has
        about their product as its standard deviation. `rare` keeps one meeting from making an edge.
        """
        n = np.maximum(self.n_parts, 1)[:, None]
        lengths, floor = self.tokens.sum(axis=1, keepdims=True) / n, rare / np.sqrt(n)
        return np.sqrt((self.tokens / n + floor) / n), np.sqrt(lengths * self.squares / n + floor)

    def held(self, values: Array) -> tuple[Array, Array]:
        """The `values` of the words that each topic has, and how many parts hold each."""
        return values[self.holders > 0], self.holders[self.holders > 0]


def multinomials(sums: PartSums, length_scale: float = 1.0) -> list[Component]:
    """A topic without documents stands for the whole corpus, until it has some again."""
    used = sums.n_parts > 0
    means = np.where(used[:, None], sums.tokens, sums.tokens.sum(axis=0))
    means /= np.where(used, sums.n_parts, sums.n_parts.sum())[:, None]
    no_edges = sp.csr_array((means.shape[1],) * 2)
    return [
        Component(np.log(rates / rates.sum()), no_edges, float(mean.sum()), length_scale)
        for mean, rates in zip(means, means + SMOOTHING, strict=True)
    ]
