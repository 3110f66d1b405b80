"""Random numbers that do not depend on how the documents are cut into tasks."""

import numpy as np

from dask_apm.kernels.records import Array


def uniform_by_row(rows: range, n_columns: int, seed: int) -> Array:
    """A document's draws follow from the seed and its row alone."""
    stream = np.random.PCG64(seed).advance(rows.start * n_columns)
    return np.random.Generator(stream).random((len(rows), n_columns))
