"""Zarr groups of arrays that are written once and checked on every read.

Their layout is fixed, so the chunks are coded here with Zarr's own codecs. The zarr library takes
some milliseconds of Python for each array, which would be a third of a small fit, and it reads a
missing chunk as zeros.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numcodecs.blosc
import numpy as np
from numcodecs import Blosc, VLenUTF8

from dask_apm.errors import StoreError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import make_group

#: Readers go by the size that an array states, so this may change.
CHUNK_ROWS = 1 << 20
_BLOSC = Blosc("zstd", 1, Blosc.SHUFFLE)

numcodecs.blosc.use_threads = False  # As zarr sets it: the tasks are the threads.


def write_arrays(group: Location, arrays: Mapping[str, Array]) -> None:
    """Write numeric arrays, and arrays of `str` objects. A task that is run again may do so too."""
    make_group(group)
    for name, values in arrays.items():
        step = max(1, min(len(values), CHUNK_ROWS))
        for number, first in enumerate(range(0, len(values), step)):
            chunk = _encode(values[first : first + step], step)
            _chunk(group / name, number, values.ndim).put(chunk)
        (group / name / "zarr.json").put(json.dumps(_metadata(values, step)).encode())


def read_array(location: Location) -> Array:
    missing = "it is missing; the store was replaced or removed, or this process cannot see it"
    node = _read(location / "zarr.json", f"cannot read {location}: {missing}")
    damaged = f"{location} is damaged: a chunk is missing or has been changed"
    try:
        metadata = json.loads(node)
        (n_rows, *rest), is_text = metadata["shape"], metadata["data_type"] == "string"
        dtype = np.dtype(object if is_text else metadata["data_type"]).newbyteorder("<")
        step = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        chunks = [np.empty(0, dtype)]
        for number in range(-(-n_rows // step)):
            raw = _BLOSC.decode(_read(_chunk(location, number, 1 + len(rest)), damaged))
            chunks.append(VLenUTF8().decode(raw) if is_text else np.frombuffer(raw, dtype))
        values = np.concatenate(chunks).reshape(-1, *rest)[:n_rows]
        is_whole = len(values) == n_rows and checksum(values) == metadata["attributes"]["crc32"]
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise StoreError(f"{location} is damaged: {error}") from None
    if not is_whole:
        raise StoreError(damaged)
    return values


def read_arrays(group: Location, *names: str) -> list[Array]:
    return [read_array(group / name) for name in names]


def checksum(values: Array) -> int:
    if values.dtype == object:
        return zlib.crc32(json.dumps(values.tolist()).encode())
    return zlib.crc32(_little_endian(values).data)


def _little_endian(values: Array) -> Array:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


def _chunk(array: Location, number: int, n_dimensions: int) -> Location:
    return array / f"c/{number}{'/0' * (n_dimensions - 1)}"


def _read(file: Location, if_absent: str) -> bytes:
    try:
        return file.read()
    except StoreError:
        if file.exists():
            raise
    raise StoreError(if_absent)


def _encode(rows: Array, n_rows: int) -> bytes:
    is_text = rows.dtype == object
    if len(rows) < n_rows:  # Zarr's last chunk is as large as the others.
        filling = np.full((n_rows - len(rows), *rows.shape[1:]), "" if is_text else 0, rows.dtype)
        rows = np.concatenate([rows, filling])
    return bytes(_BLOSC.encode(VLenUTF8().encode(rows.copy()) if is_text else _little_endian(rows)))


def _metadata(values: Array, step: int) -> dict[str, Any]:
    def named(name: str, **configuration: Any) -> dict[str, Any]:
        return {"name": name, "configuration": configuration}

    is_text = values.dtype == object
    blosc = {"cname": _BLOSC.cname, "clevel": _BLOSC.clevel, "shuffle": "shuffle", "blocksize": 0}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": values.shape,
        "data_type": "string" if is_text else values.dtype.name,
        "fill_value": "" if is_text else values.dtype.type().item(),
        "chunk_grid": named("regular", chunk_shape=(step, *values.shape[1:])),
        "chunk_key_encoding": named("default", separator="/"),
        "codecs": [
            named("vlen-utf8") if is_text else named("bytes", endian="little"),
            named("blosc", typesize=1 if is_text else values.itemsize, **blosc),
        ],
        "attributes": {"crc32": checksum(values)},
    }
