"""Each topic's leading words and edges."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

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
    tables = []
    for topic in model.topics:
        pairs = sp.triu(model.matrix("strength", topic), format="coo")
        score = {"positive": pairs.data, "negative": -pairs.data, "both": abs(pairs.data)}[sign]
        best = np.argsort(-score, kind="stable")[: min(n, np.sum(score > 0))]
        words, neighbors = pairs.row[best], pairs.col[best]
        edges = model.matrix("edges", topic)
        table = {
            "topic": np.full(best.size, topic),
            "word": pd.Series(model.words[words], dtype=str),
            "neighbor": pd.Series(model.words[neighbors], dtype=str),
            "weight": edges[words, neighbors] if best.size else np.empty(0),
            "strength": pairs.data[best],
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)
