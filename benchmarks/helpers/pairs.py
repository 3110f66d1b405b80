"""Weights for pairs of words that need no graphical model."""

import dask
import dask.array as da
import numpy as np

from dask_apm.evaluate.coherence import npmi


def correlation(counts, columns):
    return np.corrcoef(np.sqrt(counts[:, columns].toarray() / counts.sum(axis=1)[:, None]).T)


def document_npmi(counts, columns, weights=None):
    """Of occurrence in documents, each counted with its weight."""
    present = (counts[:, columns] > 0).toarray().astype(float)
    weights = np.ones(len(present)) if weights is None else weights
    both = present.T * weights @ present
    return npmi(both, both.diagonal()[:, None], both.diagonal(), weights.sum())


def topic_products(lda, columns):
    topics = da.from_array(lda.topics[:, columns], (1, -1))
    return topics[:, :, None] * topics[:, None, :]


def topic_npmi(lda, counts, columns):
    graphs = [dask.delayed(document_npmi)(counts, columns, weights) for weights in lda.weights.T]
    return da.stack([da.from_delayed(graph, (columns.size,) * 2, float) for graph in graphs])
