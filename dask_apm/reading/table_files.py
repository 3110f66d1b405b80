"""Files that have rows, each read by the reader for its format, and joined into one table."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.bibliographies import TAGS, Bibliography, Record
from dask_apm.reading.columns import from_table, has_wos_tags, is_bibliography, key_of
from dask_apm.reading.delimited import first_lines, open_delimited
from dask_apm.reading.document_files import read_documents
from dask_apm.reading.excel import open_excel
from dask_apm.reading.json_files import read_json
from dask_apm.reading.mailboxes import Mailboxes
from dask_apm.reading.parquet import read_parquet
from dask_apm.reading.path_pattern import PathPattern
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import METADATA_OPTIONS, TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import Batches, Layout, Row, Table, array_name, counted_note
from dask_apm.reading.sheets import Sheet
from dask_apm.reading.survey_files import read_survey
from dask_apm.reading.tagged import is_wos_file, read_tagged, tagged_format
from dask_apm.reading.wide import from_wide
from dask_apm.storage.files import File

_FILES = Layout(("text", "id"))

_Opened = TypeVar("_Opened", Table, Sheet)

_COLUMNS = (*TEXT_OPTIONS, *TABLE_OPTIONS)
_BIBLIOGRAPHY = (*TEXT_OPTIONS, "text_column", "id_column", *METADATA_OPTIONS)
#: The options that each format has a use for.
_OPTIONS = {
    "text": (*TEXT_OPTIONS, "id_column"),
    "lines": TEXT_OPTIONS,
    "mbox": (*TEXT_OPTIONS, "id_column", "metadata_columns"),
    "csv": (*_COLUMNS, "column_names", "rows"),
    "excel": (*_COLUMNS, "column_names", "rows", "sheet"),
}
_SHEETS = {"csv": open_delimited, "excel": open_excel}
_Reader: TypeAlias = Callable[[File, Request, list[str]], Table]


def from_table_files(
    kind: str,
    files: Sequence[File],
    name: str,
    request: Request,
    notes: list[str],
    receipts: Receipts | None,
) -> Batches:
    request.takes(f"{name}, which has the format {kind!r}", *_OPTIONS.get(kind, _COLUMNS))
    if request.ids is not None:  # A list of ids is for all the files, so none is skipped.
        receipts = None
    if receipts and not (files := receipts.new_files(files, kind, _selector(request))):
        raise EmptyError(f"there are no new files in {name}")
    if pattern := None if request.path_pattern is None else PathPattern(request.path_pattern):
        pattern.check(files)
    if kind == "text":
        table = _from_documents(files, pattern, request, notes, receipts)
        return from_table(table, name, request)._replace(format=kind)
    first = _SHEETS[kind](files[0], request, notes) if kind in _SHEETS else None

    def open_sheet(file: File, request: Request, notes: list[str]) -> Sheet:
        return first if first and file is files[0] else _SHEETS[kind](file, request, notes)

    def read_sheet(file: File, request: Request, notes: list[str]) -> Table:
        return open_sheet(file, request, notes).table(notes)

    bibliography = None
    if kind in TAGS or (first and is_bibliography(first.headings, request)):
        bibliography = _bibliography(files, kind, request, notes)
    read: _Reader = bibliography.read if bibliography else _READERS.get(kind, read_sheet)
    if kind == "mbox":
        read = Mailboxes(name, request).read
    if receipts:
        read = partial(_read_new, read, receipts)
    if pattern:
        read = partial(_read_with_path, read, pattern)

    # Only the first file is opened until the rows are asked for.
    layout, rows = next(tables := _alike(files, read, request, notes))
    if layout.is_wide:
        sheets = _alike(files, open_sheet, request, notes)
        return from_wide(sheets, name, request, notes)._replace(format=kind)
    rows = itertools.chain(rows, itertools.chain.from_iterable(table.rows for table in tables))
    if bibliography and receipts:
        rows = receipts.new_records(rows, bibliography.identities)
    return from_table(Table(layout, rows), name, request)._replace(format=kind)


def _from_documents(
    files: Sequence[File],
    pattern: PathPattern | None,
    request: Request,
    notes: list[str],
    receipts: Receipts | None,
) -> Table:
    rows = (
        (file.path, -1, (text, file.name, *(pattern.values(file) if pattern else ())))
        for file, text in read_documents(files, request, notes, receipts)
    )
    return Table(_with_columns_of(pattern, _FILES) if pattern else _FILES, rows)


def _bibliography(
    files: Sequence[File], kind: str, request: Request, notes: list[str]
) -> Bibliography:
    request.takes("a bibliography", *_BIBLIOGRAPHY, "sheet")
    is_tagged = kind in ("ris", "medline")
    records = (
        partial(read_tagged, kind, request.encoding)
        if is_tagged
        else partial(_wos_records, kind, request)
    )
    return Bibliography(files, records, TAGS[kind if is_tagged else "wos"], request, notes)


def _wos_records(kind: str, request: Request, file: File, notes: list[str]) -> Iterator[Record]:
    """Web of Science's fields come tagged, or in a table with the tags for headings."""
    if kind == "wos":
        lines = first_lines(file, request.encoding)
        if not lines or is_wos_file(lines[0]) or tagged_format("".join(lines)):
            return read_tagged("wos", request.encoding, file, notes)
    bare = Request(encoding=request.encoding, sheet=request.sheet)
    sheet = _SHEETS.get(kind, open_delimited)(file, bare, notes)
    if sheet.header.cells and not has_wos_tags(sheet.headings):
        raise InputError(f"{file} lacks the tags of Web of Science; it has {sheet.headings}")
    return sheet.fields(notes) if sheet.header.cells else iter(())


