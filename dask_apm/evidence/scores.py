"""From the sums of the residuals to a topic's z-scores, strengths and edges of chance.

docs/evidence.md gives the formulas, and the reason for each part.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import betainc, ndtr, ndtri, pdtrc

from dask_apm.evidence.residuals import Residuals
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z
from dask_apm.topics.store import CHANCE_LEVELS

# The topics predict a pair's meetings only roughly. This is the shape of a gamma distribution for
# the factor by which they are off, whose standard deviation is then 5%.
_MISFIT_SHAPE = 400.0
# A pair must pass at half the p-value of the leading pairs if its better word has the first of
# these ranks in the topic, or if its lesser word has the second.
_HALF_RANKS = 15, 80
_OWN_PART = 1 / 3  # of a pair's meetings, which make it a topic's own
# An edge with evidence gains up to so many times its effect. A word of this rank halves the gain.
_BOOST, _HALF_BOOST_RANK = 30.0, 25
_LEAST_STRENGTH = 1e-12
_SAMPLED_RANKS, _SAMPLED_COUNTS = 80, 24
_TINY = 1e-300


class Topic(NamedTuple):
    number: int
    ranks: Array  # by word, from 0 for the most relevant
    residuals: Residuals

    @property
    def own_part(self) -> float:
        """Where documents blend many topics, none has a third even of its own words' meetings."""
        census, number = self.residuals.census, self.number
        return float(min(_OWN_PART, census.squares[number] / (census.sizes[number] or 1)) or 1)

    def expected_part(self, words: Array, neighbors: Array) -> Array:
        """The topic's part of the meetings that the topics predict."""
        rates, own, total = self.residuals.rates.T, np.zeros(words.size), np.full(words.size, _TINY)
        for number, room in enumerate(self.residuals.census.gram.sum(axis=1)):
            total += (meetings := room * rates[number][words] * rates[number][neighbors])
            own = meetings if number == self.number else own
        return own / total

    def handicap(self, words: Array, neighbors: Array) -> Array:
        """What a z-score is divided by, since there are many more pairs of lesser words."""
        better, lesser = np.sort([self.ranks[words], self.ranks[neighbors]], axis=0)
        crowd = 1 + (better / _HALF_RANKS[0]) ** 2 + (lesser / _HALF_RANKS[1]) ** 3
        return -ndtri(ndtr(-MIN_Z) / crowd) / MIN_Z


class Scores(NamedTuple):
    z_score: Array  # whether or not the pair is the topic's own
    is_own: Array
    effect: Array  # the residuals' correlation in the edge's direction, times the topic's part


def score_pairs(topic: Topic, pairs: sp.coo_array, support: Array) -> Scores:
    """`pairs` have the edges' signs."""
    (s, t), found, is_positive = pairs.coords, topic.residuals, pairs.data > 0
    sums, of_s, of_t = (
        PairSums(*(own[places] for own in found.sums))
        for places in (found.places(s, t), found.places(s, s), found.places(t, t))
    )
    capped = np.where(sums.total > 0, np.maximum(sums.total - sums.excess, 0), sums.total)
    more = _deviate(sums.variance + capped, sums.variance).clip(0)

    # The weights were fitted to these very words, which makes a topic's words seem to take each
    # other's place. So words that avoid each other must also meet less than any two words would.
    census = found.census
    crowding = min(1 / (census.n_documents or 1), census.n_pairs / (census.holders.sum() ** 2 or 1))
    unrelated = of_s.meetings * of_t.meetings * crowding
    # A word that stays within a few clusters has had only so many chances to meet the other.
    spread = np.minimum(*(own.n_clusters / np.maximum(own.meetings, 1) for own in (of_s, of_t)))
    fewer = np.maximum(
        _deviate(spread * (sums.variance + sums.total), spread * sums.variance),
        _deviate(spread * sums.meetings, spread * unrelated),
    ).clip(None, 0)
    z_score = np.where(sums.total > 0, more, fewer) / topic.handicap(s, t)

    part = support / np.maximum(found.holders[found.places(s, t)], 1)
    part[~is_positive] = topic.expected_part(s[~is_positive], t[~is_positive])
    correlation = np.sign(pairs.data) * capped / np.sqrt(of_s.total * of_t.total + _TINY)
    is_own = part >= topic.own_part * (1 - 1e-9)
    return Scores(np.minimum(z_score, sums.n_clusters), is_own, correlation.clip(0) * part)


def strength(topic: Topic, pairs: sp.coo_array, effect: Array, has_evidence: Array) -> Array:
    """Even an edge without any effect keeps its sign."""
    ranks = topic.ranks[np.array(pairs.coords)]
    aboutness = 1 / np.prod(1 + ranks / _HALF_BOOST_RANK, axis=0)
    value = effect * (1 + _BOOST * has_evidence * aboutness) / (1 + _BOOST)
    return np.copysign(np.maximum(value, _LEAST_STRENGTH), pairs.data)


def chance_edges(topic: Topic) -> list[float]:
    """How many of all pairs of words would reach each of the `CHANCE_LEVELS`, were none linked.

    Words at a few ranks stand for all, and their meetings are Poisson.
    """
    rates, gram = topic.residuals.rates, topic.residuals.census.gram
    starts = np.unique(np.geomspace(1, len(rates) + 1, _SAMPLED_RANKS).round().astype(int)) - 1
    words, sizes = np.argsort(topic.ranks)[(starts[:-1] + starts[1:]) // 2], np.diff(starts)
    one, other = np.triu_indices(words.size)
    n_pairs = sizes[one] * np.where(one == other, (sizes[one] - 1) / 2, sizes[other])
    s, t = words[one], words[other]
    # By Markov's inequality, the topic has its own part of the meetings at most so often.
    n_pairs *= np.minimum(topic.expected_part(s, t) / topic.own_part, 1)
    by_topic = np.einsum("sa,ab->sb", rates[words], gram)
    mean = np.einsum("sb,tb->st", by_topic, rates[words])[one, other, None]
    counts = np.ceil(mean) + np.round(np.maximum(np.sqrt(mean) / 4, 1) * np.arange(_SAMPLED_COUNTS))
    z_scores = np.minimum(_deviate(counts, mean) / topic.handicap(s, t)[:, None], counts)
    tails = pdtrc(np.maximum(counts - 1, 0), mean)
    expected = ((n_pairs * (tails * (z_scores >= z)).max(axis=1)).sum() for z in CHANCE_LEVELS)
    return [float(f"{own:.3g}") for own in expected]


def _deviate(count: Array, mean: Array) -> Array:
    """The normal quantile of a count's place in a negative binomial distribution."""
    count, mean = np.maximum(count, 0) + 0.5, np.maximum(mean, _TINY)
    shapes = np.broadcast_arrays(count, _MISFIT_SHAPE)
    is_high, odds = count > mean, mean / _MISFIT_SHAPE
    # Each side is taken from its own tail, where it has all its digits.
    first, second = np.where(is_high, shapes, shapes[::-1])
    tail = betainc(first, second, np.where(is_high, odds, 1) / (1 + odds))
    return np.where(is_high, -1, 1) * ndtri(np.clip(tail, _TINY, 1 - 1e-16))
