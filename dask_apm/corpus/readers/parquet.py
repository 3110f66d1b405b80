"""Parquet files."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from dask_apm.corpus.files import File
from dask_apm.corpus.readers.columns import Columns, choose
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.rows import Row, Table
from dask_apm.errors import InputError

# Few, since a file does not tell how long its texts are: it may hold each distinct one once.
_ROWS_AT_ONCE = 64


def read_parquet(file: File, reading: Reading) -> Table:
    with _opened(file) as parquet:
        names = [
            name for name in parquet.schema_arrow.names if not name.startswith("__index_level")
        ]
    layout, positions = choose(Columns(names, file.path), reading, is_typed=True)
    step = _ROWS_AT_ONCE * (256 if layout.is_long else 1)
    return Table(layout, _rows(file, [names[position] for position in positions], step))


def _rows(file: File, names: list[str], step: int) -> Iterator[Row]:
    origin, number = f"{file}, row", 0
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(step, columns=list(set(names)), use_threads=False):
            for cells in zip(*(batch[name].to_pylist() for name in names), strict=True):
                yield origin, (number := number + 1), cells


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet

    with file.binary() as stream:
        try:
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read {file} as Parquet: {error}") from error
