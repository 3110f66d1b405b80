"""Whole default fits: beside LDA, and as the vocabulary and the corpus grow."""

import warnings

import numpy as np
import scipy.sparse as sp
from helpers import corpora, workloads
from helpers.measure import clocks, in_new_process, side_by_side
from helpers.page import megabytes, seconds, table
from helpers.workloads import time_fit

import dask_apm

_FIT_COLUMNS = "Documents", "Words", "CPU time", "Peak memory", "Alternations", "Coefficients"


def _cells(fit):
    sizes = f"{fit.n_documents:,}", f"{fit.n_words:,}"
    ending = fit.n_alternations, f"{fit.n_coefficients:,}"
    return *sizes, seconds(fit.seconds), megabytes(fit.peak), *ending


def time_lda(store, options):
    """The CPU seconds of its sweeps alone, on the words that the fit takes."""
    from helpers.lda import SWEEPS, sampler_of

    counts = dask_apm.open_corpus(store).to_scipy()
    counts = counts[:, corpora.commonest_words(counts, options["max_words"])]
    sampler, began = sampler_of(counts, options["n_topics"], seed=0), clocks()
    sampler.train(SWEEPS, workers=1)
    return (clocks() - began)[0]


def lda(bench):
    given = [work.sized(bench) for work in workloads.BESIDE_LDA]
    found = side_by_side([(timer, *case) for case in given for timer in (time_lda, time_fit)])
    rows = [
        (work.corpus, work.n_topics, *_cells(fit), seconds(peer), f"**{fit.seconds / peer:.2f}**")
        for work, peer, fit in zip(workloads.BESIDE_LDA, found[::2], found[1::2], strict=True)
    ]
    return table(("Corpus", "k", *_FIT_COLUMNS, "LDA's CPU time", "Ours / LDA's"), rows[::-1])


def _growth(bench, works):
    fits = [in_new_process(time_fit, *work.sized(bench)) for work in works]
    rows = [(*_cells(fit), f"{fit.seconds / fits[0].seconds:.2f}") for fit in fits]
    return table((*_FIT_COLUMNS, "Time, as a multiple"), rows)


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
