"""Choosing the number of topics: from a corpus to a table with one recommended row.

Each seed splits the sample that a penalty is chosen on, and finds topics in both halves. The rule
needs no more than that. To keep the cost of the graphs low, all numbers of topics share one
penalty, and only a sample of the words get theirs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.working import Moments, WorkingCopy, choose_words, write_working_copy
from dask_apm.engine import Delayed, Runner, Sweep, task, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import InputError
from dask_apm.evaluate.coherence import pair_means
from dask_apm.evaluate.prediction import perplexity
from dask_apm.fitting.common.holdout import SIZE_POWER, Holdout, draw_holdout
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.jobs.needs import Extent, fit_needs
from dask_apm.fitting.jobs.stability import Half, correlations, draw_half, half_topics, weigh
from dask_apm.fitting.poisson.path import choose_penalty, store_sample, trial_of_topics
from dask_apm.fitting.poisson.problem import PoissonProblem
from dask_apm.formulas.lookup import formula_for
from dask_apm.formulas.pieces.problem import Problem, check_enough_documents, join_documents
from dask_apm.kernels.records import Array
from dask_apm.options import COMES_BACK, Options
from dask_apm.storage.location import Location
from dask_apm.topics.changes import profiles, similarities
from dask_apm.topics.tables import leading_words

# Long texts that are shuffled agree by less than 0.1. Short ones agree well, on topics that are one
# common word each, but their cohesion is about 0.
_LEAST_AGREEMENT, _LEAST_COHESION = 0.5, 0.1
# Too few topics merge subjects, and too many split them, in ways that differ from fit to fit.
_MOSTLY, _MOST_SIMILAR = 0.8, 0.8
UNSTABLE = "the fewest topics, since no number was stable"

_COLUMNS = ["agreement", "stable", "similarity", "cohesion", "npmi", "diversity"]
_DIVERSE_WORDS, _COHERENT_WORDS = 25, 10


def choice_table(
    corpus: StoredCorpus,
    numbers: Sequence[int],
    n_seeds: int,
    options: Options,
    work: Location,
    runner: Runner,
    progress: Progress,
    *,
    with_graphs: bool,
) -> pd.DataFrame:
    """The `numbers` rise, and `options` have the largest."""
    require_shared(corpus.version.root, runner)
    check_enough_documents(options.n_topics, corpus.n_documents)
    chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)
    formula = formula_for(options)
    needs = fit_needs(Extent.of(corpus, chosen), options, formula)
    runner = runner.making_room(needs._replace(alone=needs.alone * n_seeds))  # Two halves each.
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
    progress.phase("finding topics")
    progress.say(f"Trying {len(numbers)} numbers of topics on {2 * n_seeds} halves")
    tasks = _scoring_tasks(holdout.training.problem.copy, numbers, n_seeds, options.seed)
    scores, topics = zip(*runner.compute(tasks), strict=True)
    table = pd.DataFrame(scores, pd.Index(numbers, name="n_topics"), _COLUMNS).reset_index()
    if with_graphs:
        table["masked_perplexity"] = list(_perplexities(holdout, single, moments, topics))
    best, table.attrs["rule"] = recommend(table)
    table["recommended"] = table.n_topics == best
    return table


def recommend(table: pd.DataFrame) -> tuple[int, str]:
    """With the rule that decided. A single topic has no scores of stability."""
    are_found = (table.agreement >= _LEAST_AGREEMENT) & (table.cohesion >= _LEAST_COHESION)
    rows = table[are_found & (table.similarity <= _MOST_SIMILAR)]
    if rows.empty:
        return int(table.n_topics.min()), UNSTABLE
    least = min(rows.stable.max(), _MOSTLY)
    rule = "the most topics that come back in other documents, where four in five do"
    if least < _MOSTLY:
        rule = "the number whose topics come back most often, though fewer than four in five do"
    # One topic too many cuts a subject in two at random, and most of the others still come back.
    n_stable = np.floor((rows.n_topics * rows.stable).round(6))[rows.stable >= least]
    return int(rows.n_topics[n_stable.idxmax()]), f"{rule}, with no two much alike"


def matched(first: Array, second: Array) -> Array:
    """The correlations of two fits' weights on the same documents, with the topics paired off."""
    found = correlations(first, second)
    return found[linear_sum_assignment(found, maximize=True)]


