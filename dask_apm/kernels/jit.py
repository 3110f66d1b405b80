"""How kernels are compiled: numba's options, and a cache that survives damage and unlike CPUs."""

import contextlib
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.core.registry import cpu_target
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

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
    folder, files = compiled.stats.cache_path, f"*.{compiled.__name__}_{_DIGEST}-*.nbi"
    return not (folder is None or compiled.signatures or any(Path(folder).glob(files)))


def _compile(function: Callable[P, R], fastmath: set[str]) -> Callable[P, R]:
    function.__qualname__ += f"_{_DIGEST}"  # numba names cache files after the function.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=fastmath, **options)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = _TolerantCache(function)  # As `enable_caching` sets numba's own.
    return cast("Callable[P, R]", dispatcher)


def _digest() -> str:
    """Of all that decides a kernel's machine code.

    numba misses edits to a callee in another file. It also numbers the files of a function as they
    come, so unlike CPUs that share a folder could each write their code under one name.
    """
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("[!.]*.py")))
    cpu = cpu_target.target_context.codegen().magic_tuple()
    target = numba.__version__, numba.config.BOUNDSCHECK, cpu
    return f"{zlib.crc32(source):08x}_{zlib.crc32(repr(target).encode()):08x}"


_DIGEST = _digest()


class _CheckedCode(caching.CompileResultCacheImpl):
    """With a checksum, since damaged machine code would crash the process."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, saved: tuple[int, bytes]) -> Any:
        checksum, content = saved
        if zlib.crc32(content) != checksum:
            return None
        return super().rebuild(context, pickle.loads(content))


class _TolerantCache(caching.FunctionCache):
    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if it has to be compiled."""
        try:
            found = super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()  # Nothing can be added to a damaged index.
            return None
        # The index is saved first, so after a failed save it can name the code for other types.
        arguments, _ = normalize_signature(signature)
        return found if found and found.signature.args == tuple(arguments) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # Saving also reads the index, which may be damaged.
            super().save_overload(signature, compiled)
