"""The model store: writing its arrays, and reading one pinned version."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.errors import StoreError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Version, draft, make_group
from dask_apm.topics.formula import FORMULAS, Formula

_CSR_PARTS = ("data", "indices", "indptr")


class Graph(NamedTuple):
    """One topic's word × neighbor matrices."""

    coefficients: sp.csr_array
    strength: sp.csr_array


class WordArrays(NamedTuple):
    word: Array
    nodes: Array  # topic × word
    share: Array  # topic × word
    word_scale: Array  # the factors of the penalty weights c_st
    neighbor_scale: Array


def symmetrise(coefficients: sp.csr_array) -> sp.csr_array:
    return (coefficients + coefficients.T) / 2


def prepare(data: Location) -> None:
    make_group(data / "topics")
    make_group(data / "documents")


def write_documents(data: Location, tile: int, weights: Array, ids: Array) -> None:
    write_arrays(data / "documents" / tile, {"weights": weights, "id": ids})


def write_topics(data: Location, words: WordArrays, graphs: Sequence[Graph]) -> None:
    write_arrays(data / "words", words._asdict())
    for topic, graph in enumerate(graphs):
        arrays = {}
        for name, matrix in graph._asdict().items():
            arrays[f"{name}_data"] = matrix.data
            arrays[f"{name}_indices"] = matrix.indices.astype(np.uint32)
            arrays[f"{name}_indptr"] = matrix.indptr.astype(np.int64)
        write_arrays(data / "topics" / topic, arrays)


@dataclass(frozen=True)
class StoredModel:
    version: Version

    @property
    def manifest(self) -> dict[str, Any]:
        return self.version.manifest

    @property
    def data(self) -> Location:
        return self.version.root / self.manifest["data"][0]

    @property
    def topics(self) -> range:
        return range(len(self.manifest["topics"]))

    @property
    def formula(self) -> Formula:
        name = self.manifest["formula"]
        if name not in FORMULAS:
            raise StoreError(f"{self.version.root} uses the formula {name!r}: upgrade dask_apm")
        return FORMULAS[name]

    @cached_property
    def words(self) -> Array:
        return self.by_word("word")

    def by_word(self, name: str) -> Array:
        """One of the `WordArrays`."""
        return read_array(self.data / "words" / name)

    def by_document(self, name: str, tile: int) -> Array:
        """``weights`` or ``id``."""
        return read_array(self.data / "documents" / tile / name)

    def matrix(self, name: str, topic: int) -> sp.csr_array:
        """``coefficients``, ``edges`` or ``strength``."""
        if name == "edges":
            return symmetrise(self.matrix("coefficients", topic))
        parts = (f"{name}_{part}" for part in _CSR_PARTS)
        data, indices, indptr = read_arrays(self.data / "topics" / topic, *parts)
        return sp.csr_array((data, indices, indptr), shape=(indptr.size - 1,) * 2)

    def is_at(self, root: Location) -> bool:
        return root == self.version.root and self.data.exists()

    def copy_to(self, root: Location, *, overwrite: bool) -> None:
        matrices = [f"{name}_{part}" for name in Graph._fields for part in _CSR_PARTS]
        tiles = range(len(self.manifest["tile_sizes"]))
        groups = {
            "words": list(WordArrays._fields),
            **{f"topics/{topic}": matrices for topic in self.topics},
            **{f"documents/{tile}": ["weights", "id"] for tile in tiles},
        }
        with draft(root, "model", overwrite=overwrite) as new:
            prepare(new.data)
            for group, names in groups.items():
                arrays = {name: read_array(self.data / group / name) for name in names}
                write_arrays(new.data / group, arrays)
            new.commit({key: value for key, value in self.manifest.items() if key != "data"})
