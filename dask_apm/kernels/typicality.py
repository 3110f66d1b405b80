"""How likely the words of a document are under the blend of topics that suits it best."""

import math

import numpy as np

from dask_apm.kernels.jit import reduction
from dask_apm.kernels.records import Array

_EM_PASSES = 3


@reduction
def mean_log_chances(indptr: Array, words: Array, holders: Array, own: Array) -> Array:
    """Over each document's distinct `words`, with -1 for one that the model lacks.

    `holders` are by word and topic: the weights of the fitted documents that hold the word. If
    `own` has rows, these are fitted documents with those weights, and each is scored as if it had
    been left out. An unknown word has the chance of half a document.
    """
    (n_words, n_topics), is_fitted = holders.shape, len(own) > 0
    frequencies, totals = np.zeros(n_words), np.zeros(n_topics)
    for s in range(n_words):
        for j in range(n_topics):
            frequencies[s] += holders[s, j]
            totals[j] += holders[s, j]
    total, rarest, longest = totals.sum(), frequencies.min(), 0
    for i in range(indptr.size - 1):
        longest = max(longest, indptr[i + 1] - indptr[i])
    smoothing = n_words / 2  # for each topic, spread as the words of the whole corpus are
    scores, chances = np.zeros(indptr.size - 1), np.empty((longest, n_topics))
    mine, scales, blend, used = np.zeros((4, n_topics))
    for i in range(scores.size):
        size, n_known = indptr[i + 1] - indptr[i], 0
        for j in range(n_topics):
            mine[j] = own[i, j] if is_fitted else 0.0
            scales[j] = 1 / (max(totals[j] - mine[j] * size, 0.0) + smoothing)
            blend[j] = totals[j] / total
        for s in words[indptr[i] : indptr[i + 1]]:
            # Without this document, one of the rarest words would not have been fitted.
            if s >= 0 and frequencies[s] - is_fitted > rarest - 0.5:
                base = smoothing * (frequencies[s] - is_fitted) / total
                for j in range(n_topics):
                    chances[n_known, j] = (max(holders[s, j] - mine[j], 0.0) + base) * scales[j]
                n_known += 1
        for number in range(_EM_PASSES + 1):
            for j in range(n_topics):
                used[j] = totals[j] / total
            for q in range(n_known):
                chance = 0.0
                for j in range(n_topics):
                    chance += blend[j] * chances[q, j]
                if number == _EM_PASSES:
                    scores[i] += math.log(chance)
                    continue
                factor = 1 / chance
                for j in range(n_topics):
                    used[j] += blend[j] * chances[q, j] * factor
            for j in range(n_topics):
                blend[j] = used[j] / (n_known + 1)
        scores[i] = (scores[i] + (size - n_known) * math.log(0.5 / total)) / max(size, 1)
    return scores
