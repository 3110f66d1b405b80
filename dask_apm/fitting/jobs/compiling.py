"""The first fit on a machine: saying why it waits, and compiling in a second process."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from numba.core import event

from dask_apm.engine import Runner
from dask_apm.engine.memory import LIBRARY_BYTES
from dask_apm.engine.processes import has_python, start_module
from dask_apm.fitting.common.progress import Progress
from dask_apm.kernels.jit import awaits_caching
from dask_apm.kernels.newton import add_statistics

_one_process = threading.Lock()


@contextlib.contextmanager
def compile_ahead(runner: Runner) -> Iterator[None]:
    """Start that process, if the cache is empty and there is a core and memory to spare."""
    has_core = type(runner) is Runner and runner.threads > 1  # Workers compile for themselves.
    has_room = has_core and runner.resources().memory >= LIBRARY_BYTES
    is_useful = has_room and has_python() and awaits_caching(add_statistics)
    with contextlib.ExitStack() as stack:
        if is_useful and _one_process.acquire(blocking=False):
            stack.callback(_one_process.release)
            with contextlib.suppress(OSError):  # The fit compiles whatever is missing.
                process = start_module("dask_apm.kernels.rehearsal")
                stack.enter_context(process)
                stack.callback(process.kill)
        yield


@contextlib.contextmanager
def announce_compilation(progress: Progress) -> Iterator[None]:
    """One line, when this process first has to compile a kernel."""
    with event.install_listener("numba:compile", _Announcer(progress)):
        yield


@dataclass(eq=False)
class _Announcer(event.Listener):
    progress: Progress
    has_spoken: bool = False

    def on_start(self, compilation: event.Event) -> None:
        kernel = compilation.data["dispatcher"]
        if not self.has_spoken and kernel.py_func.__module__.startswith("dask_apm."):
            self.has_spoken, is_kept = True, kernel.stats.cache_path is not None
            then = "later fits reuse it" if is_kept else "to keep it, set NUMBA_CACHE_DIR"
            self.progress.say(f"Compiling for this machine, which can take half a minute; {then}")

    def on_end(self, compilation: event.Event) -> None:
        """Only the first start matters."""
