"""The default start: the clusters of documents that many runs of k-means agree on.

A sample's TF-IDF rows are projected on their leading singular vectors, and clustered on the sphere.
The best single run differs from seed to seed, since many partitions are nearly as good. So the
centers of all runs are clustered in their turn, which keeps those that most runs found. No step
depends on the order of the words.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep, stop_if_cancelled, task, tasks_over
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.prior import count_words, few_prior_weights, topics_from
from dask_apm.formulas.pieces.problem import Problem, join_documents, sample_task
from dask_apm.kernels.clusters import move_to_nearest, sparse_product
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.vectors import product, row_products, whole_vectors

_DIRECTIONS_PER_TOPIC = 3  # Fewer merge subjects, and more bring in noise.
_LEAST_RUNS, _MOST_RUNS, _MAX_PASSES = 5, 40, 20  # of k-means
# Of a seeded topic's center. With a lower power, a small subject loses it to a large one.
_SHIFTS, _SHARPNESS = 5, 8
_CANDIDATES = 4  # for each first center
_TINY = np.finfo(float).eps

# Of subspace iteration, which carries this many times the directions that are wanted. The last of
# them are then nearly the same from any seed.
_PASSES, _SPARE = 20, 1.5
# By the bytes of a number: a direction with less than this part of the first one's variance is
# rounding error.
_ROUNDING = {4: 1e-6, 8: 1e-12}


class Effort(NamedTuple):
    """How much work a formula's start takes."""

    dtype: type
    most_directions: int
    most_centers: float  # of all runs together, so that many topics get fewer runs

    def n_directions(self, n_topics: int) -> int:
        return min(_DIRECTIONS_PER_TOPIC * n_topics, self.most_directions)

    def runs(self, n_topics: int) -> range:
        return range(int(np.clip(self.most_centers / n_topics, _LEAST_RUNS, _MOST_RUNS)))

    def n_bytes(self, n_topics: int, n_documents: float, n_words: int) -> float:
        """Three arrays by document and four by word are alive at once."""
        width = min(_SPARE * self.n_directions(n_topics) + 1, n_documents, n_words)
        return np.dtype(self.dtype).itemsize * width * (3 * n_documents + 4 * n_words)


class Space(NamedTuple):
    points: Array  # of length 1, a row for each document
    pinned: Array  # a center for each seeded topic, which never moves


def consensus_start(
    effort: Effort, weights: Callable[[Tile, Array], Array], problem: Problem, runner: Runner
) -> Sweep:
    """`weights` gives those of a tile under the clusters' topics."""
    sample = task(join_documents, sample_task(problem, problem.n_entries))
    n_topics, seed = problem.options.n_topics, problem.options.seed
    space = task(embed, sample, n_topics, seed, problem.seeds, effort)
    runs = tasks_over(run_k_means, effort.runs(n_topics), space, n_topics, seed)
    (topics,) = runner.compute([task(agreed_topics, sample, space, seed, problem.seeds, *runs)])
    return Sweep.of(tile_weights, problem.copy.tiles, problem.copy, weights, topics)


def tile_weights(
    tile: int, copy: WorkingCopy, weights: Callable[[Tile, Array], Array], topics: Array
) -> Array:
    return weights(plain_tile(copy.counts(tile)), topics)


def topics_in_memory(
    counts: sp.csr_array, wide: Space, n_topics: int, seed: int, effort: Effort
) -> Array:
    """The start and the prior of a fit in one task, in a space that serves more topics too."""
    points = _unit_rows(wide.points[:, : effort.n_directions(n_topics)])
    space = Space(points, points[:0])
    runs = [run_k_means(run, space, n_topics, seed) for run in effort.runs(n_topics)]
    weights = few_prior_weights(plain_tile(counts), agreed_topics(counts, space, seed, (), *runs))
    return topics_from(count_words(counts, weights), ())


def embed(
    counts: sp.csr_array, n_topics: int, seed: int, seeds: tuple[Array, ...], effort: Effort
) -> Space:
    rows, subjects = tf_idf(counts).astype(effort.dtype), []
    directions = leading_directions(rows, effort.n_directions(n_topics), seed)
    if seeds:
        # A seeded subject may be too small to show among the leading directions.
        subjects = [_subject(rows, words) for words in seeds]
        directions = _orthonormal(np.column_stack([directions, *subjects]).astype(rows.dtype))
    pinned = sparse_product(sp.csr_array(np.reshape(subjects, (-1, rows.shape[1]))), directions)
    points = _unit_rows(sparse_product(rows, directions))
    return Space(points, _shifted(pinned, points) if seeds else pinned)


def _shifted(centers: Array, points: Array) -> Array:
    """Mean shift: each center moves to the mean of its points, of which the nearest weigh most.

    The seeds alone point to no document if they are rare, or belong to two subjects. A free center
    would then take their subject, and leave the seeded topic with what fits nowhere.
    """
    # What all documents share would draw every center to the middle of the corpus.
    centered, columns = points - points.mean(axis=0), points.T.astype(float)
    for _ in range(_SHIFTS):
        nearness = row_products(centers, centered).astype(float)
        weights = (nearness * (nearness == nearness.max(axis=0))).clip(0) ** _SHARPNESS
        means = _unit_rows(row_products(weights, columns))
        centers = np.where(means.any(axis=1, keepdims=True), means, centers).astype(points.dtype)
    return centers


