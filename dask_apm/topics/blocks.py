"""Reading labelled matrices block by block, whether lazy or in memory, dense or sparse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse as sp
import sparse
import xarray as xr

from dask_apm.engine import Delayed, task
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array


class Block(NamedTuple):
    """Part of a [topic ×] word × neighbor variable, and where it starts along those three."""

    values: Any
    first_topic: int
    first_word: int
    first_neighbor: int

    @property
    def fill_value(self) -> float:
        """Of the cells that `matrices` does not store. Arithmetic on a sparse array moves it."""
        return float(self.values.fill_value) if isinstance(self.values, sparse.SparseArray) else 0.0

    def matrices(self) -> Iterator[tuple[int, Array | sp.csr_array]]:
        """Each topic's position and matrix. Indexing a pydata-sparse array would compile."""
        values, shape = self.values, self.values.shape[-2:]
        if not (sp.issparse(values) or isinstance(values, sparse.SparseArray)):
            yield from enumerate(np.reshape(values, (-1, *shape)), self.first_topic)
            return
        entries = values.asformat("coo")
        *topics, words, neighbors = entries.coords
        for topic in range(values.shape[0] if topics else 1):
            own = topics[0] == topic if topics else slice(None)
            matrix = sp.csr_array((entries.data[own], (words[own], neighbors[own])), shape)
            yield self.first_topic + topic, matrix


def pair_blocks(variable: xr.DataArray) -> list[Delayed]:
    """A task for each `Block` of a variable whose dimensions are in the usual order."""
    data = variable.data
    if not isinstance(data, da.Array):
        return [task(Block, data, 0, 0, 0)]
    starts = [np.cumsum([0, *sizes]).tolist() for sizes in data.chunks]
    return [
        task(Block, block, *[0] * (3 - data.ndim), *map(list.__getitem__, starts, place))
        for place, block in np.ndenumerate(data.to_delayed())
    ]


def whole(variable: xr.DataArray) -> Delayed:
    """A task for a small dense variable."""
    data = variable.data
    values = data.rechunk(-1).to_delayed().item() if variable.chunks else data
    return task(finite_values, values, variable.name)


def finite_values(values: Any, name: str) -> Array:
    array = np.array(values, float)
    if not np.isfinite(array).all():
        raise InputError(f"the dataset's {name!r} is not finite; `where` needs drop=True")
    return array
