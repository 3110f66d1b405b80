"""From the counts inside and outside a group to a z-score, and from z-scores to q-values."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from dask_apm.kernels.contrast import SideSums
from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z

#: The rate of false discoveries at which a difference is shown to people.
MAX_Q = 0.05
# With fewer counts on either side, a z-score is far from normal.
_LEAST_COUNT = 5
_TWOFOLD = 2 / 3  # as a difference over the mean
_TINY = 1e-30


class Differences(NamedTuple):
    """By item and group."""

    is_tested: Array
    log_ratios: Array  # of observed to expected counts, inside and outside
    z_score: Array
    variance: Array  # of their difference


class _Sides(NamedTuple):
    """By item and group, and then inside and outside. Variances are relative to the counts."""

    pooled: Array  # observed over expected counts, on both sides together
    ratios: Array  # each side's, over that
    effective: Array  # the counts that would be as telling with no difference and no weights
    spread: Array  # how many times the Poisson variance the clusters show
    variance: Array  # of the ratios' difference
    pooled_variance: Array

    @classmethod
    def of(cls, sums: SideSums) -> Self:
        observed, expected = sums.totals[..., ::2], np.maximum(sums.totals[..., 1::2], _TINY)
        pooled = np.maximum(observed.sum(axis=-1) / expected.sum(axis=-1), _TINY)
        due, poisson = (pooled[..., None] * own for own in (expected, sums.variances + _TINY))
        inside, outside, across = _residual_products(sums.products, pooled)
        spread, effective = (inside + outside) / poisson.sum(axis=-1), due**2 / poisson
        least = (1 / effective).sum(axis=-1)
        # A side's own spread is too high where its counts rise, and too low where they fall. With
        # a third of it, and the rest from both sides, z is near the root of the deviance.
        own = inside / due[..., 0] ** 2 + outside / due[..., 1] ** 2
        # A cluster that has documents on both sides moves both alike.
        paired = 1 - 2 * across / due.prod(axis=-1) / (own + _TINY)
        variance = np.maximum((own + 2 * spread * least) / 3 * paired, least)
        spread = np.maximum(spread, 1)
        of_pooled = spread * poisson.sum(axis=-1) / due.sum(axis=-1) ** 2
        half = due / effective / 2  # of a count, which keeps every log finite
        return cls(pooled, (observed + half) / (due + half), effective, spread, variance, of_pooled)


def compare_words(sums: SideSums) -> Differences:
    sides = _Sides.of(sums)
    z_score = (sides.ratios[..., 0] - sides.ratios[..., 1]) / np.sqrt(sides.variance)
    is_tested = sides.effective.min(axis=-1) >= _LEAST_COUNT
    return Differences(is_tested, np.log(sides.ratios), z_score, sides.variance)


def compare_pairs(sums: SideSums, margins: SideSums, usual: Array) -> Differences:
    """Each ratio is set against that in the documents that lack the neighbor.

    `margins` are the sums of each pair's word in all documents, and `usual` is what the model's
    edge already adds to its log-rate.
    """
    held, whole = _Sides.of(sums), _Sides.of(margins)
    others = np.maximum(margins.totals - sums.totals, 0)
    one = (margins.variances + _TINY) / (margins.totals[..., 1::2] + _TINY)  # A count's weight.
    observed, expected = others[..., ::2] + one / 2, others[..., 1::2] + one / 2
    lacking = observed / one
    variance = held.variance + whole.spread * (1 / lacking).sum(axis=-1)
    pooled = usual[:, None] + np.log(held.pooled)
    edges = pooled[..., None] + np.log(held.ratios * expected / observed)

    # The variance is that of the ratios. Their logarithmic mean turns logs back into that scale.
    logs = np.log(held.ratios)
    scale = held.ratios[..., 1] * exprel(logs[..., 0] - logs[..., 1])
    z_score = (edges[..., 0] - edges[..., 1]) * scale / np.sqrt(variance)
    # This choice looks at no difference, and spares the others the cost of many idle tests.
    pooled += np.log(expected.sum(axis=-1) / observed.sum(axis=-1))
    is_linked = np.abs(pooled) >= MIN_Z * np.sqrt(held.pooled_variance)
    has_counts = np.minimum(held.effective, lacking).min(axis=-1) >= _LEAST_COUNT
    return Differences(is_linked & has_counts, edges, z_score, variance)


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
