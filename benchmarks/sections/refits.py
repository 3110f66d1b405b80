"""Re-fits beside cold fits, and a corpus of many appends beside one stored at once."""

import tempfile
import time
from pathlib import Path

import numpy as np
from helpers import corpora
from helpers.measure import compile_kernels
from helpers.page import table

import dask_apm


def timed(function, *given, **options):
    """The result, and the CPU seconds of all threads."""
    began = time.process_time()
    result = function(*given, progress=False, **options)
    return result, time.process_time() - began


def masked(model, test, words):
    return float(dask_apm.word_prediction(model, test, words=words).masked_perplexity)


def grown(old, new, words, n_topics, folder):
    """A model of `old`; its re-fit and a cold fit once `new` is appended, with their CPU times."""
    store, path = folder / "corpus", folder / "model"
    dask_apm.ingest(old, store, words=words)
    stale = dask_apm.fit(store, n_topics, out=path, progress=False)
    dask_apm.ingest(new, store, words=words, append=True)
    cold = timed(dask_apm.fit, store, n_topics)
    return stale, timed(dask_apm.refit, store, path), cold


def span(values, style):
    low, high = (format(end(values), style) for end in (min, max))
    return low if low == high else f"{low} to {high}"


def after_growth(name, n_topics, part):
    """When the corpus has grown by one such part. A tenth of it is held out first."""
    counts, _, words, _ = getattr(corpora, name)()
    order = np.random.default_rng(0).permutation(counts.shape[0])
    test, train = np.split(order, [min(2000, order.size // 10)])
    old, new = np.split(train, [train.size * part // (part + 1)])
    with tempfile.TemporaryDirectory() as folder:
        models = grown(counts[old], counts[new], words, n_topics, Path(folder))
        stale, (warm, seconds), (cold, cold_seconds) = models
        before, after = (model.dataset.weights.values.argmax(axis=1) for model in (stale, warm))
        excess = masked(warm, counts[test], words) / masked(cold, counts[test], words) - 1
    costs = f"{seconds:.1f}", f"{seconds / cold_seconds:.0%}"
    return *costs, f"{excess:+.1%}", f"{np.mean(before == after[: old.size]):.1%}"


def refits(bench):
    compile_kernels()
    cases = [("classic3", 3), ("newsgroups", 20)]
    rows = [
        (f"{name.capitalize()}, k = {k}", f"1/{part}", *after_growth(name, k, part))
        for name, k in bench.size(cases, cases[:1])
        for part in (10, 100)
    ]
    heading = (
        *("", "Growth", "CPU seconds", "Of the new fit's"),
        *("Masked perplexity, beside the new fit's", "Old documents with the same main topic"),
    )
    return table(heading, rows)


def gap_closed(late):
    """When BBC's class `late` is appended to the others."""
    counts, _, words, classes = corpora.bbc()
    is_test = np.random.default_rng(0).random(classes.size) < 0.1
    old, new = (
        counts[np.flatnonzero(~is_test & is_chosen)]
        for is_chosen in (classes != late, classes == late)
    )
    with tempfile.TemporaryDirectory() as folder:
        stale, (warm, _), (cold, _) = grown(old, new, words, 5, Path(folder))
        # Only the words that all three know, so that the same ones are masked.
        known = np.flatnonzero(np.isin(words, stale.dataset.word))
        test, names = counts[np.flatnonzero(is_test)][:, known], [words[at] for at in known]
        before, after, best = (masked(model, test, names) for model in (stale, warm, cold))
    return (before - after) / (before - best)


def appends(bench):
    compile_kernels()
    closed = span([gap_closed(late) for late in range(bench.size(5, 1))], ".0%")
    (train, _, words, _), (n_days, n_runs) = corpora.classic3(), bench.size((365, 3), (30, 1))
    with tempfile.TemporaryDirectory() as folder:
        whole, daily = Path(folder, "whole"), Path(folder, "daily")
        dask_apm.ingest(train, whole, words=words, progress=False)
        days = np.array_split(np.arange(train.shape[0]), n_days)
        by_day = [
            timed(dask_apm.ingest, train[d], daily, words=words, append=True)[1] for d in days
        ]
        fits = [
            [timed(dask_apm.fit, corpus, 3)[1] for corpus in (whole, daily)] for _ in range(n_runs)
        ]
    (once, many), (first, *_, last) = np.median(fits, axis=0), np.array_split(by_day[1:], 7)
    return (
        "When four of BBC's five classes are fitted with k = 5 and the fifth is appended, a "
        f"re-fit closes {closed} of the gap in masked perplexity between the stale model and a "
        "new fit, depending on the class. That is on the words which the stale model knows. "
        f"Classic3 stored in {n_days} appends takes {many / once:.2f} times as long to fit as "
        f"when stored at once, and the last seventh of the appends take "
        f"{last.mean() / first.mean():.2f} times as long as the first."
    )
