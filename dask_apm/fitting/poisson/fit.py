"""A fit of Poisson MRFs: the start, the penalty, the alternations, and the model's arrays."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Sweep, task, tasks_over
from dask_apm.fitting.common.context import Context, Result, finish_model
from dask_apm.fitting.common.holdout import draw_holdout
from dask_apm.fitting.common.labels import Labelled
from dask_apm.fitting.common.progress import Iteration
from dask_apm.fitting.common.warm import WarmStart, as_regressions, carry_graph, carry_values
from dask_apm.fitting.poisson.alternation import (
    Alternation,
    Point,
    fixed_alternations,
    next_step,
    unit_rows,
)
from dask_apm.fitting.poisson.path import PenaltyPath, choose_penalty, store_sample
from dask_apm.fitting.poisson.problem import PoissonProblem, State, expected_weights
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.prior import EarlierPrior
from dask_apm.formulas.pieces.settled import Usage
from dask_apm.kernels.records import NO_TOPICS, Array, WorkingSet
from dask_apm.storage.arrays import read_arrays, write_arrays
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics import store


class _PoissonPosition(NamedTuple):
    """All that the next alternation needs, and so all that a checkpoint holds."""

    point: Point
    penalty: float
    path: list[dict[str, Any]]
    usage: Location | None  # that settles the layers
    history: tuple[Iteration, ...] = ()


def fit_poisson(context: Context) -> Result:
    # A re-fit inherits L̄, so that the coefficients keep their scale.
    inherited = context.init.mean_length if isinstance(context.init, WarmStart) else None
    problem = PoissonProblem.with_formula(
        context.problem, context.formula, context.moments, inherited
    )
    progress, checkpoint = context.progress, context.checkpoint
    progress.expect(fixed_alternations(problem) or problem.options.max_iter)
    if checkpoint.position is None:
        at = _begin(problem, context)
        _save(at, checkpoint)
    else:
        at = _load(checkpoint.position, checkpoint, problem)
        progress.resume(at.history)
    progress.say(f"Using penalty {at.penalty:.3g}")
    problem = _settled(problem, at.usage)
    problem, is_warm = problem.at_penalty(at.penalty), context.warm is not None
    alternation = Alternation(problem, context.runner, progress)
    for point, history in alternation.run(at.point, at.history, is_warm=is_warm):
        at = at._replace(point=point, history=history)
        _save(at, checkpoint)
        progress.advance(history[-1])

    progress.phase("ranking edges")
    sizes = problem.layers.n_edges(at.point.coefficients)
    return Result(
        problem.formula.name,
        problem.mean_length,
        at.penalty,
        topics=_write_model(problem, at.point.state, context),
        history=at.history,
        penalty_path=at.path,
        converged=not next_step(problem, at.point, at.history, is_warm=is_warm),
        n_full=int(np.sum(sizes >= problem.options.max_neighbors)),
        n_unsettled=at.point.n_unsettled,
        has_prior=problem.prior is not None,
    )


def _begin(problem: PoissonProblem, context: Context) -> _PoissonPosition:
    runner, progress, formula = context.runner, context.progress, problem.formula
    progress.phase("finding a start")
    point = _first_point(Alternation(problem, runner), context)
    usage = _store_usage(problem, point, context)
    problem = _settled(problem, usage)
    if context.warm:
        point = point._replace(coefficients=_carry_layers(context.warm, context.words, problem))
        point.state.write_coefficients(point.coefficients, NO_TOPICS)
    path = PenaltyPath(problem.regularizer.penalty)
    if problem.options.penalty == "auto":
        read, keep = point.state.weights, partial(store_sample, problem)
        folder, skips = context.work / "path", formula.skips_empty
        holdout = draw_holdout(problem, runner, progress, folder, read, keep, skips_empty=skips)
        if holdout:
            path = choose_penalty(holdout, problem, point.prior_topics)
    if path.start and not context.warm:
        point = Alternation(problem, runner).begin(path.start, point.state.next())
    return _PoissonPosition(point, path.penalty, [step._asdict() for step in path.steps], usage)


def _first_point(alternation: Alternation, context: Context) -> Point:
    """The starting weights and, if there is a prior on them, its topics."""
    problem, runner = alternation.problem, context.runner
    state = State(context.checkpoint.new_state())
    prior, tiles, start = problem.prior, problem.copy.tiles, context.start()
    if not prior:
        return alternation.begin(start, state)
    point, has_weights = None, not isinstance(context.init, Labelled | None)
    if has_weights and problem.settles_topics:
        start = start.then(unit_rows)  # The given weights only teach the prior its topics.
    elif has_weights:
        point = alternation.begin(start, state)
        start = Sweep.of(state.weights, tiles)  # To infer them again would be slow.
    if earlier := _earlier_prior(context):
        topics = prior.update(problem, runner, start, earlier)
    else:
        topics = prior.learn(problem, runner, start)
    if point is None:
        return alternation.begin(Sweep.of(expected_weights, tiles, problem, topics), state, topics)
    state.write_prior(topics)
    return point._replace(prior_topics=topics)


def _store_usage(problem: PoissonProblem, point: Point, context: Context) -> Location | None:
    """Where the sums are that settle the layers, if they are of that kind."""
    if not problem.settles_topics:
        return None
    place = context.checkpoint.new_state()
    write_arrays(place, point.state.usage(problem, context.runner)._asdict())
    return place


def _settled(problem: PoissonProblem, usage: Location | None) -> PoissonProblem:
    return problem.settled(Usage(*read_arrays(usage, *Usage._fields))) if usage else problem


def _earlier_prior(context: Context) -> EarlierPrior | None:
    if not (isinstance(init := context.init, WarmStart) and init.model.has_prior):
        return None
    old, words = init.model.by_word(store.PRIOR_TOPICS), context.words
    topics = carry_values(old, init.positions(words), np.zeros((len(old), words.size)))
    is_old = init.known.old_by_tile(context.corpus)
    return EarlierPrior(topics, is_old, old.sum(axis=1)) if topics.any() else None


def _carry_layers(warm: WarmStart, words: Array, problem: PoissonProblem) -> WorkingSet:
    """A word that enters has its corpus rate and no edges."""
    model, positions, prior = warm.model, warm.positions(words), problem.regularizer.node_prior
    rates = np.tile(prior.center, (len(model.topics), 1))
    nodes = carry_values(model.by_word("nodes"), positions, rates)
    graphs = [*map(model.added, model.topics), model.shared()]
    *by_topic, shared = (carry_graph(graph, positions, words.size) for graph in graphs)
    return as_regressions(*problem.layers.from_topics(Phi(nodes, by_topic, shared), prior))


def _save(at: _PoissonPosition, checkpoint: Checkpoint) -> None:
    location, usage = at.point.state.location, at.usage and at.usage.name
    point = location.name, at.point.tile_bytes.tolist(), at.point.n_unsettled
    kept = [location, at.usage] if at.usage else [location]
    checkpoint.save(at._asdict() | {"point": point, "usage": usage}, kept)


def _load(
    saved: dict[str, Any], checkpoint: Checkpoint, problem: PoissonProblem
) -> _PoissonPosition:
    (name, tile_bytes, n_unsettled), rows = saved["point"], saved["history"]
    state, history = State(checkpoint.states / name), tuple(Iteration(*row) for row in rows)
    objective = history[-1].objective if history else np.inf
    parameters = state.coefficients(), state.prior_topics(problem)
    point = Point(state, np.array(tile_bytes), *parameters, objective, n_unsettled)
    usage = saved["usage"] and checkpoint.states / saved["usage"]
    return _PoissonPosition(point, saved["penalty"], saved["path"], usage, history)


class _TopicSizes(NamedTuple):
    """By topic, over the documents that take part, with w their weight on it."""

    documents: Array  # Σ w
    tokens: Array  # Σ w·x, by word too


def _write_model(problem: PoissonProblem, state: State, context: Context) -> list[dict[str, Any]]:
    """Write the model's arrays, but for strength and evidence. Returns the facts about its topics.

    A task has one topic's edges at a time: with the shared ones, all topics' would be large.
    """
    store.prepare(data := context.data)
    phi = task(state.phi, problem)
    shared = task(store.upper_edges, task(getattr, phi, "shared"))
    topics = tasks_over(write_topic, range(problem.options.n_topics), phi, shared, data)
    usage = Sweep.of(write_documents, problem.copy.tiles, problem, state, data).total()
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


def write_topic(topic: int, phi: Phi, shared_edges: sp.csr_array, data: Location) -> int:
    """Returns the number of its edges."""
    store.write_topic(data, topic, phi.by_topic[topic])
    return int((store.upper_edges(phi.by_topic[topic]) + shared_edges).nnz)


def write_shared(phi: Phi, data: Location) -> Array:
    """Store the shared coefficients, and hand the nodes to the driver."""
    store.write_shared(data, phi.shared)
    return phi.nodes


def write_documents(
    tile: int, problem: PoissonProblem, state: State, data: Location
) -> _TopicSizes:
    counts, weights = problem.copy.counts(tile), state.weights(tile)
    store.write_documents(data, tile, weights, problem.copy.ids(tile), counts.sum(axis=1))
    takes_part = np.isfinite(problem.formula.tile(counts, problem.mean_length).offsets)
    return _TopicSizes(
        weights[takes_part].sum(axis=0), (sp.csr_array(weights.T) @ counts).toarray()
    )
