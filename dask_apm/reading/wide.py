"""Document-term tables, as R and pandas save them: a column of counts for each word."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.errors import InputError
from dask_apm.reading.columns import (
    ID_NAMES,
    ROW_NAMES,
    TEXT_NAMES,
    TEXT_OR_ID,
    WIDEST_LONG,
    WORD_NAMES,
    Headings,
    as_rows,
    from_table,
    is_long,
    with_kept,
)
from dask_apm.reading.labels import distinct_labels
from dask_apm.reading.request import Request
from dask_apm.reading.rows import (
    BATCH_DOCUMENTS,
    Batch,
    Batches,
    Layout,
    Row,
    Table,
    cell_text,
    read_counts,
)
from dask_apm.reading.sheets import GridRow, Header, Sheet, filled, is_blank, is_number, pick
from dask_apm.text.tokenizer import Counted, arrow_texts

_CORNERS = (*ROW_NAMES, "X")  # R's own name for them, which in another table may be a variable's
_FILE_NAME = re.compile(r"(\S+ ){0,3}\S*\.[A-Za-z]{2,4}")
_DOCUMENT_LABEL = re.compile(rf"[A-Za-z][-\w ]*[0-9]|{_FILE_NAME.pattern}")  # text1, or a.txt
_LETTERS = re.compile(r"[^\W\d]+([-' ][^\W\d]+)*")
_BATCH_CELLS = 1 << 24


def wide_header(head: Iterable[GridRow], where: str, request: Request) -> Header | None:
    """None unless all that is below it is numbers, but for the ids and the kept columns."""
    told = request.text_column, request.word_column, request.count_column, request.column_names
    if request.keeps_all or any(option is not None for option in told):
        return None
    rows = [row for row in head if not is_blank(row[1])]
    width = len(filled(rows[-1][1])) if rows else 0
    rows = list(itertools.dropwhile(lambda row: len(filled(row[1])) < width - 1, rows))
    if len(rows) < 2:
        return None
    (number, cells), below = rows[0], [row for row in rows[1:] if row[1] != rows[0][1]]
    names = [cell_text(cell) for cell in cells]
    if below and len(names) == filled(below[0][1])[-1]:
        names.insert(0, "")  # R's write.table gives the rows' names no cell in the header.
    columns = Headings(names, where)

    def values(position: int) -> list[Any]:
        return [pick(row, [position])[0] for _, row in below]

    try:
        kept, id_ = columns.kept(request), _id_column(columns, values, request)
    except InputError:  # It may be no header at all.
        return None
    fields = {} if id_ is None else {"id": id_}
    words = _word_positions(names, [*fields.values(), *kept.values()])
    if len(words) < 2 or not below or (id_ is None and all(map(is_number, cells))):
        return None
    if len(words) <= WIDEST_LONG and is_long(columns, request):
        return None
    for position in words:
        # A gap is refused later, with its place. But a column of text may well begin with gaps.
        gaps = () if columns.keys[position] in TEXT_NAMES else ("", "NA", None)
        if not all(is_number(cell) or cell in gaps for cell in values(position)):
            return None
    has_numbers = any(is_number(cell) for _, row in below for cell in pick(row, words))
    if not has_numbers or 2 * len(below[0][1]) <= len(names):
        return None
    guess = None if id_ is None or request.id_column else names[id_] or "of the rows' names"
    choice = with_kept(fields, kept, is_typed=False, guessed_ids=guess)
    return Header(number, names, choice, below, is_exact=True)


def _id_column(
    columns: Headings, values: Callable[[int], list[Any]], request: Request
) -> int | None:
    """The words "id" and "document" are told from such columns by their place and their values."""
    if request.id_column is not None and request.id_column is not False:
        return columns.named(request.id_column, "id_column")
    for position, key in enumerate(columns.keys):
        if key in (*ID_NAMES, *TEXT_OR_ID, "docs") or (key in WORD_NAMES and not position):
            texts = [cell_text(cell) for cell in values(position)]
            is_text = any(" " in text and not _FILE_NAME.fullmatch(text) for text in texts)
            is_label = not position or key in ID_NAMES[1:] or not all(map(is_number, texts))
            # As where pandas wrote its own index before the ids.
            if key == "id" and _are_row_numbers(list(map(cell_text, values(0)))):
                is_label |= len({"0", *texts}) > len(texts) > 1
            if is_label and not (is_text and key in TEXT_OR_ID):
                return position
    return 0 if columns.names[0] in _CORNERS else None


def _word_positions(names: Sequence[str], taken: Iterable[int]) -> list[int]:
    corners = itertools.takewhile(lambda at: names[at] in _CORNERS, range(len(names)))
    others = {*taken, *corners}
    return [position for position, name in enumerate(names) if name and position not in others]


def from_wide(sheets: Iterator[Sheet], name: str, request: Request, notes: list[str]) -> Batches:
    first = next(sheets)
    layout, sheets = first.layout, itertools.chain([first], sheets)
    request.refuses("a table with a column for each word", "path_pattern")
    if _words_are_rows(first.header, name, request):
        rows = (row for sheet in sheets for row in _entries(sheet, notes))
        table = Table(Layout(("word", "count", "id"), is_typed=False), rows)
        return from_table(table, name, replace(request, rows=None))
    if not _is_plainly_counts(first.header):
        notes.append(
            f"{name} has no column of text, so its columns of numbers are taken for counts of words"
        )
    notes += [
        f"the column {heading!r} of {name} is taken for a word, though it seems to hold {what}; if "
        "so, name it among the metadata_columns"
        for heading, what in _unlike_counts(first.header)
    ]
    parts = ([batch] for sheet in sheets for batch in _batches(sheet, request, notes))
    return as_rows(name, layout, parts, request)


def _first_counts(header: Header) -> tuple[list[str], list[list[Any]]]:
    """The headings of the counts, and their cells in the first rows."""
    positions = _word_positions(header.cells, header.chosen().positions)
    return pick(header.cells, positions), [pick(cells, positions) for _, cells in header.below]


def _is_plainly_counts(header: Header) -> bool:
    """Counts of words are mostly zeros. Where the first heading is as R has it, some will do."""
    are_zeros = [cell in ("0", 0) for row in _first_counts(header)[1] for cell in row]
    is_from_r = header.cells[0] in (*_CORNERS, "doc_id", "document")
    return any(are_zeros) if is_from_r else 3 * sum(are_zeros) >= len(are_zeros)


def _unlike_counts(header: Header) -> Iterator[tuple[str, str]]:
    """The headings of columns that stand out in the first rows, and what they seem to hold."""
    headings, cells = _first_counts(header)
    values = np.nan_to_num(pd.to_numeric(np.array(cells, object).ravel(), errors="coerce"))
    table = values.reshape(len(cells), -1)
    are_totals = (2 * table == table.sum(axis=1, keepdims=True)).all(axis=0)
    for at in np.flatnonzero(are_totals & ((table > 0).sum(axis=1).max() > 2) & (len(table) > 1)):
        yield headings[at], "each row's total"
    # A word's counts vary with the lengths of the documents.
    least, most = table.min(axis=0), table.max(axis=0)
    for at in np.flatnonzero((least >= 1000) & (most < 1.2 * least)):
        yield headings[at], "years or codes"


def _words_are_rows(header: Header, name: str, request: Request) -> bool:
    layout, positions = header.chosen()
    has_labels = "id" in layout.fields
    key = Headings(header.cells, name).keys[positions[0]] if has_labels else ""
    if request.rows == "words" and (layout.metadata or not has_labels):
        raise InputError(f"with words for rows, {name} must have their names and only counts")
    if request.rows is not None or key in WORD_NAMES:
        return request.rows != "documents"
    if _may_lie_either_way(header, request):
        headings, _ = _first_counts(header)
        labels = [cell_text(cells[positions[0]]) for _, cells in header.below]
        are_documents = _are_row_numbers(labels) or _mostly(_DOCUMENT_LABEL.fullmatch, labels)
        if not (are_documents or _mostly(_is_like_a_word, headings)):
            raise _which_way(name, labels[-1], headings[-1])
    return False


def _may_lie_either_way(header: Header, request: Request) -> bool:
    """Whether nothing says what the rows' names are."""
    layout, positions = header.chosen()
    has_corner = "id" in layout.fields and header.cells[positions[0]] in _CORNERS
    return has_corner and request.rows is None and request.id_column is None


