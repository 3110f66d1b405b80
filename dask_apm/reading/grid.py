"""Rows of cells as people lay them out, in CSV files and in workbooks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from dask_apm.reading.request import counted_note

#: The number of its first line, and its cells.
GridRow: TypeAlias = tuple[int, Sequence[Any]]

_NUMBER = re.compile(r"\s*+[-+]?\.?[0-9][0-9.,\s]*+([eE][-+]?[0-9]+)?\s*+")


def data_rows(
    records: Iterable[GridRow],
    header: GridRow,
    further: Sequence[Sequence[Any]],
    origin: str,
    notes: list[str],
) -> Iterator[GridRow]:
    """Those below the header and its `further` rows. What is passed over goes in `notes`."""
    start, headings = header
    is_narrow = len(filled(headings)) == 1
    repeats = [headings, [f"\ufeff{headings[0]}", *headings[1:]]]  # as where files are joined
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
            if cells in repeats and not is_narrow:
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
