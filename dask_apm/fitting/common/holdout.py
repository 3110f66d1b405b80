"""A bounded, seeded sample of a fit's documents: nine tenths to fit, and a tenth to score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.corpus import tile_rows
from dask_apm.corpus.store.segments import write_counts
from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import task, tasks_over
from dask_apm.fitting.poisson.problem import Problem, State
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location

SAMPLE_ENTRIES = 10**6
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 2000
_HELD_OUT_TILES = 2
_STREAM = 1  # Keeps these draws apart from those of the start.


class Holdout(NamedTuple):
    problem: Problem  # of the documents to fit
    start: State  # their weights
    held_out: WorkingCopy
    fraction: float  # of the corpus that was sampled


def draw_holdout(
    problem: Problem, start: State, folder: Location, runner: Runner
) -> Holdout | None:
    """None if the corpus is too small to spare a document."""
    fraction = sample_fraction(problem)
    parts = tasks_over(sample_tile, problem.copy.tiles, fraction, problem, start)
    return runner.compute([task(split_sample, problem, fraction, folder, *parts)])[0]


def sample_fraction(problem: Problem) -> float:
    return problem.sample_fraction(SAMPLE_ENTRIES / problem.n_entries)


def sample_rows(taking_part: Array, fraction: float, seed: int, tile: int) -> Array:
    rows = np.flatnonzero(taking_part)
    return rows[np.random.default_rng([seed, tile, _STREAM]).random(rows.size) < fraction]


def hold_out(counts: sp.csr_array, seed: int, folder: Location) -> tuple[Array, WorkingCopy] | None:
    """The rows that are left to fit, and a copy of the others."""
    # Masking needs a word to take away, and another to go by.
    eligible = np.flatnonzero(np.diff(counts.indptr) > 1)
    size = min(int(_HELD_OUT_SHARE * eligible.size), _MOST_HELD_OUT)
    if size < 2:
        return None
    held = np.random.default_rng([seed, 0, _STREAM + 1]).choice(eligible, size, replace=False)
    halves = row_ranges(size, -(-size // _HELD_OUT_TILES))
    kept = np.setdiff1d(np.arange(counts.shape[0]), held)
    return kept, _write_copy(counts[held], halves, folder / "held-out")


def sample_tile(
    tile: int, fraction: float, problem: Problem, start: State
) -> tuple[sp.csr_array, Array]:
    counts = problem.copy.counts(tile)
    taking_part = (np.diff(counts.indptr) > 0) | (not problem.formula.by_length)
    rows = sample_rows(taking_part, fraction, problem.options.seed, tile)
    return counts[rows], start.weights(tile)[rows]


def split_sample(
    problem: Problem, fraction: float, folder: Location, *parts: tuple[sp.csr_array, Array]
) -> Holdout | None:
    counts = sp.vstack([part[0] for part in parts], format="csr")
    weights = np.concatenate([part[1] for part in parts])
    drawn = hold_out(counts, problem.options.seed, folder)
    if drawn is None:
        return None
    kept, held_out = drawn
    fitted, start = counts[kept], State(folder / "start")
    tiles = tile_rows(kept.size, fitted.nnz)
    for tile, rows in enumerate(tiles):
        write_arrays(start.location / "tiles" / tile, {"weights": weights[kept[rows]]})
    share = kept.size / problem.penalty.n_documents
    sample = replace(
        problem,
        copy=_write_copy(fitted, tiles, folder / "fitted"),
        n_entries=fitted.nnz,
        tokens=problem.tokens * share,
        penalty=replace(problem.penalty, n_documents=kept.size),
    )
    return Holdout(sample, start, held_out, fraction)


def _write_copy(counts: sp.csr_array, tiles: list[range], location: Location) -> WorkingCopy:
    for tile, rows in enumerate(tiles):
        write_counts(location / tile, counts[rows.start : rows.stop])
    return WorkingCopy(location, counts.shape[1], tuple(map(len, tiles)))
