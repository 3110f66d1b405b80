"""A fixed-length fit: each simpler model starts the next, up to the one that was asked for."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import task, tasks_over
from dask_apm.engine.tasks import add_up
from dask_apm.fitting.common.context import Context
from dask_apm.fitting.common.holdout import SIZE_POWER, Holdout, PathStep, draw_holdout
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.result import Result, finish_model
from dask_apm.fitting.fixed.phi_step import (
    Allocation,
    Graphs,
    Parts,
    PhiStep,
    Setting,
    read_coefficients,
)
from dask_apm.fitting.fixed.stages import (
    FitTopics,
    Position,
    Stages,
    first_allocation,
    fit_multinomials,
    load_position,
    save_position,
    splitter_task,
    warm_position,
)
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import MULTINOMIAL_ITERATIONS, Component
from dask_apm.formulas.pieces.layers import noise_penalty
from dask_apm.formulas.pieces.penalty_rules import Trial
from dask_apm.formulas.pieces.problem import check_enough_documents
from dask_apm.kernels.records import Array
from dask_apm.options import Annealing, Options, is_mixture, is_multinomial
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.splitter import part_weights

# Each c that is tried costs a Φ step, so a coarse grid is walked from its middle.
_LENGTH_SCALES = (0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
_USUAL_SCALE = 2.0
_FIRST_PENALTY = 16  # times the noise penalty
# Per token. A step of the search only has to tell one setting from the next.
_ACCURACY = 0.01
# The constants only split the held-out documents, and may be rough.
_CHAINS, _SWEEPS = 4, 32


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


def write_model(allocation: Allocation, graphs: Graphs, context: Context) -> list[dict[str, Any]]:
    """Write the model's arrays, but for strength and evidence. Returns the topics' facts."""
    (parts, sums), data = allocation, context.data
    store.prepare(data)
    store.write_shared(data, sp.csr_array((parts.n_words, parts.n_words)))
    topics = [
        task(write_topic, topic, component, graphs.place(topic), data)
        for topic, component in enumerate(graphs.components())
    ]
    documents = tasks_over(write_documents, parts.tiles, parts, context.problem.copy, data)
    results = context.runner.compute([*topics, *documents])
    nodes, intercepts, facts = zip(*results[: len(topics)], strict=True)

    share = sums.tokens / np.maximum(sums.tokens.sum(axis=1, keepdims=True), 1)
    words = store.WordArrays(context.words, np.array(nodes), share)
    sizes = np.sum(results[len(topics) :], axis=0)
    described = [
        {"prevalence": float(sizes[j] / sizes.sum()), **own} for j, own in enumerate(facts)
    ]
    return finish_model(data, words, described, intercepts=np.array(intercepts))


def write_topic(
    topic: int, component: Component, place: Location | None, data: Location
) -> tuple[Array, Array, dict[str, Any]]:
    intercepts, coefficients = read_coefficients(place, component)
    store.write_topic(data, topic, coefficients, component.edges)
    return component.nodes, intercepts, store.component_facts(component)


def write_documents(tile: int, parts: Parts, copy: WorkingCopy, data: Location) -> Array:
    """Returns the sum of the weights of the documents that are not empty."""
    held = parts.read(tile)
    weights = part_weights(held, parts.n_topics)
    store.write_documents(data, tile, weights, copy.ids(tile), held.sum(axis=1))
    return weights[np.diff(held.indptr) > 0].sum(axis=0)


def choose_setting(
    context: Context, allocation: Allocation, step: PhiStep
) -> tuple[Setting, list[dict[str, Any]]]:
    """With the rows of the penalty path. If no document can be spared, the usual values serve."""
    (parts, sums), options = allocation, step.options
    penalty, scale = options.penalty, options.length_scale
    noise = noise_penalty(parts.n_words, *sums.held(np.multiply(*sums.noise())))
    setting = Setting(
        noise if isinstance(penalty, str) else penalty,
        _USUAL_SCALE if isinstance(scale, str) else scale,
    )
    if "auto" not in (penalty, scale):
        return setting, []
    holdout = draw_holdout(context, parts.read, partial(store_parts, parts), skips_empty=True)
    if holdout is None:
        return setting, []

    annealing = Annealing(_CHAINS, _SWEEPS, options.seed) if options.n_topics > 1 else None
    rough = replace(step, accuracy=_ACCURACY, annealing=annealing)
    search = _Search(holdout, rough, context)
    best = search.walk_penalties(setting) if penalty == "auto" else search.attempt(setting, None)
    if scale == "auto":
        best = search.walk_scales(best)
    rows = ((one.setting, PathStep.of(one.trial, chosen=one is best)) for one in search.tried)
    return best.setting, [own._asdict() | row._asdict() for own, row in rows]


class _Attempt(NamedTuple):
    setting: Setting
    graphs: Graphs
    trial: Trial


@dataclass(frozen=True)
class _Search:
    """All settings are stated as they would be used on the whole corpus."""

    holdout: Holdout
    step: PhiStep
    context: Context
    tried: list[_Attempt] = field(default_factory=list)

    def walk_penalties(self, setting: Setting) -> _Attempt:
        n_entries = int(self.holdout.fitted.sums.holders.sum())
        rule = self.step.formula.penalty_rule(self.step.options, setting.penalty, n_entries)
        last = self.attempt(setting._replace(penalty=_FIRST_PENALTY * setting.penalty), None)
        while not rule.is_done(trials := [one.trial for one in self.tried]):
            penalty = last.setting.penalty / rule.stride(last.trial)
            last = self.attempt(setting._replace(penalty=penalty), last)
        return self.tried[rule.choose(trials)]

    def walk_scales(self, usual: _Attempt) -> _Attempt:
        """Step away from the usual c for as long as that helps: downwards, or else upwards."""
        at, best = _LENGTH_SCALES.index(_USUAL_SCALE), usual
        for scales in (_LENGTH_SCALES[at - 1 :: -1], _LENGTH_SCALES[at + 1 :]):
            for scale in scales:
                other = self.attempt(best.setting._replace(length_scale=scale), best)
                if other.trial.surprise.mean() >= best.trial.surprise.mean():
                    break
                best = other
            if best is not usual:
                break
        return best

    def attempt(self, setting: Setting, start: _Attempt | None) -> _Attempt:
        holdout, began = self.holdout, time.perf_counter()
        on_sample = setting._replace(penalty=setting.penalty / holdout.fraction**SIZE_POWER)
        old, folder = start.graphs if start else Graphs([]), self.context.work / "path"
        graphs = self.step.run(holdout.fitted, on_sample, old, folder / len(self.tried))
        splitter, size = splitter_task(self.step.options.model, graphs), graphs.n_coefficients
        trial = holdout.trial(setting.penalty, size, splitter, began)
        self.context.progress.say(
            f"penalty {setting.penalty:.3g}, length scale {setting.length_scale:g}: {size:,} "
            f"coefficients, held-out masked perplexity {PathStep.of(trial).masked_perplexity:,.1f}"
        )
        self.tried.append(_Attempt(setting, graphs, trial))
        return self.tried[-1]


def store_parts(
    parts: Parts, _counts: sp.csr_array, held: sp.csr_array, tiles: list[range], folder: Location
) -> Allocation:
    copy = parts._replace(location=folder / "parts", n_tiles=len(tiles))
    sums = [copy.write(tile, held[rows.start : rows.stop]) for tile, rows in enumerate(tiles)]
    return Allocation(copy, add_up(*sums))
