"""Knowing a source again, so that a job which is repeated adds nothing twice.

A file is known by its bytes, which spares reading it. If its documents have no ids, it is known by
them too, however it was saved again. A path is known by what it last held, to notice an edit.
docs/stores.md lays the receipts out.
"""

import hashlib
import itertools
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.reading.rows import NoField, Row, Table, cell_text
from dask_apm.storage.files import File
from dask_apm.text.hashes import hash_texts

_BYTES, _ROWS, _TEXT, _MATRIX, _PATH, _RECORD = range(6)
_READ_BYTES = 1 << 18


class Receipts:
    """A receipt is four numbers: its kind, a size, a hash to find it by, and a hash of it all."""

    def __init__(self, held: Array | None = None, *, corrects: bool = False) -> None:
        """`held` are the corpus's. Without them, receipts are issued and nothing is skipped.

        If the source `corrects` the corpus, a file may undo a correction by returning as it was.
        """
        self.is_appending, self._issued, self._corrects = held is not None, array("Q"), corrects
        #: The files that are read, and held something else when they last were; and its size.
        self._changed: dict[str, int] = {}
        self._last: dict[int, tuple[int, int]] = {}
        self._size_at: dict[str, int] = {}  # in `_issued`, of a table's path
        self._rereads = self._has_news = False
        self.skipped: list[str] = []
        self.n_skipped_documents = 0
        #: A stored matrix, which is known by what it holds once that has been read.
        self.matrix: str | None = None
        self._held: defaultdict[tuple[int, int], Counter[tuple[int, int]]] = defaultdict(Counter)
        self._seen_rows: set[int] = set()
        self._with_guessed_ids: list[tuple[File, Callable[[], Table]]] = []
        self._records: set[int] = set()
        self._withdrawn: list[int] = []  # the keys of paths
        for kind, size, key, whole in [] if held is None else held.tolist():
            if kind == _PATH:
                self._last[key] = size, whole
            elif kind == _RECORD:
                self._records.add(whole)
            else:
                self._held[kind, key][size, whole] += 1

    @property
    def changed(self) -> list[str]:
        """The files that were edited or replaced, and not only added to."""
        return list(self._changed)

    @property
    def must_be_kept(self) -> bool:
        """Whether to store the receipts even though no document has changed.

        Without them the next run would read the same files again, and could so undo a removal or
        a correction. That is no risk where the user appends a single file by its name.
        """
        return self._has_news and (self._corrects or not self._rereads)

    @property
    def rows(self) -> Array:
        rows = np.array(self._issued, np.uint64).reshape(-1, 4)
        is_void = (rows[:, 0] == _PATH) & np.isin(rows[:, 2], np.array(self._withdrawn, np.uint64))
        return rows[~(is_void | np.roll(is_void, -1))]  # A file's receipt precedes its path's.

    def _issue(self, kind: int, size: int, key: int, whole: int) -> None:
        self._issued.extend((kind, size, key, whole))
        if self.is_appending and kind != _TEXT:  # Two documents may well be the same.
            self._held[kind, key][size, whole] += 1

    def _is_new(self, path: str, kind: int, size: int, whole: int, selector: str = "") -> bool:
        key = _hash_cells(path, selector)
        n_documents, last = self._last.get(key, (0, whole))
        is_wanted = self._corrects and (self._rereads or last != whole)
        held = self._held.get((kind, 0))
        if not is_wanted and held and held[size, whole]:
            held[size, whole] -= kind == _TEXT
            self.skipped.append(path)
            return False
        self._has_news |= last != whole or not (held and held[size, whole])
        if last != whole:
            self._changed[path] = n_documents
        self._issue(kind, size, 0, whole)
        if kind == _BYTES:
            self._size_at[path] = len(self._issued) + 1
        self._issued.extend((_PATH, 0, key, whole))
        return True

    def is_new_matrix(self, n_documents: int, digest: int) -> bool:
        self._rereads |= self.matrix is not None
        return self.matrix is None or self._is_new(self.matrix, _MATRIX, n_documents, digest)

    def is_new_document(self, file: File, text: str | None = None) -> bool:
        """A file that is one document is known by its name, with its `text` or else its bytes."""
        content = _hash_file(file, "packed", "")[1] if text is None else text
        return self._is_new(file.path, _TEXT, 1, _hash_cells(file.plain_name, content))

    def withdraw(self, file: File) -> None:
        """It gave no document, and so is not to pass for stored when it comes again."""
        self._withdrawn.append(_hash_cells(file.path, ""))

    def new_files(self, files: Sequence[File], kind: str, selector: str) -> list[File]:
        """`selector` says which part of each is read, in the format `kind`."""
        # Among others, an old file may have been corrected by a later one. Alone, it is meant.
        self._rereads = len(files) == 1 and files[0].is_named
        if kind == "text":
            return list(files)
        return [
            file
            for file in files
            if self._is_new(file.path, _BYTES, *_hash_file(file, kind, selector), selector)
        ]

    def new_rows(self, file: File, table: Table, again: Callable[[], Table]) -> Iterator[Row]:
        """Those of `table` that the corpus lacks, as far as can be told without its ids."""
        if "id" not in table.layout.fields:
            yield from self._after_known_rows(file, iter(table.rows), again)
        else:
            if table.layout.guessed_ids:
                self._with_guessed_ids.append((file, again))
            is_merged = self.is_appending and not table.layout.is_long
            yield from self._distinct(table.rows) if is_merged else table.rows

    def new_records(
        self, rows: Iterable[Row], identities: dict[tuple[str, int], int]
    ) -> Iterator[Row]:
        """Those of a bibliography that no earlier export had. `identities` fills as they come."""
        for row in rows:
            if (identity := identities.pop(row[:2], None)) in self._records:
                self.n_skipped_documents += 1
                continue
            if identity is not None:
                self._issued.extend((_RECORD, 1, 0, identity))
            yield row

    def forget_ids(self) -> None:
        """The column proved to hold no ids, so each file is read again and known by its rows."""
        for file, again in self._with_guessed_ids:
            layout, rows = again()
            at = layout.fields.index("id")
            without = ((origin, n, (*cells[:at], *cells[at + 1 :])) for origin, n, cells in rows)
            if first := next(without, None):
                size, hasher = deque(_running(itertools.chain([first], without)), maxlen=1)[0]
                self._issue_for_rows(file, size, _hash_cells(*first[2]), hasher)

    def _issue_for_rows(self, file: File, size: int, key: int, hasher: Any) -> None:
        self._issue(_ROWS, size, key, _number(hasher) if size > 1 else _name(file))
        self._issued[self._size_at[file.path]] = size

    def _distinct(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Exports that overlap may arrive together."""
        for row in rows:
            if (key := _hash_cells(*row[2])) in self._seen_rows:
                self.n_skipped_documents += 1
            else:
                self._seen_rows.add(key)
                yield row

    def _after_known_rows(
        self, file: File, rows: Iterator[Row], again: Callable[[], Table]
    ) -> Iterator[Row]:
        """A file that begins with all the documents of an earlier one has grown from it."""
        if (first := next(rows, None)) is None:
            self._changed.pop(file.path, None)
            return
        key = _hash_cells(*first[2])
        n_known = 0
        if held := self._held.get((_ROWS, key)):
            for size, hasher in _running(again().rows):
                n_known = size if (size, _number(hasher)) in held else n_known
        # One document in common may be chance, so a file of one is known by its name too.
        n_known = n_known or int((1, _name(file)) in (held or ()))
        hasher, size = hashlib.sha256(), 0
        for size, row in enumerate(itertools.chain([first], rows), 1):
            hasher.update(_encoded(row[2]))
            if size > n_known:
                yield row
        if n_known >= min(size, self._changed.get(file.path, 0)):
            self._changed.pop(file.path, None)
        if size > n_known:
            self.n_skipped_documents += n_known
            self._issue_for_rows(file, size, key, hasher)
        else:
            self._issued[self._size_at[file.path]] = size
            self.skipped.append(file.path)


def current_receipts(receipts: Array) -> Array:
    """Without what each path held before the last time."""
    is_kept, paths = receipts[:, 0] != _PATH, np.flatnonzero(receipts[:, 0] == _PATH)[::-1]
    is_kept[paths[np.unique(receipts[paths, 2], return_index=True)[1]]] = True
    return receipts[is_kept]


def _name(file: File) -> int:
    return int(hash_texts([file.plain_name])[0])


def _running(rows: Iterable[Row]) -> Iterator[tuple[int, Any]]:
    hasher = hashlib.sha256()
    for size, row in enumerate(rows, 1):
        hasher.update(_encoded(row[2]))
        yield size, hasher


def _encoded(cells: Iterable[Any]) -> bytes:
    return "\0".join([*map(_text, cells), "\1"]).encode(errors="backslashreplace")


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if cell is NoField:
        return ""
    return "\2".join(map(str, cell)) if isinstance(cell, list | np.ndarray) else cell_text(cell)


def _hash_cells(*cells: Any) -> int:
    return _number(hashlib.sha256(_encoded(cells)))


def _hash_file(file: File, kind: str, selector: str) -> tuple[int, int]:
    """Its size and its hash. Compression does not count."""
    size, hasher = 0, hashlib.sha256(_encoded([selector]))
    with file.binary() if kind in ("parquet", "excel", "packed") else file.content() as stream:
        while piece := stream.read(_READ_BYTES):
            hasher.update(piece)
            size += len(piece)
    return size, _number(hasher)


def _number(hasher: Any) -> int:
    return int.from_bytes(hasher.digest()[:8], "little")
