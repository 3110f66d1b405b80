"""A CSV file or a workbook's sheet as people lay it out: finding its header, and its rows of data.

Such a table holds more than data: a title, blank rows, a survey's further headings, and totals.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.bibliographies import Record
from dask_apm.reading.columns import (
    ID_NAMES,
    PLAIN_LINES,
    TEXT_NAMES,
    ChosenColumns,
    Headings,
    choose,
    is_bibliography,
    is_long,
    key_of,
    possible_names,
)
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Layout, Table, cell_text, counted_note
from dask_apm.reading.values import NUMBERS, parse

#: The number of its first line, and its cells.
GridRow: TypeAlias = tuple[int, Sequence[Any]]

_NUMBER = re.compile(r"\s*+[-+]?\.?[0-9][0-9.,\s]*+([eE][-+]?[0-9]+)?\s*+")

#: A header is looked for in so many rows.
HEAD_ROWS = 50

_NUMBER_OR_DATE = re.compile(r"[-+]?[0-9][-0-9.,:/ ]*")
_LONGEST_HEADING = 40

_SURVEY_FIELDS = ("startdate", "recordeddate", "responseid")
_IMPORT_IDS = ('{"ImportId', "{'ImportId")
_TOTAL = re.compile(
    r"(?i)\s*((grand|sub|overall)[ -]?)?"
    r"(totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt(ergebnis|summe)?|итого|合计|合計)"
    r"( g[eé]n[eé]ral| geral)?\s*:?\s*"
)
_AMOUNT = re.compile(r"\D{0,4}[0-9][-0-9.,:e\s]*+\D{0,4}")  # with any unit


@dataclass(frozen=True)
class Header:
    number: int
    cells: Sequence[Any]
    choice: ChosenColumns | InputError  # or why its columns will not do
    below: Sequence[GridRow] = ()  # the rest of the first rows, without the blank ones
    is_exact: bool = False  # It has the column that was asked for, or one called "text".
    n_known: int = 0  # of its headings

    @property
    def is_usable(self) -> bool:
        return not isinstance(self.choice, InputError)

    @property
    def is_sure(self) -> bool:
        return self.is_exact or self.n_known > 1

    def chosen(self) -> ChosenColumns:
        if isinstance(self.choice, InputError):
            raise self.choice
        return self.choice


def find_header(head: Iterable[GridRow], where: str, request: Request) -> Header:
    """The first row that spans the table, unless it is a title and another is plainly the header.

    Names alone cannot tell, since a cell of data may well say "text", "comment" or "ID".
    """
    # Excel takes a first line such as sep=; for the separator.
    records = [row for row in head if filled(row[1]) and not str(row[1][0]).startswith("sep=")]
    if not records:
        return Header(0, (), EmptyError(f"there are no documents in {where}"))
    rows = [
        _as_header(record, records[n + 1 :], where, request) for n, record in enumerate(records)
    ]
    start = next(position for position, row in enumerate(rows) if _spans(row))
    first = rows[start]

    known = first.n_known + first.is_exact
    # Any row will do for the header of an only column.
    is_alone = len(filled(first.cells)) == 1
    will_do = first.is_usable and not (is_alone and not known)
    for row in rows[start + 1 :] if first.n_known < 2 else ():
        if row.n_known + row.is_exact > known and _spans(row) and _could_head(row, request):
            if row.n_known > 1 or (row.is_exact and not will_do):
                return row
            if row.is_exact:
                return _refused(first, f"may be row {first.number} or row {row.number}", where)
            if not will_do and _follows_a_gap(row, rows):
                return row
    # A header falls short of the table where a column has no heading.
    above = [row for row in rows[:start] if row.is_sure]
    if above and not first.is_sure:
        return above[-1]
    if first.is_usable and not first.is_sure and _looks_like_data(first):
        cause = f"may be missing, as row {first.number} looks like data"
        advice = ", or give column_names if there is no header"
        advice += f". {PLAIN_LINES}" * is_alone
        return _refused(first, cause, where, advice)
    for row in rows[start + 1 : start + 2] if first.is_usable and not will_do else ():
        if _follows_a_gap(row, rows) and not _looks_like_data(row):  # The first may be a title.
            return _refused(first, f"may be row {first.number} or row {row.number}", where)
    return first


def given_header(head: Iterable[GridRow], where: str, request: Request) -> Header | None:
    """The one that `column_names` stands for, above the first row."""
    if request.column_names is None:
        return None
    below = [record for record in head if filled(record[1])]
    if "column_names" in request.inherited and below:  # A later file may have a header of its own.
        first_row = Headings([cell or "" for cell in below[0][1]], where)
        if first_row.has([key_of(name) for name in request.earlier_texts]):
            return None
    return replace(
        _as_header((0, list(request.column_names)), below, where, request), is_exact=True
    )


def _as_header(record: GridRow, below: Sequence[GridRow], where: str, request: Request) -> Header:
    number, cells = record
    columns = Headings(["" if cell is None else cell for cell in cells], where)
    try:
        choice: ChosenColumns | InputError = choose(columns, request, is_typed=False)
    except InputError as error:
        choice = error
    if request.keeps_all:
        return Header(number, cells, choice, below, n_known=1)
    if is_long(columns, request) and not isinstance(choice, InputError):
        return Header(number, cells, choice, below, True, len(choice.positions))
    has_both = request.text_column is None and columns.title_and_abstract()
    if has_both or is_bibliography(columns, request):
        return Header(number, cells, choice, below, True, 2)
    wanted, id_ = request.text_column, request.id_column
    names = [] if wanted is None else possible_names(wanted)
    named: list[Sequence[str]] = [[key_of(name)] for name in names]
    groups = [
        *(named or [TEXT_NAMES]),
        [key_of(str(id_))] if id_ else ID_NAMES,
        *([key_of(n)] for n in request.metadata),
    ]
    is_exact = any(map(columns.has, named or [TEXT_NAMES[:1]]))
    return Header(number, cells, choice, below, is_exact, sum(map(columns.has, groups)))


def _spans(row: Header) -> bool:
    """Whether it heads each column that most rows fill, but for an index at the left."""
    headed, uses = filled(row.cells), Counter(n for _, cells in row.below for n in filled(cells))
    return all(
        n in headed or n < headed[0] for n, count in uses.items() if 2 * count > len(row.below)
    )


def _could_head(row: Header, request: Request) -> bool:
    if request.text_column is not None and row.is_exact:
        return True
    is_brief = all(len(str(cell)) <= _LONGEST_HEADING for cell in row.cells)
    return is_brief and bool(row.below) and not (_has_number(row) or _recurs(row))


def _only_column(row: Header) -> tuple[str, list[str]] | None:
    """Its heading and its first texts, if the row heads one column by a name that is not known."""
    if row.n_known or len(headed := filled(row.cells)) != 1:
        return None
    texts = [str(pick(cells, headed)[0]).strip() for _, cells in row.below]
    return str(row.cells[headed[0]]).strip(), texts


def _looks_like_data(row: Header) -> bool:
    if not (row.below and (column := _only_column(row))):
        return _has_number(row) or _recurs(row)
    # An only column may have any name, and a survey's is its question. But a text is as long as
    # the others.
    heading, texts = column
    usual = np.median([len(text.split()) for text in texts])
    is_long = len(heading.split()) >= np.clip(usual, 2, 4) or heading.endswith(tuple(".!。！"))
    is_name = any(map(str.isalpha, heading)) and not _recurs(row)
    return not is_name or (is_long and not heading.endswith(tuple("?:？：")))


def _may_be_a_text(header: Header) -> bool:
    """Whether it heads an only column, and a good part of the texts have its form."""
    if header.is_exact or not (column := _only_column(header)):
        return False
    heading, texts = column
    if heading.endswith(("?", "？")):
        n_alike = sum(text.endswith(("?", "？")) for text in texts)
    else:
        n_alike = sum(len(text.split()) <= len(heading.split()) for text in texts)
    return 4 * n_alike > len(texts)


def _has_number(row: Header) -> bool:
    return any(_NUMBER_OR_DATE.fullmatch(str(cell).strip()) for cell in row.cells)


def _recurs(row: Header) -> bool:
    """Whether a cell comes again in its column, or its like does, as a heading would not."""

    def kind(cell: Any) -> Any:
        return "text" if key_of(str(cell)) in TEXT_NAMES and len(row.cells) > 1 else cell

    return any(
        cells != row.cells and n < len(cells) and kind(cells[n]) == kind(row.cells[n])
        for _, cells in row.below
        for n in filled(row.cells)
    )


def _follows_a_gap(row: Header, rows: Sequence[Header]) -> bool:
    numbers = {other.number for other in rows}
    return row.number - 1 not in numbers and row.number + 1 in numbers


def _refused(row: Header, cause: str, where: str, more: str = "") -> Header:
    message = f"the header of {where} {cause}; name the column of the text with text_column{more}"
    return replace(row, choice=InputError(message), is_exact=True)


class Sheet(NamedTuple):
    header: Header
    records: Callable[[], Iterable[GridRow]]  # all of them, read anew at each call
    origin: str  # as in "a.csv, line"

    @property
    def layout(self) -> Layout:
        return self.header.chosen().layout

    @property
    def headings(self) -> Headings:
        return Headings([cell_text(cell) for cell in self.header.cells], self.origin)

    def table(self, notes: list[str]) -> Table:
        layout, positions = self.header.chosen()
        rows = ((self.origin, n, pick(cells, positions)) for n, cells in self.rows(notes))
        return Table(layout, rows)

    def fields(self, notes: list[str]) -> Iterator[Record]:
        """Each row of a bibliography. bibliometrix writes NA for a field that a record lacks."""
        names = enumerate(self.headings.names)
        tags = {at: name.upper() if len(name) == 2 else name for at, name in names if name}
        for number, cells in self.rows(notes):
            texts = ("" if text == "NA" else text for text in map(cell_text, pick(cells, tags)))
            yield self.origin, number, dict(zip(tags.values(), texts, strict=True))

    def rows(self, notes: list[str]) -> Iterator[GridRow]:
        """Those of data. What is passed over goes in `notes`."""
        layout, positions = self.header.chosen()
        texts = positions[: 1 if layout.is_long else len(layout.texts)]
        # Rows that are numbered 1, 2 and 3 add up by chance.
        numbering = {0, *(at for f, at in zip(layout.fields, positions, strict=True) if f == "id")}
        totals, rows = [], self._below_the_header(notes)
        following = next(rows, None)
        while row := following:
            (number, cells), following = row, next(rows, None)
            is_empty = bool(texts) and is_blank(pick(cells, texts))
            is_called_so = (is_empty or not following) and _is_called_total(cells)
            # Somebody may have written "Total", and it may be a word of a table of counts.
            needs_sum = not following and (is_empty != is_called_so or layout.is_wide)
            is_sum = needs_sum and _sums_up(row, self._below_the_header([]), numbering)
            if is_called_so and (is_empty or is_sum):
                totals.append(number)
                continue
            if is_sum or (is_empty and not following and _mentions_total(cells)):
                notes.append(
                    f"kept the last row as a document ({self.origin} {number}), though it seems to "
                    "hold the totals of the others; if so, delete it"
                )
            yield row
        if totals:
            first = f"{self.origin} {totals[0]}"
            notes.append(counted_note("skipped a row of totals", first, len(totals)))

    def _below_the_header(self, notes: list[str]) -> Iterator[GridRow]:
        header = self.header
        if _may_be_a_text(header):
            notes.append(
                f"took {self.headings} for the heading of the only column ({self.origin} "
                f'{header.number}); if it is a text, give column_names="text" (--column-names text)'
            )
        further = _survey_headings(header.cells, header.below)
        return _data_rows(
            self.records(), (header.number, header.cells), further, self.origin, notes
        )


def _survey_headings(header: Sequence[Any], below: Sequence[GridRow]) -> list[Sequence[Any]]:
    """Qualtrics follows its header with the questions and, in a CSV file, with import ids."""
    rows = [cells for _, cells in below[:2]]
    for n, cells in enumerate(rows):
        if all(str(cells[at]).lstrip()[:10] in _IMPORT_IDS for at in filled(cells)):
            return rows[: n + 1]
    for heading, cell in zip(header, rows[0] if rows else (), strict=False):
        # Its legacy format heads its own fields V1, V2 and so on.
        key, label = key_of(str(heading)), key_of(str(cell))
        if label in _SURVEY_FIELDS and (key == label or re.fullmatch("v[0-9]+", key)):
            return rows[:1]
    return []


def _is_called_total(cells: Sequence[Any]) -> bool:
    """Whether it has that word and then only amounts."""
    label, *others = filled(cells) or [0]
    are_amounts = all(_AMOUNT.fullmatch(cell_text(cells[at])) for at in others)
    return bool(_TOTAL.fullmatch(str(cells[label]))) and are_amounts


def _mentions_total(cells: Sequence[Any]) -> bool:
    return any(_TOTAL.fullmatch(word) for cell in cells for word in cell_text(cell).split()[:4])


def _sums_up(last: GridRow, rows: Iterable[GridRow], ignored: Collection[int]) -> bool:
    """Whether half its numbers or more are sums of several rows, outside the `ignored` columns."""
    number, cells = last
    columns = [at for at in filled(cells) if at not in ignored and _value(cells[at])]
    totals, n_rows = np.zeros(len(columns)), 0
    for earlier, row in rows if columns else ():
        if earlier < number and any(values := [_value(cell) for cell in pick(row, columns)]):
            totals, n_rows = totals + values, n_rows + 1
    is_sum = np.isclose(totals, [_value(cells[at]) for at in columns], rtol=1e-9)
    return n_rows > 1 and bool(is_sum.mean() >= 0.5)


def _value(cell: Any) -> float:
    if cell in ("0", 0, "", None):  # as nearly all are in a table of counts
        return 0
    values = (parse(cell_text(cell), way) for way in NUMBERS)
    return next((value for value in values if value is not None), 0)


def _data_rows(
    records: Iterable[GridRow],
    header: GridRow,
    further: Sequence[Sequence[Any]],
    origin: str,
    notes: list[str],
) -> Iterator[GridRow]:
    """Those below the header and its `further` rows. What is passed over goes in `notes`."""
    start, headings = header
    is_narrow = len(filled(headings)) == 1
    skipped: dict[str, tuple[int, int]] = {}

    def skip(what: str, number: int, n_rows: int = 1) -> None:
        count, first = skipped.get(what, (0, number))
        skipped[what] = count + n_rows, first

    n_blank = first_blank = 0
    for number, cells in records:
        if is_blank(cells) and (cells != [""] or number < start or not is_narrow):
            n_blank, first_blank = n_blank + 1, first_blank if n_blank else number
            continue
        if number < start:
            skip("above the header", number)
        elif number > start:
            if n_blank:
                skip("with nothing in it", first_blank, n_blank)
            if cells == headings and not is_narrow:  # as where files are joined
                skip("that repeats the header", number)
            elif cells not in further:
                yield number, cells
        n_blank = 0
    for what, (count, first) in skipped.items():
        notes.append(counted_note(f"skipped a row {what}", f"{origin} {first}", count))


def pick(cells: Sequence[Any], positions: Iterable[int]) -> list[Any]:
    size = len(cells)
    return [cells[at] if at < size else None for at in positions]


def is_number(cell: Any) -> bool:
    """However its decimals and thousands are marked."""
    return bool(_NUMBER.fullmatch(cell)) if isinstance(cell, str) else type(cell) in (int, float)


def is_blank(cells: Sequence[Any]) -> bool:
    return not (cells and _is_filled(cells[0])) and not any(map(_is_filled, cells))


def _is_filled(cell: Any) -> bool:
    return cell is not None and cell != "" and not (isinstance(cell, str) and cell.isspace())


def filled(cells: Sequence[Any]) -> list[int]:
    return [position for position, cell in enumerate(cells) if _is_filled(cell)]
