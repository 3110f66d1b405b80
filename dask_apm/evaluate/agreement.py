"""Whether topics come back in another fit, and whether they differ from each other."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from dask_apm.kernels.records import Array
from dask_apm.topics.tables import leading_words

_DIVERSE_WORDS = 25


def agreement(weights: Sequence[Array]) -> float:
    """The mean correlation of matched topics' weights on the same documents, over pairs of fits.

    A topic whose weight never varies correlates with nothing.
    """
    means = []
    for one, other in itertools.combinations(map(_standardised, weights), 2):
        correlations = np.einsum("ia,ib->ab", one, other)
        means.append(correlations[linear_sum_assignment(correlations, maximize=True)].mean())
    return float(np.mean(means))


def _standardised(weights: Array) -> Array:
    centered = weights - weights.mean(axis=0)
    return centered / np.where(np.ptp(weights, axis=0), np.linalg.norm(centered, axis=0), np.inf)


def diversity(share: Array) -> float:
    """The part of the topics' most relevant words that are distinct."""
    _, words = leading_words(share, _DIVERSE_WORDS)
    return np.unique(words).size / words.size
