"""What differs between two models: in their words as a whole, and in each pair of topics.

A model has a share of 0 and no edges for a word that it lacks.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import is_supported, prevalences, relevance

# On real text, a topic's similarity to its re-fit is above 0.9, and to other subjects 0.1 to 0.3.
# So a match that gains this much is no accident, and a mean below the second means other subjects.
_PLAIN_GAIN, _UNRELATED = 0.2, 0.3

CHANGES = ("appeared", "vanished", "changed sign")
COUNTS = tuple(f"n_{change.replace(' ', '_')}" for change in CHANGES)
WORD_CHANGES = ("entered", "left")
_SUMMARY_ITEMS, _SUMMARY_WORDS = 5, 10
_ROUNDING = 1e-12  # of a share


@dataclass(frozen=True)
class Overlap:
    """Two models over the union of their words. Each pair of arrays has the old model's first."""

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
        old = np.zeros((len(self.old.topics), self.words.size))
        new = np.zeros((len(self.new.topics), self.words.size))
        old[:, self.places[0]] = self.old.by_word("share")
        new[:, self.places[1]] = self.new.by_word("share")
        return old, new

    @cached_property
    def prevalences(self) -> tuple[Array, Array]:
        return prevalences(self.old), prevalences(self.new)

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
        shares = [_normalised(share[:, self.common]) for share in self.shares]
        is_lone = min(map(len, shares)) == 1
        return similarities(*(shares if is_lone else map(profiles, shares)))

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

    def mismatch(self) -> str | None:
        """Why their topics, of which they have as many, should not be compared by number."""
        if self.old.version.root == self.new.version.root:
            return None  # A store holds re-fits of one model, however far they have moved.
        if not self.common.size:
            return "the models have no word in common, so their topics cannot be paired"
        partners = np.array([old for old, _ in self.matched()])
        same, best = self.similarity.diagonal(), self.similarity[partners, self.new.topics]
        gains = best - same
        if min(gains.max(), gains.sum()) >= _PLAIN_GAIN:
            topic = int(gains.argmax())
            return (
                f"the topics do not correspond by number: the new topic {topic} is more like the "
                f"old topic {partners[topic]} than the old topic {topic}"
            )
        is_used = (self.shares[0] + self.shares[1])[:, self.common].any(axis=1)
        if same.sum() < _UNRELATED * is_used.sum():
            return "topics of the same number have few words in common"
        return None


def similarities(these: Array, those: Array) -> Array:
    """The Bhattacharyya coefficient of each two rows, which are distributions over the words."""
    return np.minimum(np.sqrt(these) @ np.sqrt(those).T, 1)


def profiles(share: Array) -> Array:
    """The positive relevance of each topic, or its share if it has none, summing to 1."""
    gains = np.maximum(relevance(share), 0)
    return _normalised(np.where(gains.any(axis=1, keepdims=True), gains, share))


def _normalised(share: Array) -> Array:
    sums = share.sum(axis=1, keepdims=True)
    return share / np.where(sums > 0, sums, 1)


