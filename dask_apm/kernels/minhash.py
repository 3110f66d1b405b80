"""Signatures of documents, which agree in as many places as the documents have words in common."""

import math

import numpy as np

from dask_apm.kernels.jit import kernel
from dask_apm.kernels.records import Array


@kernel
def sign_documents(
    indptr: Array, words: Array, exposures: Array, rates: Array, draws: Array
) -> tuple[Array, Array]:
    """A weighted MinHash of each document's words, and the sum of their weights.

    A word weighs as much as it surprises: −log of its chance, as `kernels.evidence` defines that.
    `draws` are exponential, by word and place. Each place keeps one byte of the word that wins it.
    """
    n_documents, n_places = indptr.size - 1, draws.shape[1]
    signatures, surprises = np.empty((n_documents, n_places), np.uint8), np.zeros(n_documents)
    least, winners = np.empty(n_places, np.float32), np.zeros(n_places, np.uint32)
    for i in range(n_documents):
        least[:], winners[:] = np.inf, 0
        for q in range(indptr[i], indptr[i + 1]):
            word, expected = np.uint32(words[q]), 1e-12
            for topic in range(exposures.shape[0]):
                expected += rates[word, topic] * exposures[topic, i]
            surprise = 1e-12 - math.log(-math.expm1(-expected))
            surprises[i] += surprise
            handicap = np.float32(1 / surprise)
            for place in range(n_places):
                key = draws[word, place] * handicap
                winners[place] = word if key < least[place] else winners[place]
                least[place] = min(key, least[place])
        for place in range(n_places):
            signatures[i, place] = winners[place] & 255
    return signatures, surprises
