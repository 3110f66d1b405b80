"""Sources that are given by their paths: Zarr stores, files, folders and patterns."""

from collections.abc import Callable, Sequence

import scipy.sparse as sp

from dask_apm.corpus.files import File
from dask_apm.corpus.readers import annotated
from dask_apm.corpus.readers.arrays import from_array, is_zarr_array, is_zarr_group, open_zarr_array
from dask_apm.corpus.readers.bags import from_lda_c
from dask_apm.corpus.readers.finding import find_files
from dask_apm.corpus.readers.formats import find_format, is_named_as_a_file
from dask_apm.corpus.readers.labelled import LABELLED_OPTIONS, from_xarray_store
from dask_apm.corpus.readers.matrix_market import from_matrix_market, from_ten_x
from dask_apm.corpus.readers.numbers import from_uci
from dask_apm.corpus.readers.receipts import Receipts
from dask_apm.corpus.readers.table_files import from_table_files
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.source import Source
from dask_apm.corpus.staging.stage import Stage
from dask_apm.errors import Error, InputError
from dask_apm.storage.credentials import without_query
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import kind_of


def from_paths(
    paths: Sequence[PathLike], reading: Reading, receipts: Receipts | None, stage: Stage
) -> Source:
    location = Location.of(paths[0], reading.storage_options)
    name = without_query(str(paths[0])) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    if len(paths) == 1 and is_zarr(location):
        reading.without_paths("a Zarr store")
        source = _from_zarr(location, reading, stage)
    else:
        kind, files = find_format(find_files(paths, reading.storage_options), reading)
        if kind not in (*_MATRICES, "10x"):
            return from_table_files(kind, files, name, reading, receipts, stage)
        reading.without_paths("a file of counts")
        source = _from_matrix(kind, files, name, reading, stage)
    if receipts:
        receipts.matrix = str(location)
    return source


def is_zarr(location: Location) -> bool:
    """A file is not probed for a store's metadata, which may be forbidden or get the file again."""
    # A web server may answer for a folder too, with a list of its files.
    could_be_list = location.url.startswith("http") and not is_named_as_a_file(location.url)
    if not could_be_list and location.is_file():
        return False
    return is_zarr_array(location) or is_zarr_group(location)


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
