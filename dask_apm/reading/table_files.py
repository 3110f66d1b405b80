"""Files that have rows, joined into one table."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.corpus_store.metadata import array_name
from dask_apm.errors import EmptyError, InputError
from dask_apm.reading import plain
from dask_apm.reading.bibliographies import TAGS, Bibliography, Record
from dask_apm.reading.columns import has_wos_tags, is_bibliography, key_of
from dask_apm.reading.delimited import open_delimited
from dask_apm.reading.excel import open_excel
from dask_apm.reading.json_files import read_json
from dask_apm.reading.parquet import read_parquet
from dask_apm.reading.path_pattern import PathPattern
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import METADATA_OPTIONS, TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import Layout, Source, Table
from dask_apm.reading.separators import first_lines
from dask_apm.reading.sheets import Sheet
from dask_apm.reading.tables import from_table
from dask_apm.reading.tagged import read_tagged, tagged_format
from dask_apm.reading.wide import from_wide
from dask_apm.storage.files import File

_Reader: TypeAlias = Callable[[File, Request], Table]
_Opened = TypeVar("_Opened", Table, Sheet)

_COLUMNS = (*TEXT_OPTIONS, *TABLE_OPTIONS)
_BIBLIOGRAPHY = (*TEXT_OPTIONS, "text_column", "id_column", *METADATA_OPTIONS)
#: The options that each format has a use for.
_OPTIONS = {
    "text": (*TEXT_OPTIONS, "id_column"),
    "lines": TEXT_OPTIONS,
    "csv": (*_COLUMNS, "column_names", "rows"),
    "excel": (*_COLUMNS, "column_names", "rows", "sheet"),
}
_SHEETS = {"csv": open_delimited, "excel": open_excel}
_READERS: dict[str, _Reader] = {
    "text": plain.read_whole,
    "lines": plain.read_lines,
    "json": read_json,
    "jsonl": read_json,
    "parquet": read_parquet,
}


def from_table_files(
    kind: str,
    files: Sequence[File],
    name: str,
    reading: Request,
    receipts: Receipts | None,
    stage: Stage,
) -> Source:
    reading.takes(f"{name}, which has the format {kind!r}", *_OPTIONS.get(kind, _COLUMNS))
    if reading.ids is not None:  # A list of ids is for all the files, so none is skipped.
        receipts = None
    if receipts and not (files := receipts.new_files(files, kind, _selector(reading))):
        raise EmptyError(f"there are no new files in {name}")
    first = _SHEETS[kind](files[0], reading) if kind in _SHEETS else None

    def open_sheet(file: File, own: Request) -> Sheet:
        return first if first and file is files[0] else _SHEETS[kind](file, own)

    if kind in TAGS or (first and is_bibliography(first.headings, reading)):
        bibliography = _bibliography(files, kind, reading)
        table = _joined(files, bibliography.read, kind, reading, receipts)
        if receipts:
            table = table._replace(rows=receipts.new_records(table.rows, bibliography.identities))
    else:
        read = _READERS.get(kind) or (lambda file, own: open_sheet(file, own).table(own.notes))
        table = _joined(files, read, kind, reading, receipts)
    if table.layout.is_wide:
        source = from_wide(_alike(files, open_sheet, reading), name, reading, stage)
    else:
        source = from_table(table, name, reading, stage)
    if receipts and source.facts.get("id_column") is False:
        receipts.forget_ids()
    return source._replace(facts={**source.facts, "source_format": kind})


def _bibliography(files: Sequence[File], kind: str, reading: Request) -> Bibliography:
    reading.takes("a bibliography", *_BIBLIOGRAPHY, "sheet")
    if kind in ("ris", "medline"):
        return Bibliography(files, partial(read_tagged, kind), TAGS[kind], reading)
    return Bibliography(files, partial(_wos_records, kind), TAGS["wos"], reading)


def _wos_records(kind: str, file: File, reading: Request) -> Iterator[Record]:
    """Web of Science's fields come tagged, or in a table with the tags for headings."""
    if kind == "wos":
        lines = first_lines(file, reading.encoding)
        if not lines or lines[0].startswith("FN ") or tagged_format("".join(lines)):
            return read_tagged("wos", file, reading)
    bare = Request(encoding=reading.encoding, sheet=reading.sheet)
    sheet = _SHEETS.get(kind, open_delimited)(file, bare)
    if sheet.header.cells and not has_wos_tags(sheet.headings):
        raise InputError(f"{file} lacks the tags of Web of Science; it has {sheet.headings}")
    return sheet.fields(reading.notes) if sheet.header.cells else iter(())


def _joined(
    files: Sequence[File], read: _Reader, kind: str, reading: Request, receipts: Receipts | None
) -> Table:
    """Only the first file is opened until the rows are asked for."""
    if receipts:
        read = partial(_read_new, read, kind, receipts)
    if reading.path_pattern is not None:
        (pattern := PathPattern(reading.path_pattern)).check(files)
        read = partial(_read_with_path, read, pattern)
    first = next(rest := _alike(files, read, reading))
    later = itertools.chain.from_iterable(table.rows for table in rest)
    return Table(first.layout, itertools.chain(first.rows, later))


def _alike(
    files: Sequence[File], read: Callable[[File, Request], _Opened], reading: Request
) -> Iterator[_Opened]:
    """Those that are not empty, of which there must be one. They need the same columns."""
    first: tuple[File, Layout] | None = None
    for file in files:
        try:
            layout = (opened := read(file, reading)).layout
        except EmptyError:
            if len(files) == 1:
                raise
            reading.notes.append(f"skipped {file}, which is empty")
            continue
        first = first or (file, layout)
        if layout != first[1] and _described(layout) != _described(first[1]):
            raise InputError(
                f"{first[0]} has {_described(first[1])}, and {file} has {_described(layout)}; "
                "the files need the same columns"
            )
        yield opened
    if not first:
        raise EmptyError(f"there are no documents in {files[0]} or the other files")


def _described(layout: Layout) -> str:
    headings = zip(layout.texts, layout.text_columns or ["text"], strict=False)
    named = {field: f"the text in {key_of(heading)!r}" for field, heading in headings}
    fields = [named.get(field, field) for field in layout.fields if field not in layout.metadata]
    return " and ".join(["counts"] * layout.is_wide + fields)


def _read_new(
    read: _Reader,
    kind: str,
    receipts: Receipts,
    file: File,
    reading: Request,
) -> Table:
    def again() -> Table:
        return read(file, replace(reading, notes=[]))

    table = read(file, reading)
    return table._replace(rows=receipts.new_rows(file, kind, table, again))


def _read_with_path(read: _Reader, pattern: PathPattern, file: File, reading: Request) -> Table:
    """With the columns that the file's path gives, in every row."""
    (layout, rows), values = read(file, reading), pattern.values(file)
    added = tuple(array_name(len(layout.metadata) + n) for n in range(len(values)))
    layout = layout._replace(fields=layout.fields + added, from_path=added)
    return Table(layout, ((origin, number, (*cells, *values)) for origin, number, cells in rows))


def _selector(reading: Request) -> str:
    """What could make other documents of a file that has been read before."""
    given = reading.text_column or ""
    column = key_of(",".join(map(str, given)) if isinstance(given, list) else str(given))
    stored = key_of(",".join(reading.earlier_texts))
    return f"{reading.sheet or ''}\0{column if reading.earlier and column != stored else ''}"
