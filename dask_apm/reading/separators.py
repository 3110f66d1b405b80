"""What parts the cells of a file's first lines, where no header shows it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dask_apm.reading.grid import GridRow, is_blank
from dask_apm.reading.header import HEAD_ROWS
from dask_apm.storage.files import MAX_CHARACTERS, File

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

_HEAD_CHARACTERS = 1 << 22  # The header of a table of counts lists a whole vocabulary.
_QUOTED_CELL = re.compile(r'"[^"]*+"')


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