def _subject(rows: sp.csr_array, words: Array) -> Array:
    """How the documents that hold these words differ from the rest. A rare word counts in full.

    Their plain mean is near that of all documents, and would draw any that fit nowhere else.
    """
    holders = rows[:, words]
    means = (holders.T @ rows).toarray() / np.maximum(holders.sum(axis=0), _TINY)[:, None]
    by_seed = _unit_rows(means - rows.mean(axis=0) * means.any(axis=1, keepdims=True))
    return _unit_rows(by_seed.sum(axis=0, keepdims=True))[0]


def run_k_means(run: int, space: Space, n_topics: int, seed: int) -> Array:
    return _k_means(space, n_topics, np.random.default_rng([seed, run]))


def agreed_topics(
    sample: sp.csr_array, space: Space, seed: int, seeds: tuple[Array, ...], *runs: Array
) -> Array:
    """The seeded topics come first, and then the others from the largest down."""
    n_topics, n_pinned = len(runs[0]), len(seeds)
    found = space._replace(points=np.vstack(runs))
    random = np.random.default_rng([seed, _MOST_RUNS])
    tries = (_k_means(found, n_topics, random) for _ in runs)
    centers = max(tries, key=lambda tried: row_products(found.points, tried).max(axis=1).sum())
    clusters = row_products(space.points, centers).argmax(axis=1)
    sizes = np.bincount(clusters, minlength=n_topics)
    order = np.r_[:n_pinned, n_pinned + np.argsort(-sizes[n_pinned:], kind="stable")]
    members = sp.eye_array(n_topics, format="csr")[np.argsort(order)[clusters]]
    return topics_from(count_words(sample, members), seeds)


def _k_means(space: Space, n_clusters: int, random: np.random.Generator) -> Array:
    """Lloyd's algorithm on the sphere. It returns the centers, and an emptied one stays put."""
    points = np.require(space.points, requirements=["C", "W"])
    columns = whole_vectors(points.T, points.dtype)
    centers = _first_centers(space, columns, n_clusters, random)
    clusters, sums = np.full(len(points), -1), np.zeros(centers.shape)
    for _ in range(_MAX_PASSES):
        stop_if_cancelled()
        if not move_to_nearest(points, product(centers, columns), clusters, sums):
            break
        moves = np.bincount(clusters, minlength=n_clusters).astype(bool) & sums.any(axis=1)
        moves[: len(space.pinned)] = False
        centers[moves] = _unit_rows(sums[moves])
    return centers


def _first_centers(
    space: Space, columns: Array, n_clusters: int, random: np.random.Generator
) -> Array:
    """Greedy k-means++: of a few points that lie far from the centers so far, take the best."""
    points, centers = space.points, list(space.pinned)
    nearness = product(space.pinned, columns)[:, : len(points)].max(axis=0, initial=-1)
    while len(centers) < n_clusters:
        gaps = np.cumsum(np.maximum(1 - nearness, _TINY), dtype=float)  # All may have a center.
        drawn = points[np.searchsorted(gaps / gaps[-1], random.random(_CANDIDATES), "right")]
        outcomes = np.maximum(product(drawn, columns)[:, : len(points)], nearness)
        best = outcomes.sum(axis=1).argmax()
        centers.append(drawn[best])
        nearness = outcomes[best]
    return np.array(centers)


def tf_idf(counts: sp.csr_array) -> sp.csr_array:
    """Rows of length 1, from the roots of the counts. No document may be empty."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    values = counts.sqrt().astype(float)
    values.data *= np.log((counts.shape[0] + 1) / holders[values.indices])
    values.data /= np.repeat(np.sqrt(values.power(2).sum(axis=1)), np.diff(values.indptr))
    return values


def leading_directions(rows: sp.csr_array, n_directions: int, seed: int) -> Array:
    """The first right singular vectors, by word and direction, or as many as there are.

    The random numbers go to the documents, so that the order of the words does not matter.
    """
    width = min(int(_SPARE * n_directions) + 1, *rows.shape)
    points = np.random.default_rng(seed).normal(size=(rows.shape[0], width)).astype(rows.dtype)
    by_word = rows.T.tocsr()
    for _ in range(_PASSES):
        stop_if_cancelled()
        directions = _orthonormal(sparse_product(by_word, points))
        points = sparse_product(rows, directions)
    return row_products(directions, _axes(points)[1][:, :n_directions].T)


def _orthonormal(columns: Array) -> Array:
    """A basis for the same space."""
    variances, axes = _axes(columns)
    return row_products(columns, (axes / np.sqrt(variances)).T)


def _unit_rows(points: Array) -> Array:
    """Rows of zeros stay as they are."""
    lengths = np.sqrt(np.square(points).sum(axis=1, keepdims=True))
    return points / np.where(lengths > 0, lengths, 1)


def _axes(points: Array) -> tuple[Array, Array]:
    """The sums of squares along the principal axes, from the largest down, and those axes."""
    variances, axes = np.linalg.eigh(row_products(points.T, points.T).astype(float))
    kept = np.flatnonzero(variances > _ROUNDING[points.itemsize] * variances[-1])[::-1]
    return variances[kept], axes[:, kept]
