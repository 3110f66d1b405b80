"""A fit of Poisson MRFs: the start, the penalty, the alternations and the last pass."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dask_apm.engine import tasks_over
from dask_apm.fitting.common.context import Context, Warm, carry_regressions, carry_values
from dask_apm.fitting.common.progress import Iteration
from dask_apm.fitting.common.result import Result
from dask_apm.fitting.poisson.alternation import Alternation, Point
from dask_apm.fitting.poisson.descent import Descent
from dask_apm.fitting.poisson.levels import settle
from dask_apm.fitting.poisson.path import PenaltyPath, walk_path
from dask_apm.fitting.poisson.problem import PoissonProblem, State
from dask_apm.fitting.poisson.summary import write_model
from dask_apm.fitting.poisson.walkers import expected_weights
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.prior import EarlierPrior
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.topics.store import PRIOR_TOPICS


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
