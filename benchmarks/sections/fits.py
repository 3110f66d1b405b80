"""Whole default fits: beside LDA and NMF, and as the topics, the words and the corpus grow."""

import warnings

import numpy as np
import scipy.sparse as sp
from helpers import corpora, workloads
from helpers.measure import clocks, in_new_process, side_by_side
from helpers.page import megabytes, seconds, table
from helpers.workloads import time_fit
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

import dask_apm

_FIT_COLUMNS = "Documents", "Words", "CPU time", "Peak memory", "Coefficients"


def _cells(fit):
    sizes = f"{fit.n_documents:,}", f"{fit.n_words:,}"
    return *sizes, seconds(fit.seconds), megabytes(fit.peak), f"{fit.n_coefficients:,}"


def _fitted_counts(store, options):
    counts = dask_apm.open_corpus(store).to_scipy()
    return counts[:, corpora.commonest_words(counts, options["max_words"])]


def time_lda(store, options):
    """The CPU seconds of its sweeps alone."""
    from helpers.lda import SWEEPS, sampler_of

    sampler = sampler_of(_fitted_counts(store, options), options["n_topics"], seed=0)
    began = clocks()
    sampler.train(SWEEPS, workers=1)
    return (clocks() - began)[0]


@threadpool_limits.wrap(1)
def time_nmf(store, options):
    rows = TfidfTransformer().fit_transform(_fitted_counts(store, options))
    began = clocks()
    with warnings.catch_warnings(action="ignore"):  # It may stop at its 200 iterations.
        NMF(options["n_topics"], random_state=0).fit(rows)
    return (clocks() - began)[0]


def lda(bench):
    works, timers = workloads.BESIDE_LDA, (time_lda, time_nmf, time_fit)
    found = iter(side_by_side([(timer, *work.sized(bench)) for work in works for timer in timers]))
    rows = [
        (
            *(work.corpus, work.n_topics, *_cells(fit), seconds(nmf), seconds(peer)),
            f"**{fit.seconds / peer:.2f}**",
        )
        for work, peer, nmf, fit in zip(works, found, found, found, strict=True)
    ]
    peers = "NMF's CPU time", "LDA's CPU time", "Ours / LDA's"
    return table(("Corpus", "k", *_FIT_COLUMNS, *peers), rows[::-1])


def _growth(bench, works):
    fits = [in_new_process(time_fit, *work.sized(bench)) for work in works]
    rows = [
        (work.n_topics, *_cells(fit), f"{fit.seconds / fits[0].seconds:.2f}")
        for work, fit in zip(works, fits, strict=True)
    ]
    return table(("k", *_FIT_COLUMNS, "Time, as a multiple"), rows)


def topics(bench):
    return _growth(bench, bench.size(workloads.TOPICS, workloads.TOPICS[:2]))


def vocabulary(bench):
    return _growth(bench, workloads.VOCABULARIES)


def documents(bench):
    return _growth(bench, workloads.SIZES)


def time_splits(n_topics, n_copies):
    from dask_apm.topics.inference import load_scorer

    train, _, words, _ = corpora.classic3()
    options = {"model": "lpmrf", "variant": "paper", "penalty": 0.00885867, "length_scale": 1.5}
    with warnings.catch_warnings(action="ignore"):
        model = dask_apm.fit(train, n_topics, words=words, max_iter=3, progress=False, **options)
    # Without the reading and the graph of `transform`, which would hide the growth.
    splitter = load_scorer(model._stored, np.arange(model._stored.words.size))
    counts = sp.vstack([train[:, np.isin(words, model._stored.words)]] * n_copies, "csr", np.int64)
    splitter.infer(counts[:10])
    began = clocks()
    splitter.infer(counts)
    return f"{counts.shape[0]:,}", n_topics, seconds((clocks() - began)[0])


def splits(bench):
    sizes, n_copies = bench.size(([3, 30], 10), ([3], 1))
    rows = [in_new_process(time_splits, n_topics, n_copies) for n_topics in sizes]
    return table(("Documents", "k", "CPU time"), rows)
