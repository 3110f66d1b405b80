"""What a corpus knows of its documents as a whole, in parts that add up.

An append or a removal writes a part for its own documents, and not the vocabulary again.

A document is numbered as it arrives, and keeps its number for good. Removals leave gaps, each a
first number and a stop, and a document's row is its number less the gaps before it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft

_SUMMED = ("totals", "lengths")
#: Parts are joined up to this size.
LEDGER_ROWS = 1 << 22


class Ledger(NamedTuple):
    word: Array = np.empty(0, object)  # those that are new
    totals: Array = np.empty((0, 3), np.int64)  # a word's id, its documents and its tokens
    lengths: Array = np.empty((0, 2), np.int64)  # a number of tokens, and its documents
    ids: Array = np.empty((0, 2), np.uint64)  # the hash of an id that was given, and its number
    sources: Array = np.empty((0, 4), np.uint64)  # see `receipts`
    fingerprints: Array = np.empty((0, 2), np.uint64)  # that of a document, and its number
    gaps: Array = np.empty((0, 2), np.int64)  # see `gaps`

    def __add__(self, later: Any) -> "Ledger":
        return Ledger(*map(_join, self._fields, zip(self, later, strict=True)))

    def __neg__(self) -> "Ledger":
        """What takes these documents out of the totals."""
        return Ledger(totals=self.totals * [1, -1, -1], lengths=self.lengths * [1, -1])


def totals_of(counts: sp.csr_array) -> Ledger:
    frequency = np.bincount(counts.indices)
    used = np.flatnonzero(frequency)
    return Ledger(
        totals=np.column_stack([used, frequency[used], counts.sum(axis=0)[used]]),
        lengths=np.column_stack(np.unique(counts.sum(axis=1), return_counts=True)),
    )


def write_part(new: Draft, name: str, ledger: Ledger) -> dict[str, Any]:
    """Returns what the manifest holds of it."""
    arrays = {field: values for field, values in ledger._asdict().items() if len(values)}
    write_arrays(new.data / name, arrays)
    return {
        "path": f"{new.path}/{name}",
        "rows": {field: len(values) for field, values in arrays.items()},
    }


def read_field(root: Location, parts: Sequence[Mapping[str, Any]], field: str) -> Array:
    arrays = [read_array(root / part["path"] / field) for part in parts if field in part["rows"]]
    return _join(field, arrays)


def read_ledger(root: Location, parts: Sequence[Mapping[str, Any]]) -> Ledger:
    return Ledger(*(read_field(root, parts, field) for field in Ledger._fields))


def _join(field: str, parts: Sequence[Array]) -> Array:
    rows = np.concatenate([Ledger._field_defaults[field], *parts])
    if field not in _SUMMED or len(parts) < 2:
        return rows
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    starts = np.flatnonzero(np.diff(rows[:, 0], prepend=-1))
    sums = np.column_stack([rows[starts, 0], np.add.reduceat(rows[:, 1:], starts)])
    # A total that is back at 0 shows that the word's documents were removed.
    return sums if field == "totals" else sums[sums[:, 1] != 0]


def gaps_of(numbers: Array) -> Array:
    return merged(np.column_stack([numbers, numbers + 1]).astype(np.int64))


def merged(gaps: Array) -> Array:
    """In order, and with those that touch as one."""
    edges, n_times = np.unique(gaps, return_counts=True)
    return edges[n_times == 1].reshape(-1, 2)


def rows_of(numbers: Array, gaps: Array) -> Array:
    """-1 for a document that was removed."""
    numbers = numbers.astype(np.int64)
    n_passed = np.searchsorted(gaps[:, 0], numbers, "right")
    is_removed = numbers < np.append(0, gaps[:, 1])[n_passed]
    return np.where(is_removed, -1, numbers - _n_missing(gaps)[n_passed])


def numbers_of(rows: Array, gaps: Array) -> Array:
    n_missing = _n_missing(gaps)
    return rows + n_missing[np.searchsorted(gaps[:, 0] - n_missing[:-1], rows, "right")]


def _n_missing(gaps: Array) -> Array:
    """Before each gap, and after the last."""
    return np.append(0, np.cumsum(gaps[:, 1] - gaps[:, 0]))
