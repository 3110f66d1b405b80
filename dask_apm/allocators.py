"""Making room under ``ulimit -v``, which counts addresses that are reserved and never used.

Arrow's own allocator reserves 1 GB, and glibc 64 MB for each thread. Arrow chooses its allocator
when it is loaded, so this runs when the package is imported. With no such limit it does nothing.
"""

import os
import sys

_M_ARENA_MAX = -8

if sys.platform == "linux":
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)  # Not every C library has it.
        if mallopt is not None and "MALLOC_ARENA_MAX" not in os.environ:
            mallopt(_M_ARENA_MAX, 2)
