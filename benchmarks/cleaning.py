"""The cost of cleaning: against a plain ingest, against gensim, and at ten times the documents.

Each run has its own process, and is timed by the clock after its imports. With --baseline, the
plain ingest is also set beside that of a git revision.
"""

import argparse
import csv
import gzip
import itertools
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import dask
from helpers.measure import DATA, in_new_process, peak_bytes
from helpers.revisions import extract, package_in

CORPORA = {
    "Newsgroup posts": ("newsgroups/posts.jsonl.gz", 5_564),
    "Film reviews": ("reviews/reviews.csv.gz", 25_000),
    "Wikipedia's summaries": ("vital/en.jsonl.gz", 100_000),
}


def write_source(path, name, n_documents):
    """Where the corpus has too few, it is repeated."""
    with gzip.open(DATA / name, "rt", encoding="utf-8") as lines:
        records = csv.DictReader(lines) if ".csv" in name else map(json.loads, lines)
        texts = [record["text"] for record in records]
    with path.open("w", encoding="utf-8") as file:
        for number, text in zip(range(n_documents), itertools.cycle(texts)):
            file.write(json.dumps({"id": f"doc-{number}", "text": text}) + "\n")


def time_ingest(path, options, package=None):
    ingest = package_in(package).ingest
    warnings.simplefilter("ignore")
    began = time.perf_counter()
    with dask.config.set(num_workers=2), tempfile.TemporaryDirectory() as folder:
        ingest(path, Path(folder, "corpus.zarr"), **options)
        return time.perf_counter() - began, peak_bytes()


def time_gensim(path):
    """From tokens in memory to a dictionary with phrases, which is less than cleaning does."""
    from gensim.corpora import Dictionary
    from gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, Phrases
    from gensim.utils import simple_preprocess

    with path.open(encoding="utf-8") as lines:
        documents = [simple_preprocess(json.loads(line)["text"]) for line in lines]
    began = time.perf_counter()
    phrases = Phrases(documents, connector_words=ENGLISH_CONNECTOR_WORDS).freeze()
    Dictionary(phrases[document] for document in documents)
    return time.perf_counter() - began, peak_bytes()


def medians(calls, n_runs):
    """The calls take turns, so that a slow phase of the machine falls on all alike."""
    rounds = [{name: in_new_process(*call) for name, call in calls.items()} for _ in range(n_runs)]
    return {
        name: [statistics.median(own[name][at] for own in rounds) for at in (0, 1)]
        for name in calls
    }


def measure(folder, name, n_documents, baseline, n_runs):
    path, larger = Path(folder, "documents.jsonl"), Path(folder, "more.jsonl")
    write_source(path, name, n_documents)
    write_source(larger, name, 10 * n_documents)
    calls = {
        "plain": (time_ingest, path, {}),
        "clean": (time_ingest, path, {"clean": True}),
        "gensim": (time_gensim, path),
    }
    found = medians(
        calls | ({"old": (time_ingest, path, {}, baseline)} if baseline else {}), n_runs
    )
    (plain, _), (clean, memory) = found["plain"], found["clean"]
    _, more_memory = in_new_process(time_ingest, larger, {"clean": True})
    line = (
        f"plain {plain:.2f} s; clean {clean:.2f} s and {memory / 1e6:.0f} MB, which is "
        f"{clean / plain:.1f} times the plain time and {clean / found['gensim'][0]:.2f} of "
        f"gensim's; ten times the documents take {more_memory / memory:.2f} times the memory"
    )
    return line + (f"; plain is {plain / found['old'][0]:.2f} of the baseline" if baseline else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-runs", type=int, default=3)
    parser.add_argument("--baseline", metavar="REVISION")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        baseline = options.baseline and extract(options.baseline, f"{folder}/baseline")
        for title, (name, size) in CORPORA.items():
            print(f"{title}: {measure(folder, name, size, baseline, options.n_runs)}", flush=True)


if __name__ == "__main__":
    main()
