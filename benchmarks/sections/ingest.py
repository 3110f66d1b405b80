"""Ingesting raw text: against CountVectorizer, and at ten times the documents.

The documents are Wikipedia's summaries, repeated under new ids, so that the vocabulary does not
grow. Each run has its own process, and is timed by the clock after its imports.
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
from typing import NamedTuple

import dask
from helpers.measure import DATA, in_new_process, peak_bytes
from helpers.page import megabytes, seconds, table

# Leaves no word to the path for ASCII.
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопшрстувщжыз")


class Case(NamedTuple):
    title: str
    language: str
    suffix: str  # none for a folder with a file for each document
    length: int | None = None
    is_scaled: bool = False


CASES = [
    Case("English, JSON Lines", "en", ".jsonl", is_scaled=True),
    Case("English, one JSON array", "en", ".json", is_scaled=True),
    Case("English, CSV", "en", ".csv"),
    Case("French, JSON Lines", "fr", ".jsonl"),
    Case("English in Cyrillic letters, JSON Lines", "ru", ".jsonl"),
    Case("English cut to 100 characters, JSON Lines", "en", ".jsonl", 100),
    Case("English, a file each", "en", ""),
]


def documents(case, n_documents):
    with gzip.open(DATA / f"vital/{case.language.replace('ru', 'en')}.jsonl.gz") as lines:
        texts = [json.loads(line)["text"][: case.length] for line in lines]
    if case.language == "ru":
        texts = [text.lower().translate(CYRILLIC) for text in texts]
    return itertools.islice(itertools.cycle(texts), n_documents)


def write_source(path, case, n_documents):
    rows = ((f"doc-{n}", text) for n, text in enumerate(documents(case, n_documents)))
    if not case.suffix:
        path.mkdir()
        for name, text in rows:
            (path / f"{name}.txt").write_text(text, encoding="utf-8")
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if case.suffix == ".csv":
            csv.writer(file).writerows(itertools.chain([("id", "text")], rows))
            return
        values = (json.dumps({"id": name, "text": text}, ensure_ascii=False) for name, text in rows)
        if case.suffix == ".json":  # On one line, as json.dump writes it.
            file.writelines(f"{', ' if n else '['}{value}" for n, value in enumerate(values))
            file.write("]")
        else:
            file.writelines(f"{value}\n" for value in values)


def time_ingest(path, language):
    """From the file to the finished store, with ids and previews."""
    from dask_apm import ingest

    warnings.simplefilter("ignore")  # The documents are copies of each other.
    began = time.perf_counter()
    with dask.config.set(num_workers=2):
        ingest(path, path.with_suffix(".zarr"), stop_words=language, overwrite=True)
    return time.perf_counter() - began, peak_bytes()


def time_vectorizer(path, case, n_documents):
    """From texts in memory, or from their files, to counts in memory."""
    from sklearn.feature_extraction.text import CountVectorizer

    texts = list(documents(case, n_documents)) if case.suffix else sorted(path.iterdir())
    vectorizer = CountVectorizer(
        input="content" if case.suffix else "filename",
        stop_words="english" if case.language == "en" else None,
    )
    began = time.perf_counter()
    vectorizer.fit_transform(texts)
    return time.perf_counter() - began, peak_bytes()


def median_of(n_runs, function, *arguments):
    runs = [in_new_process(function, *arguments) for _ in range(n_runs)]
    return tuple(map(statistics.median, zip(*runs, strict=True)))


def measure(bench, case):
    size, n_runs = bench.size((100_000, 3), (10_000, 1))
    with tempfile.TemporaryDirectory() as folder:
        write_source(path := Path(folder, f"documents{case.suffix}"), case, size)
        taken, memory = median_of(n_runs, time_ingest, path, case.language)
        theirs, _ = median_of(n_runs, time_vectorizer, path, case, size)
        row = case.title, seconds(taken), megabytes(memory), f"{theirs / taken:.2f}"
        if not case.is_scaled:
            return *row, "", ""
        write_source(path, case, 10 * size)
        longer, more_memory = in_new_process(time_ingest, path, case.language)
        return *row, f"{longer / taken:.1f}×", f"{more_memory / memory:.2f}×"


def ingest(bench):
    heading = (
        *("Documents", "Time", "Peak memory", "Speed, as a multiple of `CountVectorizer`'s"),
        *("Time for ten times as many", "Memory for them"),
    )
    return table(heading, [measure(bench, case) for case in bench.size(CASES, CASES[::3])])
