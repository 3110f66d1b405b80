"""Finding the header among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.columns import (
    ID_NAMES,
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

#: The number of its first line, and its cells.
GridRow: TypeAlias = tuple[int, Sequence[Any]]

_NUMBER = re.compile(r"\s*+[-+]?\.?[0-9][0-9.,\s]*+([eE][-+]?[0-9]+)?\s*+")

#: A header is looked for in so many rows.
HEAD_ROWS = 50

_NUMBER_OR_DATE = re.compile(r"[-+]?[0-9][-0-9.,:/ ]*")
_LONGEST_HEADING = 40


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
    records = [record for record in head if filled(record[1])]
    if not records:
        return Header(0, (), EmptyError(f"there are no documents in {where}"))
    rows = [
        _as_header(record, records[n + 1 :], where, request) for n, record in enumerate(records)
    ]
    start = next(position for position, row in enumerate(rows) if _spans(row))
    first = rows[start]

    known = first.n_known + first.is_exact
    for row in rows[start + 1 :] if first.n_known < 2 else ():
        if row.n_known + row.is_exact > known and _spans(row) and _could_head(row, request):
            if row.n_known > 1 or (row.is_exact and not first.is_usable):
                return row
            if row.is_exact:
                return _refused(first, f"may be row {first.number} or row {row.number}", where)
            if not first.is_usable and _follows_a_gap(row, rows):
                return row
    # A header falls short of the table where a column has no heading.
    above = [row for row in rows[:start] if row.is_sure]
    if above and not first.is_sure:
        return above[-1]
    if first.is_usable and not first.is_sure and (_has_number(first) or _recurs(first)):
        cause = f"may be missing, as row {first.number} looks like data"
        return _refused(first, cause, where, ", or give column_names if there is no header")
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
    if is_long(columns, request) and not isinstance(choice, InputError):
        return Header(number, cells, choice, below, True, len(choice.positions))
    if is_bibliography(columns, request):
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
