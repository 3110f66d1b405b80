"""Parquet files."""

import contextlib
import itertools
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from dask_apm.errors import InputError
from dask_apm.reading.columns import ID_NAMES, Headings, choose, dotted_names, key_of
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table
from dask_apm.storage.files import File

# Few, since a file does not tell how long its texts are: it may hold each distinct one once.
_ROWS_AT_ONCE = 64
_INDEX = "__index_level_0__"


def read_parquet(file: File, request: Request, _notes: list[str]) -> Table:
    with _opened(file) as parquet:
        schema = parquet.schema_arrow
    stored = {name: name for name in schema.names if not name.startswith("__index_level_")}
    has_labels = _INDEX in schema.names and "string" in str(schema.field(_INDEX).type)
    if has_labels and not Headings(list(stored), file.path).has(ID_NAMES):
        stored["id"] = _INDEX
    # A field of a struct is read under its dotted name, and comes inside the struct.
    inner = {key_of(name): name for name in _leaves(schema) if name not in stored}
    stored |= {name: inner[key_of(name)] for name in dotted_names(request) if key_of(name) in inner}
    implied = {key: values for key, values in _implied(file, schema).items() if key not in stored}
    names = [*stored, *implied]
    layout, positions = choose(Headings(names, file.path), request, is_typed=True)
    chosen = [stored.get(names[at]) or implied[names[at]] for at in positions]
    return Table(layout, _rows(file, chosen, _ROWS_AT_ONCE * (256 if layout.is_long else 1)))


def _leaves(fields: Iterable[Any]) -> Iterator[str]:
    for field in fields:
        inner = _leaves(field.type) if pa.types.is_struct(field.type) else None
        yield from (f"{field.name}.{name}" for name in inner) if inner else [field.name]


def _implied(file: File, schema: Any) -> dict[str, Iterator[Any]]:
    """Columns that take no room: those in folders' names, and a named range that pandas had."""
    columns: dict[str, Iterator[Any]] = {}
    for name, text in re.findall(r"([^/=]+)=([^/]*)(?=/)", file.name):
        text = urllib.parse.unquote(text).replace("__HIVE_DEFAULT_PARTITION__", "")
        columns[name] = itertools.repeat(int(text) if re.fullmatch("0|[1-9][0-9]*", text) else text)
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:
            columns[str(index["name"])] = itertools.count(index["start"], index["step"])
    return columns


def _rows(file: File, columns: list[str | Iterator[Any]], step: int) -> Iterator[Row]:
    origin, number = f"{file}, row", 0
    names = list({column for column in columns if isinstance(column, str)})
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(step, columns=names, use_threads=False):
            cells = {
                column: _column(batch, column).to_pylist()
                if column in names
                else list(itertools.islice(column, len(batch)))
                for column in set(columns)
            }
            for row in zip(*(cells[column] for column in columns), strict=True):
                yield origin, (number := number + 1), row


def _column(batch: Any, name: Any) -> Any:
    if name in batch.schema.names:
        return batch[name]
    return _column(pa.table(batch).flatten(), name)


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet

    with file.binary() as stream:  # In a.parquet.gz, the compression is inside.
        try:
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read {file} as Parquet: {error}") from error