def _alike(
    files: Sequence[File],
    read: Callable[[File, Request, list[str]], _Opened],
    request: Request,
    notes: list[str],
) -> Iterator[_Opened]:
    """Those that are not empty, of which there must be one. They need the same columns."""
    first: tuple[File, Layout] | None = None
    for file in files:
        try:
            layout = (opened := read(file, request, notes)).layout
        except EmptyError:
            if len(files) == 1:
                raise
            notes.append(f"skipped {file}, which is empty")
            continue
        if not first:  # It decides about the columns that are kept only where they are found.
            first, kept = (file, layout), [n for n in layout.kept if n not in request.path_columns]
            request = replace(request, metadata_columns=kept or None, wanted=(), asked_threads=None)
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
    read: _Reader, receipts: Receipts, file: File, request: Request, notes: list[str]
) -> Table:
    def again() -> Table:
        return read(file, request, [])

    table = read(file, request, notes)
    return table._replace(rows=receipts.new_rows(file, table, again))


def _read_with_path(
    read: _Reader, pattern: PathPattern, file: File, request: Request, notes: list[str]
) -> Table:
    """With the columns that the file's path gives, in every row."""
    (layout, rows), values = read(file, request, notes), pattern.values(file)
    rows = ((origin, number, (*cells, *values)) for origin, number, cells in rows)
    return Table(_with_columns_of(pattern, layout), rows)


def _with_columns_of(pattern: PathPattern, layout: Layout) -> Layout:
    added = tuple(array_name(len(layout.metadata) + n) for n in range(len(pattern.columns)))
    kept = (*layout.kept, *pattern.columns)
    return layout._replace(fields=layout.fields + added, kept=kept, from_path=added)


def _selector(request: Request) -> str:
    """What could make other documents of a file that has been read before."""
    given = request.text_column or ""
    column = key_of(",".join(map(str, given)) if isinstance(given, list) else str(given))
    stored = key_of(",".join(request.earlier_texts))
    return f"{request.sheet or ''}\0{column if request.earlier and column != stored else ''}"


def _read_lines(file: File, request: Request, notes: list[str]) -> Table:
    return Table(Layout(("text",)), _lines(file, request.encoding, notes))


def _lines(file: File, encoding: str, notes: list[str]) -> Iterator[Row]:
    """A blank line may stand for a missing text, so it keeps its row, except at the end."""
    origin, last, n_blank, first_blank = f"{file}, line", 0, 0, 0
    for number, line in enumerate(file.lines(encoding), 1):
        if line.isspace():
            continue
        for blank in range(last + 1, number):
            n_blank, first_blank = n_blank + 1, first_blank or blank
            yield origin, blank, ("",)
        yield origin, number, (line.removesuffix("\n"),)
        last = number
    if n_blank:
        note = "kept a blank line as an empty document, so that rows follow lines"
        notes.append(counted_note(note, f"{origin} {first_blank}", n_blank))


_READERS: dict[str, _Reader] = {
    "lines": _read_lines,
    "json": read_json,
    "jsonl": read_json,
    "parquet": read_parquet,
    **{kind: partial(read_survey, kind) for kind in ("stata", "spss")},
}
