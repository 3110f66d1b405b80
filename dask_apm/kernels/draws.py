"""Random numbers inside kernels.

A stream is one 64-bit counter (SplitMix64), so each chain or document can have its own, whatever
task runs it. A draw returns the stream's next state beside its value.
"""

import numpy as np

from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Alias, Array

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_HALF = np.uint64(32)


@routine
def _bits(stream: np.uint64) -> tuple[np.uint64, np.uint64]:
    bits = stream = stream + _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return stream, bits ^ (bits >> np.uint64(31))


@routine
def branch(stream: np.uint64, number: int) -> np.uint64:
    """The numbered one of a stream's sub-streams, each 2³² draws long."""
    return stream + (np.uint64(number) << _HALF) * _STEP


@kernel
def uniform(stream: np.uint64) -> tuple[np.uint64, np.float64]:
    stream, bits = _bits(stream)
    return stream, np.int64(bits >> np.uint64(11)) * np.float64(2.0**-53)


@routine
def draw_word(stream: np.uint64, table: Alias) -> tuple[np.uint64, np.uint32]:
    stream, bits = _bits(stream)
    column = np.uint32(((bits >> _HALF) * np.uint64(table.keep.size)) >> _HALF)
    other = table.alias[column]
    return stream, column if np.uint32(bits) < table.keep[column] else other


@kernel
def alias_table(chances: Array) -> Alias:
    size = chances.size
    scaled = chances * (size / chances.sum())
    keep, alias = np.full(size, 2.0**32), np.arange(size).astype(np.uint32)
    # The columns that are too low stack up from the front, and the others from the back.
    waiting, n_low, high = np.empty(size, np.int64), 0, size
    for column in range(size):
        if scaled[column] < 1:
            waiting[n_low] = column
            n_low += 1
        else:
            high -= 1
            waiting[high] = column
    while n_low and high < size:
        low, donor = waiting[n_low - 1], waiting[high]
        keep[low], alias[low] = scaled[low] * 2.0**32, donor
        scaled[donor] -= 1 - scaled[low]
        if scaled[donor] < 1:
            waiting[n_low - 1] = donor
            high += 1
        else:
            n_low -= 1
    return Alias(keep, alias)
