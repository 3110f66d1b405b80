"""Sources that are given by their paths: Zarr stores, files, folders and patterns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import scipy.sparse as sp

from dask_apm.corpus.files import File, find_files
from dask_apm.corpus.path_pattern import PathPattern
from dask_apm.corpus.readers import annotated, plain
from dask_apm.corpus.readers.arrays import from_array, is_zarr_array, is_zarr_group, open_zarr_array
from dask_apm.corpus.readers.bags import from_lda_c
from dask_apm.corpus.readers.columns import key_of
from dask_apm.corpus.readers.delimited import read_delimited
from dask_apm.corpus.readers.excel import read_excel
from dask_apm.corpus.readers.formats import find_format
from dask_apm.corpus.readers.labelled import LABELLED_OPTIONS, from_xarray_store
from dask_apm.corpus.readers.matrix_market import from_matrix_market, from_ten_x
from dask_apm.corpus.readers.numbers import from_uci
from dask_apm.corpus.readers.parquet import read_parquet
from dask_apm.corpus.readers.receipts import Receipts
from dask_apm.corpus.readers.records import read_json_lines
from dask_apm.corpus.readers.tables import from_table
from dask_apm.corpus.reading import TABLE_OPTIONS, TEXT_OPTIONS, Reading, Source
from dask_apm.corpus.staging.rows import Layout, Row, Table
from dask_apm.corpus.staging.stage import Stage
from dask_apm.corpus.store.metadata import array_name
from dask_apm.errors import EmptyError, Error, InputError
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import kind_of

_COLUMNS = (*TEXT_OPTIONS, *TABLE_OPTIONS)
#: Each format's reader, and the options that it has a use for.
_TABLES: dict[str, tuple[Callable[[File, Reading], Table], Sequence[str]]] = {
    "text": (plain.read_whole, (*TEXT_OPTIONS, "id_column")),
    "lines": (plain.read_lines, TEXT_OPTIONS),
    "csv": (read_delimited, _COLUMNS),
    "jsonl": (read_json_lines, _COLUMNS),
    "parquet": (read_parquet, _COLUMNS),
    "excel": (read_excel, (*_COLUMNS, "sheet")),
}


def from_paths(
    paths: Sequence[PathLike], reading: Reading, receipts: Receipts | None, stage: Stage
) -> Source:
    location = Location.of(paths[0], reading.storage_options)
    name = str(paths[0]) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    if len(paths) == 1 and (is_zarr_array(location) or is_zarr_group(location)):
        reading.without_paths("a Zarr store")
        source = _from_zarr(location, reading, stage)
    else:
        kind, files = find_format(find_files(paths, reading.storage_options), reading)
        if kind in _TABLES:
            return _from_tables(kind, files, name, reading, receipts, stage)
        reading.without_paths("a file of counts")
        source = _from_matrix(kind, files, name, reading, stage)
    if receipts:
        receipts.matrix = name
    return source


def _from_tables(
    kind: str,
    files: Sequence[File],
    name: str,
    reading: Reading,
    receipts: Receipts | None,
    stage: Stage,
) -> Source:
    read, options = _TABLES[kind]
    reading.takes(f"{name}, which has the format {kind!r}", *options)
    if receipts and reading.ids is None:  # A list of ids is for all the files.
        files = receipts.new_files(files, kind, _selector(reading))
        read = partial(_read_new, read, kind, receipts)
    if reading.path_pattern is not None:
        (pattern := PathPattern(reading.path_pattern)).check(files)
        read = partial(_read_with_path, read, pattern)
    if not files:
        raise EmptyError(f"there are no new files in {name}")
    source = from_table(_joined(files, read, reading), name, reading, stage)
    if receipts and source.facts.get("id_column") is False:
        receipts.forget_ids()
    return source._replace(facts={**source.facts, "source_format": kind})


def _read_new(
    read: Callable[[File, Reading], Table],
    kind: str,
    receipts: Receipts,
    file: File,
    reading: Reading,
) -> Table:
    def again() -> Table:
        return read(file, replace(reading, notes=[]))

    table = read(file, reading)
    return table._replace(rows=receipts.new_rows(file, kind, table, again))


def _read_with_path(
    read: Callable[[File, Reading], Table], pattern: PathPattern, file: File, reading: Reading
) -> Table:
    """With the columns that the file's path gives, in every row."""
    (layout, rows), values = read(file, reading), pattern.values(file)
    added = tuple(array_name(len(layout.metadata) + n) for n in range(len(values)))
    layout = layout._replace(fields=layout.fields + added, from_path=added)
    return Table(layout, ((origin, number, (*cells, *values)) for origin, number, cells in rows))


