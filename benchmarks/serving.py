"""One short text through `transform`, as a service asks for it: its time, files and memory."""

import gc
import gzip
import itertools
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import psutil
from helpers.measure import DATA, arguments, in_new_process
from helpers.revisions import extract, package_in

POSTS = DATA / "newsgroups/posts.jsonl.gz"
#: Release 0.1, which stores every source as a temporary corpus.
BASELINE = "d723e7c"
N_CALLS = 10_000


def fit(path, package, options):
    dask_apm = package_in(package)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        corpus = dask_apm.ingest(POSTS, folder, **options)
        dask_apm.fit(corpus, 10, max_iter=5, out=path, progress=False)


def models(cache):
    """The plain one is fitted by the baseline, so that both can open it."""
    baseline = extract(BASELINE, cache / "baseline")
    kinds = {"plain": (baseline, {}), "cleaned": (None, {"clean": True})}
    for name, given in kinds.items():
        if not (cache / name).exists():
            in_new_process(fit, cache / name, *given)
    return baseline, {name: cache / name for name in kinds}


def short_texts():
    """Twenty words from the middle of each post."""
    with gzip.open(POSTS, "rt") as lines:
        posts = [json.loads(line)["text"].split() for line in lines]
    return [" ".join(words[len(words) // 2 :][:20]) for words in posts]


def median_seconds(model, texts):
    times = []
    for text in texts:
        began = time.perf_counter()
        model.transform([text]).to_numpy()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def time_calls(path, package):
    warnings.simplefilter("ignore")
    return median_seconds(package_in(package).open_model(path), short_texts()[::25])


def latency(cache):
    baseline, paths = models(cache)
    calls = {"baseline": (paths["plain"], baseline)} | {n: (own, None) for n, own in paths.items()}
    rounds = [{n: in_new_process(time_calls, *own) for n, own in calls.items()} for _ in range(3)]
    found = {name: statistics.median(own[name] for own in rounds) for name in calls}
    for name, own in found.items():
        print(f"{name}: {1000 * own:.1f} ms, {own / found['baseline']:.3f} of the baseline")


def leftovers(path):
    model, texts, memory = package_in(None).open_model(path), short_texts(), []
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        for n_calls in (len(texts), N_CALLS):  # The first round fills the cache of lemmas.
            median_seconds(model, itertools.islice(itertools.cycle(texts), n_calls))
            gc.collect()
            memory.append(psutil.Process().memory_info().rss / 1e6)
        return len(list(Path(tempfile.tempdir).rglob("*"))), *memory


def leaks(cache):
    for name, path in models(cache)[1].items():
        n_files, before, after = in_new_process(leftovers, path)
        print(
            f"{name}: {N_CALLS:,} calls leave {n_files} files, and take the memory from "
            f"{before:.1f} to {after:.1f} MB"
        )


if __name__ == "__main__":
    with arguments(__doc__, [latency, leaks]) as (benchmarks, cache):
        for benchmark in benchmarks:
            benchmark(cache)
