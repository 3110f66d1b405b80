"""The state of a fixed-length fit: the part of each document that each topic holds."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.segments import read_segment, write_counts
from dask_apm.formulas.pieces.part_sums import PartSums
from dask_apm.kernels.records import row_numbers
from dask_apm.storage.location import Location, unique_name
from dask_apm.topics.splitter import Splitter, part_lengths, whole_documents


class Parts(NamedTuple):
    """In Zarr, by tile: a row for each document, and the column topic·p + word."""

    location: Location
    n_topics: int
    n_words: int
    n_tiles: int

    @property
    def tiles(self) -> range:
        return range(self.n_tiles)

    def next(self) -> Self:
        """A new place beside this one."""
        return self._replace(location=self.location.parent / unique_name())

    def read(self, tile: int) -> sp.csr_array:
        return read_segment(self.location / tile, self.n_topics * self.n_words)

    def of_topic(self, tile: int, topic: int) -> sp.csr_array:
        """Its parts that are not empty."""
        own = self.read(tile)[:, topic * self.n_words : (topic + 1) * self.n_words]
        return own[np.flatnonzero(np.diff(own.indptr))]

    def write(self, tile: int, parts: sp.csr_array) -> PartSums:
        write_counts(self.location / tile, parts)
        lengths, values = part_lengths(parts, self.n_topics), parts.data.astype(float)
        rows = row_numbers(parts)
        squares = values**2 / lengths[rows, parts.indices // self.n_words]
        tokens, holders, squares = (
            np.bincount(parts.indices, terms, parts.shape[1]).reshape(self.n_topics, -1)
            for terms in (values, None, squares)
        )
        return PartSums(np.count_nonzero(lengths, axis=0), tokens, holders, squares)


class Allocation(NamedTuple):
    """Of every token to a topic."""

    parts: Parts
    sums: PartSums


def move_documents(
    tile: int, parts: Parts, new: Parts, splitter: Splitter, afresh: bool
) -> PartSums:
    old = parts.read(tile)
    split = splitter.split(whole_documents(old, parts.n_words), None if afresh else old)
    sums = new.write(tile, split.parts)
    return sums._replace(log_likelihood=split.log_likelihood.sum(), gain=split.gain.sum())
