"""The cost of cleaning: against a plain ingest, against gensim, and at ten times the documents.

Each run has its own process, and is timed by the clock after its imports.
"""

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
from helpers.page import megabytes, seconds, table

CORPORA = {
    "newsgroup posts": ("newsgroups/posts.jsonl.gz", 5_564),
    "film reviews": ("reviews/reviews.csv.gz", 25_000),
    "summaries, as above": ("vital/en.jsonl.gz", 100_000),
}


def write_source(path, name, n_documents):
    """Where the corpus has too few, it is repeated."""
    with gzip.open(DATA / name, "rt", encoding="utf-8") as lines:
        records = csv.DictReader(lines) if ".csv" in name else map(json.loads, lines)
        texts = [record["text"] for record in records]
    with path.open("w", encoding="utf-8") as file:
        for number, text in zip(range(n_documents), itertools.cycle(texts)):
            file.write(json.dumps({"id": f"doc-{number}", "text": text}) + "\n")


def time_ingest(path, options):
    from dask_apm import ingest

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
        name: [statistics.median(turn[name][at] for turn in rounds) for at in (0, 1)]
        for name in calls
    }


def measure(bench, title):
    name, n_documents = CORPORA[title]
    n_documents, n_runs = bench.size((n_documents, 3), (1000, 1))
    with tempfile.TemporaryDirectory() as folder:
        write_source(path := Path(folder, "documents.jsonl"), name, n_documents)
        calls = [(time_ingest, path, {}), (time_ingest, path, {"clean": True}), (time_gensim, path)]
        (plain, _), (clean, memory), (gensim, _) = medians(dict(enumerate(calls)), n_runs).values()
        write_source(path, name, 10 * n_documents)
        _, more_memory = in_new_process(time_ingest, path, {"clean": True})
    return (
        *(f"{n_documents:,} {title}", seconds(plain), seconds(clean), f"{clean / plain:.1f}"),
        *(f"{clean / gensim:.2f}", megabytes(memory), f"{more_memory / memory:.2f}×"),
    )


def cleaning(bench):
    heading = (
        *("Documents", "Plain", "Clean", "As a multiple of plain", "As a multiple of gensim's"),
        *("Peak memory", "Memory for ten times as many"),
    )
    return table(heading, [measure(bench, title) for title in list(CORPORA)[: bench.size(3, 1)]])
