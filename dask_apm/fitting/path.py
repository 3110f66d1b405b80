"""``penalty="auto"``: lower λ step by step, with warm starts, and score held-out documents."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_apm.corpus.working import WorkingCopy
from dask_apm.engine.plan import Plan
from dask_apm.engine.runner import task, tasks_over
from dask_apm.evaluate.likelihood import log_likelihoods
from dask_apm.evaluate.masked import score_masks
from dask_apm.fitting import working_set
from dask_apm.fitting.alternation import Alternation, Point, load_parameters, regressions_at
from dask_apm.fitting.holdout import Holdout, draw_holdout
from dask_apm.fitting.problem import Problem, State
from dask_apm.fitting.progress import Progress
from dask_apm.kernels.records import Array, Parameters
from dask_apm.storage.location import Location
from dask_apm.topics.inference import Scorer

_MAX_STEPS = 40
_ACCURACY = 0.02  # per token, of a step's regressions
_WEIGHTS_ACCURACY = 1e-3
_PREDICTIONS = 3000
_TOP = 10
# The published start is random, so its topics must form along the path.
_PAPER_ALTERNATIONS = 3
# What a coefficient must take off the log of the perplexity: 3.5% for 100,000 of them. Without a
# price, the last few percent would make the graphs three times as large and slow to fit.
_PRICE = 3.5e-7
# Where documents hold nearly every word, masking tells no λ from another, and all should tie.
_LEAST_ERROR = 1e-3
# λ falls with this power of the number of documents, from the sample to the corpus. Noise falls
# with 0.5, but at that rate the graphs of a large corpus would fill up with negligible edges.
_SIZE_POWER = 0.25


class Step(NamedTuple):
    """One row of a model's penalty path."""

    penalty: float  # as it would be used on the whole corpus
    n_coefficients: int
    masked_perplexity: float
    recall: float
    pseudo_likelihood: float  # per document
    seconds: float
    chosen: bool = False


class _Trial(NamedTuple):
    step: Step
    surprise: Array  # by held-out document
    is_rich: bool  # with a coefficient for each word, on average


def walk_path(alternation: Alternation, start: State, folder: Location) -> list[Step]:
    """The steps that were tried, of which one is chosen; none if no document can be held out."""
    problem, progress = alternation.problem, alternation.progress
    progress.phase("choosing the penalty")
    holdout = draw_holdout(problem, start, folder, alternation.runner)
    if holdout is None:
        return []
    published = problem.options.variant == "paper"
    trials: list[_Trial] = []
    quiet = replace(alternation, problem=holdout.problem, progress=Progress())
    for trial in _trials(quiet, holdout, folder / "state"):
        trials.append(trial)
        step = trial.step
        progress.say(
            f"penalty {step.penalty:.3g}: {step.n_coefficients:,} coefficients, "
            f"held-out masked perplexity {step.masked_perplexity:.5g}"
        )
        if _published_end(trials) if published else _robust_end(trials, problem.penalty.level):
            break
    folder.remove()
    if not trials:
        return []
    best = _likeliest(trials) if published else _robust_choice(trials, problem.penalty.level)
    return [trial.step._replace(chosen=trial is best) for trial in trials]


def chosen_level(path: list[Step], problem: Problem) -> float:
    return next((step.penalty for step in path if step.chosen), problem.penalty.level)


