"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import task, tasks_over
from dask_apm.evaluate.masked import perplexity, score_masks
from dask_apm.fitting.choice import PublishedRule, RobustRule, Trial
from dask_apm.fitting.common.holdout import Holdout, draw_holdout
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.poisson.alternation import Alternation, Point, load_parameters, regressions_at
from dask_apm.fitting.poisson.problem import Problem, State
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Schedule
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.inference import AnyScorer, Scorer

_MAX_STEPS = 40
# Of the noise level. Only copies of the fitted documents reward a smaller λ.
_DEEPEST = 0.01
_ACCURACY = 0.02  # per token, of a step's regressions
_WEIGHTS_ACCURACY = 1e-3
_PREDICTIONS = 3000
_TOP = 10
# The published start is random, so its topics must form along the path: a step takes up to this
# many alternations, and all of about 15 steps no more than `max_iter`.
_PAPER_ALTERNATIONS = 3
_USUAL_STEPS = 15
# λ falls with this power of the number of documents, from the sample to the corpus. Noise falls
# with 0.5, but at that rate the graphs of a very large corpus would fill up with negligible edges.
SIZE_POWER = 0.4


class Step(NamedTuple):
    """One row of a model's penalty path."""

    penalty: float
    n_coefficients: int
    masked_perplexity: float
    recall: float
    pseudo_likelihood: float  # per document
    seconds: float
    chosen: bool = False


class Path(NamedTuple):
    steps: list[Step]  # none where no document can be held out, or no edge can be fitted
    level: float
    start: list[Delayed] | None = None  # better weights than those it was given, by tile


def walk_path(alternation: Alternation, start: State, folder: Location) -> Path:
    problem = alternation.problem
    alternation.progress.phase("choosing the penalty")
    holdout = draw_holdout(problem, start, folder, alternation.runner)
    best = State(folder / "best")
    steps = _walk(alternation, holdout, folder / "states", best) if holdout else []
    if not steps:
        return Path([], problem.penalty.level)
    level = next(step.penalty for step in steps if step.chosen)
    if problem.options.variant != "paper":
        return Path(steps, level)
    scorer = task(load_scorer, best, problem)
    return Path(steps, level, tasks_over(infer_start, problem.copy.tiles, problem, scorer))


def _walk(whole: Alternation, holdout: Holdout, folder: Location, best: State) -> list[Step]:
    """The steps that were tried. `best` is left with the coefficients of the chosen one."""
    problem, options = holdout.problem, holdout.problem.options
    # The sample is noisier than the corpus, and its penalties are reported on the corpus's scale.
    noise_level = problem.penalty.level * holdout.fraction ** (SIZE_POWER - 0.5)
    rule: PublishedRule | RobustRule = RobustRule(noise_level, problem.n_entries)
    repeats = 1
    if options.variant == "paper":
        rule = PublishedRule()
        if options.n_topics > 1:
            repeats = min(_PAPER_ALTERNATIONS, -(-options.max_iter // _USUAL_STEPS))

    alternation = replace(whole, problem=problem, progress=Progress())
    point = alternation.begin(
        tasks_over(holdout.start.weights, problem.copy.tiles), folder / "first"
    )
    level = max(alternation.over_blocks(emptying_level, point))
    steps: list[Step] = []
    trials, fitted = [], []
    while level > _DEEPEST * problem.penalty.level and len(steps) < _MAX_STEPS:
        began = time.perf_counter()
        alternation = replace(alternation, problem=problem.at_level(level))
        for _ in range(repeats):
            point, old = alternation.advance(point, _ACCURACY, _WEIGHTS_ACCURACY), point
            old.state.location.remove()
        trials.append(_score(alternation, point, holdout))
        steps.append(describe(trials[-1], time.perf_counter() - began))
        fitted.append(point.coefficients)
        whole.progress.say(
            f"penalty {steps[-1].penalty:.3g}: {steps[-1].n_coefficients:,} coefficients, "
            f"held-out recall@{_TOP} {steps[-1].recall:.3f}"
        )
        if rule.is_done(trials):
            break
        level /= rule.stride(trials[-1])
    if steps:
        chosen = rule.choose(trials)
        steps[chosen] = steps[chosen]._replace(chosen=True)
        best.write_coefficients(fitted[chosen])
    return steps


def _score(alternation: Alternation, point: Point, holdout: Holdout) -> Trial:
    problem, size = alternation.problem, alternation.n_coefficients(point)
    scorer = task(load_scorer, point.state, problem)
    penalty = problem.penalty.level * holdout.fraction**SIZE_POWER
    return run_trial(
        penalty, size, scorer, holdout.held_out, problem.options.seed, alternation.runner
    )


def run_trial(
    penalty: float, size: int, scorer: Delayed, held_out: WorkingCopy, seed: int, runner: Runner
) -> Trial:
    """Score the held-out documents under a model of `size` coefficients."""
    scores = runner.compute(tasks_over(score_held_out, held_out.tiles, held_out, scorer, seed))
    return Trial(penalty, size, size >= held_out.n_words, *np.hstack(scores))


def describe(trial: Trial, seconds: float) -> Step:
    return Step(
        trial.penalty,
        trial.n_coefficients,
        masked_perplexity=perplexity(trial.surprise.mean()),
        recall=float(trial.recall.mean()),
        pseudo_likelihood=float(trial.likelihood.mean()),
        seconds=seconds,
    )


def emptying_level(words: Array, schedule: Schedule, problem: Problem, state: State) -> float:
    regressions = replace(regressions_at(problem, state, schedule), max_neighbors=0)
    nodes = regressions.solve(working_set.take(state.coefficients(), words), _ACCURACY**2)
    return regressions.emptying_level(nodes.coefficients)


def load_scorer(state: State, problem: Problem) -> Scorer:
    parameters, places = load_parameters(state, problem), np.arange(problem.copy.n_words)
    return Scorer(problem.options.model, problem.formula, problem.mean_length, parameters, places)


def score_held_out(tile: int, held_out: WorkingCopy, scorer: AnyScorer, seed: int) -> Array:
    """Recall, surprise and pseudo-likelihood by document. Every step masks the same words."""
    counts = held_out.counts(tile)
    draws = np.random.default_rng([seed, tile]).random(counts.shape[0])
    n_masks = -(-_PREDICTIONS // sum(held_out.tile_sizes))
    scores = score_masks(counts, scorer.log_rates, draws, n_masks, _TOP)
    return np.array([scores.recall, scores.surprise, scorer.pseudo_likelihoods(counts)])


def infer_start(tile: int, problem: Problem, scorer: Scorer) -> Array:
    return scorer.weights(problem.tile(tile))
