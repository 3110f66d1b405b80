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
from helpers.measure import DATA, in_new_process
from helpers.page import table

import dask_apm

POSTS = DATA / "newsgroups/posts.jsonl.gz"


def fit(path, options, n_words):
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        corpus = dask_apm.ingest(POSTS, folder, progress=False, **options)
        dask_apm.fit(corpus, 10, max_words=n_words, max_iter=2, out=path, progress=False)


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


def serve(path, n_calls):
    """The seconds of a call, the files that are left, and the bytes by which the memory grows."""
    warnings.simplefilter("ignore")
    model, texts, memory = dask_apm.open_model(path), short_texts()[: n_calls // 2], []
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        seconds = median_seconds(model, texts)  # This also fills the cache of lemmas.
        for calls in ([], itertools.islice(itertools.cycle(texts), n_calls)):
            for text in calls:
                model.transform([text]).to_numpy()
            gc.collect()
            memory.append(psutil.Process().memory_info().rss)
        return seconds, len(list(Path(tempfile.tempdir).rglob("*"))), memory[1] - memory[0]


def serving(bench):
    rows, (n_calls, n_words) = [], bench.size((10_000, 5000), (200, 500))
    cases = [("Plain", False), ("`clean=True`", True)]
    for title, clean in bench.size(cases, cases[:1]):
        path = bench.stored(f"serving-{clean}-{n_words}", fit, {"clean": clean}, n_words)
        seconds, n_files, grown = in_new_process(serve, path, n_calls)
        rows.append((title, f"{1000 * seconds:.1f} ms", n_files, f"{grown / 1e6:+.1f} MB"))
    heading = "Text rules", "One call", f"Files left after {n_calls:,} more calls", "Memory"
    return table(heading, rows)
