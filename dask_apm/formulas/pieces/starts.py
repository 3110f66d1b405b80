"""The starts of the formulas other than the default: at random, by k-means, and by PLSA.

A start gives each tile's weights, up to a factor per row.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep, stop_if_cancelled, task, tasks_over
from dask_apm.engine.rows import uniform_by_row
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.problem import Problem, join_documents, sample_task
from dask_apm.kernels.plsa import em_pass, log_likelihood
from dask_apm.kernels.records import Array, Tile

_RESTARTS, _MAX_PASSES = 10, 100  # of k-means, as in the authors' code

_TRIES, _TRIAL_PASSES = 4, 60  # of PLSA
# Topics that share most of their words take this long to part.
_FINAL_PASSES = 300
# Among many topics, plain EM spreads a document thinly and mixes subjects. So the later passes
# discount slight topics: not at all for a few topics, and by the most for many.
_FEW_TOPICS, _MANY_TOPICS, _MOST_DISCOUNT = 5, 25, 4.0
_FOLD_IN_PASSES = 50
_SMOOTHING = 0.01
# Smaller weights start at zero, which the Φ step skips. The W step can bring them back.
_NEGLIGIBLE_WEIGHT = 0.1


def random_start(problem: Problem, _runner: Runner) -> Sweep:
    bounds = itertools.accumulate(problem.copy.tile_sizes, initial=0)
    rows = itertools.starmap(range, itertools.pairwise(bounds))
    return Sweep.of(draw_weights, rows, problem.options.n_topics, problem.options.seed)


def draw_weights(rows: range, n_topics: int, seed: int) -> Array:
    """Dirichlet(1), once normalised."""
    return -np.log1p(-uniform_by_row(rows, n_topics, seed))


class _Clusters(NamedTuple):
    fit: float  # a constant, less the sum of squares
    centers: Array


def k_means_start(problem: Problem, runner: Runner) -> Sweep:
    """The best of several runs. A document's highest score, of any sign, marks its cluster."""
    options = problem.options
    sample = task(join_documents, sample_task(problem, problem.tokens.sum()))
    runs = tasks_over(k_means, range(_RESTARTS), sample, options.n_topics, options.seed)
    (centers,) = runner.compute([task(best_centers, *runs)])
    return Sweep.of(score_tile, problem.copy.tiles, problem.copy, centers)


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


def plsa_start(problem: Problem, runner: Runner) -> Sweep:
    """Topics without edges, from the best of a few tries on a sample. Every tile is folded in."""
    sample = task(join_sample, sample_task(problem, problem.tokens.sum()))
    best = task(finish_best, sample, *tasks_over(try_topics, range(_TRIES), sample, problem))
    # As a task, it would give each tile a copy of a graph that lists all the tiles.
    return Sweep.of(fold_in, problem.copy.tiles, *runner.compute([best]), problem)


def join_sample(parts: list[sp.csr_array]) -> Tile:
    return _damped(sp.vstack(parts, format="csr"))


class _Try(NamedTuple):
    likelihood: float
    by_word: Array  # β: word × topic
    weights: Array


def try_topics(restart: int, sample: Tile, problem: Problem) -> _Try:
    """A short run of EM from random topics."""
    n_topics = problem.options.n_topics
    random = np.random.default_rng([problem.options.seed, restart])
    by_word = problem.tokens[:, None] * random.exponential(size=(problem.tokens.size, n_topics))
    weights = np.full((sample.offsets.size, n_topics), 1 / n_topics)
    return _run_em(sample, by_word / by_word.sum(axis=0), weights, _TRIAL_PASSES)


def finish_best(sample: Tile, *runs: _Try) -> Array:
    best = max(runs, key=lambda run: run.likelihood)
    parted = _run_em(sample, best.by_word, best.weights.copy(), _FINAL_PASSES // 2)
    discount = _discount(best.by_word.shape[1])
    return _run_em(sample, parted.by_word, parted.weights, _FINAL_PASSES // 2, discount).by_word


def _discount(n_topics: int) -> float:
    return float(np.interp(n_topics, [_FEW_TOPICS, _MANY_TOPICS], [0, _MOST_DISCOUNT]))


def _run_em(
    sample: Tile, by_word: Array, weights: Array, n_passes: int, discount: float = 0.0
) -> _Try:
    for _ in range(n_passes):
        stop_if_cancelled()
        expected = np.full_like(by_word, _SMOOTHING)
        em_pass(sample, by_word, weights, expected, discount)
        by_word = expected / expected.sum(axis=0)
    return _Try(log_likelihood(sample, by_word, weights), by_word, weights)


def fold_in(tile: int, by_word: Array, problem: Problem) -> Array:
    documents, unused = _damped(problem.copy.counts(tile)), np.zeros_like(by_word)
    weights = np.ones((documents.offsets.size, by_word.shape[1]))
    for _ in range(_FOLD_IN_PASSES):
        em_pass(documents, by_word, weights, unused, _discount(by_word.shape[1]))
    return weights * (weights >= _NEGLIGIBLE_WEIGHT * weights.max(axis=1, keepdims=True))


def _damped(counts: sp.csr_array) -> Tile:
    """Square roots of the counts, so that one much repeated word does not claim a topic."""
    return plain_tile(counts.sqrt())
