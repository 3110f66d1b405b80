"""Rows of cells as people lay them out, in CSV files and in workbooks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from dask_apm.corpus.readers.columns import TEXT_NAMES, Choice, Columns, choose, key_of
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.rows import Row
from dask_apm.errors import InputError

#: A header is looked for in so many rows.
HEAD_ROWS = 50
#: The number of its first line, and its cells.
Record: TypeAlias = tuple[int, Sequence[Any]]


class Header(NamedTuple):
    number: int
    cells: Sequence[Any]
    choice: Choice | InputError  # or why this row, which looks like the header, will not do

    @property
    def merit(self) -> tuple[int, int, int]:
        n_fields = 0 if isinstance(self.choice, InputError) else len(self.choice.positions)
        return n_fields, _n_filled(self.cells), len(self.cells)

    def chosen(self) -> Choice:
        if isinstance(self.choice, InputError):
            raise self.choice
        return self.choice


def find_header(head: Iterable[Record], where: str, reading: Reading) -> Header:
    """The row that names most of the wanted columns. Titles and notes may stand above it."""
    best = Header(0, (), InputError(f"there are no documents in {where}"))
    widest, after_gap = 0, False
    for number, cells in head:
        if not (width := _n_filled(cells)):
            after_gap = True
            continue
        columns = Columns(["" if cell is None else cell for cell in cells], where)
        header = Header(number, cells, _attempt(columns, reading))
        # Below a row as wide as itself, a cell that says "comment" is more likely to be data.
        is_clear = columns.has([key_of(str(reading.text_column or TEXT_NAMES[0]))]) and width == 1
        is_possible = width > widest or header.merit[0] > 1 or (after_gap and width == widest)
        if (is_possible or (is_clear and widest == 1)) and header.merit[:2] > best.merit[:2]:
            best = header
        widest, after_gap = max(widest, width), False
    return best


def data_rows(
    records: Iterable[Record], header: Header, origin: str, notes: list[str]
) -> Iterator[Row]:
    """The chosen cells of the rows below the header. What is passed over goes in `notes`."""
    positions, is_narrow = header.chosen().positions, _n_filled(header.cells) == 1
    skipped: dict[str, tuple[int, int]] = {}

    def skip(what: str, number: int, n_rows: int = 1) -> None:
        count, first = skipped.get(what, (0, number))
        skipped[what] = count + n_rows, first

    n_blank = first_blank = 0
    for number, cells in records:
        if is_blank(cells) and (cells != [""] or number < header.number or not is_narrow):
            n_blank, first_blank = n_blank + 1, first_blank if n_blank else number
            continue
        if number < header.number:
            skip("above the header", number)
        elif number > header.number:
            if n_blank:
                skip("with nothing in it", first_blank, n_blank)
            if cells == header.cells and not is_narrow:
                skip("that repeats the header", number)
            else:
                size = len(cells)
                yield origin, number, [cells[at] if at < size else None for at in positions]
        n_blank = 0
    for what, (count, first) in skipped.items():
        more = f", and {count - 1:,} more" * (count > 1)
        notes.append(f"skipped a row {what} ({origin} {first}){more}")


def is_blank(cells: Sequence[Any]) -> bool:
    return not (cells and _is_filled(cells[0])) and not any(map(_is_filled, cells))


def _is_filled(cell: Any) -> bool:
    return cell is not None and cell != "" and not (isinstance(cell, str) and cell.isspace())


def _n_filled(cells: Sequence[Any]) -> int:
    return sum(map(_is_filled, cells))


def _attempt(columns: Columns, reading: Reading) -> Choice | InputError:
    try:
        return choose(columns, reading, is_typed=False)
    except InputError as error:
        return error
