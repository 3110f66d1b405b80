"""The weights that a fit starts from."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import span_rows
from dask_apm.engine.runner import Runner
from dask_apm.engine.seeds import uniform_by_row
from dask_apm.engine.tasks import stop_if_cancelled, task, tasks_over
from dask_apm.errors import InputError, InputTypeError
from dask_apm.fitting.common.warm import Warm
from dask_apm.fitting.poisson.problem import Problem
from dask_apm.kernels.records import Array, Tile
from dask_apm.kernels.start import em_pass, log_likelihood
from dask_apm.topics import inference
from dask_apm.topics.formula import FORMULAS
from dask_apm.topics.store import StoredModel

Init: TypeAlias = StoredModel | Warm | Array | None

SAMPLE_TOKENS = 10**6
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


def check_init(init: Any, n_documents: int, n_topics: int) -> Init:
    if init is None or isinstance(init, Warm):
        return init
    if isinstance(init, StoredModel):
        if len(init.topics) != n_topics:
            raise InputError(f"init has {len(init.topics)} topics, and n_topics is {n_topics}")
        return init
    try:
        weights = np.asarray(init, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"init must be a model or an array of weights: {error}") from error
    if weights.shape != (n_documents, n_topics):
        raise InputError(
            f"init must have shape {(n_documents, n_topics)} (documents × n_topics), "
            f"got {weights.shape}"
        )
    sums = weights.sum(axis=1)
    bad = np.flatnonzero(~((weights >= 0).all(axis=1) & (sums > 0) & np.isfinite(sums)))
    if bad.size:
        raise InputError(
            f"row {bad[0]} of init is {weights[bad[0]]}: weights must be finite, at least 0, "
            "and not all 0"
        )
    return weights


def start_tasks(
    problem: Problem, corpus: StoredCorpus, init: Init, runner: Runner
) -> list[Delayed]:
    """For each tile, a task that gives its weights, up to a factor per row."""
    options = problem.options
    rows = span_rows(corpus.tiles())
    if isinstance(init, Warm):
        return init.weight_tasks(corpus)
    if isinstance(init, StoredModel):
        positions = inference.match_words(init.words, init.manifest["corpus"], corpus)
        scorer = task(inference.load_scorer, init, positions)
        return tasks_over(inference.infer_weights, corpus.tiles(), scorer)
    if init is not None:
        return tasks_over(np.array, (init[part.start : part.stop] for part in rows))
    if options.variant == "paper" or options.n_topics == 1:
        return tasks_over(draw_weights, rows, options.n_topics, options.seed)

    sample = task(join_sample, *sample_tasks(problem))
    best = task(finish_best, sample, *tasks_over(try_topics, range(_RESTARTS), sample, problem))
    # As a task, it would give each tile a copy of a graph that lists all the tiles.
    return tasks_over(fold_in, problem.copy.tiles, *runner.compute([best]), problem)


def draw_weights(rows: range, n_topics: int, seed: int) -> Array:
    """Dirichlet(1), once normalised."""
    return -np.log1p(-uniform_by_row(rows, n_topics, seed))


def sample_tasks(problem: Problem) -> list[Delayed]:
    chance = problem.sample_fraction(SAMPLE_TOKENS / problem.tokens.sum())
    return tasks_over(sample_tile, problem.copy.tiles, chance, problem)


def sample_tile(tile: int, chance: float, problem: Problem) -> sp.csr_array:
    """A draw for each document: a stride could fall in step with the corpus's order."""
    counts = problem.copy.counts(tile)
    random = np.random.default_rng([problem.options.seed, _RESTARTS + tile])
    return counts[np.flatnonzero(random.random(counts.shape[0]) < chance)]


def join_sample(*parts: sp.csr_array) -> Tile:
    return _damped(sp.vstack(parts, format="csr"))


class _Run(NamedTuple):
    likelihood: float
    by_word: Array  # β: word × topic
    weights: Array


def try_topics(restart: int, sample: Tile, problem: Problem) -> _Run:
    """A short run of EM from random topics."""
    n_topics = problem.options.n_topics
    random = np.random.default_rng([problem.options.seed, restart])
    by_word = problem.tokens[:, None] * random.exponential(size=(problem.tokens.size, n_topics))
    weights = np.full((sample.offsets.size, n_topics), 1 / n_topics)
    return _run_em(sample, by_word / by_word.sum(axis=0), weights, _TRIAL_PASSES)


def finish_best(sample: Tile, *runs: _Run) -> Array:
    best = max(runs, key=lambda run: run.likelihood)
    parted = _run_em(sample, best.by_word, best.weights.copy(), _FINAL_PASSES // 2)
    discount = _discount(best.by_word.shape[1])
    return _run_em(sample, parted.by_word, parted.weights, _FINAL_PASSES // 2, discount).by_word


def _discount(n_topics: int) -> float:
    return float(np.interp(n_topics, [_FEW_TOPICS, _MANY_TOPICS], [0, _MOST_DISCOUNT]))


def _run_em(
    sample: Tile, by_word: Array, weights: Array, n_passes: int, discount: float = 0.0
) -> _Run:
    for _ in range(n_passes):
        stop_if_cancelled()
        expected = np.full_like(by_word, _SMOOTHING)
        em_pass(sample, by_word, weights, expected, discount)
        by_word = expected / expected.sum(axis=0)
    return _Run(log_likelihood(sample, by_word, weights), by_word, weights)


def fold_in(tile: int, by_word: Array, problem: Problem) -> Array:
    documents, unused = _damped(problem.copy.counts(tile)), np.zeros_like(by_word)
    weights = np.ones((documents.offsets.size, by_word.shape[1]))
    for _ in range(_FOLD_IN_PASSES):
        em_pass(documents, by_word, weights, unused, _discount(by_word.shape[1]))
    return weights * (weights >= _NEGLIGIBLE_WEIGHT * weights.max(axis=1, keepdims=True))


def _damped(counts: sp.csr_array) -> Tile:
    """Square roots of the counts, so that one much repeated word does not claim a topic."""
    return FORMULAS["paper"].tile(counts.sqrt(), mean_length=1.0)
