"""Entries (document, word, count) in any order, sorted by document in bounded memory.

Each part becomes a run: a file of its entries, sorted. A segment then reads one range of each.
"""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus_store.ingesting.stage import (
    Numbering,
    Stage,
    get_table,
    put,
    put_table,
    read_numbers,
)
from dask_apm.corpus_store.metadata import ColumnProfile
from dask_apm.engine import row_ranges, task
from dask_apm.errors import EmptyError, InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import MAX_DOCUMENTS, check_empty, check_matrix, clean_counts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import BATCH_DOCUMENTS, Batch, Layout, Piece, Source, read_counts
from dask_apm.storage.location import Location

RUN_ENTRIES = 1 << 20

_ENTRY = np.dtype([("document", "<u4"), ("word", "<u4"), ("count", "<u4")])
_STRIDE = 1024  # entries between two marks
_PIECE_MARKS = 2048


class Entries(NamedTuple):
    """Checked already, and numbered from 0."""

    documents: Array
    words: Array
    counts: Array
    n_read: int = 0  # as the file's header counts them


class Run(NamedTuple):
    file: Location
    marks: Array  # the document of every so many entries, and of the last
    n_words: int
    n_read: int


def sort_entries(
    parse: Callable[..., Entries], parts: Iterable[Any], stage: Stage, *shared: Any
) -> list[Run]:
    """Run ``parse(part, *shared)`` for each part."""
    runs: list[Run] = []

    def consume(run: Run) -> int:
        runs.append(run)
        return run.n_read

    stage.run(parse_entries, iter(parts), parse, shared, consume=consume, unit="entries")
    return runs


def parse_entries(
    part: Any, folder: Location, parse: Callable[..., Entries], shared: Sequence[Any]
) -> Run:
    entries = parse(part, *shared)
    order = np.argsort(entries.documents, kind="stable")
    table = np.empty(order.size, _ENTRY)
    table["document"], table["word"] = entries.documents[order], entries.words[order]
    table["count"] = entries.counts[order]
    marks = np.append(table["document"][::_STRIDE], table["document"][-1:])
    n_words = int(table["word"].max()) + 1 if order.size else 0
    return Run(put(folder, table.tobytes()), marks, n_words, entries.n_read)


def check_header(shape: tuple[int, int], n_entries: int, name: str) -> None:
    check_matrix(shape, np.dtype(int), f"{name}: ")
    check_empty(shape[0], n_entries, f"{name}: ")


def from_runs(runs: Sequence[Run], shape: tuple[int, int], name: str) -> Source:
    check_matrix(shape, np.dtype(int), f"{name}: ")
    runs = [run for run in runs if run.marks.size]
    firsts, lasts = (np.array([run.marks[end] for run in runs]) for end in (0, -1))
    # The marks of all runs are a sample of the entries, so these cuts share them out evenly.
    marks = np.sort(np.concatenate([np.zeros(1, np.uint32), *(run.marks for run in runs)]))
    cuts = np.unique([*marks[::_PIECE_MARKS].tolist(), shape[0]]).tolist()
    pieces = []
    for start, stop in itertools.pairwise(cuts):
        for part in row_ranges(stop - start, BATCH_DOCUMENTS):
            rows = range(start + part.start, start + part.stop)
            near = np.flatnonzero((firsts < rows.stop) & (lasts >= rows.start))
            reads = [_byte_range(runs[number], rows) for number in near]
            pieces.append(Piece(rows, task(gather_entries, reads, rows, shape[1], name)))
    return Source(shape, pieces, name)


def _byte_range(run: Run, rows: range) -> tuple[Location, int, int]:
    first, last = np.searchsorted(run.marks, [rows.start, rows.stop]).tolist()
    size = _STRIDE * _ENTRY.itemsize
    return run.file, max(first - 1, 0) * size, last * size


def gather_entries(
    reads: Sequence[tuple[Location, int, int]], rows: range, n_words: int, name: str
) -> sp.csr_array:
    tables = [np.empty(0, _ENTRY)]
    for file, start, stop in reads:
        table = np.frombuffer(file.read(start, stop), _ENTRY)
        tables.append(table[(table["document"] >= rows.start) & (table["document"] < rows.stop)])
    table = np.concatenate(tables)
    places = table["document"] - rows.start, table["word"]
    return clean_counts(
        sp.coo_array((table["count"], places), (len(rows), n_words)), (rows.start, 0), f"{name}: "
    )


class _StagedRows(NamedTuple):
    file: Location
    n_rows: int
    evidence: list[ColumnProfile]


def from_long(
    parts: Iterable[Any], layout: Layout, name: str, request: Request, stage: Stage
) -> Source:
    """Each part is a list of batches, or a task that gives one."""
    documents, words = Numbering(stage.folder, "documents", MAX_DOCUMENTS), Numbering(stage.folder)
    evidence = [ColumnProfile()] * len(layout.metadata)
    kept: dict[str, dict[str, str]] = {field: {} for field in layout.metadata}
    done: list[Location] = []

    def consume(results: list[_StagedRows]) -> int:
        for staged in results:
            done.append(staged.file)
            table = get_table(staged.file)
            documents.add(table["id"].dictionary)
            words.add(table["word"].dictionary)
            evidence[:] = [a + b for a, b in zip(evidence, staged.evidence, strict=True)]
            for column, (field, values) in zip(request.metadata, kept.items(), strict=False):
                _keep(values, table["id"], table[field], f"{name}: the column {column!r}")
        return sum(staged.n_rows for staged in results)

    stage.run(check_batches, parts, layout, request.date_format, consume=consume, unit="rows")
    if not done:
        raise EmptyError(f"there are no documents in {name}")
    ids, names = documents.finish(), words.finish()
    runs = sort_entries(
        numbered_entries, zip(done, documents.files, words.files, strict=True), stage
    )
    labels = {field: np.array(list(values.values()), object) for field, values in kept.items()}
    return from_runs(runs, (ids.size, names.size), name)._replace(
        words=names, labels={"id": ids, **labels}, metadata=request.settle(evidence)
    )


def check_batches(
    batches: Sequence[Batch], folder: Location, layout: Layout, date_format: str | None
) -> list[_StagedRows]:
    results = []
    for batch in batches:
        advice = "pandas reads 'null' and 'NA' as missing unless keep_default_na=False"
        advice = advice if layout.is_typed else "every row needs a document, a word and a count"
        texts, evidence = batch.metadata(layout, date_format)
        words = [unicodedata.normalize("NFC", word) for word in batch.names("word", advice)]
        names = {"id": batch.names("id", advice), "word": words}
        coded = {field: pa.array(own).dictionary_encode() for field, own in names.items()}
        counts = read_counts(batch.cells["count"], batch.place)
        file = put_table(folder, {**texts, **coded, "count": counts})
        results.append(_StagedRows(file, len(words), evidence))
    return results


def numbered_entries(files: tuple[Location, Location, Location]) -> Entries:
    table = get_table(files[0], "id", "word", "count")
    rows = read_numbers(files[1], table["id"].indices)
    columns = read_numbers(files[2], table["word"].indices)
    return Entries(rows, columns, np.asarray(table["count"]), rows.size)


def _keep(values: dict[str, str], ids: pa.Array, texts: pa.Array, column: str) -> None:
    """A document's value may stand on all its rows, or on some."""
    for name, text in dict.fromkeys(zip(ids.to_pylist(), texts.to_pylist(), strict=True)):
        values[name] = values.get(name) or text
        if text and text != values[name]:
            raise InputError(f"{column} has {values[name]!r} and {text!r} for document {name!r}")
