"""CSV and TSV files.

The standard library parses them. Unlike pandas and Arrow, it tells the line of each row, takes
rows of any width above the header, and gives every cell as it was written.

The separator is the one under which a header fits the rows below it. Sniffers know no headings,
and so cut a single column of prose at its commas.
"""

import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.request import Request
from dask_apm.reading.sheets import (
    HEAD_ROWS,
    GridRow,
    Header,
    Sheet,
    filled,
    find_header,
    given_header,
    is_blank,
)
from dask_apm.reading.wide import wide_header
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # Where there is one column, a comma is part of the text.
_SPACES = ""  # Each cell is a word, and the last is the rest of the line.
_HEAD_CHARACTERS = 1 << 22  # The header of a table of counts lists a whole vocabulary.
_HEADER_WIDTH = 1 << 17  # So much of each line is enough to tell the header of a table of text.
_QUOTED_CELL = re.compile(r'"[^"]*+"')
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')


def _private_csv() -> Any:
    """A second instance of the module, so that its limit on a cell is raised for us alone."""
    spec = importlib.util.find_spec("_csv")
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(2 * MAX_CHARACTERS)
    return module


_CSV = _private_csv()


def open_delimited(file: File, request: Request, _notes: list[str]) -> Sheet:
    head = first_lines(file, request.encoding)
    separator, header = max(_headers(head, file.path, request), key=lambda pair: _fit(*pair))
    first, encoding = max(1, header.number), request.encoding

    def records() -> Iterator[GridRow]:
        if separator == _SPACES:
            return _spaced(file, encoding, len(header.cells))
        is_plain = separator == "\t" and _has_a_row_on_each_line(file, encoding, header)
        above = (record for record in rows_of(head, separator) if record[0] < first)
        rest = (_plain if is_plain else _quoted)(file, encoding, first, separator)
        return _even(itertools.chain(above, rest), header, file)

    return Sheet(header, records, f"{file}, line")


def _headers(head: list[str], where: str, request: Request) -> Iterator[tuple[str, Header]]:
    """Each possible separator, with the header that the first lines have under it."""
    if given := given_header([], where, request):
        marks = _marks_for_names(head, given)
        named = {mark: given_header(rows_of(head, mark or " "), where, request) for mark in marks}
        if all(named.values()):  # Else this file has a header of its own.
            yield from ((mark, header) for mark, header in named.items() if header)
            return
    for mark in (*SEPARATORS, " "):
        if header := wide_header(rows_of(head, mark), where, request):
            yield mark, header
            return
    starts = [line[:_HEADER_WIDTH] for line in head]
    whole = find_header(rows_of(starts, _NO_SEPARATOR), where, request)
    for mark in SEPARATORS:
        header = find_header(rows_of(starts, mark), where, request)
        # Below the heading of an only column, a mark with a space after it is punctuation.
        may_be_text = header.number > whole.number and not header.is_sure
        if len(header.cells) > 1 and not (may_be_text and _is_prose(starts, mark)):
            yield mark, header
    yield _NO_SEPARATOR, whole


def _marks_for_names(head: list[str], given: Header) -> list[str]:
    """The separators that a file may have whose `column_names` are given."""
    if (width := len(given.cells)) == 1:
        return [_NO_SEPARATOR]
    if even := even_rows(head):
        return [even[0]]
    # The rows are uneven, and `_even` will name the fault. But where the text comes last, spaces
    # may part the cells, and a mark that comes after one is punctuation.
    ends_in_text = given.is_usable and given.chosen().positions[0] == width - 1

    def parts_most_rows(mark: str) -> bool:
        rows = [cells for _, cells in rows_of(head, mark) if not is_blank(cells)]
        is_anywhere = mark == "\t" or not ends_in_text
        n_parted = sum(len(cells) > 1 and (is_anywhere or " " not in cells[0]) for cells in rows)
        return 2 * n_parted > len(rows)

    return list(filter(parts_most_rows, "\t|;,")) or [_SPACES if ends_in_text else ","]


def even_rows(lines: Sequence[str]) -> tuple[str, list[Sequence[str]]] | None:
    """A mark under which nearly all rows are as wide as each other, and those rows."""
    for mark in "\t|;,":
        rows = [cells for _, cells in rows_of(lines, mark) if not is_blank(cells)]
        if mark == "\t" and len(rows) < sum(not line.isspace() for line in lines):
            rows = [line.rstrip("\n").split(mark) for line in lines if not line.isspace()]
        widths = Counter(map(len, rows)).most_common(1)
        is_even = widths and widths[0][0] > 1 and widths[0][1] >= 0.9 * len(rows)
        if is_even and not _is_prose(lines, mark):
            return mark, [cells for cells in rows if len(cells) == widths[0][0]]
    return None


def _is_prose(lines: Sequence[str], mark: str) -> bool:
    bare = _QUOTED_CELL.sub("", "".join(lines))
    return mark in ",;" and 2 * bare.count(f"{mark} ") > bare.count(mark)


def _fit(separator: str, header: Header) -> tuple[int, ...]:
    """How well they fit the first rows. Known headings count most, and then rows of even width."""
    if separator == _NO_SEPARATOR:  # Any row fits one column, so only its heading speaks for it.
        return False, header.n_known > 0, header.n_known > 0 and header.is_exact, False
    widths = len(header.cells), filled(header.cells)[-1] + 1
    n_even = sum(len(row) in widths or filled(row)[-1] + 1 in widths for _, row in header.below)
    is_even = n_even >= 0.9 * len(header.below) > 0
    return header.n_known > 1, is_even, header.is_usable, True, n_even, -header.number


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
    reader = _reader(lines, separator, strict=True)
    while True:
        try:
            cells = next(reader, None)
        except _CSV.Error:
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
    cells: list[str] = next(_reader(lines, separator))
    written = "".join(held)
    spanning = (cell.replace('"', '""') for cell in cells if "\n" in cell)
    if not all(f'"{cell}"' in written or f'"{cell.rstrip()}"' in written for cell in spanning):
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


def rows_of(lines: Sequence[str], separator: str) -> Iterator[GridRow]:
    reader, number = _reader(lines, separator), 1
    for cells in reader:
        yield number, cells
        number = reader.line_num + 1


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    escape = "\\" if separator == " " else None  # as R's write.table has it
    return _CSV.reader(
        lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=strict
    )
