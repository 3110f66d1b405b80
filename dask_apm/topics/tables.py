"""Each topic's leading words and edges."""

import difflib

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel

_LABEL_WORDS = 6


def leading_words(share: Array, n: int) -> tuple[Array, Array]:
    """The topics and positions of each topic's `n` largest shares, zeros left out."""
    ranked = np.argsort(-share, axis=1, kind="stable")[:, :n]
    topics, ranks = np.nonzero(np.take_along_axis(share, ranked, axis=1))
    return topics, ranked[topics, ranks]


def labels(words: Array, share: Array) -> list[list[str]]:
    """A few words to know each topic by."""
    owners, leading = leading_words(share, _LABEL_WORDS)
    return [list(words[leading[owners == topic]]) for topic in range(len(share))]


def top_words(model: StoredModel, n: int) -> pd.DataFrame:
    share = model.by_word("share")
    topics, words = leading_words(share, n)
    return pd.DataFrame(
        {"topic": topics, "word": model.words[words], "share": share[topics, words]}
    )


def top_edges(model: StoredModel, n: int, sign: str) -> pd.DataFrame:
    tables = (topic_edges(model, topic, n, sign) for topic in model.topics)
    return pd.concat(tables, ignore_index=True)


def topic_edges(
    model: StoredModel, topic: int, n: int | None, sign: str, word: int | None = None
) -> pd.DataFrame:
    """The `n` strongest, or all: each pair once, or the edges of one word."""
    strength = model.matrix("strength", topic)
    pairs = sp.triu(strength, format="coo") if word is None else strength[[word]].tocoo()
    score = {"positive": pairs.data, "negative": -pairs.data, "both": abs(pairs.data)}[sign]
    best = np.argsort(-score, kind="stable")[: np.sum(score > 0)][:n]
    words, neighbors = pairs.row[best] + (word or 0), pairs.col[best]
    table = {
        "topic": np.full(best.size, topic),
        "word": pd.Series(model.words[words], dtype=str),
        "neighbor": pd.Series(model.words[neighbors], dtype=str),
        "weight": model.matrix("edges", topic)[words, neighbors] if best.size else np.empty(0),
        "strength": pairs.data[best],
    }
    return pd.DataFrame(table)


def word_position(model: StoredModel, word: object) -> int:
    if not isinstance(word, str):
        raise InputTypeError(f"a word must be a string, got {word!r:.80}")
    if word not in (words := model.words.tolist()):
        alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), words)))
        advice = f"; it has {alike}" if alike else ""
        raise InputError(f"{word!r:.80} is not among the model's {len(words):,} words{advice}")
    return int(words.index(word))
