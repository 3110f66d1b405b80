"""Leaving out the documents that repeat an earlier one."""

from collections.abc import Iterator, Sequence

import numpy as np

from dask_apm.corpus.staging.counting import Staged, only
from dask_apm.storage.location import Location


def without_duplicates(batches: Sequence[Staged], folder: Location) -> Iterator[Staged]:
    """Empty documents all stay."""
    prints = np.concatenate([staged.fingerprints for staged in batches])
    is_kept = prints == 0
    is_kept[np.unique(prints, return_index=True)[1]] = True
    start = 0
    for staged in batches:
        own = slice(start, start := start + staged.n_documents)
        yield only(staged, is_kept[own], folder)._replace(fingerprints=prints[own][is_kept[own]])
