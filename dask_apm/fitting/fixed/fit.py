"""A fixed-length fit: each simpler model starts the next, up to the one that was asked for."""

from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.result import Result
from dask_apm.fitting.fixed.parts import Allocation
from dask_apm.fitting.fixed.phi_step import Graphs, PhiStep
from dask_apm.fitting.fixed.search import choose_setting
from dask_apm.fitting.fixed.stages import (
    FitTopics,
    Position,
    Stages,
    fit_multinomials,
    load_position,
    save_position,
)
from dask_apm.fitting.fixed.start import first_allocation, warm_position
from dask_apm.fitting.fixed.summary import write_model
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.part_sums import MULTINOMIAL_ITERATIONS
from dask_apm.formulas.pieces.problem import check_enough_documents
from dask_apm.options import Annealing, Options, is_mixture, is_multinomial


def fit_fixed_length(context: Context) -> Result:
    options, formula, n_filled = context.problem.options, context.formula, context.moments.n_filled
    assert isinstance(formula, FixedLengthFormula)
    check_enough_documents(options.n_topics, n_filled, "non-empty ")
    progress, checkpoint = context.progress, context.checkpoint
    stages = Stages(options, formula, context.runner, n_filled, checkpoint)
    at = _reach_last_kind(context, stages)

    result = Result(formula.name, float(context.moments.tokens.sum() / n_filled))
    fit_topics: FitTopics = fit_multinomials
    if not is_multinomial(options.model):
        annealing = Annealing(formula.n_chains(options.n_topics), seed=options.seed)
        step = PhiStep(options, formula, context.runner, options.tol, annealing)
        if (setting := at.setting) is None:
            setting, path = choose_setting(context, at.allocation, step)
            at = at._replace(setting=setting, path=path)
            save_position(at, checkpoint)
        progress.say(
            f"Using penalty {setting.penalty:.3g} and length scale {setting.length_scale:g}"
        )
        result = result._replace(**setting._asdict(), penalty_path=at.path)

        def fit_topics(allocation: Allocation, old: Graphs) -> Graphs:
            return step.run(allocation, setting, old, checkpoint.new_state())

    at = stages.run(at, fit_topics, formula.max_iter(options), progress)

    progress.phase("ranking edges")
    allocation, graphs = at.allocation, at.graphs
    if options.n_topics > 1:  # So that the stored weights are those that `transform` gives.
        allocation = stages.move(options.model, allocation, graphs, afresh=True)
    topics = write_model(allocation, graphs, context)
    return result._replace(
        topics=topics,
        history=at.history,
        converged=at.converged,
        n_full=graphs.n_full,
        n_unsettled=graphs.n_unsettled,
        revived=at.revived,
    )


def _reach_last_kind(context: Context, stages: Stages) -> Position:
    options, saved = stages.options, context.checkpoint.position
    kinds = [*(_simpler_kinds(options) if context.init is None else []), options.model]
    context.progress.phase("finding a start")
    if saved is not None:
        at = load_position(saved, context.checkpoint)
        context.progress.resume(at.history if at.kind == kinds[-1] else ())
    elif context.warm:
        at = warm_position(context, context.warm, stages.formula)
    else:
        at = Position.first(kinds[0], first_allocation(context))
    for kind in kinds[kinds.index(at.kind) + 1 :]:
        at = stages.run(at, fit_multinomials, MULTINOMIAL_ITERATIONS, Progress()).then(kind)
    return at


def _simpler_kinds(options: Options) -> list[str]:
    kinds = ["multinomial-mixture", "multinomial"][: 1 if is_mixture(options.model) else 2]
    return [kind for kind in kinds if kind != options.model and options.n_topics > 1]
