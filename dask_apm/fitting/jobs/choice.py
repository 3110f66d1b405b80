"""Choosing the number of topics: from a corpus to a table with one recommended row.

Each seed finds topics in its own random half of the sample that a penalty is chosen on. The default
formula's topics are nearly settled before it fits any edge, so the seeds are compared at that
stage. To keep the cost low, all numbers of topics share one penalty, and only a sample of the
words get their graphs.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.working import Moments, WorkingCopy, choose_words, write_working_copy
from dask_apm.engine import Runner, Sweep, task, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import InputError
from dask_apm.evaluate.coherence import pair_means
from dask_apm.evaluate.prediction import perplexity
from dask_apm.fitting.common.holdout import SIZE_POWER, Holdout, draw_holdout
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.jobs.needs import Extent, fit_needs
from dask_apm.fitting.poisson.path import choose_penalty, store_sample, trial_of_topics
from dask_apm.fitting.poisson.problem import PoissonProblem
from dask_apm.formulas.lookup import formula_for
from dask_apm.formulas.pieces import consensus
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.prior import few_prior_weights
from dask_apm.formulas.pieces.problem import Problem, check_enough_documents, join_documents
from dask_apm.formulas.poisson.robust_3 import EFFORT
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.storage.location import Location
from dask_apm.topics.tables import leading_words

# Too few topics merge subjects, and too many split them, in ways that differ from fit to fit.
_WIDEST_MARGIN, _ENOUGH = 0.05, 0.99
_RULE = (
    "the most topics whose agreement is close to the best: within the best row's own distance "
    f"from 1, but never further than {_WIDEST_MARGIN}, and {_ENOUGH} is always close enough"
)
#: Fits to noise agree by about 0.3, since their topics are matched as well as they can be.
LEAST_AGREEMENT = 0.5

_COLUMNS = ["n_topics", "agreement", "npmi", "diversity", "masked_perplexity"]
_DIVERSE_WORDS, _COHERENT_WORDS = 25, 10
_STREAM = 3  # Keeps the halves apart from the other draws of a seed.


def choice_table(
    corpus: StoredCorpus,
    numbers: Sequence[int],
    n_seeds: int,
    options: Options,
    work: Location,
    runner: Runner,
    progress: Progress,
) -> pd.DataFrame:
    """The `numbers` rise, and `options` have the largest."""
    require_shared(corpus.version.root, runner)
    check_enough_documents(options.n_topics, corpus.n_documents)
    chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)
    formula = formula_for(options)
    needs = fit_needs(Extent.of(corpus, chosen), options, formula)
    runner = runner.making_room(needs._replace(alone=needs.alone * n_seeds // 2))  # A half each.
    progress.phase("reading counts")
    copy, moments = write_working_copy(corpus, chosen, work / "tiles", runner)
    counts = Problem.of(replace(options, n_topics=1), copy, moments, skips_empty=True)
    single = PoissonProblem.with_formula(counts, formula, moments)
    read, keep = partial(one_topic, copy), partial(store_sample, single)
    holdout = draw_holdout(single, runner, progress, work / "path", read, keep)
    if not holdout or holdout.training.problem.n_documents < 2 * numbers[-1]:
        raise InputError(
            f"{single.n_documents:,} non-empty documents are too few to try {numbers[-1]} topics: "
            "a tenth of those with two words are held out, and each fit gets half of the rest"
        )
    rows = _score_numbers(holdout, single, moments, numbers, n_seeds)
    table = pd.DataFrame(list(rows), columns=_COLUMNS)
    table["recommended"] = table.n_topics == recommend(table)
    is_stable = table.agreement.max() >= LEAST_AGREEMENT
    table.attrs["rule"] = _RULE if is_stable else "the fewest topics, since no number was stable"
    return table


def recommend(table: pd.DataFrame) -> int:
    """A single topic has no agreement."""
    if not (best := table.agreement.max()) >= LEAST_AGREEMENT:
        return int(table.n_topics.min())
    least = min(best - min(1 - best, _WIDEST_MARGIN), _ENOUGH)
    return int(table.n_topics[table.agreement >= least].max())


def agreement(weights: Sequence[Array]) -> float:
    """The mean correlation of matched topics' weights on the same documents, over pairs of fits.

    A topic whose weight never varies correlates with nothing.
    """
    means = []
    for first, second in itertools.combinations(map(_standardised, weights), 2):
        correlations = np.einsum("ia,ib->ab", first, second)
        means.append(correlations[linear_sum_assignment(correlations, maximize=True)].mean())
    return float(np.mean(means))


def _standardised(weights: Array) -> Array:
    centered = weights - weights.mean(axis=0)
    return centered / np.where(np.ptp(weights, axis=0), np.linalg.norm(centered, axis=0), np.inf)


def diversity(share: Array) -> float:
    """The part of the topics' most relevant words that are distinct."""
    _, words = leading_words(share, _DIVERSE_WORDS)
    return np.unique(words).size / words.size


