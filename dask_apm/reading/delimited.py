"""CSV and TSV files.

The standard library parses them. Unlike pandas and Arrow, it tells the line of each row, takes
rows of any width above the header, and gives every cell as it was written.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.header import (
    HEAD_ROWS,
    GridRow,
    Header,
    filled,
    find_header,
    given_header,
    is_blank,
)
from dask_apm.reading.request import Request
from dask_apm.reading.sheets import Sheet
from dask_apm.reading.wide import wide_header
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long

_NO_SEPARATOR = "\x1f"  # Where there is one column, a comma is part of the text.
_SPACES = ""  # Each cell is a word, and the last is the rest of the line.
_HEADER_WIDTH = 1 << 17  # So much of each line is enough to tell the header of a table of text.
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

_HEAD_CHARACTERS = 1 << 22  # The header of a table of counts lists a whole vocabulary.
_QUOTED_CELL = re.compile(r'"[^"]*+"')


def open_delimited(file: File, request: Request) -> Sheet:
    head = first_lines(file, request.encoding)
    separator, header = (
        _with_given_names(head, file, request)
        or _with_counts(head, file, request)
        or _separator([line[:_HEADER_WIDTH] for line in head], file, request)
    )
    first, encoding = max(1, header.number), request.encoding

    def records() -> Iterator[GridRow]:
        if separator == _SPACES:
            return _spaced(file, encoding, len(header.cells))
        is_plain = separator == "\t" and _has_a_row_on_each_line(file, encoding, header)
        above = (record for record in rows_of(head, separator) if record[0] < first)
        rest = (_plain if is_plain else _quoted)(file, encoding, first, separator)
        return _even(itertools.chain(above, rest), header, file)

    return Sheet(header, records, f"{file}, line")


def _with_given_names(head: list[str], file: File, request: Request) -> tuple[str, Header] | None:
    if not (header := given_header([], file.path, request)):
        return None
    lines, last = [line for line in head if not line.isspace()], len(header.cells) - 1
    ends_in_text = header.is_usable and header.chosen().positions[0] == last
    # Rows may be uneven under their separator, and `_even` then names the fault. Before the text,
    # a mark that comes after a space is likelier punctuation.
    starts = [line.lstrip().partition(" ")[0] for line in lines] if ends_in_text else lines
    uses = {m: sum(m in own for own in (lines if m == "\t" else starts)) for m in "\t|;,"}
    mark = max(uses, key=uses.__getitem__)
    if 2 * uses[mark] <= len(lines) and ends_in_text:
        mark = _SPACES
    mark = (plain_columns(head) or [mark])[0] if last else _NO_SEPARATOR
    header = given_header(rows_of(head, mark or " "), file.path, request)
    return (mark, header) if header else None


def _with_counts(head: list[str], file: File, request: Request) -> tuple[str, Header] | None:
    for mark in (*SEPARATORS, " "):
        if header := wide_header(rows_of(head, mark), file.path, request):
            return mark, header
    return None


def _separator(head: list[str], file: File, request: Request) -> tuple[str, Header]:
    """The one under which most rows are as wide as their header."""
    marks = (*SEPARATORS, _NO_SEPARATOR)
    headers = {mark: find_header(rows_of(head, mark), file.path, request) for mark in marks}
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


def _quoted(file: File, encoding: str, number: int, separator: str) -> Iterator[GridRow]:
    """From line `number` on."""
    size, held = 0, list[str]()  # of the row that is being read

    def measured(lines: Iterable[str]) -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line)) > MAX_CHARACTERS + 1:
                held.clear()  # The error would keep them.
                raise too_long(f"{file}: unless a quote is left open, the row at line {number}")
            # A line of spaces is a blank row, where "" is a missing text.
            held.append("\n" if size == len(line) and line.isspace() else line)
            yield held[-1]

    lines = measured(itertools.islice(file.lines(encoding), number - 1, None))
    reader = csv_reader(lines, separator, strict=True)
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = _with_stray_quotes(held, lines, separator, f"{file}, line {number}")
        if cells is None:
            return
        yield number, cells
        number, size = number + len(held), 0
        held.clear()


def _with_stray_quotes(
    held: list[str], rest: Iterator[str], separator: str, place: str
) -> list[str]:
    """A row with a cell like `"Best day ever" said the ranger`, which pandas takes too.

    Such a cell must end on its line. Otherwise its quote has swallowed other rows.
    """
    lines = (line.removesuffix("\n") + "\n" for line in itertools.chain(held.copy(), rest))
    cells: list[str] = next(csv_reader(lines, separator))
    written = "".join(held)
    spanning = (cell.replace('"', '""') for cell in cells if "\n" in cell)
    if not all(f'"{own}"' in written or f'"{own.rstrip()}"' in written for own in spanning):
        raise InputError(
            f"{place}: a quoted cell does not end at a closing quote; "
            'the file is truncated, or a quote inside the cell is not written as ""'
        )
    return cells


def _has_a_row_on_each_line(file: File, encoding: str, header: Header) -> bool:
    """Many TSV files are written with no quoting, so that a quote is only a character."""
    lines = itertools.islice(file.lines(encoding), max(0, header.number - 1), None)
    n_tabs = len(header.cells) - 1
    return all(
        line.count("\t") - n_tabs in (0, line.endswith("\t\n")) or line.isspace() for line in lines
    )


def _plain(file: File, encoding: str, first: int, separator: str) -> Iterator[GridRow]:
    for number, line in itertools.islice(enumerate(file.lines(encoding), 1), first - 1, None):
        cells = [cell.lstrip(" ") for cell in line.removesuffix("\n").split(separator)]
        if not line.endswith("\n") and cells[-1][:1] == '"' and cells[-1].count('"') % 2:
            raise InputError(
                f"{file}, line {number}: the file ends inside a quote; is it truncated?"
            )
        yield number, [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]


def _spaced(file: File, encoding: str, width: int) -> Iterator[GridRow]:
    for number, line in enumerate(file.lines(encoding), 1):
        yield number, line.strip().split(None, width - 1)


def _even(records: Iterable[GridRow], header: Header, file: File) -> Iterator[GridRow]:
    """Refuse a row of another width, whose cells cannot be trusted to be in their columns."""
    width = filled(header.cells)[-1] + 1
    widths = {width, len(header.cells)}
    top, is_first = "the header" if header.number else "column_names", True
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
                    f"{file}, line {number}: {top} has {width} cells and this row has "
                    f"{len(cells)}; {cause}"
                )
        yield number, cells


def first_lines(file: File, encoding: str, errors: str = "strict") -> list[str]:
    """Whole lines: `HEAD_ROWS` of them, or fewer if they are very long."""
    lines, size = list[str](), 0
    for line in itertools.islice(file.lines(encoding, errors), HEAD_ROWS):
        if (size := size + len(line)) > _HEAD_CHARACTERS * (1 if len(lines) > 2 else 8):
            return lines or [line[:_HEAD_CHARACTERS]]
        lines.append(line)
    return lines


def csv_reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CHARACTERS))
    escape = "\\" if separator == " " else None  # as R's write.table has it
    return csv.reader(
        lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=strict
    )


def rows_of(lines: Sequence[str], separator: str) -> Iterator[GridRow]:
    reader, number = csv_reader(lines, separator), 1
    for cells in reader:
        yield number, cells
        number = reader.line_num + 1


def plain_columns(lines: Sequence[str]) -> tuple[str, list[Sequence[str]]] | None:
    """A separator under which nearly all rows are as wide as each other, and those rows."""
    bare = _QUOTED_CELL.sub("", "".join(lines))
    for mark in "\t|;,":
        rows = [cells for _, cells in rows_of(lines, mark) if not is_blank(cells)]
        if mark == "\t" and len(rows) < sum(not line.isspace() for line in lines):
            rows = [line.rstrip("\n").split(mark) for line in lines if not line.isspace()]
        widths = Counter(map(len, rows)).most_common(1)
        is_prose = mark in ",;" and 2 * bare.count(f"{mark} ") > bare.count(mark)
        if widths and widths[0][0] > 1 and widths[0][1] >= 0.9 * len(rows) and not is_prose:
            return mark, [cells for cells in rows if len(cells) == widths[0][0]]
    return None
