"""Two models side by side: the words that either has, and which topic goes with which."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import relevance

# On real text, a topic's similarity to its re-fit is above 0.9, and to other subjects 0.1 to 0.3.
# So a match that gains this much is no accident, and a mean below the second means other subjects.
_PLAIN_GAIN, _UNRELATED = 0.2, 0.3


@dataclass(frozen=True)
class Overlap:
    old: StoredModel
    new: StoredModel

    @cached_property
    def words(self) -> Array:
        """Those of the new model, and then those that left."""
        return pd.unique(np.concatenate([self.new.words, self.old.words]).astype(object))

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """Of the old model's words and of the new one's, among the `words`."""
        find = pd.Index(self.words, object).get_indexer
        return find(pd.Index(self.old.words, object)), np.arange(self.new.words.size)

    @cached_property
    def common(self) -> Array:
        """The places of the words that both have."""
        return np.intersect1d(*self.places)

    @cached_property
    def shares(self) -> tuple[Array, Array]:
        """By topic and word, with 0 for a word that the model lacks."""
        old, new = (np.zeros((len(own.topics), self.words.size)) for own in (self.old, self.new))
        old[:, self.places[0]] = self.old.by_word("share")
        new[:, self.places[1]] = self.new.by_word("share")
        return old, new

    @cached_property
    def prevalences(self) -> tuple[Array, Array]:
        old, new = (
            np.array([topic["prevalence"] for topic in model.manifest["topics"]])
            for model in (self.old, self.new)
        )
        return old, new

    @cached_property
    def corpus_shares(self) -> tuple[Array, Array]:
        """Each word's share of all the model's tokens."""
        return self.prevalences[0] @ self.shares[0], self.prevalences[1] @ self.shares[1]

    @cached_property
    def similarity(self) -> Array:
        """Σ sqrt(old × new) over the words' parts of each topic's relevance, by old and new topic.

        By share, the words that all topics use would make any two look alike. But a lone topic
        stands out from nothing, so then both sides go by share. Only the `common` words count, so
        that a topic finds its partner in a fit with a larger vocabulary.
        """
        shares = [_normalised(own[:, self.common]) for own in self.shares]
        is_lone = min(map(len, shares)) == 1
        return likeness(*(shares if is_lone else map(profiles, shares)))

    def by_number(self) -> list[tuple[int, int]]:
        if len(self.old.topics) != len(self.new.topics):
            raise InputError(
                f"topics are compared by number, and the models have {len(self.old.topics)} and "
                f"{len(self.new.topics)}; match=True (--match) pairs them by their words"
            )
        return [(topic, topic) for topic in self.new.topics]

    def matched(self) -> list[tuple[int, int]]:
        """The pairs of an old and a new topic with the most similarity in all, by new topic."""
        if not self.common.size:
            raise InputError("the models have no word in common, so their topics cannot be matched")
        new, old = linear_sum_assignment(self.similarity.T, maximize=True)
        return list(zip(old.tolist(), new.tolist(), strict=True))

    def doubt(self) -> str | None:
        """Why their topics, of which they have as many, should not be compared by number."""
        if self.old.version.root == self.new.version.root:
            return None  # A store holds re-fits of one model, however far they have moved.
        if not self.common.size:
            return "the models have no word in common, so their topics cannot be paired"
        partners = np.array([old for old, _ in self.matched()])
        own, best = self.similarity.diagonal(), self.similarity[partners, self.new.topics]
        gains = best - own
        if min(gains.max(), gains.sum()) >= _PLAIN_GAIN:
            topic = int(gains.argmax())
            return (
                f"the topics do not correspond by number: the new topic {topic} is more like the "
                f"old topic {partners[topic]} than the old topic {topic}"
            )
        is_used = (self.shares[0] + self.shares[1])[:, self.common].any(axis=1)
        if own.sum() < _UNRELATED * is_used.sum():
            return "topics of the same number have few words in common"
        return None


def likeness(these: Array, those: Array) -> Array:
    """The Bhattacharyya coefficient of each two rows, which are distributions over the words."""
    return np.minimum(np.sqrt(these) @ np.sqrt(those).T, 1)


def profiles(share: Array) -> Array:
    """The positive relevance of each topic, or its share if it has none, summing to 1."""
    gains = np.maximum(relevance(share), 0)
    return _normalised(np.where(gains.any(axis=1, keepdims=True), gains, share))


def _normalised(share: Array) -> Array:
    sums = share.sum(axis=1, keepdims=True)
    return share / np.where(sums > 0, sums, 1)
