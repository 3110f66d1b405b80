"""The topic that each document starts in."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import once, stop_if_cancelled, task, tasks_over
from dask_apm.fitting.common.start import Init, sample_tasks, start_tasks
from dask_apm.fitting.fixed.parts import Parts, PartSums, Point
from dask_apm.fitting.poisson.problem import Problem
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.component import longest_length
from dask_apm.topics.splitter import whole_parts

_RESTARTS = 10
_MAX_PASSES = 100


def first_point(
    problem: Problem, corpus: StoredCorpus, init: Init, location: Location, runner: Runner
) -> Point:
    copy, options = problem.copy, problem.options
    if init is None and options.variant == "paper" and options.n_topics > 1:
        scores = _cluster_tasks(problem, runner)
    else:
        scores = start_tasks(problem, corpus, init, runner)
    parts = Parts(location, options.n_topics, copy.n_words, len(copy.tiles))
    shared = once(copy), once(parts)
    stored = [task(store_start, tile, own, *shared) for tile, own in enumerate(scores)]
    return Point(parts, runner.sum(stored))


def store_start(tile: int, scores: Array, copy: WorkingCopy, parts: Parts) -> PartSums:
    counts = copy.counts(tile)
    longest_length(counts)
    return parts.write(tile, whole_parts(counts, scores.argmax(axis=1), parts.n_topics))


class _Clusters(NamedTuple):
    fit: float  # a constant, less the sum of squares
    centers: Array


def _cluster_tasks(problem: Problem, runner: Runner) -> list[Delayed]:
    """The best of several runs of k-means on the raw counts, of a sample if they are many."""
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
