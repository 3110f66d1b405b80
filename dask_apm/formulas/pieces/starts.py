"""The published starts, at random and by k-means, and the sample that a start is found on."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, Runner, stop_if_cancelled, task, tasks_over
from dask_apm.engine.rows import uniform_by_row
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.kernels.records import Array

#: About the size of the sample that a start is found on: in tokens, or for some in stored counts.
SAMPLE_TOKENS = SAMPLE_ENTRIES = 10**6
# The tiles' samples take the random streams from this one on.
_FIRST_STREAM = 4
_RESTARTS, _MAX_PASSES = 10, 100  # of k-means, as in the authors' code


def random_start(problem: Problem, _runner: Runner) -> list[Delayed]:
    bounds = itertools.accumulate(problem.copy.tile_sizes, initial=0)
    rows = itertools.starmap(range, itertools.pairwise(bounds))
    return tasks_over(draw_weights, rows, problem.options.n_topics, problem.options.seed)


def draw_weights(rows: range, n_topics: int, seed: int) -> Array:
    """Dirichlet(1), once normalised."""
    return -np.log1p(-uniform_by_row(rows, n_topics, seed))


def sample_tasks(problem: Problem) -> list[Delayed]:
    chance = problem.sample_fraction(SAMPLE_TOKENS / problem.tokens.sum())
    return tasks_over(sample_tile, problem.copy.tiles, chance, problem)


def sample_tile(tile: int, chance: float, problem: Problem) -> sp.csr_array:
    """A draw for each document: a stride could fall in step with the corpus's order."""
    counts = problem.copy.counts(tile)
    random = np.random.default_rng([problem.options.seed, _FIRST_STREAM + tile])
    return counts[np.flatnonzero(random.random(counts.shape[0]) < chance)]


class _Clusters(NamedTuple):
    fit: float  # a constant, less the sum of squares
    centers: Array


def k_means_start(problem: Problem, runner: Runner) -> list[Delayed]:
    """The best of several runs. A document's highest score, of any sign, marks its cluster."""
    sample, options = task(join_documents, *sample_tasks(problem)), problem.options
    runs = tasks_over(k_means, range(_RESTARTS), sample, options.n_topics, options.seed)
    (centers,) = runner.compute([task(best_centers, *runs)])
    return tasks_over(score_tile, problem.copy.tiles, problem.copy, centers)


def join_documents(*parts: sp.csr_array) -> sp.csr_array:
    counts = sp.vstack(parts, format="csr", dtype=float)
    return counts[np.flatnonzero(np.diff(counts.indptr))]


def k_means(restart: int, counts: sp.csr_array, n_topics: int, seed: int) -> _Clusters:
    """Lloyd's algorithm, from random documents. An emptied cluster keeps its center."""
    n_documents, random = counts.shape[0], np.random.default_rng([seed, restart])
    centers = counts[np.resize(random.permutation(n_documents), n_topics)].toarray()
    rows, topics = np.arange(n_documents), np.full(n_documents, -1)
    for _ in range(_MAX_PASSES):
        stop_if_cancelled()
        nearness, old = _nearness(counts, centers), topics
        topics = nearness.argmax(axis=1)
        if np.array_equal(topics, old):
            break
        cells = np.repeat(topics, np.diff(counts.indptr)) * counts.shape[1] + counts.indices
        sums = np.bincount(cells, counts.data, centers.size).reshape(centers.shape)
        sizes = np.bincount(topics, minlength=n_topics)[:, None]
        np.divide(sums, sizes, out=centers, where=sizes > 0)
    return _Clusters(nearness[rows, topics].sum(), centers)


def best_centers(*runs: _Clusters) -> Array:
    return max(runs, key=lambda run: run.fit).centers


def score_tile(tile: int, copy: WorkingCopy, centers: Array) -> Array:
    return _nearness(copy.counts(tile), centers)


def _nearness(counts: sp.csr_array, centers: Array) -> Array:
    return 2 * (counts @ centers.T) - np.sum(centers**2, axis=1)
