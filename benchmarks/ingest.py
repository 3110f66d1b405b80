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

import dask
from measure import DATA, in_new_process, peak_bytes

# Leaves no word to the path for ASCII.
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопшрстувщжыз")
CASES = [
    ("English", "en", "jsonl"),
    ("English", "en", "csv"),
    ("French", "fr", "jsonl"),
    ("English in Cyrillic letters", "ru", "jsonl"),
]


def documents(language, n_documents):
    with gzip.open(DATA / f"vital/{language.replace('ru', 'en')}.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    if language == "ru":
        texts = [text.lower().translate(CYRILLIC) for text in texts]
    return itertools.islice(itertools.cycle(texts), n_documents)


def write_file(path, language, n_documents):
    rows = ((f"doc-{n}", text) for n, text in enumerate(documents(language, n_documents)))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows(itertools.chain([("id", "text")], rows))
        else:
            records = ({"id": name, "text": text} for name, text in rows)
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def time_ingest(path, language):
    """From the file to the finished store, with ids and previews."""
    from dask_apm import ingest

    began = time.perf_counter()
    with dask.config.set(num_workers=2):
        ingest(path, path.with_suffix(".zarr"), stop_words=language, overwrite=True)
    return time.perf_counter() - began, peak_bytes()


def time_vectorizer(language, n_documents):
    """From texts in memory to counts in memory."""
    from sklearn.feature_extraction.text import CountVectorizer

    texts = list(documents(language, n_documents))
    vectorizer = CountVectorizer(stop_words="english" if language == "en" else None)
    began = time.perf_counter()
    vectorizer.fit_transform(texts)
    return time.perf_counter() - began, peak_bytes()


def median_of(n_runs, function, *arguments):
    runs = [in_new_process(function, *arguments) for _ in range(n_runs)]
    return tuple(map(statistics.median, zip(*runs, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-documents", type=int, default=100_000)
    parser.add_argument("--n-runs", type=int, default=3)
    options = parser.parse_args()
    size, n_runs = options.n_documents, options.n_runs
    with tempfile.TemporaryDirectory() as folder:
        for title, language, suffix in CASES:
            path = write_file(Path(folder, f"documents.{suffix}"), language, size)
            seconds, memory = median_of(n_runs, time_ingest, path, language)
            theirs, _ = median_of(n_runs, time_vectorizer, language, size)
            write_file(path, language, 10 * size)
            more_seconds, more_memory = median_of(n_runs, time_ingest, path, language)
            print(
                f"{title}, {suffix}: {seconds:.2f} s and {memory / 1e6:.0f} MB; "
                f"{theirs / seconds:.2f} times as fast as CountVectorizer; ten times the documents "
                f"take {more_seconds / seconds:.1f} times as long and "
                f"{more_memory / memory:.2f} times the memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
