"""The one place where numba's options are set."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

_SOURCE_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first call, keeping the order of floating-point operations."""
    return _compile(function, {"contract"})


def reduction(function: Callable[P, R]) -> Callable[P, R]:
    """Like `kernel`, but a sum may run in vector lanes: its order then follows its length."""
    return _compile(function, {"contract", "reassoc"})


def _compile(function: Callable[P, R], fastmath: set[str]) -> Callable[P, R]:
    # numba names cache files after the function and misses edits to a callee in another file.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher.enable_caching()
    return cast("Callable[P, R]", dispatcher)
