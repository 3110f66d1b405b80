"""Least squares of every topic's weights on one design, with sandwich variances, tile by tile.

With X = QR, a combination l of the coefficients is estimated by a·Qᵀw, where a = l·R⁻¹. Its
variance is a multiple of Σ_g (a·Σ_{i in g} q_i·e_i)², over the clusters g and the residuals e.
XᵀX is never formed, since a term such as year² would cost it half of its digits.

Tasks multiply only by sparse matrices, which scipy does without BLAS. The driver adds their
results in the order of the tiles.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from dask_apm.engine import Delayed, Runner, task
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel

# The least part of a column's length that the columns before it must leave unexplained.
_INDEPENDENT = 1e-9
_QR_ROWS = 4096
# The numbers held at a time for clusters that lie in several tiles.
_MOST_SUMS = 1 << 22


class TileRows(NamedTuple):
    """Some documents of one tile."""

    model: StoredModel
    tile: int
    rows: Array
    design: sp.csr_array
    clusters: Array

    def residuals(self, coefficients: Array) -> Array:
        return self.model.by_document("weights", self.tile)[self.rows] - self.design @ coefficients


@dataclass(frozen=True)
class LeastSquares:
    model: StoredModel
    documents: Array  # their rising positions in the model
    design: sp.csr_array
    clusters: Array  # numbered from 0; each document is its own if errors are only robust
    runner: Runner

    def estimate(self, terms: Sequence[str], combinations: Array) -> tuple[Array, Array]:
        """Estimates and standard errors, as combination × topic."""
        (n, n_terms), n_topics = self.design.shape, len(self.model.topics)
        to_basis = solve_triangular(_triangle(self.design, terms), np.eye(n_terms))
        projections = np.zeros((n_terms, n_topics))
        for _ in range(
            2
        ):  # Q is rounded, and a second pass fits what the first left because of it.
            parts, so_far = self._by_tile(np.arange(n)), to_basis @ projections
            tasks = (task(project_residuals, own, to_basis, so_far) for own in parts)
            projections += self._sum(tasks, n_terms)
        coefficients, in_basis = to_basis @ projections, combinations @ to_basis

        is_scattered, influence = self._is_scattered(), to_basis @ in_basis.T
        whole = self._by_tile(np.flatnonzero(~is_scattered))
        tasks = (task(square_scores, own, influence, coefficients) for own in whole)
        squares = self._sum(tasks, len(combinations))
        size = max(1, _MOST_SUMS // (n_terms * n_topics))
        for batch in self._batches(np.flatnonzero(is_scattered), size):
            scores = self._scores(batch, to_basis, coefficients)
            for row, combination in enumerate(in_basis):
                squares[row] += np.square(combination @ scores).sum(axis=0)

        n_clusters = int(self.clusters.max()) + 1
        correction = n_clusters / (n_clusters - 1) * (n - 1) / (n - n_terms)
        return in_basis @ projections, np.sqrt(correction * squares)

    def _tiles(self, chosen: Array) -> tuple[Array, Array]:
        """The tile of each, and its row there."""
        starts = np.cumsum([0, *self.model.manifest["tile_sizes"]])
        tiles = np.searchsorted(starts, self.documents[chosen], "right") - 1
        return tiles, self.documents[chosen] - starts[tiles]

    def _by_tile(self, chosen: Array) -> Iterator[TileRows]:
        tiles, rows = self._tiles(chosen)
        for tile in np.unique(tiles).tolist():
            own = slice(*np.searchsorted(tiles, [tile, tile + 1]))
            design, clusters = self.design[chosen[own]], self.clusters[chosen[own]]
            yield TileRows(self.model, tile, rows[own], design, clusters)

    def _is_scattered(self) -> Array:
        """Whether each document's cluster lies in several tiles."""
        tiles = self._tiles(np.arange(self.clusters.size))[0]
        first = tiles[np.unique(self.clusters, return_index=True)[1]]
        return np.isin(self.clusters, self.clusters[tiles != first[self.clusters]])

    def _batches(self, chosen: Array, size: int) -> Iterator[Array]:
        """The documents of `size` clusters at a time."""
        batches = np.unique(self.clusters[chosen], return_inverse=True)[1] // size
        return (chosen[batches == batch] for batch in np.unique(batches))

    def _sum(self, tasks: Iterable[Delayed], n_rows: int) -> Array:
        total = np.zeros((n_rows, len(self.model.topics)))
        self.runner.stream(tasks, partial(np.add, total, out=total))
        return total

    def _scores(self, batch: Array, to_basis: Array, coefficients: Array) -> Array:
        """Σ q_i·e_i, as cluster × term × topic."""
        numbers = np.unique(self.clusters[batch])
        scores = np.zeros((numbers.size, *coefficients.shape))

        def add(result: tuple[Array, Array]) -> None:
            scores[np.searchsorted(numbers, result[0])] += result[1]

        tasks = (task(sum_scores, own, to_basis, coefficients) for own in self._by_tile(batch))
        self.runner.stream(tasks, add)
        return scores


def project_residuals(part: TileRows, to_basis: Array, coefficients: Array) -> Array:
    return sp.csr_array((part.design @ to_basis).T) @ part.residuals(coefficients)


def square_scores(part: TileRows, influence: Array, coefficients: Array) -> Array:
    sums = _cluster_sums(part, influence, coefficients)
    return np.stack([np.square(own).sum(axis=0) for own in sums], axis=-1)


def sum_scores(part: TileRows, to_basis: Array, coefficients: Array) -> tuple[Array, Array]:
    sums = list(_cluster_sums(part, to_basis, coefficients))
    return np.unique(part.clusters), np.stack(sums, axis=-1)


def _cluster_sums(part: TileRows, mapping: Array, coefficients: Array) -> Iterator[Array]:
    """Σ x_i·mapping·e_i over each cluster, for one topic after another."""
    mapped = part.design @ mapping
    places = np.unique(part.clusters, return_inverse=True)[1], np.arange(part.rows.size)
    for residuals in part.residuals(coefficients).T:
        yield sp.csr_array((residuals, places)) @ mapped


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
