"""The first pass for counts: matrices, and long tables of document, word and count.

Entries that come in any order are sorted by document in bounded memory. Each part becomes a run,
which is a file of its entries, sorted. A segment then reads one range of each run.
"""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus_store.column_types import ColumnProfile
from dask_apm.corpus_store.ingesting.kept_columns import read_kept_cells, settle_columns
from dask_apm.corpus_store.ingesting.stage import (
    Numbering,
    Prepared,
    Stage,
    get_table,
    put,
    put_table,
    read_numbers,
)
from dask_apm.engine import row_ranges, task
from dask_apm.errors import EmptyError, InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import (
    MAX_DOCUMENTS,
    Entries,
    Matrix,
    Piece,
    check_matrix,
    clean_counts,
)
from dask_apm.reading.request import Request
from dask_apm.reading.rows import BATCH_DOCUMENTS, Batch, Batches, Layout, array_name, read_counts
from dask_apm.storage.location import Location

_ENTRY = np.dtype([("document", "<u4"), ("word", "<u4"), ("count", "<u4")])
#: A run is indexed by a mark after every so many entries, and a piece takes so many marks.
MARK_ENTRIES, PIECE_MARKS = 1024, 2048


class _Run(NamedTuple):
    file: Location
    marks: Array  # the document of every so many entries, and of the last
    n_words: int
    n_read: int
    n_documents: int


class _CheckedRows(NamedTuple):
    file: Location
    n_rows: int
    profiles: list[ColumnProfile]


def prepare_matrix(matrix: Matrix, request: Request, notes: list[str], stage: Stage) -> Prepared:
    name, shape, n_promised = matrix.name, matrix.shape, matrix.n_entries
    if shape:
        request.check_shape(shape, name)
    if matrix.entries is not None:
        runs = _sort(matrix.entries, stage)
        if n_promised is not None and (n_read := sum(run.n_read for run in runs)) != n_promised:
            raise InputError(
                f"cannot read {name}: its header promises {n_promised:,} entries, and it has "
                f"{n_read:,}{'. Is it truncated?' * (n_read < n_promised)}"
            )
        shape = shape or _shape_of(runs, name, request, notes)
        matrix = matrix._replace(shape=shape, pieces=_pieces(runs, shape, name))
        request.check_shape(shape, name)
    fields = tuple(map(array_name, range(len(matrix.columns))))
    layout, rows = Layout(fields, kept=tuple(matrix.columns)), range(matrix.pieces[-1].rows.stop)
    cells = dict(zip(fields, matrix.columns.values(), strict=True))
    batch = Batch([f"{name}, document"] * (len(rows) if cells else 0), rows, cells)
    texts, profiles = read_kept_cells(batch, layout, request.date_format)
    labels = {field: np.array(values, object) for field, values in texts.items()}
    if (ids := matrix.ids if request.id_list is None else request.id_list) is not None:
        labels["id"] = ids
    if request.word_list is not None:
        matrix = matrix._replace(words=request.word_list)
    return Prepared(matrix, labels, settle_columns(layout, profiles, request, notes))


def _shape_of(runs: list[_Run], name: str, request: Request, notes: list[str]) -> tuple[int, int]:
    """Of a source that states none, and does not name its words."""
    words, n_used = request.word_list, max((run.n_words for run in runs), default=0)
    # A dictionary's ids cannot slip, and a list's can.
    may_have_slipped = request.earlier is None and not isinstance(request.words, Mapping)
    if words is not None and n_used < words.size and may_have_slipped:
        notes.append(
            f"{name} uses only the first {n_used:,} of the {words.size:,} {request.called('words')}"
            f"; check that they belong together, and that word 0 is {words[0]!r:.60}"
        )
    n_documents = max((run.n_documents for run in runs), default=0)
    return n_documents, n_used if words is None else words.size


