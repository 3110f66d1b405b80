"""What every reader makes of a source."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus.store.metadata import Column
from dask_apm.engine import Delayed
from dask_apm.kernels.records import Array


class Piece(NamedTuple):
    """Consecutive documents."""

    rows: range
    counts: Delayed  # checked CSR
    labels: Delayed | None = None  # arrays of text by their names in a segment


class Source(NamedTuple):
    shape: tuple[int, int]
    pieces: list[Piece]
    name: str = "counts"
    in_memory: bool = False  # Sending it to a cluster would cost more than storing it from here.
    chunk_bytes: int = 0  # of a dense chunk, which cannot be read in parts
    words: Array | None = None
    labels: Mapping[str, Array] = {}  # as in a piece, for all documents
    metadata: Sequence[Column] = ()
    facts: Mapping[str, Any] = {}  # for the manifest
    has_listed_ids: bool = False  # Whether its pieces have taken any ids option into account.
    fingerprints: Array = np.empty(0, np.uint64)  # of its documents, where duplicates are dropped
