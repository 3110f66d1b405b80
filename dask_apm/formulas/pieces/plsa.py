"""The start of the default fixed-length models: probabilistic latent semantic analysis, by EM.

It works on the square roots of the counts of a seeded sample, and takes the best of four seeded
tries. Every document is then folded in, tile by tile.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Delayed, Runner, stop_if_cancelled, task, tasks_over
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.formulas.pieces.starts import sample_tasks
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.start import em_pass, log_likelihood

_RESTARTS = 4
_TRIAL_PASSES = 60
# Topics that share most of their words take this long to part.
_FINAL_PASSES = 300
# Among many topics, plain EM spreads a document thinly and mixes subjects. So the later passes
# discount slight topics: not at all for a few topics, and by the most for many.
_FEW_TOPICS, _MANY_TOPICS, _MOST_DISCOUNT = 5, 25, 4.0
_FOLD_IN_PASSES = 50
_SMOOTHING = 0.01
# Smaller weights start at zero, which the Φ step skips. The W step can bring them back.
_NEGLIGIBLE_WEIGHT = 0.1


def plsa_start(problem: Problem, runner: Runner) -> list[Delayed]:
    sample = task(join_sample, *sample_tasks(problem))
    best = task(finish_best, sample, *tasks_over(try_topics, range(_RESTARTS), sample, problem))
    # As a task, it would give each tile a copy of a graph that lists all the tiles.
    return tasks_over(fold_in, problem.copy.tiles, *runner.compute([best]), problem)


def join_sample(*parts: sp.csr_array) -> Tile:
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
