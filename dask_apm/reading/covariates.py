"""A table that `metadata_columns` gives beside the documents. It has no text, and is held whole."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from dask_apm.errors import InputError
from dask_apm.reading.columns import Headings
from dask_apm.reading.finding import find_files
from dask_apm.reading.formats import find_format
from dask_apm.reading.request import Request
from dask_apm.reading.table_files import from_table_files

_FORMATS = ("csv", "excel", "parquet", "jsonl", "stata", "spss")


class Covariates(NamedTuple):
    name: str  # for messages
    columns: dict[str, list[Any]]  # by their headings. That of the rows' names may be empty.
    is_typed: bool
    origin: str  # as in "a.csv, line"
    numbers: Sequence[int]  # of the rows there

    def leaving(self, request: Request) -> Request:
        """For the documents' own source, without what this table is to give."""
        others = [name for name in request.metadata if name not in self.columns]
        return replace(request, metadata_columns=others or None, date_format=None)


def read_covariates(request: Request, notes: list[str]) -> Covariates:
    if isinstance(request.covariates, pd.DataFrame):
        return _from_frame(request.covariates)
    bare = Request(encoding=request.encoding, keeps_all=True)
    file, *others = find_files([request.covariates], request.storage_options)
    kind = "csv" if file.suffix == ".txt" else find_format([file], bare, notes)[0]
    if others or kind not in _FORMATS:
        raise InputError(f"metadata_columns must be headings or one table, and got {file}")
    _, layout, parts, _ = from_table_files(kind, [file], file.path, bare, notes, None)
    batches = [batch for part in parts for batch in part]
    columns = {
        heading: [cell for batch in batches for cell in batch.cells[field]]
        for heading, field in zip(layout.kept, layout.metadata, strict=True)
    }
    numbers = [number for batch in batches for number in batch.numbers]
    origin = batches[0].origins[0] if batches else ""
    return Covariates(file.path, columns, layout.is_typed, origin, numbers)


def _from_frame(frame: pd.DataFrame) -> Covariates:
    name, levels = "the DataFrame of metadata_columns", {}
    for number, level in enumerate(frame.index.names):
        values = frame.index.get_level_values(number)
        heading = "date" if level is None and values.dtype.kind == "M" else level
        only_counts = level is None and values.equals(pd.RangeIndex(len(frame)))
        if heading not in frame.columns and not only_counts:
            levels["" if heading is None else str(heading)] = values.tolist()
    positions = Headings(list(frame.columns), name).all()
    columns = {heading: frame.iloc[:, at].tolist() for heading, at in positions.items()}
    return Covariates(name, levels | columns, True, f"{name}, row", range(len(frame)))