def _is_like_a_word(label: str) -> bool:
    return len(label.encode()) > 1 and label == label.lower() and bool(_LETTERS.fullmatch(label))


def _are_row_numbers(labels: Sequence[str]) -> bool:
    return any(list(labels) == [str(n + first) for n in range(len(labels))] for first in (0, 1))


def _mostly(holds: Callable[[str], Any], labels: Sequence[str]) -> bool:
    return 2 * sum(bool(holds(label)) for label in labels) > len(labels)


def _which_way(name: str, label: str, heading: str) -> InputError:
    return InputError(
        f"cannot tell whether the documents of {name} are its rows, such as {label!r:.40}, or its "
        f"columns, such as {heading!r:.40}; give the rows option, 'documents' or 'words'"
    )


def _counted_rows(sheet: Sheet, notes: list[str]) -> tuple[list[str], Iterator[Any]]:
    """The headings of the counts; and each row's number, other cells, and counts that are not 0."""
    header, others = sheet.header, sheet.header.chosen().positions
    positions, where = _word_positions(header.cells, others), f"{sheet.origin} {header.number}"
    places = {position + 1: header.cells[position] for position in positions}
    headings = distinct_labels(places, f"{where}: the header", "columns").tolist()

    def place(number: int, used: list[int], entry: int) -> str:
        return f"{sheet.origin} {number}, column {headings[used[entry]]!r}"

    def rows() -> Iterator[Any]:
        for number, cells in sheet.rows(notes):
            row = pick(cells, positions)
            used = [n for n, cell in enumerate(row) if cell != "0" and cell != 0]
            counts = read_counts(pick(row, used), partial(place, number, used))
            yield number, pick(cells, others), np.array(used, int), counts

    return headings, rows()