def _trials(alternation: Alternation, holdout: Holdout, folder: Location) -> Iterator[_Trial]:
    problem, options = holdout.problem, holdout.problem.options
    published = options.variant == "paper"
    repeats = (
        min(_PAPER_ALTERNATIONS, options.max_iter) if published and options.n_topics > 1 else 1
    )
    point = alternation.begin(tasks_over(holdout.start.weights, problem.copy.tiles), folder)
    level = max(alternation.over_blocks(emptying_level, point))
    for _ in range(_MAX_STEPS if level > 0 else 0):
        began = time.perf_counter()
        alternation = replace(alternation, problem=problem.at_level(level))
        for _ in range(repeats):
            point = alternation.advance(point, _ACCURACY, _WEIGHTS_ACCURACY)
        recall, surprise, likelihood = _score(alternation, point, holdout.held_out)
        size = alternation.n_coefficients(point)
        step = Step(
            level * holdout.fraction**_SIZE_POWER,
            size,
            masked_perplexity=float(np.exp(min(surprise.mean(), 700))),
            recall=float(recall.mean()),
            pseudo_likelihood=float(likelihood.mean()),
            seconds=time.perf_counter() - began,
        )
        trial = _Trial(step, surprise, size >= problem.copy.n_words)
        yield trial
        level /= 2 if published else _stride(trial, problem.penalty.level)


def _stride(trial: _Trial, noise_level: float) -> float:
    """Long steps while the best λ is likely to be far off."""
    distance = trial.step.penalty / noise_level
    return 4.0 if distance > 8 and not trial.is_rich else 2.0 if distance > 2.5 else 2**0.5


def emptying_level(words: Array, problem: Problem, state: State, plan: Plan) -> float:
    regressions = replace(regressions_at(problem, state, plan), max_neighbors=0)
    nodes = regressions.solve(working_set.take(state.coefficients(), words), _ACCURACY**2)
    return regressions.emptying_level(nodes.coefficients)


def _score(alternation: Alternation, point: Point, held_out: WorkingCopy) -> Array:
    problem = alternation.problem
    parameters = task(load_parameters, point.state, problem)
    tasks = tasks_over(score_held_out, held_out.tiles, held_out, problem, parameters)
    return np.hstack(alternation.runner.compute(tasks))


def score_held_out(
    tile: int, held_out: WorkingCopy, problem: Problem, parameters: Parameters
) -> Array:
    """Recall, surprise and pseudo-likelihood by document. Every step masks the same words."""
    counts, options = held_out.counts(tile), problem.options
    places = np.arange(held_out.n_words)
    scorer = Scorer(options.model, problem.formula, problem.mean_length, parameters, places)
    draws = np.random.default_rng([options.seed, tile]).random(counts.shape[0])
    n_masks = -(-_PREDICTIONS // sum(held_out.tile_sizes))
    scores = score_masks(counts, scorer.log_rates, draws, n_masks, _TOP)
    return np.array([scores.recall, scores.surprise, log_likelihoods(counts, scorer)])


def _likeliest(trials: list[_Trial]) -> _Trial:
    return max(trials, key=lambda trial: trial.step.pseudo_likelihood)


def _published_end(trials: list[_Trial]) -> bool:
    return trials[-1].is_rich and _likeliest(trials) is not trials[-1]


def _robust_end(trials: list[_Trial], noise_level: float) -> bool:
    """Returns halve from step to step, so a step must pay twice for the next to be worth trying."""
    if len(trials) < 2:
        return False
    gain, error = _gain(trials[-2], trials[-1], 2 * _PRICE)
    if trials[-1].step.penalty <= noise_level:
        return gain <= error
    return trials[-1].is_rich and gain < -error


def _robust_choice(trials: list[_Trial], noise_level: float) -> _Trial:
    """Of the steps within a standard error of the best, the nearest to `noise_level`."""
    best = min(trials, key=lambda trial: trial.surprise.mean() + _PRICE * trial.step.n_coefficients)
    tied = [trial for trial in trials if np.less_equal(*_gain(trial, best, _PRICE))]
    return min(tied, key=lambda trial: abs(np.log(trial.step.penalty / noise_level)))


def _gain(before: _Trial, after: _Trial, price: float) -> tuple[float, float]:
    """The fall in the log of the masked perplexity less the price, and its standard error."""
    added = after.step.n_coefficients - before.step.n_coefficients
    gains = before.surprise - after.surprise - price * added
    return float(gains.mean()), max(float(gains.std(ddof=1) / np.sqrt(gains.size)), _LEAST_ERROR)
