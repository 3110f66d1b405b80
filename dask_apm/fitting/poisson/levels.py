"""From coarse to fine: the topics settle on ever larger samples before the whole corpus is fitted.

Most alternations only let Φ and W drift together, and a sample shows that drift as well as the
corpus does. Each level starts from the graphs of the one below, and then needs few of its own.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.segments import write_counts
from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine import Delayed, row_ranges, task, tasks_over
from dask_apm.fitting.common.holdout import SIZE_POWER
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.poisson.alternation import Alternation, Point
from dask_apm.fitting.poisson.descent import Descent
from dask_apm.fitting.poisson.policy import ROUGH_STEP, promise_that_leaves
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels.records import Array, Parameters
from dask_apm.storage.location import Location

# A level has one in this many of the documents of the next.
_SHRINKING = 8
# Fewer counts would give too few edges to tell how the topics drift.
LEAST_ENTRIES = 200_000
_STREAM = 4  # Keeps these draws apart from those of the start and the path.


def settle(alternation: Alternation, start: Point, folder: Location) -> Point:
    """A better point than `start`, which has no edges, or the same if the corpus is small."""
    problem, runner = alternation.problem, alternation.runner
    if problem.sample_fraction(LEAST_ENTRIES / problem.n_entries) > 1 / _SHRINKING:
        return start
    sample, weights = _draw(alternation, start.state, folder / "counts")
    coarse = Alternation(sample, runner, Progress())
    point = coarse.begin(weights, State(folder / "start").next().location, None, start.prior_topics)
    point = settle(replace(coarse, progress=alternation.progress), point, folder / "coarser")

    alternation.progress.phase("settling topics")
    for reached, history in Descent(coarse).run(point):
        point.state.location.remove()
        point, last = reached, history[-1]
    alternation.progress.say(
        f"{last.iteration} iterations on a sample of {sample.n_documents:,} documents: "
        f"{last.describe()}"
    )
    phi = task(point.state.parameters, sample)
    weights = tasks_over(lift_weights, problem.copy.tiles, problem, start.state, phi)
    location = start.state.next().location
    lifted = alternation.begin(weights, location, point.coefficients, start.prior_topics)
    folder.remove()
    return lifted


def _draw(
    alternation: Alternation, state: State, location: Location
) -> tuple[PoissonProblem, list[Delayed]]:
    """The level below, and its starting weights. Each of its tiles comes from a run of tiles."""
    problem = alternation.problem
    is_filled = alternation.runner.compute(tasks_over(has_counts, problem.copy.tiles, problem))
    filled = np.flatnonzero(is_filled).tolist()
    runs = [filled[own.start : own.stop] for own in row_ranges(len(filled), _SHRINKING)]
    stored = tasks_over(store_tile, enumerate(runs), problem, location)
    sizes, entries = zip(*alternation.runner.compute(stored), strict=True)
    sample = problem.of_sample(WorkingCopy(location, problem.copy.n_words, sizes), sum(entries))
    regularizer = standing_in(sample.regularizer, problem.n_documents)
    weights = tasks_over(sampled_weights, runs, problem, state)
    return replace(sample, regularizer=regularizer), weights


def standing_in(sample: Regularizer, n_documents: int) -> Regularizer:
    """For a sample that is to show how the topics of `n_documents` drift.

    Its edges are noisier, so their penalty rises. The ridge on the topics' own nodes decides how
    far they drift apart, so it weighs as much for each document as it will on the next level.
    """
    ratio = n_documents / sample.n_documents
    ridges = sample.ridges._replace(deviation=sample.ridges.deviation / ratio**0.5)
    return replace(sample, penalty=sample.penalty * ratio**SIZE_POWER, ridges=ridges)


def has_counts(tile: int, problem: PoissonProblem) -> bool:
    return bool(problem.copy.counts(tile).nnz)


def _sampled_rows(tile: int, counts: sp.csr_array, problem: PoissonProblem) -> Array:
    rows = np.flatnonzero(np.diff(counts.indptr))
    random = np.random.default_rng([problem.options.seed, tile, _STREAM, problem.n_documents])
    return np.sort(random.choice(rows, -(-rows.size // _SHRINKING), replace=False))


def store_tile(
    run: tuple[int, list[int]], problem: PoissonProblem, to: Location
) -> tuple[int, int]:
    """Returns its numbers of documents and of counts."""
    number, tiles = run
    read = ((tile, problem.copy.counts(tile)) for tile in tiles)
    counts = sp.vstack([own[_sampled_rows(tile, own, problem)] for tile, own in read], "csr")
    write_counts(to / number, counts)
    return counts.shape[0], counts.nnz


def sampled_weights(tiles: list[int], problem: PoissonProblem, state: State) -> Array:
    rows = (_sampled_rows(tile, problem.copy.counts(tile), problem) for tile in tiles)
    return np.vstack([state.weights(tile)[own] for tile, own in zip(tiles, rows, strict=True)])


def lift_weights(tile: int, problem: PoissonProblem, start: State, phi: Parameters) -> Array:
    weights = start.weights(tile)
    accuracy = promise_that_leaves(ROUGH_STEP.weights_accuracy, problem.formula.takes_shortcuts)
    problem.formula.w_step(problem.options.model, problem.tile(tile), phi, weights, accuracy)
    return weights
