"""How well topics come back when they are sought in other documents.

The default formula settles its topics before it fits any edge, so they are compared at that stage.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Runner, task, tasks_over
from dask_apm.formulas.pieces import consensus
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.prior import few_prior_weights
from dask_apm.formulas.pieces.problem import Problem, join_documents, sample_task
from dask_apm.formulas.poisson.robust_3 import EFFORT
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import row_products

_STREAM = 3  # Keeps the halves apart from the other draws of a seed.


class Half(NamedTuple):
    counts: sp.csr_array
    space: consensus.Space
    seed: int


def draw_half(number: int, sample: sp.csr_array, most_topics: int) -> Half:
    """An even `number` and the next one share no document."""
    order = np.random.default_rng([number // 2, 0, _STREAM]).permutation(sample.shape[0])
    counts = sample[np.sort(order[number % 2 :: 2])]
    return Half(counts, consensus.embed(counts, most_topics, number, (), EFFORT), number)


def half_topics(half: Half, n_topics: int) -> Array:
    return consensus.topics_in_memory(half.counts, half.space, n_topics, half.seed, EFFORT)


def correlations(first: Array, second: Array) -> Array:
    """Of two fits' weights on the same documents. A topic that never varies has 0."""
    return row_products(_standardised(first).T, _standardised(second).T)


def _standardised(weights: Array) -> Array:
    centered = weights - weights.mean(axis=0)
    return centered / np.where(np.ptp(weights, axis=0), np.linalg.norm(centered, axis=0), np.inf)


def stability(problem: Problem, topics: Array, runner: Runner) -> Array:
    """For each of the prior's `topics`: its best correlation in a half, averaged over both."""
    sample = task(join_documents, sample_task(problem, problem.n_entries))
    first, own = 2 * problem.options.seed, task(weigh, sample, topics)
    by_half = runner.compute(tasks_over(best_matches, [first, first + 1], sample, own))
    return np.mean(by_half, axis=0).clip(0, 1)


def weigh(sample: sp.csr_array, topics: Array) -> Array:
    return few_prior_weights(plain_tile(sample), topics)


def best_matches(number: int, sample: sp.csr_array, weights: Array) -> Array:
    n_topics = weights.shape[1]
    if sample.shape[0] < 2 * n_topics:
        return np.zeros(n_topics)
    other = weigh(sample, half_topics(draw_half(number, sample, n_topics), n_topics))
    return correlations(weights, other).max(axis=1)
