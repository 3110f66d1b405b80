"""From the counts inside and outside a group to a z-score, and from z-scores to q-values."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dask_apm.kernels.contrast import SideSums
from dask_apm.kernels.records import Array

#: The rate of false discoveries at which a difference is shown to people.
MAX_Q = 0.05
# With fewer expected counts on either side, a z-score is far from normal.
_LEAST_EXPECTED = 5
_TWOFOLD = 2 / 3  # as a difference over the mean
_TINY = 1e-100


class Differences(NamedTuple):
    """By item and group."""

    is_tested: Array
    ratios: Array  # of observed to expected counts, inside and outside
    z_score: Array
    variance: Array  # of the ratios' difference over their mean


def compare_sides(sums: SideSums, margins: Array | None = None) -> Differences:
    """With `margins`, each ratio is set against that in the documents that lack the neighbor."""
    observed, expected = sums.totals[..., ::2], np.maximum(sums.totals[..., 1::2], _TINY)
    pooled = np.maximum(observed.sum(axis=-1) / expected.sum(axis=-1), _TINY**0.25)[..., None]
    # The counts that each side would have with no difference, were its documents not weighted.
    due = pooled * expected
    effective = np.maximum(due * expected / np.maximum(sums.variances, _TINY**0.5), _TINY)

    inside, outside, both = _residual_products(sums.products, pooled[..., 0])
    squares = np.stack([inside, outside], axis=-1)
    # A side whose counts fall to nothing shows no spread of its own, so it borrows the other's.
    spread = squares.sum(axis=-1) / np.maximum((pooled * sums.variances).sum(axis=-1), _TINY)
    poisson, apart = (1 / effective).sum(axis=-1), (squares / due**2).sum(axis=-1)
    # A cluster that has documents on both sides moves both alike.
    paired = 1 - 2 * both / due.prod(axis=-1) / np.maximum(apart, _TINY)
    variance = np.maximum(np.maximum(apart, spread * poisson) * paired, poisson)

    ratios, is_tested = (observed + 0.5) / (due + 0.5), effective.min(axis=-1) >= _LEAST_EXPECTED
    if margins is not None:
        others = np.maximum(margins - sums.totals, 0)
        ratios /= (others[..., ::2] + 0.5) / (others[..., 1::2] + 0.5)
        lacking = np.maximum(others[..., 1::2] * effective / due, _TINY)
        variance = variance + np.maximum(spread, 1) * (1 / lacking).sum(axis=-1)
        is_tested &= lacking.min(axis=-1) >= _LEAST_EXPECTED
    mean = np.maximum((ratios * due).sum(axis=-1) / due.sum(axis=-1), _TINY)
    z_score = (ratios[..., 0] - ratios[..., 1]) / mean / np.sqrt(variance)
    return Differences(is_tested, ratios * pooled, z_score, variance)


def _residual_products(products: Array, ratio: Array) -> tuple[Array, Array, Array]:
    """Σ d·d inside, outside, and across, over the clusters, with d = observed − ratio·expected."""

    def of(a: int, b: int) -> Array:
        return products[..., max(a, b) * (max(a, b) + 1) // 2 + min(a, b)]

    inside, outside, both = (
        of(a, b) - ratio * (of(a, b + 1) + of(a + 1, b)) + ratio**2 * of(a + 1, b + 1)
        for a, b in [(0, 0), (2, 2), (0, 2)]
    )
    return np.maximum(inside, 0), np.maximum(outside, 0), both


def q_values(z_scores: Array) -> Array:
    """Benjamini and Hochberg's, from two-sided p-values."""
    p_values = 2 * ndtr(-np.abs(z_scores))
    order, adjusted = np.argsort(-p_values), np.empty(p_values.size)
    ranks = np.arange(p_values.size, 0, -1)
    adjusted[order] = np.minimum.accumulate(p_values[order] * p_values.size / ranks)
    return adjusted


def could_show_twofold(variance: Array, n_inside: Array, n_outside: Array, n_tests: int) -> Array:
    """Whether such a difference would be found if it were the only one. The n count clusters.

    A difference adds to the spread among the clusters, so a few of them can show none.
    """
    n_inside, n_outside = np.maximum(n_inside, 1), np.maximum(n_outside, 1)
    part = n_inside / (n_inside + n_outside)
    added = _TWOFOLD**2 * ((1 - part) ** 2 / n_inside + part**2 / n_outside)
    return _TWOFOLD / np.sqrt(variance + added) >= -ndtri(MAX_Q / 2 / max(n_tests, 1))