def cohesion(counts: sp.csr_array, topics: Array) -> float:
    """How well the weights that half of a document's words give agree with the other half's."""
    is_first = np.random.default_rng(0).random(counts.nnz) < 0.5
    parts = [counts.copy(), counts.copy()]
    for part, is_kept in zip(parts, (is_first, ~is_first), strict=True):
        part.data *= is_kept
        part.eliminate_zeros()
    rows = np.flatnonzero(np.diff(parts[0].indptr) * np.diff(parts[1].indptr))
    if not rows.size:
        return 0.0
    return float(correlations(*(weigh(part[rows], topics) for part in parts)).diagonal().mean())


def diversity(share: Array) -> float:
    """The part of the topics' most relevant words that are distinct."""
    _, words = leading_words(share, _DIVERSE_WORDS)
    return np.unique(words).size / words.size


def one_topic(copy: WorkingCopy, tile: int) -> Array:
    return np.ones((copy.tile_sizes[tile], 1))


def _scoring_tasks(
    sample: WorkingCopy, numbers: Sequence[int], n_seeds: int, seed: int
) -> list[Delayed]:
    counts = task(join_documents, Sweep.of(sample.counts, sample.tiles).gathered())
    halves = tasks_over(draw_half, range(2 * seed, 2 * (seed + n_seeds)), counts, numbers[-1])
    fits = (tasks_over(half_topics, halves, number) for number in numbers)
    return [task(score_topics, counts, halves[1], *by_half) for by_half in fits]


def score_topics(sample: sp.csr_array, other: Half, *fits: Array) -> tuple[list[float], Array]:
    """A row of the table, and the topics of the first half. They have not seen the `other`."""
    weights = [weigh(sample, topics) for topics in fits]
    tokens = [(sample.T @ by_document).T for by_document in weights]
    shares = [by_word / np.maximum(by_word.sum(axis=1, keepdims=True), 1) for by_word in tokens]
    present, of_pairs = (sample > 0).astype(np.int64).tocsc(), [np.nan] * 4
    if len(fits[0]) > 1:
        pairs = np.concatenate(list(map(matched, weights[::2], weights[1::2])))
        nearest = [np.triu(similarities(rows, rows), 1).max() for rows in map(profiles, shares)]
        stable, held = float(np.mean(pairs >= COMES_BACK)), cohesion(other.counts, fits[0])
        of_pairs = [pairs.mean(), stable, float(np.mean(nearest)), held]
    of_words = np.mean([(_npmi(present, share), diversity(share)) for share in shares], axis=0)
    return [*of_pairs, *of_words], fits[0]


def _perplexities(
    holdout: Holdout, single: PoissonProblem, moments: Moments, fits: Sequence[Array]
) -> Iterator[float]:
    """Of each of the `fits` with its graphs. `single` is one topic on the whole corpus."""
    penalty = single.regularizer.penalty
    if single.options.penalty == "auto":
        penalty = choose_penalty(holdout, single).penalty
    penalty /= holdout.fraction**SIZE_POWER  # On the sample's scale.
    holdout.progress.phase("fitting graphs")
    for topics in fits:
        problem = _with_topics(holdout.training.problem, len(topics), moments).at_penalty(penalty)
        found = perplexity(trial_of_topics(holdout, problem, topics).log_loss.mean())
        holdout.progress.say(f"n_topics={len(topics)}: masked perplexity {found:,.1f}")
        holdout.progress.count()
        yield found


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