def _selector(reading: Reading) -> str:
    """What could make other documents of a file that has been read before."""
    given = reading.text_column or ""
    column = key_of(",".join(map(str, given)) if isinstance(given, list) else str(given))
    stored = key_of(",".join(reading.earlier_texts))
    return f"{reading.sheet or ''}\0{column if reading.earlier and column != stored else ''}"


def _from_matrix(
    kind: str, files: Sequence[File], name: str, reading: Reading, stage: Stage
) -> Source:
    if kind == "10x":
        reading.takes("a 10x folder", "words")
        return from_ten_x(files, reading, stage)
    read, options = _MATRICES[kind]
    reading.takes(f"{name}, which has the format {kind!r}", *options)
    if len(files) > 1:
        raise InputError(f"counts are read from one file, and got {files[0]} and {files[1]}")
    return read(files[0], reading, stage)


def _from_zarr(location: Location, reading: Reading, stage: Stage) -> Source:
    if is_zarr_array(location):
        reading.takes("a Zarr array", "words")
        return open_zarr_array(location)
    if kind := kind_of(location):
        raise InputError(f"{location} is a {kind} store already, not a source of counts")
    if annotated.is_anndata_store(location):
        return annotated.from_anndata_store(location, reading, stage)
    return from_xarray_store(location, reading)


def _joined(
    files: Sequence[File], read: Callable[[File, Reading], Table], reading: Reading
) -> Table:
    def tables() -> Iterator[tuple[File, Table]]:
        for file in files:
            try:
                yield file, read(file, reading)
            except EmptyError:
                if len(files) == 1:
                    raise
                reading.notes.append(f"skipped {file}, which is empty")

    def described(layout: Layout) -> str:
        headings = zip(layout.texts, layout.text_columns or ["text"], strict=False)
        named = {field: f"the text in {key_of(heading)!r}" for field, heading in headings}
        return " and ".join(named.get(f, f) for f in layout.fields if f not in layout.metadata)

    def later_rows() -> Iterator[Row]:
        for file, table in rest:
            if table.layout != first.layout and described(table.layout) != described(first.layout):
                raise InputError(
                    f"{first_file} has {described(first.layout)}, and {file} has "
                    f"{described(table.layout)}; the files need the same columns"
                )
            yield from table.rows

    rest = tables()
    if (found := next(rest, None)) is None:
        raise EmptyError(f"there are no documents in {files[0]} or the other files")
    first_file, first = found
    return Table(first.layout, itertools.chain(first.rows, later_rows()))


def _from_npz(file: File, _reading: Reading, _stage: Stage) -> Source:
    try:
        with file.binary() as stream:
            matrix = sp.load_npz(stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # scipy's C code trusts the indices.
    except Error:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, MemoryError) as error:
        form = "a matrix from scipy.sparse.save_npz"
        raise InputError(f"cannot read {file} as {form}: {error}") from error
    return from_array(matrix, file.path)


_MATRICES: dict[str, tuple[Callable[[File, Reading, Stage], Source], Sequence[str]]] = {
    "mtx": (from_matrix_market, ("words", "rows")),
    "uci": (from_uci, ("words",)),
    "lda-c": (from_lda_c, ("words",)),
    "npz": (_from_npz, ("words",)),
    "h5ad": (annotated.from_h5ad, LABELLED_OPTIONS),
}
