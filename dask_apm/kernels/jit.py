"""The one place where numba's options are set."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.extending import register_jitable

from dask_apm.kernels.cache import DIGEST, ForgivingCache

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first call, keeping the order of floating-point operations."""
    return _compile(function, {"contract"})


def reduction(function: Callable[P, R]) -> Callable[P, R]:
    """Like `kernel`, but a sum may run in vector lanes: its order then follows its length."""
    return _compile(function, {"contract", "reassoc"})


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that only kernels call. It is spared the code that takes arguments from Python."""
    return register_jitable(fastmath={"contract"}, error_model="numpy")(function)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A small helper that stays plain Python, and becomes part of any kernel that calls it."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def awaits_caching(compiled: Any) -> bool:
    """Whether this kernel has a folder to be cached in, and has not been compiled yet."""
    folder, files = compiled.stats.cache_path, f"*.{compiled.__name__}_{DIGEST}-*.nbi"
    return not (folder is None or compiled.signatures or any(Path(folder).glob(files)))


def _compile(function: Callable[P, R], fastmath: set[str]) -> Callable[P, R]:
    function.__qualname__ += f"_{DIGEST}"  # numba names cache files after the function.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=fastmath, **options)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = ForgivingCache(function)  # As `enable_caching` sets numba's own.
    return cast("Callable[P, R]", dispatcher)
