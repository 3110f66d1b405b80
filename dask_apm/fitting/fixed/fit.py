"""A fixed-length fit: each simpler model starts the next, up to the one that was asked for."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import task, tasks_over
from dask_apm.fitting.common.context import Context, Result, finish_model
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.common.warm import WarmStart, as_regressions, carry_graph, carry_values
from dask_apm.fitting.fixed.parts import Allocation, Parts, allocate_whole, move, revive, split_tile
from dask_apm.fitting.fixed.path import choose_setting
from dask_apm.fitting.fixed.phi_step import (
    Graphs,
    PhiStep,
    Setting,
    read_coefficients,
    write_regressions,
)
from dask_apm.formulas.formula import FixedLengthFormula
from dask_apm.formulas.pieces.component import (
    MULTINOMIAL_ITERATIONS,
    Component,
    PartSums,
    multinomials,
)
from dask_apm.formulas.pieces.problem import check_enough_documents
from dask_apm.kernels.records import Array
from dask_apm.options import Annealing, is_mixture, is_multinomial
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.splitter import part_weights
from dask_apm.topics.store import COMPONENT_FACTS, INTERCEPTS, StoredModel

# A topic that is emptied yet again is left empty.
_MOST_REVIVALS = 2


class _FixedPosition(NamedTuple):
    """All that the next alternation needs, and so all that a checkpoint holds."""

    kind: str  # of the model that is being fitted, which may be a simpler one than was asked for
    allocation: Allocation
    graphs: Graphs
    history: tuple[Iteration, ...] = ()
    converged: bool = False
    revivals: tuple[int, ...] = ()  # a topic for each time that it was revived
    revived_before: tuple[int, ...] = ()  # under the simpler kinds
    setting: Setting | None = None
    path: Sequence[dict[str, Any]] = ()  # the rows of the search that chose it

    @classmethod
    def first(cls, kind: str, allocation: Allocation) -> Self:
        return cls(kind, allocation, Graphs(multinomials(allocation.sums)))

    @property
    def revived(self) -> tuple[int, ...]:
        return tuple(sorted({*self.revivals, *self.revived_before}))

    def then(self, kind: str) -> Self:
        return self.first(kind, self.allocation)._replace(revived_before=self.revived)


def fit_fixed_length(context: Context) -> Result:
    options, formula, n_filled = context.problem.options, context.formula, context.moments.n_filled
    assert isinstance(formula, FixedLengthFormula)
    check_enough_documents(options.n_topics, n_filled, "non-empty ")
    progress, step = context.progress, None
    at = _fit_simpler_kinds(context, formula)
    if not is_multinomial(options.model):
        annealing = Annealing(formula.n_chains(options.n_topics), seed=options.seed)
        step = PhiStep(options, formula, context.runner, options.least_gain, annealing)
        if (setting := at.setting) is None:
            setting, path = choose_setting(context, at.allocation, step)
            at = at._replace(setting=setting, path=path)
            _save(at, context.checkpoint)
        progress.say(
            f"Using penalty {setting.penalty:.3g} and length scale {setting.length_scale:g}"
        )
    while not at.converged and len(at.history) < formula.max_iter(options):
        at = _alternate(at, context, formula, progress, step)

    progress.phase("ranking edges")
    allocation, graphs = at.allocation, at.graphs
    if options.n_topics > 1:  # So that the stored weights are those that `transform` gives.
        allocation = move(allocation.parts, graphs.splitter(at.kind), context.runner, afresh=True)
    return Result(
        formula.name,
        float(context.moments.tokens.sum() / n_filled),
        **(at.setting._asdict() if at.setting else {}),
        topics=_write_model(allocation, graphs, context),
        history=at.history,
        penalty_path=at.path,
        converged=at.converged,
        n_full=graphs.n_full,
        n_unsettled=graphs.n_unsettled,
        revived=at.revived,
    )


def _fit_simpler_kinds(context: Context, formula: FixedLengthFormula) -> _FixedPosition:
    """Start or resume, and fit the multinomial models that lead up to the one asked for."""
    options, copy, checkpoint = context.problem.options, context.problem.copy, context.checkpoint
    kinds = [options.model]
    if context.init is None and options.n_topics > 1:
        simpler = ["multinomial-mixture", "multinomial"][: 1 if is_mixture(options.model) else 2]
        kinds = list(dict.fromkeys([*simpler, options.model]))
    context.progress.phase("finding a start")
    parts = Parts(checkpoint.new_state(), options.n_topics, copy.n_words, len(copy.tiles))
    if checkpoint.position is not None:
        at = _load(checkpoint.position, checkpoint)
        context.progress.resume(at.history if at.kind == options.model else ())
    elif context.warm:
        graphs = _carry_graphs(context.warm, context, formula)
        splits = tasks_over(split_tile, parts.tiles, copy, parts, graphs.splitter(options.model))
        at = _FixedPosition(options.model, Allocation(parts, context.runner.sum(splits)), graphs)
    else:
        at = _FixedPosition.first(
            kinds[0], allocate_whole(parts, copy, context.start(), context.runner)
        )
    for kind in kinds[kinds.index(at.kind) + 1 :]:
        while not at.converged and len(at.history) < MULTINOMIAL_ITERATIONS:
            at = _alternate(at, context, formula, Progress(), None)
        at = at.then(kind)
    return at


def _alternate(
    at: _FixedPosition,
    context: Context,
    formula: FixedLengthFormula,
    progress: Progress,
    step: PhiStep | None,
) -> _FixedPosition:
    """Fit the topics, as multinomials if there is no `step`. Then move the documents, and save."""
    began, runner, allocation = time.perf_counter(), context.runner, at.allocation
    if emptied := _emptied(allocation.sums, at.revivals):
        allocation = revive(allocation, emptied, at.graphs.splitter(at.kind), runner)
    revivals = (*at.revivals, *emptied)
    progress.phase("fitting topics")
    if step and at.setting:
        graphs = step.run(allocation, at.setting, at.graphs, context.checkpoint.new_state())
    else:
        graphs = Graphs(multinomials(allocation.sums))
    progress.phase("moving documents")
    _, sums = allocation = move(allocation.parts, graphs.splitter(at.kind), runner)

    objective = float(-sums.log_likelihood / context.moments.n_filled)
    seconds = time.perf_counter() - began
    row = Iteration(len(at.history) + 1, objective, graphs.n_coefficients, seconds)
    is_settled = sums.gain <= formula.least_gain(context.problem.options, at.kind, sums)
    at = at._replace(
        allocation=allocation,
        graphs=graphs,
        history=(*at.history, row),
        converged=bool(is_settled) and not _emptied(sums, revivals),
        revivals=revivals,
    )
    _save(at, context.checkpoint)
    progress.advance(row)
    return at


def _emptied(sums: PartSums, revivals: Sequence[int]) -> list[int]:
    topics = np.flatnonzero(sums.n_parts == 0).tolist()
    return [topic for topic in topics if revivals.count(topic) < _MOST_REVIVALS]


def _carry_graphs(warm: WarmStart, context: Context, formula: FixedLengthFormula) -> Graphs:
    """The earlier model's topics. They split its documents as they did for its stored weights."""
    tokens, model, positions = context.problem.tokens, warm.model, warm.positions(context.words)
    # A word that enters favours no topic.
    chances = np.tile(np.log(tokens / tokens.sum()), (len(model.topics), 1))
    nodes = log_softmax(carry_values(model.by_word("nodes"), positions, chances), axis=1)
    no_edges = sp.csr_array((tokens.size,) * 2)
    topics = [
        Component(row, no_edges, *(facts[name] for name in COMPONENT_FACTS))
        for row, facts in zip(nodes, model.manifest["topics"], strict=True)
    ]
    folder = context.checkpoint.new_state()
    context.runner.compute(tasks_over(carry_topic, enumerate(topics), model, positions, folder))
    return Graphs(topics, folder, tuple(model.topics), formula.damping(topics[0].length_scale))


