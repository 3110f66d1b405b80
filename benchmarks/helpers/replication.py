"""Whether edges hold in other documents, worked out in plain numpy and apart from the package."""

import numpy as np
import pandas as pd

#: A pair that is expected to meet less often than this often fails to meet, real or not.
TESTABLE = 0.5


def chances(holds, weights, share):
    """Of each word in each document, by the topics alone. They add up to the word's documents."""
    rates = holds.sum(axis=1, keepdims=True) * (weights @ share) + 1e-12
    scales = np.ones(holds.shape[1])
    for _ in range(12):
        found = -np.expm1(-scales * rates)
        scales *= (holds.sum(axis=0) + 1e-9) / found.sum(axis=0)
    return found


def held_out(model, counts, words, edges):
    """The `edges`, with the sums S and V of their residuals in the topic's documents of these."""
    dataset = model.dataset
    known = pd.Index(dataset.word.values)
    weights = model.transform(counts, words=words).values
    holds = counts[:, pd.Index(words).get_indexer(known)].toarray() > 0
    expected = chances(holds, weights, dataset.share.values)
    parts = []
    for topic, pairs in edges.groupby("topic"):
        rows = weights[:, topic] >= weights.max(axis=1) / 2
        s, t = known.get_indexer(pairs.word), known.get_indexer(pairs.neighbor)
        (x_s, c_s), (x_t, c_t) = (
            (holds[np.ix_(rows, ends)], expected[np.ix_(rows, ends)]) for ends in (s, t)
        )
        total = ((x_s - c_s) * (x_t - c_t)).sum(axis=0)
        parts.append(pairs.assign(S=total, V=(c_s * (1 - c_s) * c_t * (1 - c_t)).sum(axis=0)))
    return pd.concat(parts)


def shuffled(counts, random):
    """The same tokens and the same lengths, dealt out anew."""
    tokens = counts.tocoo()
    rows, words = (np.repeat(axis, tokens.data) for axis in tokens.coords)
    ones = np.ones(rows.size, np.int64)
    return type(counts)((ones, (rows, random.permutation(words))), counts.shape)
