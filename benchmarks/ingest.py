"""Ingesting raw text: against CountVectorizer, and at ten times the documents.

The documents are Wikipedia's summaries, repeated under new ids, so that the vocabulary does not
grow. Each run has its own process, and is timed by the clock after its imports.
"""

import argparse
import csv
import gzip
import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dask
from helpers.measure import DATA, in_new_process, peak_bytes

# Leaves no word to the path for ASCII.
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопшрстувщжыз")


class Case(NamedTuple):
    title: str
    language: str
    suffix: str  # none for a folder with a file for each document
    length: int | None = None
    is_scaled: bool = True


CASES = [
    Case("English, JSON Lines", "en", ".jsonl"),
    Case("English, one JSON array", "en", ".json"),
    Case("English, CSV", "en", ".csv"),
    Case("French, JSON Lines", "fr", ".jsonl"),
    Case("English in Cyrillic letters, JSON Lines", "ru", ".jsonl"),
    Case("English cut to 100 characters, JSON Lines", "en", ".jsonl", 100, is_scaled=False),
    Case("English, a file each", "en", "", is_scaled=False),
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


def measure(path, case, size, n_runs):
    write_source(path, case, size)
    seconds, memory = median_of(n_runs, time_ingest, path, case.language)
    theirs, _ = median_of(n_runs, time_vectorizer, path, case, size)
    line = (
        f"{case.title}: {seconds:.2f} s and {memory / 1e6:.0f} MB; "
        f"{theirs / seconds:.2f} times as fast as CountVectorizer"
    )
    if case.is_scaled:
        write_source(path, case, 10 * size)
        more_seconds, more_memory = median_of(n_runs, time_ingest, path, case.language)
        line += (
            f"; ten times the documents take {more_seconds / seconds:.1f} times as long and "
            f"{more_memory / memory:.2f} times the memory"
        )
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-documents", type=int, default=100_000)
    parser.add_argument("--n-runs", type=int, default=3)
    options = parser.parse_args()
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"documents{case.suffix}")
            print(measure(path, case, options.n_documents, options.n_runs), flush=True)


if __name__ == "__main__":
    main()
