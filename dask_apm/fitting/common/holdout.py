"""The documents that a penalty is chosen on, and the scores of each penalty that is tried.

A seeded sample of bounded size is drawn. A tenth of it is held out, and the rest is fitted.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import tile_rows
from dask_apm.corpus_store.segments import write_counts
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, Runner, Sweep, row_ranges, task, tasks_over
from dask_apm.evaluate.prediction import perplexity, score_masks
from dask_apm.fitting.common.progress import Progress
from dask_apm.formulas.pieces.penalty_rules import Trial
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.inference import AnyScorer

# These bound the cost of a path, however large the corpus is.
SAMPLE_ENTRIES = 10**6
_HELD_OUT_SHARE, _MOST_HELD_OUT, _HELD_OUT_TILES = 0.1, 2000, 2
# λ falls with this power of the number of documents, from the sample to the corpus. Noise falls
# with 0.5, but at that rate the graphs of a very large corpus would fill up with negligible edges.
SIZE_POWER = 0.4
PREDICTIONS = 3000  # at each step of a path
TOP = 10  # the cut for recall
_STREAM = 1  # Keeps these draws apart from those of the start.


class PathStep(NamedTuple):
    """One row of a model's penalty path."""

    penalty: float
    n_coefficients: int
    masked_perplexity: float
    recall: float
    pseudo_likelihood: float  # per document
    seconds: float
    chosen: bool = False

    @classmethod
    def of(cls, trial: Trial, *, chosen: bool = False) -> Self:
        recall, likelihood = float(trial.recall.mean()), float(trial.likelihood.mean())
        scores = perplexity(trial.log_loss.mean()), recall, likelihood
        return cls(trial.penalty, trial.n_coefficients, *scores, trial.seconds, chosen)


class Holdout(NamedTuple):
    training: Any  # the rest of the sample, in the form that a family of models fits
    held_out: WorkingCopy
    fraction: float  # of the corpus that was sampled
    seed: int
    runner: Runner
    progress: Progress
    words: Array | None = None  # that are scored, if not all

    def trial(self, penalty: float, size: int, scorer: Delayed, began: float) -> Trial:
        """Score a model of `size` coefficients, whose fit `began` at that time."""
        shared = self.held_out, scorer, self.seed, self.words
        tasks = tasks_over(score_held_out, self.held_out.tiles, *shared)
        recall, log_loss, likelihood = np.hstack(self.runner.compute(tasks))
        is_rich, seconds = size >= self.held_out.n_words, time.perf_counter() - began
        return Trial(penalty, size, is_rich, recall, log_loss, likelihood, seconds)


def draw_holdout(
    problem: Problem,
    runner: Runner,
    progress: Progress,
    folder: Location,
    read_state: Callable[[int], Any],
    store_training: Callable[..., Any],
    *,
    skips_empty: bool = True,
) -> Holdout | None:
    """None if the corpus is too small to spare a document.

    ``read_state(tile)`` gives the weights or the parts of a tile's documents, a row for each.
    ``store_training(counts, state, tiles, folder)`` takes those that are sampled and not held out.
    """
    progress.phase("choosing the penalty")
    seed = problem.options.seed
    fraction = problem.sample_fraction(SAMPLE_ENTRIES / problem.n_entries)
    shared = problem, read_state, fraction, skips_empty
    parts = Sweep.of(sample_states, problem.copy.tiles, *shared).gathered()
    (drawn,) = runner.compute([task(hold_out, seed, store_training, folder, parts)])
    return drawn and Holdout(drawn[0], drawn[1], fraction, seed, runner, progress)


def sample_states(
    tile: int, problem: Problem, read: Callable[[int], Any], fraction: float, skips_empty: bool
) -> tuple[sp.csr_array, sp.csr_array]:
    counts = problem.copy.counts(tile)
    rows = np.flatnonzero((np.diff(counts.indptr) > 0) | (not skips_empty))
    draws = np.random.default_rng([problem.options.seed, tile, _STREAM]).random(rows.size)
    return counts[rows[draws < fraction]], sp.csr_array(read(tile)[rows[draws < fraction]])


def hold_out(
    seed: int, store_training: Callable[..., Any], folder: Location, parts: list[Any]
) -> tuple[Any, WorkingCopy] | None:
    counts, state = (sp.vstack(by_tile, format="csr") for by_tile in zip(*parts, strict=True))
    # Masking needs a word to take away, and another to predict it from.
    eligible = np.flatnonzero(np.diff(counts.indptr) > 1)
    if (size := min(int(_HELD_OUT_SHARE * eligible.size), _MOST_HELD_OUT)) < 2:
        return None
    held = np.random.default_rng([seed, 0, _STREAM + 1]).choice(eligible, size, replace=False)
    kept = np.setdiff1d(np.arange(counts.shape[0]), held)
    tiles = tile_rows(kept.size, counts[kept].nnz)
    training = store_training(counts[kept], state[kept], tiles, folder)
    halves = row_ranges(size, -(-size // _HELD_OUT_TILES))
    return training, write_copy(counts[held], halves, folder / "held-out")


def write_copy(counts: sp.csr_array, tiles: list[range], location: Location) -> WorkingCopy:
    for tile, rows in enumerate(tiles):
        write_counts(location / tile, counts[rows.start : rows.stop])
    return WorkingCopy(location, counts.shape[1], tuple(map(len, tiles)))


def score_held_out(
    tile: int, held_out: WorkingCopy, scorer: AnyScorer, seed: int, words: Array | None
) -> Array:
    """Recall, log loss and pseudo-likelihood by document. Every step masks the same words."""
    counts = held_out.counts(tile)
    draws = np.random.default_rng([seed, tile]).random(counts.shape[0])
    n_masks = -(-PREDICTIONS // sum(held_out.tile_sizes))
    scores = score_masks(counts, scorer.log_rates, draws, n_masks, TOP, words)
    scored = counts if words is None else counts[np.flatnonzero(counts[:, words].sum(axis=1))]
    return np.array([scores.recall, scores.surprisal, scorer.pseudo_likelihoods(scored)])
