"""Telling a source of a few documents, which need no disk, from one that may be of any size."""

import itertools
import os
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

#: A quarter of a tile, which one thread would work through alone in any case.
SMALL_DOCUMENTS = 1024
_MOST_PEEKED = 1 << 20  # characters or tokens


def small_or_not(source: Any) -> tuple[Any, bool]:
    """The same documents, and whether they are few and in memory already."""
    if isinstance(source, Iterator):
        head, size = [], 0
        for item in source:
            head.append(item)
            size += len(item) if isinstance(item, Sized) else 0
            if len(head) > SMALL_DOCUMENTS or size > _MOST_PEEKED:
                return itertools.chain(head, source), False
        source = head
    if isinstance(source, list | tuple):
        is_paths = bool(source) and isinstance(source[0], os.PathLike)
        return source, len(source) <= SMALL_DOCUMENTS and not is_paths
    is_held = sp.issparse(source) or isinstance(source, np.ndarray | pd.DataFrame | pd.Series)
    return source, is_held and bool(source.shape) and source.shape[0] <= SMALL_DOCUMENTS
