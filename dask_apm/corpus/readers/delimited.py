"""CSV and TSV files.

The standard library parses them. Unlike pandas and Arrow, it tells the line of each row, takes
rows of any width above the header, and gives every cell as it was written.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from dask_apm.corpus.files import MAX_CHARACTERS, File, too_long
from dask_apm.corpus.readers.grid import GridRow, data_rows, filled, is_blank
from dask_apm.corpus.readers.header import HEAD_ROWS, Header, find_header
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.rows import Table
from dask_apm.errors import InputError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # Where there is one column, a comma is part of the text.
_HEAD_CHARACTERS = 1 << 17
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')


def read_delimited(file: File, reading: Reading) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CHARACTERS))
    lines = itertools.islice(file.lines(reading.encoding), HEAD_ROWS)
    head = [line[:_HEAD_CHARACTERS] for line in lines]
    separator, header = _separator(head, file, reading)
    layout, positions = header.chosen()
    is_plain = separator == "\t" and _has_a_row_on_each_line(file, reading.encoding, header)
    records: Iterable[GridRow] = itertools.chain(
        (record for record in _head(head, separator) if record[0] < header.number),
        (_plain if is_plain else _quoted)(file, reading.encoding, header.number, separator),
    )
    records, top = _even(records, header, file), (header.number, header.cells)
    return Table(layout, data_rows(records, top, positions, f"{file}, line", reading.notes))


def _separator(head: list[str], file: File, reading: Reading) -> tuple[str, Header]:
    """The one under which most rows are as wide as their header."""
    marks = _SEPARATORS + _NO_SEPARATOR
    headers = {mark: find_header(_head(head, mark), file.path, reading) for mark in marks}
    narrow = headers.pop(_NO_SEPARATOR)

    def n_even(header: Header) -> int:
        sizes = len(header.cells), filled(header.cells)[-1] + 1
        return sum(len(c) in sizes or filled(c)[-1] + 1 in sizes for _, c in header.below)

    wide = {mark: header for mark, header in headers.items() if len(header.cells) > 1}
    if not wide:
        return _NO_SEPARATOR, narrow
    mark = max(
        wide,
        key=lambda m: (wide[m].n_known > 1, n_even(wide[m]), wide[m].is_usable, -wide[m].number),
    )
    best = wide[mark]
    is_table = n_even(best) >= 0.9 * len(best.below) > 0 and (best.is_usable or not narrow.is_exact)
    if best.n_known > 1 or is_table or not (narrow.is_usable or narrow.is_exact):
        return mark, best
    return _NO_SEPARATOR, narrow


def _head(lines: list[str], separator: str) -> Iterator[GridRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    for cells in reader:
        yield number, cells
        number = reader.line_num + 1


def _quoted(file: File, encoding: str, number: int, separator: str) -> Iterator[GridRow]:
    """From line `number` on."""
    size, n_above = 0, number - 1

    def measured(lines: Iterable[str]) -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line)) > MAX_CHARACTERS + 1:
                raise too_long(f"{file}: unless a quote is left open, the row at line {number}")
            # A line of spaces is a blank row, where "" is a missing text.
            yield "\n" if size == len(line) and line.isspace() else line

    lines = measured(itertools.islice(file.lines(encoding), n_above, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield number, cells
            number, size = n_above + reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(
            f"{file}, line {number}: a quoted cell does not end at a closing quote; "
            'the file is truncated, or a quote inside the cell is not written as ""'
        ) from error


def _has_a_row_on_each_line(file: File, encoding: str, header: Header) -> bool:
    """Many TSV files are written with no quoting, so that a quote is only a character."""
    lines = itertools.islice(file.lines(encoding), header.number - 1, None)
    n_tabs = len(header.cells) - 1
    return all(line.count("\t") == n_tabs or line.isspace() for line in lines)


def _plain(file: File, encoding: str, first: int, separator: str) -> Iterator[GridRow]:
    for number, line in itertools.islice(enumerate(file.lines(encoding), 1), first - 1, None):
        cells = [cell.lstrip(" ") for cell in line.removesuffix("\n").split(separator)]
        if not line.endswith("\n") and cells[-1][:1] == '"' and cells[-1].count('"') % 2:
            raise InputError(
                f"{file}, line {number}: the file ends inside a quote; is it truncated?"
            )
        yield number, [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]


def _even(records: Iterable[GridRow], header: Header, file: File) -> Iterator[GridRow]:
    """Refuse a row of another width, whose cells cannot be trusted to be in their columns."""
    width = filled(header.cells)[-1] + 1
    widths = {width, len(header.cells)}
    is_first = True
    for number, cells in records:
        is_usual = len(cells) == width and not is_first
        if not is_usual and number > header.number and not is_blank(cells):
            if is_first and len(cells) > width:  # Rows may end in a separator, if all do.
                widths.add(len(cells))
            is_first = False
            if len(cells) not in widths or (len(cells) > width and not is_blank(cells[width:])):
                cause = "the file is truncated, or a line break is not inside quotes"
                if len(cells) > width:
                    cause = "a cell that holds the separator must be inside quotes"
                raise InputError(
                    f"{file}, line {number}: the header has {width} cells and this row has "
                    f"{len(cells)}; {cause}"
                )
        yield number, cells
