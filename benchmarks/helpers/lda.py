"""tomotopy's LDA, as plain arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomotopy

from helpers import masks

SWEEPS = 1000
FOLD_IN_PASSES = 50
#: tomotopy's alpha of 0.1 is tuned after every so many sweeps, or never. Its eta stays at 0.01.
PRIORS = {"learnt": 10, "fixed": 0}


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


def train(counts, n_topics, seed, priors="learnt"):
    sampler, filled = sampler_of(counts, n_topics, seed), np.flatnonzero(np.diff(counts.indptr))
    sampler.optim_interval = PRIORS[priors]
    sampler.train(SWEEPS, workers=1)

    topics = np.zeros((n_topics, counts.shape[1]))
    words = np.array(list(sampler.used_vocabs), int)
    topics[:, words] = [sampler.get_topic_word_dist(topic) for topic in range(n_topics)]
    weights = np.full((counts.shape[0], n_topics), 1 / n_topics)
    weights[filled] = [document.get_topic_dist() for document in sampler.docs]
    return Lda(topics, weights, np.array(sampler.alpha, float))


def train_once(counts, n_topics, seed, path, priors="learnt"):
    """Keep the result at `path`: LDA takes most of the benchmark's time, and never changes."""
    if not Path(path).exists():
        np.savez(path, **train(counts, n_topics, seed, priors)._asdict())
    return Lda(**np.load(path))


def fold_in(lda, counts):
    """The weights of new documents, with the topics held fixed.

    They are expected counts plus the prior, which predict better than one Gibbs sample.
    """
    rows, columns = counts.nonzero()
    weights = np.ones((counts.shape[0], lda.alpha.size))
    for _ in range(FOLD_IN_PASSES):
        ratios = counts.astype(float)
        # A word that was never seen has no chance under any topic, and tells nothing.
        ratios.data /= np.maximum((weights @ lda.topics)[rows, columns], 1e-100)
        weights = weights * (ratios @ lda.topics.T) + lda.alpha
    return weights / weights.sum(axis=1, keepdims=True)


def word_prediction(lda, counts):
    return masks.word_prediction(lambda masked: np.log(fold_in(lda, masked) @ lda.topics), counts)
