"""Stata's and SPSS's files, with the labels of their values in place of the codes."""

import codecs
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.columns import Headings, choose
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table
from dask_apm.storage.files import File, undecodable

# Each further run of rows is reached by reading past the earlier ones, so a run is large.
_RUN_BYTES, _CELL_BYTES = 1 << 28, 64
_FIRST_IN_UTF8 = 118  # the release of the format that came with Stata 14
_DEFAULT_ENCODING = "utf-8-sig"


def read_survey(kind: str, file: File, request: Request, notes: list[str]) -> Table:
    release = _stata_release(file) if kind == "stata" else None
    _, about = _read(kind, file, request, metadataonly=True)
    names = about.column_names
    layout, positions = choose(Headings(names, file.path), request, is_typed=True)
    chosen = [names[position] for position in positions]
    row_bytes = sum(_CELL_BYTES + about.variable_storage_width[name] for name in chosen)
    label_sets = about.variable_to_label
    if bare := [n for n in chosen if n in label_sets and label_sets[n] not in about.value_labels]:
        notes.append(f"{file} lacks the labels of {bare}, which keep their codes; is it truncated?")
    rows = _rows(kind, file, request, chosen, max(1, _RUN_BYTES // row_bytes))
    is_guess = (
        release is not None and release < _FIRST_IN_UTF8 and request.encoding == _DEFAULT_ENCODING
    )
    return Table(layout, _noting_letters(rows, file, notes) if is_guess else rows)


def _stata_release(file: File) -> int:
    """It refuses a file without its end, since pyreadstat would go without the long texts there."""
    with file.content() as stream:
        if not (marked := re.match(rb"<stata_dta><header><release>([0-9]+)", stream.read(40))):
            return 0  # The older releases have no such marks.
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 1024))
        if b"</stata_dta>" not in stream.read():
            raise InputError(f"cannot read {file}: it lacks its end. Is it truncated?")
    return int(marked[1])


def _noting_letters(rows: Iterable[Row], file: File, notes: list[str]) -> Iterator[Row]:
    example = None
    for row in rows:
        if not example and isinstance(text := row[2][0], str) and not text.isascii():
            example = text
            notes.append(
                f"{file} does not name its encoding, and was read as Western text, such as "
                f"{example!r:.60}; the encoding option names another, or confirms cp1252"
            )
        yield row


def _rows(kind: str, file: File, request: Request, names: list[str], step: int) -> Iterator[Row]:
    origin = f"{file}, row"
    for start in itertools.count(0, step):
        run = {"usecols": list(set(names)), "row_offset": start, "row_limit": step}
        columns, about = _read(kind, file, request, **run)
        labels = about.variable_value_labels
        cells = [map(labels.get(name, {}).get, columns[name], columns[name]) for name in names]
        yield from zip(
            itertools.repeat(origin), itertools.count(start + 1), zip(*cells, strict=True)
        )
        if len(columns[names[0]]) < step:
            return


def _read(kind: str, file: File, request: Request, **options: Any) -> tuple[Any, Any]:
    """A file names its own encoding, but Stata's before version 14 do not."""
    import pyreadstat

    read = pyreadstat.read_dta if kind == "stata" else pyreadstat.read_sav
    encoding = None
    if request.encoding != _DEFAULT_ENCODING:  # ReadStat takes iconv's names.
        encoding = codecs.lookup(request.encoding).name.replace("mac-roman", "macintosh")
    with file.content() as stream:
        try:
            return read(stream, output_format="dict", encoding=encoding, **options)
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise undecodable(file, request.encoding, str(error)) from None
            program = "Stata" if kind == "stata" else "SPSS"
            raise InputError(
                f"cannot read {file} as a file of {program}: {error}. Is it truncated or encrypted?"
            ) from None