def prepare_long_table(rows: Batches, request: Request, notes: list[str], stage: Stage) -> Prepared:
    """Its documents and words are numbered in one pass, and its entries sorted in a second."""
    name, layout = rows.name, rows.layout
    documents, words = Numbering(stage.folder, "documents", MAX_DOCUMENTS), Numbering(stage.folder)
    profiles = [ColumnProfile()] * len(layout.metadata)
    kept: dict[str, dict[str, str]] = {field: {} for field in layout.metadata}
    files: list[Location] = []

    def consume(results: list[_CheckedRows]) -> int:
        for checked in results:
            files.append(checked.file)
            table = get_table(checked.file)
            documents.add(table["id"].dictionary)
            words.add(table["word"].dictionary)
            profiles[:] = [a + b for a, b in zip(profiles, checked.profiles, strict=True)]
            for heading, (field, values) in zip(layout.kept, kept.items(), strict=True):
                _keep(values, table["id"], table[field], f"{name}: the column {heading!r}")
        return sum(checked.n_rows for checked in results)

    stage.run(check_batches, rows.parts, layout, request.date_format, consume=consume, unit="rows")
    if not files:
        raise EmptyError(f"there are no documents in {name}")
    ids, names = documents.finish(), words.finish()
    parts = zip(files, documents.files, words.files, strict=True)
    runs, shape = (
        _sort((partial(_numbered, *part) for part in parts), stage),
        (ids.size, names.size),
    )
    labels = {field: np.array(list(values.values()), object) for field, values in kept.items()}
    return Prepared(
        Matrix(name, shape, _pieces(runs, shape, name), words=names),
        {"id": ids, **labels},
        settle_columns(layout, profiles, request, notes),
    )


def check_batches(
    batches: Sequence[Batch], folder: Location, layout: Layout, date_format: str | None
) -> list[_CheckedRows]:
    results = []
    for batch in batches:
        advice = "pandas reads 'null' and 'NA' as missing unless keep_default_na=False"
        advice = advice if layout.is_typed else "every row needs a document, a word and a count"
        texts, profiles = read_kept_cells(batch, layout, date_format)
        words = [unicodedata.normalize("NFC", word) for word in batch.names("word", advice)]
        names = {"id": batch.names("id", advice), "word": words}
        coded = {field: pa.array(values).dictionary_encode() for field, values in names.items()}
        counts = read_counts(batch.cells["count"], batch.place)
        file = put_table(folder, {**texts, **coded, "count": counts})
        results.append(_CheckedRows(file, len(words), profiles))
    return results


def _keep(values: dict[str, str], ids: pa.Array, texts: pa.Array, column: str) -> None:
    """A document's value may stand on all its rows, or on some."""
    for name, text in dict.fromkeys(zip(ids.to_pylist(), texts.to_pylist(), strict=True)):
        values[name] = values.get(name) or text
        if text and text != values[name]:
            raise InputError(f"{column} has {values[name]!r} and {text!r} for document {name!r}")


def _numbered(file: Location, documents: Location, words: Location) -> Entries:
    table = get_table(file, "id", "word", "count")
    rows = read_numbers(documents, table["id"].indices)
    columns = read_numbers(words, table["word"].indices)
    return Entries(rows, columns, np.asarray(table["count"]), rows.size)


def _sort(parts: Iterable[Callable[[], Entries]], stage: Stage) -> list[_Run]:
    runs: list[_Run] = []

    def consume(run: _Run) -> int:
        runs.append(run)
        return run.n_read

    stage.run(parse_entries, iter(parts), consume=consume, unit="entries")
    return runs


def parse_entries(parse: Callable[[], Entries], folder: Location) -> _Run:
    entries = parse()
    order = np.argsort(entries.documents, kind="stable")
    table = np.empty(order.size, _ENTRY)
    table["document"], table["word"] = entries.documents[order], entries.words[order]
    table["count"] = entries.counts[order]
    marks = np.append(table["document"][::MARK_ENTRIES], table["document"][-1:])
    n_words = int(table["word"].max()) + 1 if order.size else 0
    return _Run(put(folder, table.tobytes()), marks, n_words, entries.n_read, entries.n_documents)


def _pieces(runs: Sequence[_Run], shape: tuple[int, int], name: str) -> list[Piece]:
    check_matrix(shape, np.dtype(int), f"{name}: ")
    runs = [run for run in runs if run.marks.size]
    firsts, lasts = (np.array([run.marks[end] for run in runs]) for end in (0, -1))
    # The marks of all runs are a sample of the entries, so these cuts share them out evenly.
    marks = np.sort(np.concatenate([np.zeros(1, np.uint32), *(run.marks for run in runs)]))
    cuts = np.unique([*marks[::PIECE_MARKS].tolist(), shape[0]]).tolist()
    pieces = []
    for start, stop in itertools.pairwise(cuts):
        for part in row_ranges(stop - start, BATCH_DOCUMENTS):
            rows = range(start + part.start, start + part.stop)
            near = np.flatnonzero((firsts < rows.stop) & (lasts >= rows.start))
            reads = [_byte_range(runs[number], rows) for number in near]
            pieces.append(Piece(rows, task(gather_entries, reads, rows, shape[1], name)))
    return pieces


def _byte_range(run: _Run, rows: range) -> tuple[Location, int, int]:
    first, last = np.searchsorted(run.marks, [rows.start, rows.stop]).tolist()
    size = MARK_ENTRIES * _ENTRY.itemsize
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