def _batches(sheet: Sheet, request: Request, notes: list[str]) -> Iterator[Batch]:
    headings, rows = _counted_rows(sheet, notes)
    words, fields = arrow_texts(headings), sheet.layout.fields
    step = min(BATCH_DOCUMENTS, 1 + _BATCH_CELLS // len(headings))
    n_rows, like_words = 0, list[str]()
    while run := list(itertools.islice(rows, step)):
        numbers, others, columns, counts = zip(*run, strict=True)
        if _may_lie_either_way(sheet.header, request):
            n_rows += len(run)
            like_words += filter(_is_like_a_word, (cell_text(row[0]) for row in others))
        starts = np.cumsum([0, *map(len, columns)])
        parts = np.concatenate(counts).astype(np.int64), np.concatenate(columns), starts
        matrix = sp.csr_array(parts, (len(run), len(headings)))
        matrix.eliminate_zeros()
        cells = {field: [row[n] for row in others] for n, field in enumerate(fields)}
        yield Batch([sheet.origin] * len(run), numbers, dict(cells), Counted(matrix, words))
    # tm sorts its terms, so the first rows of a transposed table are numbers and marks.
    if 2 * len(like_words) > n_rows:
        raise _which_way(sheet.origin.rpartition(",")[0], like_words[-1], headings[-1])


def _entries(sheet: Sheet, notes: list[str]) -> Iterator[Row]:
    """As a long table has them. Zeros give every document and every word its place in the order."""
    ids, rows = _counted_rows(sheet, notes)
    for n, (number, (word,), columns, counts) in enumerate(rows):
        entries = [(0, id_) for id_ in (ids[:1] if n else ids)]
        entries += zip(counts.tolist(), pick(ids, columns.tolist()), strict=True)
        yield from ((sheet.origin, number, (word, count, id_)) for count, id_ in entries)
