"""Least squares of every topic's weights on one design, with intervals that hold for small groups.

With X = QR, a combination l of the coefficients is estimated by a·Qᵀw, where a = l·R⁻¹. XᵀX is
never formed, since a term such as year² would cost it half of its digits.

The variance is Bell and McCaffrey's CR2, which is HC2 where each document is its own cluster:

    Σ_g (h_g·e_g)²,    h_g = (I − Q_g·Q_gᵀ)^(−1/2)·Q_g·a

over the clusters g, with the residuals e. The inverse root undoes the pull of a cluster on its own
fit. The degrees of freedom are Satterthwaite's, (tr Ω)² / ‖Ω‖², where Ω_gg' = h_g·(I − Q·Qᵀ)·h_g'.
They count the clusters that the estimate really rests on. docs/effects.md explains the least width.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from threadpoolctl import threadpool_limits

from dask_apm.corpus_store.clusters import whole_clusters
from dask_apm.engine import Runner, row_ranges, task
from dask_apm.engine.tasks import add_up
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel

# The least part of a column's length that the columns before it must leave unexplained.
_INDEPENDENT = 1e-9
_QR_ROWS = 4096
_MOST_CELLS = 1 << 21  # of a task's dense arrays
# With a leverage this close to 1, a cluster fits itself and its residuals say nothing.
_FITS_ITSELF = 1e-6
# An interval is given if no more than this part of the estimate's variance is hidden in that way.
_MOST_HIDDEN = 0.1
# Ω is taken as diagonal for clusters with a smaller part of its trace, which bounds the work. That
# changes the degrees of freedom by about one in a thousand.
_INFLUENTIAL = 1e-3
_Z = ndtri(0.975)


class Inference(NamedTuple):
    """By combination and topic. All but the estimate are NaN where it rests on a single cluster."""

    estimate: Array
    std_error: Array
    margin: Array  # half of the 95% interval
    p_value: Array


class _Rows(NamedTuple):
    """Some documents."""

    model: StoredModel
    documents: Array  # their positions in the model
    design: sp.csr_array
    clusters: Array  # numbered from 0 among themselves, and never falling

    def residuals(self, coefficients: Array) -> Array:
        return self.model.weights(self.documents) - self.design @ coefficients


class _ClusterSums(NamedTuple):
    """Over some whole clusters."""

    variances: Array  # Σ (h_g·e_g)², by combination and topic
    #: By combination: Σ Ω_gg, Σ Ω_gg², and the squares of the clusters' sums of Q·a.
    influences: Array
    #: X_gᵀ·h_g of the influential clusters, with the number of the combination.
    influential: list[tuple[int, sp.csr_array]]
    #: By topic: Σ e², and the squares of the clusters' sums, and the second and fourth powers of
    #: their means.
    moments: Array


@dataclass(frozen=True)
class LeastSquares:
    model: StoredModel
    documents: Array  # their rising positions in the model
    design: sp.csr_array
    clusters: Array  # numbered from 0; without clusters, each document is its own
    runner: Runner

    def estimate(self, terms: Sequence[str], combinations: Array) -> Inference:
        with threadpool_limits(1):  # As on a worker, so that the digits are the same.
            to_basis = solve_triangular(_triangle(self.design, terms), np.eye(len(terms)))
            projections, in_basis = self._project(to_basis), combinations @ to_basis
            sums = self._sum_clusters(to_basis, to_basis @ projections, in_basis)
            lengths, freedom = np.square(in_basis).sum(axis=1), _freedom(sums, to_basis)

        is_hidden = sums.influences[0] < (1 - _MOST_HIDDEN) * lengths
        freedom = np.where(is_hidden, np.nan, freedom)[:, None]
        estimate = in_basis @ projections
        error = np.where(is_hidden[:, None], np.nan, np.sqrt(sums.variances))
        least = self._least_error(sums, lengths, freedom)
        with np.errstate(divide="ignore", invalid="ignore"):  # No document may use a topic.
            tails = stdtr(freedom, -abs(estimate / error)), ndtr(-abs(estimate / least))
        margin = np.maximum(stdtrit(freedom, 0.975) * error, _Z * least)
        return Inference(estimate, error, margin, 2 * np.maximum(*tails))

    def _least_error(self, sums: _ClusterSums, lengths: Array, freedom: Array) -> Array:
        """A few clusters can agree by chance, as when none of them touches the topic.

        So the error is at least the one that the spread of all clusters implies, until there are
        enough of them to have met the topic's unusual values. Its kurtosis says how rare those are.
        """
        squares, sum_squares, second, fourth = sums.moments
        sizes, (n, n_terms) = np.bincount(self.clusters).astype(float), self.design.shape
        variance = squares / (n - n_terms)
        shared = np.clip((sum_squares - squares) / max(sizes @ (sizes - 1), 1), 0, variance)
        pooled = np.outer(lengths, variance - shared) + np.outer(sums.influences[2], shared)
        kurtosis = sizes.size * fourth / np.maximum(second**2, np.finfo(float).tiny)
        return np.sqrt(pooled * np.minimum(_Z**2 * kurtosis / freedom, 1))

    def _parts(self, clusters: Array) -> Iterator[_Rows]:
        size = _MOST_CELLS // max(self.design.shape[1], len(self.model.topics))
        for rows in whole_clusters(clusters, max(size, 1)):
            numbers = clusters[rows] - clusters[rows[0]]
            yield _Rows(self.model, self.documents[rows], self.design[rows], numbers)

    def _project(self, to_basis: Array) -> Array:
        """Qᵀw. Q is rounded, and a second pass fits what the first left because of it."""
        total = np.zeros((len(to_basis), len(self.model.topics)))
        for _ in range(2):
            parts, so_far = self._parts(np.arange(self.documents.size)), to_basis @ total
            tasks = (task(project_residuals, part, to_basis, so_far) for part in parts)
            self.runner.stream(tasks, partial(np.add, total, out=total))
        return total

    def _sum_clusters(self, *shared: Array) -> _ClusterSums:
        found = list[_ClusterSums]()
        tasks = (task(sum_clusters, part, *shared) for part in self._parts(self.clusters))
        self.runner.stream(tasks, found.append)
        return add_up(*found)


def project_residuals(part: _Rows, to_basis: Array, coefficients: Array) -> Array:
    return (part.design @ to_basis).T @ part.residuals(coefficients)


def sum_clusters(
    part: _Rows, to_basis: Array, coefficients: Array, in_basis: Array
) -> _ClusterSums:
    residuals, basis = part.residuals(coefficients), part.design @ to_basis
    places, sizes = (part.clusters, np.arange(part.clusters.size)), np.bincount(part.clusters)
    members = sp.csr_array((np.ones(part.clusters.size), places))
    by_topic = [sp.csr_array((column, places)) for column in residuals.T]
    (visible, adjusted), summed = _adjusted(basis, sizes), members @ basis

    variances, influences, influential = [], [], []
    for some in row_ranges(len(in_basis), max(1, _MOST_CELLS // len(basis))):
        combinations = in_basis[some.start : some.stop].T
        h, diagonal = adjusted @ combinations, members @ np.square(visible @ combinations)
        variances.append(np.array([np.square(sums @ h).sum(axis=0) for sums in by_topic]).T)
        terms = diagonal, np.square(diagonal), np.square(summed @ combinations)
        influences.append([term.sum(axis=0) for term in terms])
        is_influential = diagonal > _INFLUENTIAL * np.square(combinations).sum(axis=0)
        for at in np.flatnonzero(is_influential.any(axis=0)).tolist():
            chosen = members[np.flatnonzero(is_influential[:, at])]
            influential.append((some[at], sp.csr_array(chosen * h[:, at]) @ part.design))

    totals = members @ residuals
    means = np.square(totals / sizes[:, None])
    moments = [power.sum(axis=0) for power in (residuals**2, totals**2, means, means**2)]
    return _ClusterSums(np.vstack(variances), np.hstack(influences), influential, np.array(moments))


def _adjusted(basis: Array, sizes: Array) -> tuple[Array, Array]:
    """Each cluster's Q_g without the directions in which it fits itself; and that, times the root.

    With Q_g = U·S·Vᵀ, the second is U·S·(1 − S²)^(−1/2)·Vᵀ. Clusters of one size are done at once.
    """
    visible, adjusted, starts = np.empty_like(basis), np.empty_like(basis), sizes.cumsum() - sizes
    for size in np.unique(sizes).tolist():
        rows = starts[sizes == size, None] + np.arange(size)
        if size == 1:  # The same, without a call to LAPACK for every document.
            values = np.linalg.norm(basis[rows], axis=2)
            left = np.ones((len(rows), 1, 1))
            right = basis[rows] / (values + (values == 0))[:, None]
        else:
            left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
        rest = 1 - values**2
        values = np.where(rest > _FITS_ITSELF, values, 0)
        visible[rows] = left * values[:, None] @ right
        adjusted[rows] = left * (values / np.sqrt(np.maximum(rest, _FITS_ITSELF)))[:, None] @ right
    return visible, adjusted


def _freedom(sums: _ClusterSums, to_basis: Array) -> Array:
    """Off its diagonal, Ω_gg' is −b_g·b_g', with b_g = Q_gᵀ·h_g."""
    trace, squares = sums.influences[0], sums.influences[1].copy()
    blocks: dict[int, list[sp.csr_array]] = {}
    for combination, block in sums.influential:
        blocks.setdefault(combination, []).append(block)
    for combination, stacked in blocks.items():
        b = sp.vstack(stacked) @ to_basis
        gram = b @ b.T if len(b) < len(b.T) else b.T @ b  # Both have the same norm.
        squares[combination] += np.square(gram).sum() - np.square(np.square(b).sum(axis=1)).sum()
    return trace**2 / np.maximum(squares, np.finfo(float).tiny)


def _triangle(design: sp.csr_array, terms: Sequence[str]) -> Array:
    """R, of a design whose columns are independent."""
    if design.shape[0] <= len(terms):
        raise InputError(f"{design.shape[0]:,} documents are too few for {len(terms)} terms")
    triangle: Any = np.empty((0, len(terms)))
    for start in range(0, design.shape[0], _QR_ROWS):
        rows = design[start : start + _QR_ROWS].toarray()
        triangle = np.linalg.qr(np.vstack([triangle, rows]), "r")
    lengths = np.hypot.reduce(triangle, axis=0, initial=0)
    for j, term in enumerate(terms):
        if not 0 < lengths[j] < np.inf:
            what = "is 0 in every document" if lengths[j] == 0 else "is too large to compute with"
            raise InputError(f"the term {term!r:.120} {what}, so its effect cannot be estimated")
        if abs(triangle[j, j]) < _INDEPENDENT * lengths[j]:
            parts = abs(solve_triangular(triangle[:j, :j], triangle[:j, j])) * lengths[:j]
            causes = [terms[i] for i in np.flatnonzero(parts > 1e-6 * parts.max()).tolist()]
            raise InputError(
                f"the term {term!r:.120} is collinear with {', '.join(map(repr, causes[:6]))}"
                f"{' and others' * (len(causes) > 6)}, so their effects cannot be told apart; "
                "leave a term out, lower df, or center a number before taking its powers"
            )
    return triangle
