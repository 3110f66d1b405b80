"""A fit of Poisson MRFs: the start, the penalty, the alternations and the last pass."""

from typing import Any, NamedTuple

import numpy as np

from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.progress import Record
from dask_apm.fitting.common.result import Result
from dask_apm.fitting.common.start import start_tasks
from dask_apm.fitting.common.warm import carry_layers
from dask_apm.fitting.poisson.alternation import Alternation, Point
from dask_apm.fitting.poisson.path import Path, walk_path
from dask_apm.fitting.poisson.problem import State
from dask_apm.fitting.poisson.summary import write_model
from dask_apm.storage.checkpoints import Checkpoint


class _Position(NamedTuple):
    """All that the next alternation needs."""

    point: Point
    level: float
    steps: list[dict[str, Any]]  # of the penalty path
    history: tuple[Record, ...] = ()


def fit_admixture(context: Context) -> Result:
    problem, runner, progress, _, _, words, data, _, checkpoint = context
    if checkpoint.position is None:
        at = _begin(context)
        _save(at, checkpoint)
    else:
        at = _load(checkpoint.position, checkpoint)
        progress.resume(at.history)
    progress.say(f"Using penalty {at.level:.3g}")
    options, problem = problem.options, problem.at_level(at.level)
    alternation = Alternation(problem, runner, progress, is_warm=context.warm is not None)
    while not (converged := alternation.has_converged(at.point, at.history)):
        if len(at.history) == options.max_iter:
            break
        point, record = alternation.iterate(at.point, at.history)
        at = at._replace(point=point, history=(*at.history, record))
        _save(at, checkpoint)
        progress.advance(record)

    progress.phase("ranking edges")
    sizes = np.diff(at.point.coefficients.indptr) - problem.penalty.n_layers
    return Result(
        problem.formula.name,
        problem.mean_length,
        at.level,
        topics=write_model(problem, at.point.state, words, data, runner),
        history=at.history,
        penalty_path=at.steps,
        converged=converged,
        n_full=int(np.sum(sizes >= options.max_neighbors)),
        n_unsettled=at.point.n_unsettled,
    )


def _begin(context: Context) -> _Position:
    problem, runner, progress, corpus, init, words, _, work, checkpoint = context
    progress.phase("finding a start")
    alternation = Alternation(problem, runner, progress)
    start, path = start_tasks(problem, corpus, init, runner), Path([], problem.penalty.level)
    warm = carry_layers(context.warm, words, problem.penalty) if context.warm else None
    point = alternation.begin(start, checkpoint.new_state(), warm)
    if problem.options.penalty == "auto":
        path = walk_path(alternation, point.state, work / "path")
    if path.start and not warm:
        point = alternation.begin(path.start, checkpoint.new_state())
    return _Position(point, path.level, [step._asdict() for step in path.steps])


def _save(at: _Position, checkpoint: Checkpoint) -> None:
    state, tile_bytes, _, _, n_unsettled, run = at.point
    point = state.location.name, tile_bytes.tolist(), n_unsettled, run
    checkpoint.save(at._asdict() | {"point": point}, [state.location])


def _load(saved: dict[str, Any], checkpoint: Checkpoint) -> _Position:
    name, tile_bytes, n_unsettled, run = saved["point"]
    state = State(checkpoint.states / name)
    point = Point(state, np.array(tile_bytes), state.coefficients(), np.inf, n_unsettled, run)
    history = tuple(Record(*record) for record in saved["history"])
    return _Position(point, saved["level"], saved["steps"], history)
