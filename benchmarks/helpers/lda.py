"""tomotopy's LDA, as plain arrays."""

from functools import partial
from typing import NamedTuple

import numpy as np
import tomotopy

from dask_apm.engine.rows import uniform_by_row
from dask_apm.evaluate.masked import default_masks, score_masks

SWEEPS = 1000
FOLD_IN_PASSES = 50


class Lda(NamedTuple):
    topics: np.ndarray  # topic × word probabilities
    weights: np.ndarray  # document × topic
    alpha: np.ndarray


def sampler_of(counts, n_topics, seed):
    """Collapsed Gibbs sampling with tomotopy's default priors, of which it tunes alpha."""
    sampler = tomotopy.LDAModel(k=n_topics, seed=seed)
    for row in np.flatnonzero(np.diff(counts.indptr)):
        part = slice(counts.indptr[row], counts.indptr[row + 1])
        sampler.add_doc(np.repeat(counts.indices[part], counts.data[part]).astype(str).tolist())
    return sampler


def train(counts, n_topics, seed):
    sampler, filled = sampler_of(counts, n_topics, seed), np.flatnonzero(np.diff(counts.indptr))
    sampler.train(SWEEPS, workers=1)

    topics = np.zeros((n_topics, counts.shape[1]))
    words = np.array(list(sampler.used_vocabs), int)
    topics[:, words] = [sampler.get_topic_word_dist(topic) for topic in range(n_topics)]
    weights = np.full((counts.shape[0], n_topics), 1 / n_topics)
    weights[filled] = [document.get_topic_dist() for document in sampler.docs]
    return Lda(topics, weights, np.array(sampler.alpha, float))


def train_once(counts, n_topics, seed, path):
    """Keep the result at `path`: LDA takes most of the benchmark's time, and never changes."""
    if not path.exists():
        np.savez(path, **train(counts, n_topics, seed)._asdict())
    return Lda(**np.load(path))


def log_rates(lda, counts):
    """Each word's log-probability, at weights that are folded in with the topics held fixed.

    The weights are expected counts plus the prior, which predict better than one Gibbs sample.
    """
    rows, columns = counts.nonzero()
    weights = np.ones((counts.shape[0], lda.alpha.size))
    for _ in range(FOLD_IN_PASSES):
        ratios = counts.astype(float)
        ratios.data /= (weights @ lda.topics)[rows, columns]
        weights = weights * (ratios @ lda.topics.T) + lda.alpha
    return np.log(weights @ lda.topics)


def word_prediction(lda, counts):
    """Recall@10, MRR and masked perplexity, on the very masks of `dask_apm.word_prediction`."""
    n = counts.shape[0]
    draws = uniform_by_row(range(n), 1, 0)[:, 0]
    scores = score_masks(counts, partial(log_rates, lda), draws, default_masks(n), 10)
    return scores.recall.mean(), scores.reciprocal_rank.mean(), np.exp(scores.surprise.mean())
