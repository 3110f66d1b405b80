"""Excel workbooks."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from dask_apm.errors import Error, InputError
from dask_apm.reading.request import Request
from dask_apm.reading.sheets import (
    HEAD_ROWS,
    GridRow,
    Header,
    Sheet,
    filled,
    find_header,
    given_header,
)
from dask_apm.reading.wide import wide_header
from dask_apm.storage.files import MAX_UNPACKED, File, too_large


def open_excel(file: File, request: Request, notes: list[str]) -> Sheet:
    with _workbook(file) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        titles = [t for t in sheets if request.sheet is None or t == request.sheet]
        if not titles:
            raise InputError(f"{file} has no sheet {request.sheet!r}; it has {list(sheets)}")
        heads = {t: list(itertools.islice(_records(sheets[t]), HEAD_ROWS)) for t in titles}
    places = {title: (head, f"{file}, sheet {title!r}", request) for title, head in heads.items()}
    headers = {t: given_header(*place) or find_header(*place) for t, place in places.items()}
    counts = {t: header for t, place in places.items() if (header := wide_header(*place))}
    # Beside another table, one of numbers is likelier a summary than a table of counts.
    if not any(headers[title].below for title in titles if title not in counts):
        headers |= counts
    title = _sheet(headers, file, notes)

    def records() -> Iterator[GridRow]:
        with _workbook(file) as book:
            yield from _records(book[title])

    return Sheet(headers[title], records, f"{file}, sheet {title!r}, row")


def _sheet(headers: dict[str, Header], file: File, notes: list[str]) -> str:
    tables = [title for title, header in headers.items() if header.below]
    likely = [title for title in tables if headers[title].is_usable or headers[title].is_sure]
    if not any(headers[title].is_sure for title in likely):  # A codebook has a "Description".
        likely = [t for t in tables if t in likely or len(filled(headers[t].cells)) > 1]
    if len(likely) > 1:
        raise InputError(f"{file} has tables on the sheets {likely}; choose with the sheet option")
    title = [*likely, *tables, *headers][0]
    if others := [other for other in tables if other != title]:
        notes.append(f"read the sheet {title!r} of {file}, and skipped {others}")
    return title


@contextlib.contextmanager
def _workbook(file: File) -> Iterator[Any]:
    import openpyxl  # It takes a while to load.

    with file.binary() as stream:
        try:
            _check_strings(zipfile.ZipFile(stream), file)
            with warnings.catch_warnings(action="ignore"):  # About styles and the like.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book
        except Error:
            raise
        except Exception as error:  # Those of zip, XML and openpyxl's own checks.
            raise InputError(f"cannot read {file} as an Excel workbook: {error}") from error


def _check_strings(archive: zipfile.ZipFile, file: File) -> None:
    """A workbook lists its strings apart from its sheets, and they are held whole."""
    parts = (part for part in archive.infolist() if "sharedstrings" in part.filename.lower())
    if sum(part.file_size for part in parts) > MAX_UNPACKED:
        raise too_large(file, f"{MAX_UNPACKED:,} bytes of strings", "save it as CSV")


def _records(sheet: Any) -> Iterator[GridRow]:
    sheet.reset_dimensions()  # Some writers state too few rows, and the rest would be lost.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, tuple(map(_value, cells))


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return (_unescaped(value) if "_x" in value else value).replace("\r\n", "\n")
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 007, as the sheet shows it
    return value


def _unescaped(text: str) -> str:
    """Each `_xHHHH_` is a unit of UTF-16, so an emoji takes two."""
    from openpyxl.utils.escape import unescape

    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
