"""Excel workbooks."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from dask_apm.corpus.files import File
from dask_apm.corpus.readers.grid import GridRow, data_rows, filled
from dask_apm.corpus.readers.header import HEAD_ROWS, Header, find_header
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.rows import Row, Table
from dask_apm.errors import Error, InputError

_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # of a control character


def read_excel(file: File, reading: Reading) -> Table:
    with _workbook(file) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        titles = [t for t in sheets if reading.sheet is None or t == reading.sheet]
        if not titles:
            raise InputError(f"{file} has no sheet {reading.sheet!r}; it has {list(sheets)}")
        headers = {
            title: find_header(
                itertools.islice(_records(sheets[title]), HEAD_ROWS),
                f"{file}, sheet {title!r}",
                reading,
            )
            for title in titles
        }
    title = _sheet(headers, file, reading)
    header = headers[title]
    layout, positions = header.chosen()

    def rows() -> Iterator[Row]:
        with _workbook(file) as book:
            origin, top = f"{file}, sheet {title!r}, row", (header.number, header.cells)
            yield from data_rows(_records(book[title]), top, positions, origin, reading.notes)

    return Table(layout, rows())


def _sheet(headers: dict[str, Header], file: File, reading: Reading) -> str:
    tables = [title for title, header in headers.items() if header.below]
    likely = [title for title in tables if headers[title].is_usable or headers[title].is_sure]
    if not any(headers[title].is_sure for title in likely):  # A codebook has a "Description".
        likely = [t for t in tables if t in likely or len(filled(headers[t].cells)) > 1]
    if len(likely) > 1:
        raise InputError(f"{file} has tables on the sheets {likely}; choose with the sheet option")
    title = [*likely, *tables, *headers][0]
    if others := [other for other in tables if other != title]:
        reading.notes.append(f"read the sheet {title!r} of {file}, and skipped {others}")
    return title


@contextlib.contextmanager
def _workbook(file: File) -> Iterator[Any]:
    import openpyxl  # It takes a while to load.

    with file.binary() as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles and the like.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book
        except Error:
            raise
        except Exception as error:  # Those of zip, XML and openpyxl's own checks.
            raise InputError(f"cannot read {file} as an Excel workbook: {error}") from error


def _records(sheet: Any) -> Iterator[GridRow]:
    sheet.reset_dimensions()  # Some writers state too few rows, and the rest would be lost.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, tuple(map(_value, cells))


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 007, as the sheet shows it
    return value