def one_topic(copy: WorkingCopy, tile: int) -> Array:
    return np.ones((copy.tile_sizes[tile], 1))


def _score_numbers(
    holdout: Holdout, single: PoissonProblem, moments: Moments, numbers: Sequence[int], n_seeds: int
) -> Iterator[tuple[float, ...]]:
    """The rows of the table. `single` is the problem of one topic on the whole corpus."""
    sample, progress, first_seed = holdout.training.problem, holdout.progress, single.options.seed
    penalty = single.regularizer.penalty
    if single.options.penalty == "auto":
        penalty = choose_penalty(holdout, single).penalty
    penalty /= holdout.fraction**SIZE_POWER  # On the sample's scale.

    progress.phase("finding topics")
    progress.say(f"Trying {len(numbers)} numbers of topics with {n_seeds} seeds each")
    counts = task(join_documents, Sweep.of(sample.copy.counts, sample.copy.tiles).gathered())
    halves = tasks_over(draw_half, range(first_seed, first_seed + n_seeds), counts, numbers[-1])
    scoring = [task(score_topics, counts, *tasks_over(half_topics, halves, n)) for n in numbers]
    results = holdout.runner.compute(scoring)

    progress.phase("fitting graphs")
    for number, (agreed, npmi, distinct, topics) in zip(numbers, results, strict=True):
        problem = _with_topics(sample, number, moments).at_penalty(penalty)
        log_loss = trial_of_topics(holdout, problem, topics).log_loss.mean()
        yield number, agreed, npmi, distinct, perplexity(log_loss)
        shown = f"agreement {agreed:.3f}, " if number > 1 else ""
        progress.say(f"n_topics={number}: {shown}NPMI {npmi:.3f}")
        progress.count()


class _Half(NamedTuple):
    counts: sp.csr_array
    space: consensus.Space
    seed: int


def draw_half(seed: int, sample: sp.csr_array, most_topics: int) -> _Half:
    """On the same documents, the seeds would agree too well to tell one number from another."""
    order = np.random.default_rng([seed, 0, _STREAM]).permutation(sample.shape[0])
    counts = sample[np.sort(order[: order.size // 2])]
    return _Half(counts, consensus.embed(counts, most_topics, seed, (), EFFORT), seed)


def half_topics(half: _Half, n_topics: int) -> Array:
    return consensus.topics_in_memory(half.counts, half.space, n_topics, half.seed, EFFORT)


def score_topics(sample: sp.csr_array, *fits: Array) -> tuple[float, float, float, Array]:
    """Agreement, NPMI and diversity on the whole sample; and the first seed's topics."""
    weights = [few_prior_weights(plain_tile(sample), topics) for topics in fits]
    tokens = [(sample.T @ by_document).T for by_document in weights]
    shares = [by_word / np.maximum(by_word.sum(axis=1, keepdims=True), 1) for by_word in tokens]
    present = (sample > 0).astype(np.int64).tocsc()
    npmi = np.mean([_npmi(present, share) for share in shares])
    agreed = agreement(weights) if len(fits[0]) > 1 else np.nan
    return agreed, float(npmi), float(np.mean(list(map(diversity, shares)))), fits[0]


def _npmi(present: sp.csc_array, share: Array) -> float:
    topics, words = leading_words(share, _COHERENT_WORDS)
    by_topic = (present[:, words[topics == topic]] for topic in range(len(share)))
    meetings = ((columns.T @ columns).toarray() for columns in by_topic)
    return float(np.mean([pair_means(counts, present.shape[0])[0] for counts in meetings]))


def _with_topics(sample: PoissonProblem, n_topics: int, moments: Moments) -> PoissonProblem:
    formula = sample.formula
    whole = formula.regularizer(moments, formula.layers(n_topics), sample.mean_length)
    return replace(
        sample,
        options=replace(sample.options, n_topics=n_topics),
        regularizer=replace(whole, n_documents=sample.n_documents),
    )
