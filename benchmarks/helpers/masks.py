"""Masked-word scores for models from elsewhere, and a ridge regression as one of them."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from dask_apm.engine.rows import uniform_by_row
from dask_apm.evaluate.prediction import default_masks, score_masks

RIDGES = (30, 100, 300, 1000, 3000, 10000)


def word_prediction(log_rates, counts):
    """Recall@10, MRR and masked perplexity, on the very masks of `dask_apm.word_prediction`."""
    n = counts.shape[0]
    draws = uniform_by_row(range(n), 1, 0)[:, 0]
    scores = score_masks(counts, log_rates, draws, default_masks(n), 10)
    return scores.recall.mean(), scores.reciprocal_rank.mean(), np.exp(scores.surprisal.mean())


def ridge_scores(train, test):
    """Recall@10 and MRR of a ridge regression of each word on the others (Steck 2019).

    Its ridge is chosen on every tenth training document. Its scores are no rates, and so give no
    perplexity.
    """
    is_held = np.arange(train.shape[0]) % 10 == 0
    rest, held = train[np.flatnonzero(~is_held)], train[np.flatnonzero(is_held)]
    best = max(RIDGES, key=lambda ridge: word_prediction(_regression(rest, ridge), held)[0])
    return word_prediction(_regression(train, best), test)[:2]


def _regression(counts, ridge):
    predictors = partial(_predictors, counts.sum() / counts.shape[0])
    z = predictors(counts)
    precision = np.linalg.inv((z.T @ z).toarray() + ridge * np.eye(z.shape[1]))
    coefficients = np.eye(z.shape[1]) - precision / precision.diagonal()
    return lambda documents: predictors(documents) @ coefficients


def _predictors(mean_length, counts):
    return (sp.diags_array(mean_length / np.maximum(counts.sum(axis=1), 1)) @ counts).sqrt()
