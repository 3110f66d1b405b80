"""numba's cache on disk, made so that a fault in it costs only the time to compile."""

import contextlib
import pickle
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.registry import cpu_target
from numba.core.sigutils import normalize_signature


def _digest() -> str:
    """Of all that decides a kernel's machine code.

    numba misses edits to a callee in another file. It also numbers the files of a function as they
    come, so unlike CPUs that share a folder could each write their code under one name.
    """
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("[!.]*.py")))
    cpu = cpu_target.target_context.codegen().magic_tuple()
    target = numba.__version__, numba.config.BOUNDSCHECK, cpu
    return f"{zlib.crc32(source):08x}_{zlib.crc32(repr(target).encode()):08x}"


DIGEST = _digest()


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


class ForgivingCache(caching.FunctionCache):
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
