"""Knowing a source again, so that a job which is repeated adds nothing twice.

A receipt is three numbers: the source's size, a hash of its name, and a hash of its content.
"""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from dask_apm.corpus.files import File
from dask_apm.corpus.hashes import hash_texts
from dask_apm.kernels.records import Array

_READ_BYTES = 1 << 18


@dataclass
class Receipts:
    held: Array  # by the corpus
    issued: list[tuple[int, int, int]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    #: Files that begin with all that a file of the same name held before.
    grown: list[str] = field(default_factory=list)
    #: A stored matrix, which is known by what it holds once that has been read.
    matrix: str | None = None

    @property
    def rows(self) -> Array:
        return np.array(self.issued, np.uint64).reshape(-1, 3)

    def new_files(self, files: Sequence[File], kind: str, selector: str) -> list[File]:
        """`selector` says which part of each is read, in the format `kind`."""
        by_name = kind == "text"  # Two documents may well be the same.
        known = {(size, content) for size, _, content in self.held.tolist()}
        sizes: dict[int, set[int]] = {}
        for size, name, _ in self.held.tolist():
            sizes.setdefault(name, set()).add(size)
        new = []
        for file, name in zip(files, hash_texts(f.plain_name for f in files).tolist(), strict=True):
            salt = f"{selector}\0{file.name * by_name}\0"
            opened = file.binary() if kind in ("parquet", "excel") else file.content()
            *starts, whole = _hashes(opened, salt, sorted(sizes.get(name, ())))
            if whole in known:
                self.skipped.append(file.path)
                continue
            if known.intersection(starts) and not by_name:
                self.grown.append(file.path)
            if whole[0]:
                self.issued.append((whole[0], name, whole[1]))
            new.append(file)
        return new

    def is_new_matrix(self, n_documents: int, digest: int) -> bool:
        if self.matrix is None:
            return True
        if [n_documents, 0, digest] in self.held.tolist():
            self.skipped.append(self.matrix)
            return False
        self.issued.append((n_documents, 0, digest))
        return True


def _hashes(
    opened: AbstractContextManager[IO[bytes]], salt: str, sizes: list[int]
) -> list[tuple[int, int]]:
    """The size and hash of the first `sizes` bytes, and of all. Compression does not count."""
    found, size, hasher = [], 0, hashlib.sha256(salt.encode(errors="backslashreplace"))
    with opened as stream:
        for stop in [*sizes, np.inf]:
            while size < stop and (piece := stream.read(int(min(_READ_BYTES, stop - size)))):
                hasher.update(piece)
                size += len(piece)
            found.append((size, int.from_bytes(hasher.digest()[:8], "little")))
    return found
