"""Each topic's leading words and edges."""

import difflib

import numpy as np
import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z, least_z
from dask_apm.topics.store import EdgeEvidence, StoredModel

_LISTED_WORDS = 10  # of each topic, in the manifest
# The mean of equal shares differs from them by rounding, which must not decide their order.
_SAME_SHARE = 1e-9


def prevalences(model: StoredModel) -> Array:
    return np.array([facts["prevalence"] for facts in model.manifest["topics"]])


def relevance(share: Array) -> Array:
    """share × log(share / the topics' mean share), by topic and word."""
    ratio = np.divide(share, share.mean(axis=0), out=np.ones(share.shape), where=share > 0)
    return np.where(np.abs(ratio - 1) > _SAME_SHARE, share * np.log(ratio), 0.0)


def word_order(share: Array, by: str = "relevance") -> Array:
    """Each topic's positions from first to last. Ties go by share, and unused words come last."""
    if by == "share":
        return np.argsort(-share, axis=1, kind="stable")
    return np.lexsort((-share, -relevance(share), share == 0))


def word_ranks(share: Array) -> Array:
    """By topic and word, from 0 for the most relevant."""
    return np.argsort(word_order(share), axis=1)


def leading_words(share: Array, n: int, by: str = "relevance") -> tuple[Array, Array]:
    """The topics and positions of each topic's first `n` words, zero shares left out."""
    ranked = word_order(share, by)[:, :n]
    topics, ranks = np.nonzero(np.take_along_axis(share, ranked, axis=1))
    return topics, ranked[topics, ranks]


def relevant_words(words: Array, share: Array, n: int = _LISTED_WORDS) -> list[list[str]]:
    topics, leading = leading_words(share, n)
    return [list(words[leading[topics == topic]]) for topic in range(len(share))]


def word_lists(model: StoredModel, n: int) -> list[list[str]]:
    """The words by which people know each topic.

    The manifest lists the first few, so that printing a model reads no array. Format 1 lacks them.
    """
    topics = model.manifest["topics"]
    if n <= _LISTED_WORDS and "relevant_words" in topics[0]:
        return [facts["relevant_words"][:n] for facts in topics]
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


def has_sign(strength: Array, sign: str) -> Array:
    return np.sign(strength) != {"positive": -1, "negative": 1, "both": 0}[sign]


def graph_min_z(model: StoredModel, given: object = None) -> float:
    """By default that of a topic's graph, which in a model without evidence has every edge."""
    if given is None:
        return MIN_Z if model.has_evidence else 0.0
    return least_z(given)


def graph_rows(
    model: StoredModel, topic: int, min_z: float, evidence: EdgeEvidence | None = None
) -> pd.DataFrame:
    """Each edge once, the strongest first: word and neighbor as positions, strength and evidence.

    The `evidence` is by default the stored one, which only a `min_z` above 0 needs.
    """
    pairs = model.pairs(topic)
    graph = pd.DataFrame({"word": pairs.row, "neighbor": pairs.col, "strength": pairs.data})
    if evidence or model.has_evidence or min_z > 0:
        evidence = evidence or model.evidence(topic)
        graph = graph.assign(**evidence._asdict())
        graph = graph[is_supported(pairs.data, evidence.z_score, min_z)]
    graph = graph[graph.strength != 0]
    order = np.lexsort((graph.neighbor, graph.word, -graph.strength.abs()))
    return graph.iloc[order].reset_index(drop=True)


def top_edges(model: StoredModel, n: int, sign: str, min_z: float) -> pd.DataFrame:
    tables = (topic_edges(model, topic, n, sign, min_z=min_z) for topic in model.topics)
    return pd.concat(tables, ignore_index=True)


def topic_edges(
    model: StoredModel,
    topic: int,
    n: int | None,
    sign: str,
    word: int | None = None,
    *,
    min_z: float,
    evidence: EdgeEvidence | None = None,
) -> pd.DataFrame:
    """The `n` strongest of the `graph_rows`, or all: each pair once, or the edges of one word."""
    graph = graph_rows(model, topic, min_z, evidence)
    graph = graph[has_sign(graph.strength.to_numpy(), sign)]
    if word is not None:
        graph = graph[(graph.word == word) | (graph.neighbor == word)]
        graph = graph.assign(word=word, neighbor=graph.word + graph.neighbor - word)
    return with_words(model, topic, graph[:n])


def with_words(model: StoredModel, topic: int, rows: pd.DataFrame) -> pd.DataFrame:
    """Some of a topic's `graph_rows`, as users get them."""
    graph = rows.drop(columns="topic", errors="ignore").reset_index(drop=True)
    words, neighbors = graph.pop("word").to_numpy(), graph.pop("neighbor").to_numpy()
    table = {
        "topic": np.full(words.size, topic),
        "word": pd.Series(model.words[words], dtype=str),
        "neighbor": pd.Series(model.words[neighbors], dtype=str),
        "weight": model.matrix("edges", topic)[words, neighbors] if words.size else np.empty(0),
    }
    return pd.DataFrame(table).join(graph)


def word_position(words: list[str], word: object) -> int:
    if not isinstance(word, str):
        raise InputTypeError(f"a word must be a string, got {word!r:.80}")
    if word not in words:
        alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), words)))
        advice = f"; it has {alike}" if alike else ""
        raise InputError(f"{word!r:.80} is not among the model's {len(words):,} words{advice}")
    return int(words.index(word))
