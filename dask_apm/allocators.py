"""Two settings of the C library's allocator.

``ulimit -v`` counts addresses that are reserved and never used. Arrow's own allocator reserves
1 GB, and glibc 64 MB for each thread. Arrow chooses its allocator when it is loaded, so room is
made when the package is imported. With no such limit the import changes nothing.

Dask starts workers with `MALLOC_TRIM_THRESHOLD_=65536`, under which clearing new pages slows a fit
by about a quarter. The first task therefore lets its worker's `malloc` keep up to 64 MB for reuse,
as other processes do. Any other value of that variable is left in force.
"""

import functools
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_DASK_TRIM_THRESHOLD = "65536"
_LARGEST_REUSED = 32 << 20  # glibc's own bound, where no threshold is set


def _set(option: int, value: int) -> None:
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Not every C library has it.
        mallopt(option, value)


@functools.cache
def reuse_freed_memory() -> None:
    """Undo a default of Dask's workers, under which every array of a tile is new pages to clear."""
    if sys.platform == "linux" and os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_TRIM_THRESHOLD:
        _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        _set(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)


if sys.platform == "linux":
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        if "MALLOC_ARENA_MAX" not in os.environ:
            _set(_M_ARENA_MAX, 2)
