"""The evidence for each edge of a topic: its support, its z-score and its strength.

The fit says which pairs are linked directly. The test asks only whether a pair meets more often,
or less, than the topics predict. It takes all documents at once, since most edges are shared.
docs/evidence.md gives the formulas, and the reason for each part.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import betainc, ndtr, ndtri, pdtrc

from dask_apm.corpus_store.clusters import Clustering, find_clustering, read_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, once, row_ranges, task, tasks_over
from dask_apm.engine.sweeps import MOST_RUNS, even_runs, flatten
from dask_apm.evidence import residuals
from dask_apm.evidence.residuals import Baseline, Margins, Residuals
from dask_apm.evidence.weighed import Pieces, Weighed, joined, weighed_copy
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import row_products
from dask_apm.options import MIN_Z
from dask_apm.storage.location import Location
from dask_apm.text.cleaning.kin import phrases_with_parts, share_a_stem
from dask_apm.text.cleaning.settings import stored_cleaning
from dask_apm.topics import store
from dask_apm.topics.store import CHANCE_LEVELS, EdgeEvidence, StoredModel
from dask_apm.topics.tables import is_supported, word_ranks

# The topics predict a pair's meetings only roughly. This is the shape of a gamma distribution for
# the factor by which they are off, whose standard deviation is then 5%.
_MISFIT_SHAPE = 400.0
# A pair must pass at half the p-value of the leading pairs if its better word has the first of
# these ranks in the topic, or if its lesser word has the second.
_HALF_RANKS = 15, 80
# The second test, in the topic's own documents, must pass at this part of the first one's p-value.
_SECOND_TEST = 0.01
_LEAST_PART = 1 / 3  # of a pair's meetings, with which it belongs to a topic
_SHORTFALL = 2  # standard deviations
# An edge with evidence gains up to so many times its effect. A word of this rank halves the gain.
_BOOST, _HALF_BOOST_RANK = 30.0, 25
_FITTED_PART = 0.25  # what the fitted edge counts for in the effect, beside the residuals
_FEW = 10  # The effect of a pair that meets so often is halved.
_LEAST_STRENGTH = 1e-12
_SAMPLED_RANKS, _SAMPLED_COUNTS = 80, 24
_NEGLIGIBLE_EDGES = 1e-13
_TINY = 1e-300
_SIGNED = "signatures"  # a folder of temporary files

# In a corpus with fewer clusters, the large ones are cut into stretches that count as clusters, so
# that one or a few long texts still have graphs.
_LEAST_CLUSTERS = 20
#: So many topics share a reading of the documents, and hold their sums at the same time.
TOPICS_AT_ONCE = 8
_PAIRS_AT_ONCE = 10**6  # Fewer topics do, if they would have more pairs together.

#: Gives each edge once, with its sign, for each of some topics of a model.
_Pairs: TypeAlias = Callable[[StoredModel, Sequence[int]], list[sp.coo_array]]


class Overall(NamedTuple):
    """What all the documents say of each pair that is an edge in any topic."""

    keys: Array  # the pairs' flat indices, which rise
    sums: PairSums
    support: Array
    total: Array  # with the clusters capped
    deviate: Array  # the z-score before its divisor
    spread: Array  # what the total would be for a correlation of 1
    predicted: Array  # the meetings that the topics predict, up to a factor
    is_alike: Array  # whether the pair says one thing twice


class TopicSums(NamedTuple):
    number: int
    ranks: Array  # by word, from 0 for the most relevant
    baseline: Baseline
    overall: Overall
    edges: Residuals  # of its signed edges, in the documents whose main topic it is

    @property
    def least_part(self) -> float:
        """Of a pair's meetings, which the topic must have for the pair to belong to it.

        Where documents blend many topics, none has a third even of its leading words' meetings.
        """
        margins, number = self.baseline.margins, self.number
        return float(min(_LEAST_PART, margins.squares[number] / (margins.sizes[number] or 1)) or 1)

    def predicted(self, words: Array, neighbors: Array) -> Array:
        """Its part of `Overall.predicted`."""
        return _predicted(self.baseline, self.number, words, neighbors)

    @property
    def size(self) -> float:
        """The distinct words of a document, averaged as their pairs are."""
        margins = self.baseline.margins
        return float(np.sqrt(margins.n_pairs / (margins.n_documents or 1)))

    def divisor(self, words: Array, neighbors: Array, part: float = 1) -> Array:
        """What a z-score is divided by, since there are many more pairs of lesser words."""
        ranks = self.ranks[words], self.ranks[neighbors]
        better, lesser = np.minimum(*ranks) / _HALF_RANKS[0], np.maximum(*ranks) / _HALF_RANKS[1]
        crowd = 1 + better**2 + lesser**3
        return -ndtri(part * ndtr(-MIN_Z) / crowd) / MIN_Z


class Scored(NamedTuple):
    """A topic's edges on some documents."""

    evidence: EdgeEvidence
    chance_edges: list[float]


