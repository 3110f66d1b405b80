"""From the counts inside and outside a group to a z-score, and from z-scores to q-values."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel, ndtri

from dask_apm.kernels.contrast import SideSums
from dask_apm.kernels.records import Array

#: The rate of false discoveries at which a difference is shown to people.
MAX_Q = 0.05
# With fewer counts on either side, or fewer bursts of them, a z-score is far from normal.
_LEAST_COUNT = 5
# Few pairs differ whose pooled edge has a z-score below this, so they get a low priority.
_LINKED, _LOW_PRIORITY = 4, 0.02
# The topics and the other words explain some of how often two words meet. This part of that is
# taken as uncertain, since a document's weights are inferred from those very words.
_MISFIT = 0.2
_TWOFOLD = 2 / 3  # as a difference over the mean
_TINY = 1e-30


class Differences(NamedTuple):
    """By item and group."""

    is_tested: Array
    log_ratios: Array  # of observed to expected counts, inside and outside
    z_score: Array
    variance: Array  # of their difference
    priority: Array  # its weight among the tests


class _Sides(NamedTuple):
    """By item and group, and then inside and outside. Variances are relative to the counts."""

    pooled: Array  # observed over expected counts, on both sides together
    ratios: Array  # each side's, over that
    effective: Array  # the counts that would be as telling with no difference and no weights
    spread: Array  # how many times the Poisson variance the clusters show
    variance: Array  # of the ratios' difference

    @classmethod
    def of(cls, sums: SideSums) -> Self:
        observed, expected = sums.totals[..., ::2], np.maximum(sums.totals[..., 1::2], _TINY)
        pooled = np.maximum(observed.sum(axis=-1) / expected.sum(axis=-1), _TINY)
        due, poisson = (pooled[..., None] * counts for counts in (expected, sums.variances + _TINY))
        inside, outside, across = _residual_products(sums.products, pooled)
        spread, effective = (inside + outside) / poisson.sum(axis=-1), due**2 / poisson
        least = (1 / effective).sum(axis=-1)
        # A side's own spread is too high where its counts rise, and too low where they fall. With
        # a third of it, and the rest from both sides, z is near the root of the deviance.
        separate = inside / due[..., 0] ** 2 + outside / due[..., 1] ** 2
        # A cluster that has documents on both sides moves both alike.
        paired = 1 - 2 * across / due.prod(axis=-1) / (separate + _TINY)
        variance = np.maximum((separate + 2 * spread * least) / 3 * paired, least)
        spread = np.maximum(spread, 1)
        half = due / effective / 2  # of a count, which keeps every log finite
        return cls(pooled, (observed + half) / (due + half), effective, spread, variance)


def compare_words(sums: SideSums) -> Differences:
    sides = _Sides.of(sums)
    z_score = (sides.ratios[..., 0] - sides.ratios[..., 1]) / np.sqrt(sides.variance)
    is_tested = sides.effective.min(axis=-1) >= _LEAST_COUNT
    return Differences(
        is_tested, np.log(sides.ratios), z_score, sides.variance, np.ones(z_score.shape)
    )


def compare_pairs(sums: SideSums, margins: SideSums, usual: Array) -> Differences:
    """Each ratio is set against that in the documents that lack the neighbor.

    `margins` are the sums of each pair's word in all documents, and `usual` is what the model's
    edge already adds to its log-rate.
    """
    held, others = _Sides.of(sums), np.maximum(margins.totals - sums.totals, 0)
    unit = (margins.variances + _TINY) / (margins.totals[..., 1::2] + _TINY)  # A count's weight.
    observed, expected = others[..., ::2] + unit / 2, others[..., 1::2] + unit / 2
    lacking, usual = observed / unit, usual[:, None, None]
    edges = usual + np.log(held.pooled[..., None] * held.ratios * expected / observed)

    tokens = np.maximum(margins.tokens - sums.tokens, _TINY)
    lift = (sums.totals[..., 1::2] + _TINY) / (sums.tokens + _TINY) / (expected / tokens)
    variance = held.variance + _Sides.of(margins).spread * (1 / lacking).sum(axis=-1)
    variance += np.square(_MISFIT * (np.log(lift) - usual)).sum(axis=-1)
    # The variance is that of the ratios. Their logarithmic mean turns logs back into that scale.
    logs = np.log(held.ratios)
    scale = held.ratios[..., 1] * exprel(logs[..., 0] - logs[..., 1])
    z_score = (edges[..., 0] - edges[..., 1]) * scale / np.sqrt(variance)

    # Weighted by their precision, the sides' mean says nothing of their difference. So a priority
    # that follows from it adds no false discovery.
    counts = 1 / (1 / held.effective + 1 / lacking)
    clearness = np.abs((counts * edges).sum(axis=-1)) / np.sqrt(held.spread * counts.sum(axis=-1))
    has_counts = np.minimum(held.effective, lacking).min(axis=-1) >= _LEAST_COUNT * held.spread
    # One cluster about the pair's own subject can carry a small side, and fits itself. So each side
    # needs several, counted by their parts of the expected meetings.
    squares = sums.products[..., [_product(1, 1), _product(3, 3)]]
    n_clusters = sums.totals[..., 1::2] ** 2 / (squares + _TINY)
    has_counts &= n_clusters.min(axis=-1) >= _LEAST_COUNT
    priority = np.where(clearness >= _LINKED, 1, _LOW_PRIORITY)
    return Differences(has_counts, edges, z_score, variance, priority)


def _product(a: int, b: int) -> int:
    """The place of the product of two of the four totals, in their lower triangle."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


def _residual_products(products: Array, ratio: Array) -> tuple[Array, Array, Array]:
    """Σ d·d inside, outside, and across, over the clusters, with d = observed − ratio·expected."""

    def of(a: int, b: int) -> Array:
        return products[..., _product(a, b)]

    inside, outside, both = (
        of(a, b) - ratio * (of(a, b + 1) + of(a + 1, b)) + ratio**2 * of(a + 1, b + 1)
        for a, b in [(0, 0), (2, 2), (0, 2)]
    )
    return np.maximum(inside, 0), np.maximum(outside, 0), both


def q_values(p_values: Array, priorities: Array) -> Array:
    """Benjamini and Hochberg's, from p-values that are weighted by their priorities."""
    p_values = p_values / priorities
    order, adjusted = np.argsort(-p_values), np.empty(p_values.size)
    ranks = np.arange(p_values.size, 0, -1)
    adjusted[order] = np.minimum.accumulate(p_values[order] * priorities.sum() / ranks)
    return np.minimum(adjusted, 1)


def could_show_twofold(variance: Array, n_inside: Array, n_outside: Array, parts: Array) -> Array:
    """Whether such a difference would be found if it were the only one. The n count clusters.

    `parts` are of all the tests' priorities. A difference adds to the spread among the clusters,
    so a few of them can show none.
    """
    n_inside, n_outside = np.maximum(n_inside, 1), np.maximum(n_outside, 1)
    part = n_inside / (n_inside + n_outside)
    added = _TWOFOLD**2 * ((1 - part) ** 2 / n_inside + part**2 / n_outside)
    return _TWOFOLD / np.sqrt(variance + added) >= -ndtri(MAX_Q / 2 * parts)
