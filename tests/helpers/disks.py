"""A disk that is full."""

import contextlib
import resource
import sys


@contextlib.contextmanager
def full_disk(room=100):
    """A limit on the size of files makes the system refuse writes midway, as a full disk does."""
    limits, was_off = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # An import would keep its truncated file, and fail ever after.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = was_off
