"""A sample of bounded size that spans a source, however it is cut into batches.

It is the documents with the lowest hashes. So it is the same on any number of workers, and the
copies of a document are all in it or all out.
"""

import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_apm.kernels.records import Array

_OVERHEAD = 50  # of a document, as so many characters, which bounds their number too
_LONGEST = 1 / 128  # of the whole sample, so that it spans a shelf of books too


class Sample:
    def __init__(self, n_characters: int) -> None:
        self._budget, self._ceiling, self._size = n_characters, 2**64 - 1, 0
        self._documents: dict[int, Any] = {}
        self._copies = Counter[int]()

    def add(self, table: Mapping[str, Any]) -> None:
        """From `table_of`."""
        hashes = np.asarray(table["hash"])
        rows = np.flatnonzero((hashes != 0) & (hashes < np.uint64(self._ceiling)))
        self._copies.update(hashes[rows].tolist())
        documents = documents_in({name: column.take(rows) for name, column in table.items()})
        for key, document in zip(hashes[rows].tolist(), documents, strict=True):
            if key not in self._documents:
                self._documents[key] = part = excerpt(document, self._budget)
                self._size += _size(part)
        for key in sorted(self._documents, reverse=True) if self._size > self._budget else ():
            self._size -= _size(self._documents.pop(key))
            self._ceiling = key
            del self._copies[key]
            if self._size <= self._budget:
                break

    def contents(self) -> tuple[list[Any], Array]:
        """The distinct documents, and how often each was met."""
        keys = sorted(self._documents)
        return [self._documents[key] for key in keys], np.array(
            [self._copies[k] for k in keys], int
        )


def table_of(documents: Sequence[Any]) -> dict[str, Any]:
    """The hash is a checksum above the length, and so 0 for an empty document."""
    texts = (
        document if isinstance(document, str) else json.dumps(document) for document in documents
    )
    contents = [text.encode(errors="surrogatepass") for text in texts]
    return {
        "hash": np.array(
            [(zlib.crc32(content) << 32) + len(content) for content in contents], np.uint64
        ),
        "content": pa.array(contents, pa.large_binary()),
        "is_text": np.array([isinstance(document, str) for document in documents], bool),
    }


def documents_in(table: Mapping[str, Any]) -> list[Any]:
    texts = [content.decode(errors="surrogatepass") for content in table["content"].to_pylist()]
    if pc.all(table["is_text"]).as_py():
        return texts
    kinds = zip(texts, table["is_text"].to_pylist(), strict=True)
    return [text if is_text else json.loads(text) for text, is_text in kinds]


def candidates(texts: Sequence[str], n_characters: int) -> dict[str, Any]:
    """The table of about enough of a batch's texts to fill a sample, chosen at random."""
    sizes = np.fromiter(map(len, texts), float).clip(max=n_characters * _LONGEST) + _OVERHEAD
    order = np.random.default_rng(0).permutation(len(texts))
    chosen = order[np.cumsum(sizes[order]) <= n_characters].tolist()
    return table_of([excerpt(texts[row], n_characters) for row in chosen])


def excerpt(document: Any, n_characters: int) -> Any:
    """Its start and its end, where boilerplate is."""
    half = int(n_characters * _LONGEST / 2)
    if not isinstance(document, str):
        return document[: half // 3]
    return document if len(document) <= 2 * half else f"{document[:half]}\n\n{document[-half:]}"


def _size(document: Any) -> int:
    return _OVERHEAD + len(document) + (0 if isinstance(document, str) else sum(map(len, document)))
