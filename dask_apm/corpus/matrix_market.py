"""Matrix Market files.

scipy reads the header. Its reader of entries stops at the first character that it does not
expect, and so takes 2.5, "2,5" and 2e3 in an integer file all for 2; numpy's refuses or is right.
"""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import fsspec
import numpy as np
import scipy.io
import scipy.sparse as sp

from dask_apm.corpus.counts import check_matrix
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array


def read_matrix_market(path: Path) -> sp.coo_array:
    """The entries as they are written, duplicates included."""
    n_rows, n_columns, n_entries, layout, field, symmetry = scipy.io.mminfo(path)
    check_matrix((n_rows, n_columns), np.dtype(float))
    if field == "complex" or symmetry not in ("general", "symmetric"):
        raise InputError(f"a {field} {symmetry} matrix cannot hold counts")
    symmetric = symmetry == "symmetric"

    if layout == "array":  # Column after column; only the lower triangle if it is symmetric.
        values = _table(path, n_rows * (n_rows + 1) // 2 if symmetric else n_entries, 1)[:, 0]
        places = np.triu_indices(n_rows) if symmetric else np.divmod(np.arange(n_entries), n_rows)
        columns, rows = places
    else:
        table = _table(path, n_entries, 2 if field == "pattern" else 3)
        values = np.ones(n_entries) if field == "pattern" else table[:, 2]
        rows = _indices(table[:, 0], n_rows, "row")
        columns = _indices(table[:, 1], n_columns, "column")
    if symmetric:
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        values = np.append(values, values[off])
    return sp.coo_array((values, (rows, columns)), shape=(n_rows, n_columns))


def _table(path: Path, n_lines: int, width: int) -> Array:
    number, text = 0, ""

    def lines(file: Iterable[bytes]) -> Iterator[str]:
        """Those that hold numbers. numpy's errors would count entries, not lines of the file."""
        nonlocal number, text
        for line in file:
            number, text = number + 1, line.decode("latin-1")
            if text.lstrip()[:1] not in ("", "%"):
                yield text

    compression = fsspec.utils.infer_compression(path.name)
    with path.open("rb") as raw, fsspec.compression.compr[compression](raw, mode="rb") as file:
        next(entries := lines(file))  # The sizes.
        try:
            with warnings.catch_warnings(action="ignore"):  # About a matrix with no entries.
                table = np.loadtxt(entries, comments="%", ndmin=2)
        except ValueError as error:
            raise ValueError(
                f"line {number} is not {width} numbers: {text.strip()[:80]!r}"
            ) from error
    if len(table) != n_lines:
        raise ValueError(f"its header promises {n_lines:,} entries, and it has {len(table):,}")
    if n_lines and table.shape[1] != width:
        raise ValueError(f"its entries have {table.shape[1]} numbers each, not {width}")
    return table.reshape(n_lines, width)


def _indices(numbers: Array, size: int, name: str) -> Array:
    bad = np.flatnonzero(~((numbers >= 1) & (numbers <= size) & (numbers == np.floor(numbers))))
    if bad.size:
        raise InputError(
            f"entry {bad[0] + 1:,} is in {name} {numbers[bad[0]]:.15g}, and the header gives "
            f"{name}s 1 to {size}"
        )
    return numbers.astype(np.int64) - 1
