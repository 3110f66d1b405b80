"""A fixed-length fit: each simpler model starts the next, up to the one that was asked for."""

from dask_apm.evaluate.annealing import fitting_effort
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.result import Result
from dask_apm.fitting.fixed.parts import Point
from dask_apm.fitting.fixed.position import Position, load_position, save_position
from dask_apm.fitting.fixed.refit import Graphs, Refits
from dask_apm.fitting.fixed.search import choose_setting
from dask_apm.fitting.fixed.stages import Refit, Stages, refit_multinomials
from dask_apm.fitting.fixed.start import first_point
from dask_apm.fitting.fixed.summary import write_model
from dask_apm.fitting.fixed.warm import warm_position
from dask_apm.fitting.poisson.problem import check_enough_documents
from dask_apm.options import Options, is_mixture, is_multinomial
from dask_apm.topics.formula import FIXED_LENGTH_FORMULAS

# The published limits on the number of refits.
_MULTINOMIAL_REFITS, _GRAPH_REFITS = 100, 10


def fit_fixed_length(context: Context) -> Result:
    problem, runner, progress, _, _, words, data, work, checkpoint = context
    options = problem.options
    check_enough_documents(options.n_topics, problem.n_filled, "non-empty ")
    stages = Stages(options, runner, problem.n_filled, checkpoint)
    at = _reach_last_kind(context, stages)

    published = _MULTINOMIAL_REFITS if is_multinomial(options.model) else _GRAPH_REFITS
    limit = min(options.max_iter, published) if options.variant == "paper" else options.max_iter
    result = Result(FIXED_LENGTH_FORMULAS[options.variant], problem.filled_length)
    refit: Refit = refit_multinomials
    if not is_multinomial(options.model):
        refits = Refits(options, runner, options.tol, fitting_effort(options))
        if (choice := at.choice) is None:
            choice = choose_setting(problem, at.point, refits, work / "path", progress)
            at = at._replace(choice=choice)
            save_position(at, checkpoint)
        setting, steps = choice
        progress.say(
            f"Using penalty {setting.penalty:.3g} and length scale {setting.length_scale:g}"
        )
        result = result._replace(**setting._asdict(), penalty_path=steps)

        def refit(point: Point, old: Graphs) -> Graphs:
            return refits.run(point, setting, old, checkpoint.new_state())

    at = stages.run(at, refit, limit, progress)

    progress.phase("ranking edges")
    point, graphs = at.point, at.graphs
    if options.n_topics > 1:  # So that the stored weights are those that `transform` gives.
        point = stages.move(options.model, point, graphs, afresh=True)
    return result._replace(
        topics=write_model(problem, point, graphs, words, data, runner),
        history=at.history,
        converged=at.converged,
        n_full=graphs.n_full,
        n_unsettled=graphs.n_unsettled,
        revived=at.revived,
    )


def _reach_last_kind(context: Context, stages: Stages) -> Position:
    problem, runner, progress, corpus, init, *_, checkpoint = context
    kinds = [*(_simpler_kinds(problem.options) if init is None else []), problem.options.model]
    progress.phase("finding a start")
    if checkpoint.position is None and context.warm:
        at = warm_position(context, context.warm)
    elif checkpoint.position is None:
        point = first_point(problem, corpus, init, checkpoint.new_state(), runner)
        at = Position.first(kinds[0], point)
    else:
        at = load_position(checkpoint.position, checkpoint)
        progress.resume(at.history if at.kind == kinds[-1] else ())
    for kind in kinds[kinds.index(at.kind) + 1 :]:
        at = stages.run(at, refit_multinomials, _MULTINOMIAL_REFITS, Progress()).then(kind)
    return at


def _simpler_kinds(options: Options) -> list[str]:
    kinds = ["multinomial-mixture", "multinomial"][: 1 if is_mixture(options.model) else 2]
    return [kind for kind in kinds if kind != options.model and options.n_topics > 1]
