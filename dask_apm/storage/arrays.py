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
    with group.trying_to("write"):
        for name, values in arrays.items():
            array = zarr.create_array(
                (group / name).store(read_only=False),
                shape=values.shape,
                chunks=(max(1, min(len(values), _CHUNK_ROWS)), *values.shape[1:]),
                dtype=str if values.dtype == object else values.dtype,
                compressors=_COMPRESSOR,
                attributes={"crc32": checksum(values)},
                overwrite=True,  # A task that is run again writes the same values.
                config={"write_empty_chunks": True},
            )
            array[...] = values


def read_array(location: Location) -> Array:
    with location.trying_to("read"):
        try:
            array = zarr.open_array(location.store(read_only=True), mode="r", zarr_format=3)
            values = np.asarray(array[...])
        except FileNotFoundError:
            raise StoreError(
                f"cannot read {location}: it is missing; the store was replaced or removed, or "
                "this process cannot see it"
            ) from None
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise StoreError(f"{location} is damaged: {error}") from None
    if values.dtype.kind == "T":
        values = values.astype(object)
    if checksum(values) != array.attrs.get("crc32"):
        raise StoreError(f"{location} is damaged: a chunk is missing or has been changed")
    return np.require(values, requirements=["C", "W"])  # Any other layout would compile anew.


def read_arrays(group: Location, *names: str) -> list[Array]:
    return [read_array(group / name) for name in names]


def checksum(values: Array) -> int:
    if values.dtype == object:
        return zlib.crc32(json.dumps(values.tolist()).encode())
    return zlib.crc32(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).tobytes())
