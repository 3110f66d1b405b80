"""Documents that blend a few planted subjects, as LDA supposes."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def blended_corpus(n_subjects, n_documents=600, seed=0):
    """The counts and the true weights. Subject j favours the 20 words from 20·j on."""
    random, n_words = np.random.default_rng(seed), 20 * n_subjects + 20
    is_favoured = np.arange(n_words) // 20 == np.arange(n_subjects)[:, None]
    topics = (0.1 + 2 * is_favoured) * random.gamma(3, size=n_words)
    weights = random.dirichlet(np.full(n_subjects, 0.1), n_documents)
    return random.poisson(30 * weights @ (topics / topics.sum(axis=1, keepdims=True))), weights


def matched_correlations(these, those):
    k = these.shape[1]
    correlations = np.corrcoef(these.T, those.T)[:k, k:]
    return correlations[linear_sum_assignment(-correlations)]