def score_edges(
    model: StoredModel,
    topics: Sequence[int],
    corpus: StoredCorpus,
    cluster: object,
    runner: Runner,
    work_dir: Location | None,
) -> list[Scored]:
    """The evidence for the stored edges of these `topics`, on any documents."""
    clustering = find_clustering(cluster, corpus.cluster_column, corpus.metadata)
    with _copied(model, corpus, clustering, runner, work_dir) as documents:
        return _by_topic(score_topic, model, topics, stored_pairs, documents, runner)


def store_evidence(
    model: StoredModel, copy: WorkingCopy, corpus: StoredCorpus, runner: Runner, work_dir: Location
) -> list[dict[str, Any]]:
    """Write the evidence and the strengths at the end of a fit. Returns its topics' facts."""
    topics, nothing = model.manifest["topics"], sp.coo_array((copy.n_words, copy.n_words))
    if not any(facts["n_edges"] for facts in topics):
        scored = Scored(EdgeEvidence(*np.empty((2, 0))), [0.0] * len(CHANCE_LEVELS))
        found = runner.compute(tasks_over(save_topic, model.topics, model, nothing, scored))
    else:
        tiles = row_ranges(len(copy.tiles), 1)
        fitted = Pieces(
            partial(read_fitted, model, copy), tiles, corpus.n_documents, work_dir / _SIGNED
        )
        # A cluster may lie in many of the fit's tiles, so with clusters the corpus is copied.
        clustering = find_clustering(None, corpus.cluster_column, corpus.metadata)
        copied = clustering and _copied(model, corpus, clustering, runner, work_dir)
        with copied or contextlib.nullcontext(fitted) as documents:
            found = _by_topic(rank_topic, model, model.topics, fitted_pairs, documents, runner)
    return [facts | more for facts, more in zip(topics, found, strict=True)]


def read_fitted(model: StoredModel, copy: WorkingCopy, tile: int) -> Weighed:
    return Weighed(copy.counts(tile), model.by_document("weights", tile))


def stored_pairs(model: StoredModel, topics: Sequence[int]) -> list[sp.coo_array]:
    return [model.pairs(topic) for topic in topics]


def fitted_pairs(model: StoredModel, topics: Sequence[int]) -> list[sp.coo_array]:
    """In the order in which they will be stored."""
    shared = store.upper_edges(model.shared())
    return [(shared + _own_edges(model, topic)).sorted_indices().tocoo() for topic in topics]


def _own_edges(model: StoredModel, topic: int) -> sp.csr_array:
    """Each once. A fixed-length topic shares none."""
    own = model.matrix("edges", topic) if model.is_fixed_length else model.added(topic)
    return store.upper_edges(own)


@contextlib.contextmanager
def _copied(
    model: StoredModel,
    corpus: StoredCorpus,
    clustering: Clustering | None,
    runner: Runner,
    work_dir: Location | None,
) -> Iterator[Pieces]:
    clusters = read_clusters(corpus, clustering, runner) if clustering else None
    if clusters is not None and np.unique(clusters).size < _LEAST_CLUSTERS:
        places = pd.Series(clusters).groupby(clusters).cumcount().to_numpy()
        stretches = places // -(-clusters.size // _LEAST_CLUSTERS)
        clusters = pd.factorize(clusters * _LEAST_CLUSTERS + stretches)[0]
    with weighed_copy(model, corpus, clusters, runner, work_dir) as (copy, runs):
        yield Pieces(copy.weighed, runs, corpus.n_documents, copy.location / _SIGNED)


