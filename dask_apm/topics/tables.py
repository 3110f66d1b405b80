"""Each topic's leading words and edges."""

import difflib

import numpy as np
import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z
from dask_apm.topics.store import EdgeEvidence, StoredModel

#: How words are ranked wherever people read them.
FOR_READING = "relevance"
_LISTED_WORDS = 10  # of each topic, in the manifest
# The mean of equal shares differs from them by rounding, which must not decide their order.
_SAME_SHARE = 1e-9


def relevance(share: Array) -> Array:
    """share × log(share / the topics' mean share), by topic and word."""
    ratio = np.divide(share, share.mean(axis=0), out=np.ones(share.shape), where=share > 0)
    return np.where(np.abs(ratio - 1) > _SAME_SHARE, share * np.log(ratio), 0.0)


def word_order(share: Array, by: str) -> Array:
    """Each topic's positions from first to last. Ties go by share, and unused words come last."""
    if by == "share":
        return np.argsort(-share, axis=1, kind="stable")
    return np.lexsort((-share, -relevance(share), share == 0))


def leading_words(share: Array, n: int, by: str = "share") -> tuple[Array, Array]:
    """The topics and positions of each topic's first `n` words, zero shares left out."""
    ranked = word_order(share, by)[:, :n]
    topics, ranks = np.nonzero(np.take_along_axis(share, ranked, axis=1))
    return topics, ranked[topics, ranks]


def relevant_words(words: Array, share: Array, n: int = _LISTED_WORDS) -> list[list[str]]:
    topics, leading = leading_words(share, n, FOR_READING)
    return [list(words[leading[topics == topic]]) for topic in range(len(share))]


def word_lists(model: StoredModel, n: int) -> list[list[str]]:
    """The words by which people know each topic.

    The manifest lists the first few, so that printing a model reads no array. Format 1 lacks them.
    """
    topics = model.manifest["topics"]
    if n <= _LISTED_WORDS and "relevant_words" in topics[0]:
        return [own["relevant_words"][:n] for own in topics]
    return relevant_words(model.words, model.by_word("share"), n)


def top_words(model: StoredModel, n: int, by: str) -> pd.DataFrame:
    share = model.by_word("share")
    topics, words = leading_words(share, n, by)
    return pd.DataFrame(
        {"topic": topics, "word": model.words[words], "share": share[topics, words]}
    )


def is_supported(strength: Array, z_score: Array, min_z: float = MIN_Z) -> Array:
    """A z-score of the other sign is no evidence, so at a `min_z` of 0 every edge passes."""
    return np.maximum(np.sign(strength) * z_score, 0) >= min_z


def shown_min_z(model: StoredModel) -> float | None:
    """For what people see: the graph, or every edge of a model that holds no evidence."""
    return MIN_Z if model.has_evidence else None


def top_edges(model: StoredModel, n: int, sign: str, min_z: float | None = None) -> pd.DataFrame:
    tables = (topic_edges(model, topic, n, sign, min_z=min_z) for topic in model.topics)
    return pd.concat(tables, ignore_index=True)


def topic_edges(
    model: StoredModel,
    topic: int,
    n: int | None,
    sign: str,
    word: int | None = None,
    *,
    min_z: float | None = None,
    evidence: EdgeEvidence | None = None,
) -> pd.DataFrame:
    """The `n` strongest, or all: each pair once, or the edges of one word.

    With `min_z`, only those that have so much `evidence`, which by default is the stored one.
    """
    pairs, more = model.pairs(topic), {}
    words, neighbors, strength = pairs.row, pairs.col, pairs.data
    score = {"positive": strength, "negative": -strength, "both": abs(strength)}[sign]
    is_kept = score > 0
    if word is not None:
        is_kept &= (words == word) | (neighbors == word)
        words, neighbors = np.full(words.size, word), np.where(words == word, neighbors, words)
    if min_z is not None:
        more = (evidence or model.evidence(topic))._asdict()
        is_kept &= is_supported(strength, more["z_score"], min_z)
    kept = np.flatnonzero(is_kept)
    best = kept[np.lexsort((neighbors[kept], words[kept], -score[kept]))][:n]
    words, neighbors = words[best], neighbors[best]
    table = {
        "topic": np.full(best.size, topic),
        "word": pd.Series(model.words[words], dtype=str),
        "neighbor": pd.Series(model.words[neighbors], dtype=str),
        "weight": model.matrix("edges", topic)[words, neighbors] if best.size else np.empty(0),
        "strength": strength[best],
    }
    return pd.DataFrame(table | {name: values[best] for name, values in more.items()})


def word_position(words: list[str], word: object) -> int:
    if not isinstance(word, str):
        raise InputTypeError(f"a word must be a string, got {word!r:.80}")
    if word not in words:
        alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), words)))
        advice = f"; it has {alike}" if alike else ""
        raise InputError(f"{word!r:.80} is not among the model's {len(words):,} words{advice}")
    return int(words.index(word))
