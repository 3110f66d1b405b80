"""A fit of Poisson MRFs: the start, the penalty, coarse to fine, the alternations, the arrays."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.segments import write_counts
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, row_ranges, sum_task, task, tasks_over
from dask_apm.fitting.common.context import Context, Result, finish_model
from dask_apm.fitting.common.holdout import SIZE_POWER, draw_holdout
from dask_apm.fitting.common.progress import Iteration
from dask_apm.fitting.common.warm import WarmStart, carry_regressions, carry_values
from dask_apm.fitting.poisson.alternation import (
    ROUGH_STEP,
    Alternation,
    Point,
    last_promise,
    next_steps,
)
from dask_apm.fitting.poisson.path import PenaltyPath, choose_penalty, store_sample
from dask_apm.fitting.poisson.problem import PoissonProblem, State, expected_weights
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.prior import EarlierPrior
from dask_apm.kernels.records import Array, Parameters, WorkingSet
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics import store

# A coarser sample has one in this many of the documents.
_SHRINKING = 8
# Fewer counts would give too few edges to tell how the topics drift.
LEAST_ENTRIES = 200_000
_STREAM = 4  # Keeps these draws apart from those of the start and the path.


class _PoissonPosition(NamedTuple):
    """All that the next alternation needs, and so all that a checkpoint holds."""

    point: Point
    penalty: float
    path: list[dict[str, Any]]
    history: tuple[Iteration, ...] = ()


def fit_poisson(context: Context) -> Result:
    # A re-fit inherits L̄, so that the coefficients keep their scale.
    inherited = context.init.mean_length if isinstance(context.init, WarmStart) else None
    problem = PoissonProblem.with_formula(
        context.problem, context.formula, context.moments, inherited
    )
    progress, checkpoint = context.progress, context.checkpoint
    if checkpoint.position is None:
        at = _begin(problem, context)
        _save(at, checkpoint)
    else:
        at = _load(checkpoint.position, checkpoint, problem)
        progress.resume(at.history)
        progress.say(f"Using penalty {at.penalty:.3g}")
    problem, is_warm = problem.at_penalty(at.penalty), context.warm is not None
    alternation = Alternation(problem, context.runner, progress)
    for point, history in alternation.run(at.point, at.history, is_warm=is_warm):
        at = at._replace(point=point, history=history)
        _save(at, checkpoint)
        progress.advance(history[-1])

    progress.phase("ranking edges")
    sizes = np.diff(at.point.coefficients.indptr) - len(problem.layers)
    return Result(
        problem.formula.name,
        problem.mean_length,
        at.penalty,
        topics=_write_model(problem, at.point.state, context),
        history=at.history,
        penalty_path=at.path,
        converged=not next_steps(problem, at.point, at.history, is_warm=is_warm),
        n_full=int(np.sum(sizes >= problem.options.max_neighbors)),
        n_unsettled=at.point.n_unsettled,
        has_prior=problem.prior is not None,
    )


def _begin(problem: PoissonProblem, context: Context) -> _PoissonPosition:
    runner, progress, formula = context.runner, context.progress, problem.formula
    progress.phase("finding a start")
    alternation = Alternation(problem, runner, progress)
    point, path = _first_point(alternation, context), PenaltyPath(problem.regularizer.penalty)
    if problem.options.penalty == "auto":
        read, keep = point.state.weights, partial(store_sample, problem)
        folder, skips = context.work / "path", formula.skips_empty
        holdout = draw_holdout(problem, runner, progress, folder, read, keep, skips_empty=skips)
        if holdout:
            path = choose_penalty(holdout, problem, point.prior_topics)
    if path.start and not context.warm:
        point = alternation.begin(path.start, point.state.next(), point.prior_topics)
    progress.say(f"Using penalty {path.penalty:.3g}")
    if formula.is_accelerated and context.init is None:
        alternation = replace(alternation, problem=problem.at_penalty(path.penalty))
        point = _coarse_to_fine(alternation, point, context.work / "levels")
    return _PoissonPosition(point, path.penalty, [step._asdict() for step in path.steps])


def _first_point(alternation: Alternation, context: Context) -> Point:
    """The starting weights and, if there is a prior on them, its topics."""
    problem, runner = alternation.problem, context.runner
    state = State(context.checkpoint.new_state())
    prior, tiles, start = problem.prior, problem.copy.tiles, context.start()
    if prior and context.init is None:
        topics = prior.learn(problem, runner, start)
        weights = tasks_over(expected_weights, tiles, problem, topics)
        return alternation.begin(weights, state, topics)
    warm = _carry_layers(context.warm, context.words, problem) if context.warm else None
    point = alternation.begin(start, state, warm=warm)
    if not prior:
        return point
    weights = tasks_over(state.weights, tiles)  # To infer them again would be slow.
    if earlier := _earlier_prior(context):
        topics = prior.update(problem, runner, weights, earlier)
    else:
        topics = prior.learn(problem, runner, weights)
    state.write_prior(topics)
    return point._replace(prior_topics=topics)


def _earlier_prior(context: Context) -> EarlierPrior | None:
    if not (isinstance(init := context.init, WarmStart) and init.model.has_prior):
        return None
    old, words = init.model.by_word(store.PRIOR_TOPICS), context.words
    topics = carry_values(old, init.positions(words), np.zeros((len(old), words.size)))
    return EarlierPrior(topics, init.known.old_by_tile(context.corpus)) if topics.any() else None


def _carry_layers(warm: WarmStart, words: Array, problem: PoissonProblem) -> WorkingSet:
    """A word that enters has its corpus rate and no edges."""
    model, positions, prior = warm.model, warm.positions(words), problem.regularizer.node_prior
    rates = np.tile(prior.center, (len(model.topics), 1))
    nodes = carry_values(model.by_word("nodes"), positions, rates)
    phi = Phi(nodes, [model.added(topic) for topic in model.topics], model.shared())
    return carry_regressions(*problem.layers.from_topics(phi, prior), positions)


def _save(at: _PoissonPosition, checkpoint: Checkpoint) -> None:
    location = at.point.state.location
    point = location.name, at.point.tile_bytes.tolist(), at.point.n_unsettled, at.point.streak
    checkpoint.save(at._asdict() | {"point": point}, [location])


def _load(
    saved: dict[str, Any], checkpoint: Checkpoint, problem: PoissonProblem
) -> _PoissonPosition:
    (name, tile_bytes, *facts), rows = saved["point"], saved["history"]
    state, history = State(checkpoint.states / name), tuple(Iteration(*row) for row in rows)
    objective = history[-1].objective if history else np.inf
    parameters = state.coefficients(), state.prior_topics(problem)
    point = Point(state, np.array(tile_bytes), *parameters, objective, *facts)
    return _PoissonPosition(point, saved["penalty"], saved["path"], history)


def _coarse_to_fine(alternation: Alternation, start: Point, folder: Location) -> Point:
    """A better point than `start`, which has no edges, or the same if the corpus is small.

    Most alternations only let Φ and W drift together, and a sample shows that drift as well as the
    corpus does. From the sample's graphs, the corpus then needs few alternations.
    """
    problem, progress = alternation.problem, alternation.progress
    if problem.sample_fraction(LEAST_ENTRIES / problem.n_entries) > 1 / _SHRINKING:
        return start
    sample, weights = _coarser_sample(alternation, start.state, folder / "counts")
    coarse = Alternation(sample, alternation.runner)
    point = coarse.begin(weights, State(folder / "start").next(), start.prior_topics)
    point = _coarse_to_fine(replace(coarse, progress=progress), point, folder / "coarser")

    progress.phase("settling topics")
    for reached, history in coarse.run(point):
        point.state.location.remove()
        point, last = reached, history[-1]
    progress.say(
        f"{last.iteration} iterations on a sample of {sample.n_documents:,} documents: "
        f"{last.describe()}"
    )
    phi = task(point.state.parameters, sample)
    weights = tasks_over(lift_weights, problem.copy.tiles, problem, start.state, phi)
    lifted = alternation.begin(weights, start.state.next(), start.prior_topics, point.coefficients)
    folder.remove()
    return lifted


def _coarser_sample(
    alternation: Alternation, state: State, location: Location
) -> tuple[PoissonProblem, list[Delayed]]:
    """The sample and its starting weights. Each of its tiles comes from a run of tiles."""
    problem, runner = alternation.problem, alternation.runner
    is_filled = runner.compute(tasks_over(has_counts, problem.copy.tiles, problem))
    filled = np.flatnonzero(is_filled).tolist()
    runs = [filled[run.start : run.stop] for run in row_ranges(len(filled), _SHRINKING)]
    stored = tasks_over(store_tile, enumerate(runs), problem, location)
    sizes, entries = zip(*runner.compute(stored), strict=True)
    sample = problem.of_sample(WorkingCopy(location, problem.copy.n_words, sizes), sum(entries))

    # The sample's edges are noisier, so their penalty rises. The ridge on the topics' nodes decides
    # how far they drift apart, so it must weigh as much for each document as it does in the corpus.
    regularizer, ratio = sample.regularizer, problem.n_documents / sample.n_documents
    ridges = regularizer.ridges._replace(deviation=regularizer.ridges.deviation / ratio**0.5)
    regularizer = replace(
        regularizer, penalty=regularizer.penalty * ratio**SIZE_POWER, ridges=ridges
    )
    weights = tasks_over(sampled_weights, runs, problem, state)
    return replace(sample, regularizer=regularizer), weights


def has_counts(tile: int, problem: PoissonProblem) -> bool:
    return bool(problem.copy.counts(tile).nnz)


def _sampled(tile: int, problem: PoissonProblem) -> tuple[Array, sp.csr_array]:
    """The rows of a tile that are in the coarser sample, and their counts."""
    counts = problem.copy.counts(tile)
    filled = np.flatnonzero(np.diff(counts.indptr))
    random = np.random.default_rng([problem.options.seed, tile, _STREAM, problem.n_documents])
    rows = np.sort(random.choice(filled, -(-filled.size // _SHRINKING), replace=False))
    return rows, counts[rows]


def store_tile(
    run: tuple[int, list[int]], problem: PoissonProblem, to: Location
) -> tuple[int, int]:
    """Returns its numbers of documents and of counts."""
    number, tiles = run
    counts = sp.vstack([_sampled(tile, problem)[1] for tile in tiles], "csr")
    write_counts(to / number, counts)
    return counts.shape[0], counts.nnz


def sampled_weights(tiles: list[int], problem: PoissonProblem, state: State) -> Array:
    return np.vstack([state.weights(tile)[_sampled(tile, problem)[0]] for tile in tiles])


def lift_weights(tile: int, problem: PoissonProblem, start: State, phi: Parameters) -> Array:
    weights = start.weights(tile)
    accuracy = last_promise(ROUGH_STEP.weights_accuracy, problem.formula)
    problem.formula.w_step(problem.options.model, problem.tile(tile), phi, weights, accuracy)
    return weights


class _Usage(NamedTuple):
    """By topic, over the documents that take part, with w their weight on it."""

    documents: Array  # Σ w
    tokens: Array  # Σ w·x, by word too


def _write_model(problem: PoissonProblem, state: State, context: Context) -> list[dict[str, Any]]:
    """Write the model's arrays, but for strength and evidence. Returns the facts about its topics.

    A task has one topic's edges at a time: with the shared ones, all topics' would be large.
    """
    store.prepare(data := context.data)
    phi = task(state.phi, problem)
    topics = tasks_over(write_topic, range(problem.options.n_topics), phi, data)
    usage = sum_task(tasks_over(write_documents, problem.copy.tiles, problem, state, data))
    nodes, (sizes, tokens), *n_edges = context.runner.compute(
        [task(write_shared, phi, data), usage, *topics]
    )
    totals = tokens.sum(axis=1)
    facts = (
        {
            "prevalence": float(size / problem.n_documents),
            "mean_length": float(total / size) if size else 0.0,
            "n_edges": n,
        }
        for size, total, n in zip(sizes, totals, n_edges, strict=True)
    )
    more = dict(zip(store.SCALES, problem.regularizer.scales, strict=True))
    if problem.prior:
        more[store.PRIOR_TOPICS] = state.prior_topics(problem)
    words = store.WordArrays(context.words, nodes, tokens / np.where(totals, totals, 1)[:, None])
    return finish_model(data, words, facts, **more)


def write_topic(topic: int, phi: Phi, data: Location) -> int:
    """Returns the number of its edges."""
    store.write_topic(data, topic, phi.by_topic[topic])
    return int(store.symmetrise(phi.by_topic[topic] + phi.shared).nnz) // 2


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(tile: int, problem: PoissonProblem, state: State, data: Location) -> _Usage:
    counts, weights = problem.copy.counts(tile), state.weights(tile)
    store.write_documents(data, tile, weights, problem.copy.ids(tile), counts.sum(axis=1))
    takes_part = np.isfinite(problem.formula.tile(counts, problem.mean_length).offsets)
    return _Usage(weights[takes_part].sum(axis=0), (sp.csr_array(weights.T) @ counts).toarray())