def differences(
    both: Overlap, pairs: list[tuple[int, int]], min_z: float, withheld: Collection[str] = ()
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """For each old and new topic, how far it moved, and its changed edges, the most novel first.

    The changes are those of the graphs at `min_z`. The `withheld` words are counted, never named.
    """
    olds, news = np.transpose(pairs)
    moved, overall = both.shares[1][news] - both.shares[0][olds], _overall(both)
    rises, falls = (
        _particular(sign * moved, sign * overall, both.prevalences[1][news]) for sign in (1, -1)
    )
    for row, (was, topic) in enumerate(pairs):
        old = _edges(both.old, both.places[0], both.words.size, was, min_z)
        new = _edges(both.new, both.places[1], both.words.size, topic, min_z)
        edges = _changed_edges(old, new, both.words)
        before, after = both.prevalences[0][was].item(), both.prevalences[1][topic].item()
        facts = {
            "topic": topic,
            "old_prevalence": before,
            "new_prevalence": after,
            "prevalence_change": after - before,
            "word_shift": float(np.abs(moved[row]).sum() / 2),
            "rising_words": _leading(both.words, rises[row], _SUMMARY_ITEMS, withheld),
            "falling_words": _leading(both.words, falls[row], _SUMMARY_ITEMS, withheld),
            **dict(zip(COUNTS, map(edges.change.tolist().count, CHANGES), strict=True)),
        }
        edges.insert(0, "topic", topic)
        yield facts, edges[~(edges.word.isin(withheld) | edges.neighbor.isin(withheld))]


def changed_words(both: Overlap) -> pd.DataFrame:
    """Those that entered and those that left, each by their share of all the model's tokens."""
    tables = []
    for change, side in zip(WORD_CHANGES, (1, 0), strict=True):
        places = np.setdiff1d(both.places[side], both.common)
        share = both.corpus_shares[side][places]
        table = pd.DataFrame({"word": both.words[places], "change": change, "share": share})
        tables.append(table.sort_values("share", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True).astype({"word": str, "change": str})


def totals(both: Overlap, min_z: float, withheld: Collection[str] = ()) -> dict[str, Any]:
    old, new, words, overall = both.old, both.new, changed_words(both), _overall(both)
    lists = {change: words.word[words.change == change] for change in WORD_CHANGES}
    return {
        "old_version": old.version.number,
        "new_version": new.version.number,
        "old_n_documents": sum(old.manifest["tile_sizes"]),
        "new_n_documents": sum(new.manifest["tile_sizes"]),
        **{f"n_words_{change}": len(listed) for change, listed in lists.items()},
        **{
            f"words_{change}": listed[~listed.isin(withheld)].head(_SUMMARY_WORDS).tolist()
            for change, listed in lists.items()
        },
        "rising_words": _leading(both.words, overall, _SUMMARY_WORDS, withheld),
        "falling_words": _leading(both.words, -overall, _SUMMARY_WORDS, withheld),
        "min_z": min_z,
        "untested": ["old"] * (not old.has_evidence) + ["new"] * (not new.has_evidence),
    }


def with_first_edges(facts: dict[str, Any], edges: pd.DataFrame) -> dict[str, Any]:
    first = edges.groupby("change", sort=False).head(_SUMMARY_ITEMS).drop(columns="topic")
    return facts | {"edges": first.to_dict("records")}


def withheld_words(both: Overlap, in_corpus: Collection[str]) -> set[str]:
    """A word that left is named only if it is still `in_corpus`. It may be someone's name."""
    left = changed_words(both).query("change == 'left'").word
    return set(left[~left.isin(in_corpus)])


def summarise(old: StoredModel, new: StoredModel, in_corpus: Array) -> dict[str, Any]:
    """The changes of the graphs as plain data, holding one topic's edges at a time."""
    withheld = withheld_words(both := Overlap(old, new), in_corpus)
    found = differences(both, both.by_number(), MIN_Z, withheld)
    topics = [with_first_edges(facts, edges) for facts, edges in found]
    return totals(both, MIN_Z, withheld) | {"topics": topics}


def _overall(both: Overlap) -> Array:
    return both.corpus_shares[1] - both.corpus_shares[0]


def _particular(gain: Array, overall: Array, prevalence: Array) -> Array:
    """gain × log(gain / usual gain) by topic and word, where it is above the usual; else 0.

    This is to a gain what relevance is to a share. The usual gain is the `overall` one, or if that
    is less the mean of the topics' gains without their losses, as when a word changes its topic.
    """
    usual = np.maximum(overall, prevalence @ np.maximum(gain, 0))
    is_beyond = (gain > usual) & (usual > 0)
    return gain * np.log(np.divide(gain, usual, out=np.ones(gain.shape), where=is_beyond))


def _leading(words: Array, scores: Array, n: int, withheld: Collection[str]) -> list[str]:
    ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _ROUNDING)]
    return list(islice((word for word in words[ranked] if word not in withheld), n))


def _edges(
    model: StoredModel, places: Array, n_words: int, topic: int, min_z: float
) -> pd.DataFrame:
    """Indexed by a number for the pair of their words' `places` among all `n_words`.

    If they can be tested, the column ``in_graph`` has 1 for those that pass, and else 0.
    """
    pairs = model.pairs(topic)
    weights = model.matrix("edges", topic)[pairs.coords] if pairs.nnz else np.empty(0)
    s, t = places[np.array(pairs.coords)].astype(np.int64)
    keys = np.minimum(s, t) * n_words + np.maximum(s, t)
    table = pd.DataFrame({"weight": weights, "strength": pairs.data}, keys)
    if min_z > 0 and model.has_evidence:
        z_score = model.evidence(topic).z_score
        table["in_graph"] = is_supported(pairs.data, z_score, min_z).astype(float)
    return table.sort_index()


def _changed_edges(old: pd.DataFrame, new: pd.DataFrame, words: Array) -> pd.DataFrame:
    old, new = old.align(new, axis=0, fill_value=0.0)
    # An untested model goes by the other's graph, or all its chance edges would count as changes.
    before, after = (
        np.sign(edges.weight) * edges.get("in_graph", other.get("in_graph", 1))
        for edges, other in ((old, new), (new, old))
    )
    changed = before != after
    old, new, is_absent = old[changed], new[changed], [before[changed] == 0, after[changed] == 0]
    first, second = np.divmod(new.index.to_numpy(), words.size)
    table = pd.DataFrame(
        {
            "word": pd.Series(words[first], dtype=str),
            "neighbor": pd.Series(words[second], dtype=str),
            "change": pd.Series(np.select(is_absent, CHANGES[:2], CHANGES[2]), dtype=str),
            "old_weight": old.weight.to_numpy(),
            "new_weight": new.weight.to_numpy(),
            "strength": np.maximum(old.strength.abs(), new.strength.abs()).to_numpy(),
        }
    )
    # An edge whose z-score only wobbled across the limit kept its weight, and so comes last.
    moved = (new.weight - old.weight).abs() / np.maximum(old.weight.abs(), new.weight.abs())
    novelty = table.strength.to_numpy() * moved.to_numpy()
    return table.iloc[np.argsort(-novelty, kind="stable")].reset_index(drop=True)
