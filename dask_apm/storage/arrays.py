"""Zarr groups of arrays that are written once and checked on every read.

Zarr reads a missing chunk as zeros, so each array carries a checksum of its values.
"""

import json
import zlib
from collections.abc import Mapping

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from dask_apm.errors import StoreError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import make_group

_CHUNK_ROWS = 1 << 20
_COMPRESSOR = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")


def write_arrays(group: Location, arrays: Mapping[str, Array]) -> None:
    """Write numeric arrays, and arrays of `str` objects."""
    make_group(group)
    try:
        for name, values in arrays.items():
            array = zarr.create_array(
                (group / name).store(read_only=False),
                shape=values.shape,
                chunks=(max(1, min(len(values), _CHUNK_ROWS)), *values.shape[1:]),
                dtype=str if values.dtype == object else values.dtype,
                compressors=_COMPRESSOR,
                attributes={"crc32": _checksum(values)},
                overwrite=True,  # A task that is run again writes the same values.
                config={"write_empty_chunks": True},
            )
            array[...] = values
    except OSError as error:
        raise StoreError(f"cannot write {group}: {error}") from error


def read_array(location: Location) -> Array:
    problem = None
    try:
        array = zarr.open_array(location.store(read_only=True), mode="r", zarr_format=3)
        values = np.asarray(array[...])
    except FileNotFoundError:
        problem = "it is missing; the store was replaced or removed, or this process cannot see it"
    except (OSError, RuntimeError, ValueError) as error:
        problem = str(error)
    if problem is not None:  # Not chained: zarr's errors do not survive the trip from a worker.
        raise StoreError(f"cannot read {location}: {problem}")
    if values.dtype.kind == "T":
        values = values.astype(object)
    if _checksum(values) != array.attrs.get("crc32"):
        raise StoreError(f"{location} is damaged: a chunk is missing or has been changed")
    return np.require(values, requirements=["C", "W"])  # Any other layout would compile anew.


def read_arrays(group: Location, *names: str) -> list[Array]:
    return [read_array(group / name) for name in names]


def _checksum(values: Array) -> int:
    if values.dtype == object:
        return zlib.crc32(json.dumps(values.tolist()).encode())
    return zlib.crc32(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).tobytes())
