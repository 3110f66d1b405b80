"""The one place where numba's options are set."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba
from numba.extending import register_jitable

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


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A small helper that stays plain Python, and becomes part of any kernel that calls it."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def _compile(function: Callable[P, R], fastmath: set[str]) -> Callable[P, R]:
    # numba names cache files after the function and misses edits to a callee in another file.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=fastmath, **options)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher.enable_caching()
    return cast("Callable[P, R]", dispatcher)
