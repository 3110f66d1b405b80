"""A fit of Poisson MRFs: the start, the penalty, the alternations and the last pass.

Most alternations only let Φ and W drift together, and a sample shows that drift as well as the
corpus does. Each level starts from the graphs of the one below, and then needs few of its own.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.segments import write_counts
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Delayed, row_ranges, sum_task, task, tasks_over
from dask_apm.fitting.common.context import Context, Warm, carry_regressions, carry_values
from dask_apm.fitting.common.holdout import SIZE_POWER
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.common.result import Result, finish_model
from dask_apm.fitting.poisson.alternation import Alternation, Descent, Point
from dask_apm.fitting.poisson.path import PenaltyPath, expected_weights, walk_path
from dask_apm.fitting.poisson.problem import ROUGH_STEP, PoissonProblem, State, promise_that_leaves
from dask_apm.formulas.pieces.layers import Phi, Regularizer
from dask_apm.formulas.pieces.prior import EarlierPrior
from dask_apm.kernels.records import Array, Parameters, WorkingSet
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.store import PRIOR_TOPICS

# A level has one in this many of the documents of the next.
_SHRINKING = 8
# Fewer counts would give too few edges to tell how the topics drift.
LEAST_ENTRIES = 200_000
_STREAM = 4  # Keeps these draws apart from those of the start and the path.


class _Standing(NamedTuple):
    """All that the next alternation needs."""

    point: Point
    penalty: float
    path: list[dict[str, Any]]
    history: tuple[Iteration, ...] = ()


def fit_poisson(context: Context) -> Result:
    # A re-fit inherits L̄, so that the coefficients keep their scale.
    inherited = context.init.mean_length if isinstance(context.init, Warm) else None
    problem = PoissonProblem.of(context, inherited)
    progress, checkpoint = context.progress, context.checkpoint
    if checkpoint.position is None:
        at = _begin(problem, context)
        _save(at, checkpoint)
    else:
        at = _load(checkpoint.position, checkpoint, problem)
        progress.resume(at.history)
        progress.say(f"Using penalty {at.penalty:.3g}")
    options, problem = problem.options, problem.at_penalty(at.penalty)
    descent = Descent(Alternation(problem, context.runner, progress), context.warm is not None)
    for point, history in descent.run(at.point, at.history):
        at = at._replace(point=point, history=history)
        _save(at, checkpoint)
        progress.advance(history[-1])

    progress.phase("ranking edges")
    sizes = np.diff(at.point.coefficients.indptr) - len(problem.layers)
    topics = write_model(problem, at.point.state, context)
    return Result(
        problem.formula.name,
        problem.mean_length,
        at.penalty,
        topics=topics,
        history=at.history,
        penalty_path=at.path,
        converged=not descent.steps(at.point, at.history),
        n_full=int(np.sum(sizes >= options.max_neighbors)),
        n_unsettled=at.point.n_unsettled,
        has_prior=problem.prior is not None,
    )


def _begin(problem: PoissonProblem, context: Context) -> _Standing:
    context.progress.phase("finding a start")
    alternation = Alternation(problem, context.runner, context.progress)
    warm = _carry_layers(context.warm, context.words, problem) if context.warm else None
    point, new_state = _first_point(alternation, context, warm), context.checkpoint.new_state
    path = PenaltyPath([], problem.regularizer.penalty)
    if problem.options.penalty == "auto":
        path = walk_path(context, problem, point)
    if path.start and not warm:
        point = alternation.begin(path.start, new_state(), prior_topics=point.prior_topics)
    context.progress.say(f"Using penalty {path.penalty:.3g}")
    if problem.formula.is_accelerated and context.init is None:
        alternation = replace(alternation, problem=problem.at_penalty(path.penalty))
        point = settle(alternation, point, context.work / "levels")
    return _Standing(point, path.penalty, [step._asdict() for step in path.steps])


def _first_point(alternation: Alternation, context: Context, warm: WorkingSet | None) -> Point:
    """The starting weights and, if there is a prior on them, its topics."""
    problem, runner, location = alternation.problem, context.runner, context.checkpoint.new_state()
    prior, tiles, start = problem.prior, problem.copy.tiles, context.start()
    if prior and context.init is None:
        topics = prior.learn(problem, runner, start)
        weights = tasks_over(expected_weights, tiles, problem, topics)
        return alternation.begin(weights, location, prior_topics=topics)
    point = alternation.begin(start, location, warm)
    if not prior:
        return point
    weights = tasks_over(point.state.weights, tiles)  # To infer them again would be slow.
    if earlier := _earlier_prior(context):
        topics = prior.update(problem, runner, weights, earlier)
    else:
        topics = prior.learn(problem, runner, weights)
    point.state.write_prior(topics)
    return point._replace(prior_topics=topics)


def _earlier_prior(context: Context) -> EarlierPrior | None:
    if not (isinstance(init := context.init, Warm) and init.model.has_prior):
        return None
    old, words = init.model.by_word(PRIOR_TOPICS), context.words
    topics = carry_values(old, init.positions(words), np.zeros((len(old), words.size)))
    return EarlierPrior(topics, init.known.old_by_tile(context.corpus)) if topics.any() else None


def _carry_layers(warm: Warm, words: Array, problem: PoissonProblem) -> WorkingSet:
    """A word that enters has its corpus rate and no edges."""
    model, positions, prior = warm.model, warm.positions(words), problem.regularizer.node_prior
    rates = np.tile(prior.center, (len(model.topics), 1))
    nodes = carry_values(model.by_word("nodes"), positions, rates)
    phi = Phi(nodes, [model.own(topic) for topic in model.topics], model.shared())
    return carry_regressions(*problem.layers.from_topics(phi, prior), positions)


def _save(at: _Standing, checkpoint: Checkpoint) -> None:
    location = at.point.state.location
    point = location.name, at.point.tile_bytes.tolist(), at.point.n_unsettled, at.point.streak
    checkpoint.save(at._asdict() | {"point": point}, [location])


def _load(saved: dict[str, Any], checkpoint: Checkpoint, problem: PoissonProblem) -> _Standing:
    (name, tile_bytes, *facts), rows = saved["point"], saved["history"]
    state, history = State(checkpoint.states / name), tuple(Iteration(*row) for row in rows)
    objective = history[-1].objective if history else np.inf
    parameters = state.coefficients(), state.prior_topics(problem)
    point = Point(state, np.array(tile_bytes), *parameters, objective, *facts)
    return _Standing(point, saved["penalty"], saved["path"], history)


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


class _Usage(NamedTuple):
    """By topic, over the documents that take part, with w their weight on it."""

    documents: Array  # Σ w
    tokens: Array  # Σ w·x, by word too


def write_model(problem: PoissonProblem, state: State, context: Context) -> list[dict[str, Any]]:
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
    store.write_topic(data, topic, phi.own[topic])
    return int(store.symmetrise(phi.own[topic] + phi.shared).nnz) // 2


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(tile: int, problem: PoissonProblem, state: State, data: Location) -> _Usage:
    counts, weights = problem.copy.counts(tile), state.weights(tile)
    store.write_documents(data, tile, weights, problem.copy.ids(tile), counts.sum(axis=1))
    takes_part = np.isfinite(problem.formula.tile(counts, problem.mean_length).offsets)
    return _Usage(weights[takes_part].sum(axis=0), (sp.csr_array(weights.T) @ counts).toarray())
