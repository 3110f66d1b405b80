"""A fixed-length fit: each simpler model starts the next, up to the one that was asked for."""

from dask_apm.evaluate.annealing import fitting_effort
from dask_apm.fitting.context import Context
from dask_apm.fitting.fixed.parts import Point
from dask_apm.fitting.fixed.refit import Graphs, Refits
from dask_apm.fitting.fixed.search import choose_setting
from dask_apm.fitting.fixed.stages import Refit, Stages, refit_multinomials
from dask_apm.fitting.fixed.start import first_point
from dask_apm.fitting.fixed.summary import write_model
from dask_apm.fitting.problem import check_enough_documents
from dask_apm.fitting.progress import Progress
from dask_apm.fitting.result import Result
from dask_apm.options import Options, is_mixture, is_multinomial
from dask_apm.topics.formula import FIXED_LENGTH_FORMULAS

# The published limits on the number of refits.
_MULTINOMIAL_REFITS, _GRAPH_REFITS = 100, 10


def fit_fixed_length(context: Context) -> Result:
    problem, runner, memory, progress, corpus, init, words, data, work = context
    options = problem.options
    check_enough_documents(options.n_topics, problem.n_filled, "non-empty ")
    stages = Stages(options, runner, problem.n_filled)
    point = first_point(problem, corpus, init, work / "parts", runner)
    for kind in _simpler_kinds(options) if init is None else []:
        point = stages.run(kind, point, refit_multinomials, _MULTINOMIAL_REFITS, Progress())[0]

    published = _MULTINOMIAL_REFITS if is_multinomial(options.model) else _GRAPH_REFITS
    limit = min(options.max_iter, published) if options.variant == "paper" else options.max_iter
    result = Result(FIXED_LENGTH_FORMULAS[options.variant], problem.filled_length)
    refit: Refit = refit_multinomials
    if not is_multinomial(options.model):
        refits = Refits(options, runner, memory, options.tol, fitting_effort(options))
        setting, steps = choose_setting(problem, point, refits, work / "path", progress)
        progress.say(
            f"Using penalty {setting.penalty:.3g} and length scale {setting.length_scale:g}"
        )
        result = result._replace(**setting._asdict(), penalty_path=steps)

        def refit(point: Point, old: Graphs) -> Graphs:
            return refits.run(point, setting, old, work / "graphs" / point.parts.step)

    point, graphs, history, converged = stages.run(options.model, point, refit, limit, progress)

    progress.phase("ranking edges")
    if options.n_topics > 1:  # So that the stored weights are those that `transform` gives.
        point = stages.move(options.model, point, graphs, afresh=True)
    return result._replace(
        topics=write_model(problem, point, graphs, words, data, runner),
        history=history,
        converged=converged,
        n_full=graphs.n_full,
        n_unsettled=graphs.n_unsettled,
        revived=sorted(stages.revived),
    )


def _simpler_kinds(options: Options) -> list[str]:
    kinds = ["multinomial-mixture", "multinomial"][: 1 if is_mixture(options.model) else 2]
    return [kind for kind in kinds if kind != options.model and options.n_topics > 1]
