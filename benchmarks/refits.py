"""Re-fits beside cold fits, and a corpus of many appends beside one stored at once.

python benchmarks/refits.py [tenth] [new_class] [year]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from helpers import corpora
from helpers.measure import arguments, compile_kernels

import dask_apm

REPEATS = 3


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
    cold = timed(dask_apm.fit, store, n_topics, penalty=stale.dataset.attrs["penalty"])
    return stale, timed(dask_apm.refit, store, path), cold


def tenth(_cache):
    for load, n_topics in [(corpora.classic3, 3), (corpora.wikipedia, 5)]:
        train, test, words, _ = load()
        for seed in range(REPEATS):
            order = np.random.default_rng(seed).permutation(train.shape[0])
            old, new = np.split(order, [order.size * 10 // 11])
            with tempfile.TemporaryDirectory() as folder:
                models = grown(train[old], train[new], words, n_topics, Path(folder))
                stale, (warm, seconds), (cold, cold_seconds) = models
                before, after = (own.dataset.weights.values.argmax(axis=1) for own in (stale, warm))
                excess = masked(warm, test, words) / masked(cold, test, words) - 1
                print(
                    f"{load.__name__}, k={n_topics}, split {seed}: "
                    f"CPU {seconds:.1f} s of {cold_seconds:.1f} s = {seconds / cold_seconds:.0%} "
                    f"(target 35%), in {len(warm.history)} and {len(cold.history)} alternations; "
                    f"masked perplexity {excess:+.2%} "
                    f"(target 2%); same main topic {np.mean(before == after[: old.size]):.1%} "
                    "(target 90%)",
                    flush=True,
                )


def new_class(_cache):
    counts, _, words, classes = corpora.bbc()
    is_test = np.random.default_rng(0).random(classes.size) < 0.1
    for late in np.unique(classes):
        old, new = (
            counts[np.flatnonzero(~is_test & own)] for own in (classes != late, classes == late)
        )
        with tempfile.TemporaryDirectory() as folder:
            stale, (warm, _), (cold, _) = grown(old, new, words, 5, Path(folder))
            # Only the words that all three know, so that the same ones are masked.
            known = np.flatnonzero(np.isin(words, stale.dataset.word))
            test, names = counts[np.flatnonzero(is_test)][:, known], [words[at] for at in known]
            scores = [masked(own, test, names) for own in (stale, warm, cold)]
        print(
            f"bbc, class {late} appended: masked perplexity {scores[0]:.0f} stale, {scores[1]:.0f} "
            f"re-fitted, {scores[2]:.0f} cold; closes "
            f"{(scores[0] - scores[1]) / (scores[0] - scores[2]):.0%} of the gap (target 80%)",
            flush=True,
        )


def year(_cache):
    train, _, words, _ = corpora.classic3()
    with tempfile.TemporaryDirectory() as folder:
        whole, daily = Path(folder, "whole"), Path(folder, "daily")
        dask_apm.ingest(train, whole, words=words)
        days = np.array_split(np.arange(train.shape[0]), 365)
        appends = [
            timed(dask_apm.ingest, train[day], daily, words=words, append=True)[1] for day in days
        ]
        seconds = [
            [timed(dask_apm.fit, own, 3)[1] for own in (whole, daily)] for _ in range(REPEATS)
        ]
    once, many = np.median(seconds, axis=0)
    print(
        f"classic3 in 365 appends: a fit takes {many:.1f} s of CPU, and {once:.1f} s if "
        f"stored at once: {many / once - 1:+.1%} (target 20%). The last 50 appends take "
        f"{np.mean(appends[-50:]) / np.mean(appends[1:51]):.2f} times as long as the first 50"
    )


if __name__ == "__main__":
    with arguments(__doc__, [tenth, new_class, year]) as (benchmarks, cache):
        compile_kernels()
        for benchmark in benchmarks:
            benchmark(cache)