def carry_topic(
    item: tuple[int, Component], model: StoredModel, positions: Array, folder: Location
) -> None:
    topic, edge_free = item
    rates = edge_free.nodes + np.log(edge_free.mean_length)
    intercepts = carry_values(model.by_word(INTERCEPTS)[topic], positions, rates)
    coefficients = carry_graph(model.added(topic), positions, rates.size)
    regressions = as_regressions(intercepts[None], [coefficients])
    edges = carry_graph(model.matrix("edges", topic), positions, rates.size)
    write_regressions(folder / topic, regressions, edge_free._replace(edges=edges))


def _save(at: _FixedPosition, checkpoint: Checkpoint) -> None:
    (parts, sums), graphs, state = at.allocation, at.graphs, checkpoint.new_state()
    nodes = [topic.nodes for topic in graphs.edge_free]
    write_arrays(state, {"by_word": np.array([sums.tokens, sums.holders, sums.squares, nodes])})
    position = at._asdict() | {
        "allocation": [parts.location.name, *parts[1:], sums.n_parts.tolist()],
        "graphs": [graphs.folder and graphs.folder.name, *graphs[2:]],
        "topics": [topic[2:] for topic in graphs.edge_free],
        "by_word": state.name,
    }
    checkpoint.save(position, [parts.location, state, *([graphs.folder] if graphs.folder else [])])


def _load(saved: dict[str, Any], checkpoint: Checkpoint) -> _FixedPosition:
    states = checkpoint.states
    tokens, holders, squares, nodes = read_array(states / saved["by_word"] / "by_word")
    (name, *shape, n_parts), (folder, stored, *facts) = saved["allocation"], saved["graphs"]
    sums = PartSums(np.array(n_parts), tokens, holders.astype(np.int64), squares)
    no_edges = sp.csr_array((nodes.shape[1],) * 2)
    topics = [
        Component(row, no_edges, *rest) for row, rest in zip(nodes, saved["topics"], strict=True)
    ]
    return _FixedPosition(
        saved["kind"],
        Allocation(Parts(states / name, *shape), sums),
        Graphs(topics, folder and states / folder, tuple(stored), *facts),
        tuple(Iteration(*row) for row in saved["history"]),
        saved["converged"],
        tuple(saved["revivals"]),
        tuple(saved["revived_before"]),
        saved["setting"] and Setting(*saved["setting"]),
        saved["path"],
    )


def _write_model(allocation: Allocation, graphs: Graphs, context: Context) -> list[dict[str, Any]]:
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
        {"prevalence": float(sizes[j] / sizes.sum()), **known} for j, known in enumerate(facts)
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
