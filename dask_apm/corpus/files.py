"""Count matrices in files."""

import zipfile
import zlib
from pathlib import Path

import scipy.sparse as sp

from dask_apm.corpus.counts import check_matrix, clean_counts
from dask_apm.corpus.matrix_market import read_matrix_market
from dask_apm.errors import Error, InputError, NotFoundError

_MATRIX_MARKET = (".mtx", ".mtx.gz", ".mtx.bz2", ".mm")
_UNREADABLE = (
    ValueError,
    TypeError,
    OSError,
    EOFError,
    KeyError,
    OverflowError,
    MemoryError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_counts(path: Path, n_words: int | None) -> sp.csr_array:
    """Documents × words, checked. `n_words` is the length of the word list, if there is one."""
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    name = path.name.lower()
    if not name.endswith((".npz", *_MATRIX_MARKET)):
        raise InputError(
            f"cannot tell the format of {path}: expected a Zarr array, a scipy .npz file "
            f"or Matrix Market ({', '.join(_MATRIX_MARKET)})"
        )
    try:
        return _npz(path) if name.endswith(".npz") else _matrix_market(path, n_words)
    except Error as error:
        raise type(error)(f"{path}: {error}") from error
    except _UNREADABLE as error:
        form = "a matrix from scipy.sparse.save_npz" if name.endswith(".npz") else "Matrix Market"
        raise InputError(f"cannot read {path} as {form}: {error}") from error


def _npz(path: Path) -> sp.csr_array:
    matrix = sp.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # scipy's C code trusts the indices.
    check_matrix(matrix.shape, matrix.dtype)
    return clean_counts(matrix)


def _matrix_market(path: Path, n_words: int | None) -> sp.csr_array:
    counts = clean_counts(read_matrix_market(path), origin=1)
    words_are_rows = counts.shape[0] == n_words != counts.shape[1]
    return counts.T.tocsr() if words_are_rows else counts
