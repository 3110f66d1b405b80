"""Observed and expected counts of a word in the documents that hold its neighbor, by group."""

from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import inlined, kernel
from dask_apm.kernels.records import Array, Columns
from dask_apm.kernels.vectors import add_scaled


class SideBatch(NamedTuple):
    counts: Array  # x, by document and word
    expected: Array  # m, likewise
    holders: Columns  # the documents of each neighbor
    sides: Array  # v, by document, group, and inside or outside
    lengths: Array  # L
    clusters: Array  # int64, never falling


class SideSums(NamedTuple):
    """By pair and group. A cluster's u is Σ v·x and Σ v·m inside the group, and then outside."""

    totals: Array  # Σ u
    products: Array  # Σ u·uᵀ, as its lower triangle
    variances: Array  # Σ v²·m, inside and outside
    tokens: Array  # Σ v·L, likewise


class LatestCluster(NamedTuple):
    """By pair, the last one that held its neighbor. It may go on in the next batch."""

    number: Array  # int64
    u: Array  # by pair and group


@kernel
def add_sides(batch: SideBatch, pairs: Array, sums: SideSums, latest: LatestCluster) -> None:
    """`pairs` has the words in row 0, and their neighbors in row 1."""
    (indptr, documents, _), sides, u = batch.holders, batch.sides, latest.u
    for pair in range(pairs.shape[1]):
        s, t = pairs[0, pair], pairs[1, pair]
        for q in range(indptr[t], indptr[t + 1]):
            i = documents[q]
            if batch.clusters[i] != latest.number[pair]:
                latest.number[pair] = batch.clusters[i]
                _close(pair, u, sums.totals, sums.products)
            x, m = batch.counts[i, s], batch.expected[i, s]
            for group in range(sides.shape[1]):
                for side in range(2):
                    v = sides[i, group, side]
                    u[pair, group, 2 * side] += v * x
                    u[pair, group, 2 * side + 1] += v * m
                    sums.variances[pair, group, side] += v * v * m
                    sums.tokens[pair, group, side] += v * batch.lengths[i]


@kernel
def add_word_sides(batch: SideBatch, sums: SideSums, latest: LatestCluster) -> None:
    """The same for each word alone, as if its neighbor were in every document.

    All words then change their cluster together, so they lie along the arrays' last axis.
    """
    u = latest.u
    for i in range(batch.clusters.size):
        if batch.clusters[i] != latest.number[0]:
            latest.number[0] = batch.clusters[i]
            _close_words(u, sums.totals, sums.products)
        for group in range(len(u)):
            for side in range(2):
                v = batch.sides[i, group, side]
                if v:
                    add_scaled(u[group, 2 * side], v, batch.counts[i])
                    add_scaled(u[group, 2 * side + 1], v, batch.expected[i])
                    add_scaled(sums.variances[group, side], v * v, batch.expected[i])
                    sums.tokens[group, side, 0] += v * batch.lengths[i]


@inlined
def _close_words(u: Array, totals: Array, products: Array) -> None:
    for group in range(len(u)):
        is_used = [u[group, a].any() for a in range(4)]  # Most clusters lie on one side.
        for a in range(4):
            for b in range(a + 1):
                if is_used[a] and is_used[b]:
                    into, left, right = (
                        products[group, a * (a + 1) // 2 + b],
                        u[group, a],
                        u[group, b],
                    )
                    for s in range(into.size):
                        into[s] += left[s] * right[s]
        for a in range(4):
            if is_used[a]:
                add_scaled(totals[group, a], 1.0, u[group, a])
                u[group, a].fill(0.0)


@inlined
def _close(pair: int, u: Array, totals: Array, products: Array) -> None:
    for group in range(u.shape[1]):
        for a in range(4):
            totals[pair, group, a] += u[pair, group, a]
            for b in range(a + 1):
                products[pair, group, a * (a + 1) // 2 + b] += u[pair, group, a] * u[pair, group, b]
        for a in range(4):
            u[pair, group, a] = 0


def new_sums(n_pairs: int, n_groups: int) -> tuple[SideSums, LatestCluster]:
    u, *zeros = (np.zeros((n_pairs, n_groups, n)) for n in (4, 4, 10, 2, 2))
    return SideSums(*zeros), LatestCluster(np.full(n_pairs, -1), u)


def new_word_sums(n_words: int, n_groups: int) -> tuple[SideSums, LatestCluster]:
    """For `add_word_sides`. All words have the same tokens."""
    shapes = (4, n_words), (4, n_words), (10, n_words), (2, n_words), (2, 1)
    u, *zeros = (np.zeros((n_groups, *shape)) for shape in shapes)
    return SideSums(*zeros), LatestCluster(np.full(1, -1), u)


def finished_words(words: Array, sums: SideSums, latest: LatestCluster) -> SideSums:
    """Of these `words`, laid out as those of pairs are."""
    u, *fields = (
        np.moveaxis(a.take(words, axis=-1, mode="clip"), -1, 0) for a in (latest.u, *sums)
    )
    return finished(SideSums(*fields), latest._replace(u=u))


def finished(sums: SideSums, latest: LatestCluster) -> SideSums:
    """With the last cluster added."""
    a, b = np.tril_indices(4)
    products = sums.products + latest.u[..., a] * latest.u[..., b]
    return sums._replace(totals=sums.totals + latest.u, products=products)
