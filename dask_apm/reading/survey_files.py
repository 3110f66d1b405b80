"""Stata's and SPSS's files, with the labels of their values in place of the codes."""

import codecs
import itertools
import os
from collections.abc import Iterator
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.columns import Headings, choose
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table
from dask_apm.storage.files import File, undecodable

# Each further run of rows is reached by reading past the earlier ones, so a run is large.
_RUN_BYTES, _CELL_BYTES = 1 << 28, 64


def read_survey(kind: str, file: File, request: Request, _notes: list[str]) -> Table:
    if kind == "stata" and _lacks_its_end(file):
        raise InputError(f"cannot read {file}: it lacks the end of a Stata file. Is it truncated?")
    _, about = _read(kind, file, request, metadataonly=True)
    names = about.column_names
    layout, positions = choose(Headings(names, file.path), request, is_typed=True)
    chosen = [names[position] for position in positions]
    row_bytes = sum(_CELL_BYTES + about.variable_storage_width[name] for name in chosen)
    return Table(layout, _rows(kind, file, request, chosen, max(1, _RUN_BYTES // row_bytes)))


def _lacks_its_end(file: File) -> bool:
    """The labels and the long texts are there, and pyreadstat would go without them."""
    with file.content() as stream:
        if stream.read(11) != b"<stata_dta>":  # An older format has no such marks.
            return False
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 1024))
        return b"</stata_dta>" not in stream.read()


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
    encoding = codecs.lookup(request.encoding).name if request.encoding != "utf-8-sig" else None
    with file.content() as stream:
        try:
            return read(stream, output_format="dict", encoding=encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise undecodable(file, request.encoding, str(error)) from None
            program = "Stata" if kind == "stata" else "SPSS"
            raise InputError(
                f"cannot read {file} as a file of {program}: {error}. Is it truncated or encrypted?"
            ) from None
