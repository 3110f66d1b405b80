"""Excel workbooks."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from dask_apm.corpus.files import File
from dask_apm.corpus.readers.grid import HEAD_ROWS, Record, data_rows, find_header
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
    if len(usable := [title for title, header in headers.items() if header.merit[0]]) > 1:
        raise InputError(
            f"{file} has documents on the sheets {usable}; choose with the sheet option"
        )
    title, header = max(headers.items(), key=lambda item: item[1].merit[:2])

    def rows() -> Iterator[Row]:
        with _workbook(file) as book:
            origin = f"{file}, sheet {title!r}, row"
            yield from data_rows(_records(book[title]), header, origin, reading.notes)

    return Table(header.chosen().layout, rows())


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


def _records(sheet: Any) -> Iterator[Record]:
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