def _by_topic(
    finish: Callable[[StoredModel, TopicSums], Any],
    model: StoredModel,
    topics: Sequence[int],
    pairs: _Pairs,
    documents: Pieces,
    runner: Runner,
) -> list[Any]:
    """What `finish` makes of each topic's sums."""
    (read, runs, *_), held, tasks = documents, once(model), []
    share, reader = task(StoredModel.by_word, held, "share"), once(read)
    few = joined(runs, even_runs(len(runs), MOST_RUNS))
    baseline = residuals.baseline_task(
        share, documents._replace(runs=few), reader, runner.resources()
    )
    ranks = task(word_ranks, share)
    in_all = residuals.residuals_task(baseline, task(all_pairs, held, topics), reader, few, [None])
    overall = task(judge_overall, held, baseline, in_all)
    most_pairs = max(1, *(facts["n_edges"] for facts in model.manifest["topics"]))
    at_once = min(max(_PAIRS_AT_ONCE // most_pairs, 1), TOPICS_AT_ONCE)
    groups = [topics[part.start : part.stop] for part in row_ranges(len(topics), at_once)]
    longer = joined(runs, even_runs(len(runs), -(-MOST_RUNS // len(groups))))
    for group in groups:
        edges = residuals.residuals_task(baseline, task(pairs, held, group), reader, longer, group)
        tasks.append(task(finish_topics, finish, held, group, ranks, baseline, overall, edges))
    return flatten(*runner.compute(tasks))


def finish_topics(
    finish: Callable[[StoredModel, TopicSums], Any],
    model: StoredModel,
    topics: Sequence[int],
    ranks: Array,
    baseline: Baseline,
    overall: Overall,
    edges: list[Residuals],
) -> list[Any]:
    return [
        finish(model, TopicSums(number, ranks[number], baseline, overall, sums))
        for number, sums in zip(topics, edges, strict=True)
    ]


def all_pairs(model: StoredModel, topics: Sequence[int]) -> list[sp.coo_array]:
    """The edges of all these topics together, and each word with itself."""
    union = sp.eye_array(model.manifest["n_words"], format="csr")
    for topic in topics:
        union += abs(_own_edges(model, topic))
    return [(union + abs(store.upper_edges(model.shared()))).sorted_indices().tocoo()]


def judge_overall(model: StoredModel, baseline: Baseline, found: list[Residuals]) -> Overall:
    ((pairs, sums, support),) = found
    (s, t), keys = pairs.coords, np.ravel_multi_index(pairs.coords, pairs.shape)
    of_s, of_t = (_taken(sums, np.flatnonzero(s == t)[words]) for words in (s, t))
    total, deviate = _capped(sums), np.empty(keys.size)
    more, fewer = np.flatnonzero(sums.total > 0), np.flatnonzero(sums.total <= 0)
    deviate[more] = _more_meetings(_taken(sums, more))
    apart = (_taken(part, fewer) for part in (sums, of_s, of_t))
    deviate[fewer] = _fewer_meetings(baseline.margins, *apart)
    predicted = sum((_predicted(baseline, j, s, t) for j in model.topics), np.full(s.size, _TINY))
    spread, is_alike = np.sqrt(of_s.total * of_t.total + _TINY), np.isin(keys, alike_pairs(model))
    return Overall(keys, sums, support, total, deviate, spread, predicted, is_alike)


def _taken(sums: PairSums, places: Array) -> PairSums:
    return PairSums(*(field[places] for field in sums))


def _predicted(baseline: Baseline, topic: int, words: Array, neighbors: Array) -> Array:
    rates = baseline.rates[topic]
    return baseline.margins.gram[topic].sum() * rates[words] * rates[neighbors]


def alike_pairs(model: StoredModel) -> Array:
    """That a text with "Jackie Chan" also has "Chan" tells nothing of its topic."""
    cleaning = stored_cleaning(model.manifest["corpus"])
    words = model.words.tolist() if cleaning.phrase_names or cleaning.negations else []
    pairs = np.sort(phrases_with_parts(words, cleaning), axis=1)
    return pairs[:, 0] * len(words) + pairs[:, 1]


def score_topic(model: StoredModel, topic: TopicSums) -> Scored:
    """The edges of the stored graph belong to the topic, wherever their words meet here."""
    is_known = np.zeros(topic.edges.pairs.nnz, bool)
    if model.has_evidence:
        is_known = is_supported(topic.edges.pairs.data, model.evidence(topic.number).z_score)
    z_score, _ = _score_pairs(topic, is_known)
    return Scored(EdgeEvidence(topic.edges.support, z_score), _chance_edges(topic))


def rank_topic(model: StoredModel, topic: TopicSums) -> dict[str, Any]:
    pairs = topic.edges.pairs
    z_score, effect = _score_pairs(topic, np.zeros(pairs.nnz, bool))
    evidence = EdgeEvidence(topic.edges.support, z_score)
    may_lead = is_supported(pairs.data, evidence.z_score)
    if stored_cleaning(model.manifest["corpus"]).lemmas:  # moral + morality is true, but no news.
        may_lead[may_lead] = ~share_a_stem(*(model.words[ends[may_lead]] for ends in pairs.coords))
    values = _strength(topic, effect, may_lead)
    ranked = sp.coo_array((values, pairs.coords), pairs.shape)
    return save_topic(topic.number, model, ranked, Scored(evidence, _chance_edges(topic)))


def save_topic(
    topic: int, model: StoredModel, strengths: sp.coo_array, scored: Scored
) -> dict[str, Any]:
    """Returns the facts that the topic gains."""
    store.write_strength(model.data, topic, strengths.tocsr(), scored.evidence)
    n_supported = int(is_supported(strengths.data, scored.evidence.z_score).sum())
    return {store.N_SUPPORTED: n_supported, store.CHANCE_EDGES: scored.chance_edges}


def _score_pairs(topic: TopicSums, is_known: Array) -> tuple[Array, Array]:
    """The z-scores, which are 0 unless a pair belongs to the topic or `is_known` to, and effects.

    An effect is mainly the topic's part of the residuals' correlation, in the edge's direction.
    """
    (pairs, within, support), overall = topic.edges, topic.overall
    (s, t), is_positive = pairs.coords, pairs.data > 0
    at = np.searchsorted(overall.keys, np.ravel_multi_index((s, t), pairs.shape))
    sums, is_alike = _taken(overall.sums, at), overall.is_alike[at]
    part = support / np.maximum(overall.support[at], 1)
    part = np.where(is_positive, part, topic.predicted(s, t) / overall.predicted[at])
    belongs = (part >= topic.least_part * (1 - 1e-9)) & ~(is_positive & _falls_short(within, sums))

    # Words that occur everywhere may be linked in one topic alone, which the others would drown.
    met, within_z = np.flatnonzero(is_positive & (within.n_clusters >= MIN_Z)), np.zeros(s.size)
    within_z[met] = _more_meetings(_taken(within, met)) / topic.divisor(
        s[met], t[met], _SECOND_TEST
    )
    is_within = within_z >= MIN_Z
    kept, z_score = np.flatnonzero((belongs | is_within) & ~is_alike | is_known), np.zeros(s.size)
    z_score[kept] = overall.deviate[at[kept]] / topic.divisor(s[kept], t[kept])
    z_score = np.minimum(z_score, sums.n_clusters)
    raised = kept[is_within[kept]]
    z_score[raised] = np.maximum(z_score, np.minimum(within_z, within.n_clusters))[raised]

    total = part * overall.total[at]
    correlation = np.where(is_positive, (total + _capped(within)) / 2, -total) / overall.spread[at]
    # For rare words, a weight times the root of their chances is about a correlation too.
    chances = -np.expm1(-topic.size * topic.baseline.rates[topic.number].astype(float))
    fitted = abs(pairs.data) * np.sqrt(chances[s] * chances[t])
    n_meetings = np.where(is_positive, sums.n_clusters, sums.variance)
    effect = (correlation.clip(0) + _FITTED_PART * fitted) * n_meetings / (n_meetings + _FEW)
    return z_score, effect * ~is_alike


def _capped(sums: PairSums) -> Array:
    """The total, to which no cluster adds much more than one meeting."""
    return np.where(sums.total > 0, np.maximum(sums.total - sums.excess, 0), sums.total)


def _more_meetings(sums: PairSums) -> Array:
    """The z-score of words that attract each other, which is never below 0."""
    return _deviate(sums.variance + _capped(sums), sums.variance).clip(0)


def _fewer_meetings(margins: Margins, sums: PairSums, of_s: PairSums, of_t: PairSums) -> Array:
    """The z-score of words that avoid each other, which is never above 0.

    The weights were fitted to these very words, which makes a topic's words seem to take each
    other's place. So the two must also meet less than any two words would.
    """
    crowding = margins.n_pairs / (margins.holders.sum() ** 2 or 1)
    unrelated = of_s.meetings * of_t.meetings * min(crowding, 1 / (margins.n_documents or 1))
    # A word that stays within a few clusters has had only so many chances to meet the other.
    spread = np.minimum(*(word.n_clusters / np.maximum(word.meetings, 1) for word in (of_s, of_t)))
    # Below the mean, a normal tail is longer than a count's.
    variance = sums.variance * (1 + sums.variance / _MISFIT_SHAPE) + _TINY
    by_topics = sums.total * np.sqrt(spread / variance)
    return np.maximum(by_topics, _deviate(spread * sums.meetings, spread * unrelated)).clip(None, 0)


def _falls_short(within: PairSums, sums: PairSums) -> Array:
    """Whether a topic's documents have clearly less than their part of the total."""
    part = (within.variance / (sums.variance + _TINY)).clip(0, 1)
    variance = part * (1 - part) * (sums.variance + sums.total.clip(0))
    return within.total - part * sums.total < -_SHORTFALL * np.sqrt(variance + 1)


def _strength(topic: TopicSums, effect: Array, may_lead: Array) -> Array:
    """Even an edge without any effect keeps its sign."""
    ranks = topic.ranks[np.array(topic.edges.pairs.coords)]
    aboutness = 1 / np.prod(1 + ranks / _HALF_BOOST_RANK, axis=0)
    value = effect * (1 + _BOOST * may_lead * aboutness) / (1 + _BOOST)
    return np.copysign(np.maximum(value, _LEAST_STRENGTH), topic.edges.pairs.data)


def _chance_edges(topic: TopicSums) -> list[float]:
    """How many of all pairs of words would reach each of the `CHANCE_LEVELS`, were none linked.

    Words at a few ranks stand for all, and their meetings are Poisson.
    """
    rates, gram = topic.baseline.rates, topic.baseline.margins.gram
    starts = np.unique(np.geomspace(1, rates.shape[1] + 1, _SAMPLED_RANKS).round().astype(int)) - 1
    words, sizes = np.argsort(topic.ranks)[(starts[:-1] + starts[1:]) // 2], np.diff(starts)
    one, other = np.triu_indices(words.size)
    n_pairs = sizes[one] * np.where(one == other, (sizes[one] - 1) / 2, sizes[other])
    s, t, sampled = words[one], words[other], rates[:, words].T.astype(float)
    predicted = row_products(sampled * gram.sum(axis=1), sampled)[one, other] + _TINY
    # By Markov's inequality, the topic has that part of the meetings at most so often.
    n_pairs *= np.minimum(topic.predicted(s, t) / predicted / topic.least_part, 1)
    absences = np.exp(-topic.size * sampled)
    variances = absences * (1 - absences) / (topic.size or 1)
    means = row_products(row_products(variances, gram), variances)[one, other]

    # The counts rise until a pair has reached each level, or is too unlikely to reach another.
    divisors, levels = topic.divisor(s, t), np.array(CHANCE_LEVELS)
    tails, rising = np.zeros((s.size, levels.size)), np.arange(s.size)
    for step in range(_SAMPLED_COUNTS):
        mean = means[rising]
        counts = np.ceil(mean) + np.round(np.maximum(np.sqrt(mean) / 4, 1) * step)
        z_scores = np.minimum(_deviate(counts, mean) / divisors[rising], counts)
        tail = pdtrc(np.maximum(counts - 1, 0), mean)
        tails[rising] = np.maximum(tails[rising], tail[:, None] * (z_scores[:, None] >= levels))
        rising = rising[(z_scores < levels[-1]) & (n_pairs[rising] * tail > _NEGLIGIBLE_EDGES)]
    return [float(f"{n_edges:.3g}") for n_edges in (n_pairs[:, None] * tails).sum(axis=0)]


def _deviate(count: Array, mean: Array) -> Array:
    """The normal quantile of a count's place in a negative binomial distribution."""
    count, mean = np.maximum(count, 0) + 0.5, np.maximum(mean, _TINY)
    shapes = np.broadcast_arrays(count, _MISFIT_SHAPE)
    is_high, odds = count > mean, mean / _MISFIT_SHAPE
    # Each side is taken from its own tail, where it has all its digits.
    first, second = np.where(is_high, shapes, shapes[::-1])
    tail = betainc(first, second, np.where(is_high, odds, 1) / (1 + odds))
    return np.where(is_high, -1, 1) * ndtri(np.clip(tail, _TINY, 1 - 1e-16))
