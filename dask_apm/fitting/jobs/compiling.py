"""A fit that has to compile kernels says so, and gets a second process to help it."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from numba.core import event

from dask_apm.engine import Runner
from dask_apm.engine.memory import LIBRARY_BYTES
from dask_apm.fitting.common.progress import Progress
from dask_apm.options import FIXED_LENGTH_MODELS, Options


@dataclass(eq=False)
class _Watcher(event.Listener):
    progress: Progress
    wants_help: bool
    has_seen: bool = False
    helper: subprocess.Popen[bytes] | None = None

    def on_start(self, compilation: event.Event) -> None:
        kernel = compilation.data["dispatcher"]
        if self.has_seen or not kernel.py_func.__module__.startswith("dask_apm."):
            return
        self.has_seen, is_kept = True, kernel.stats.cache_path is not None
        self.progress.say(
            "Compiling code for this machine, which can take half a minute; "
            + ("later fits reuse it" if is_kept else "set NUMBA_CACHE_DIR to a folder to keep it")
        )
        if self.wants_help and is_kept:
            with contextlib.suppress(OSError):  # The fit compiles whatever the helper does not.
                self.helper = subprocess.Popen(
                    [sys.executable, "-P", "-m", "dask_apm.kernels.rehearsal"],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

    def on_end(self, compilation: event.Event) -> None:
        """Only the first start matters."""


@contextlib.contextmanager
def watch_compilation(options: Options, runner: Runner, progress: Progress) -> Iterator[None]:
    """In this process. The workers of a cluster compile for themselves."""
    has_core = type(runner) is Runner and runner.threads > 1
    has_room = has_core and runner.resources().memory >= LIBRARY_BYTES
    watcher = _Watcher(progress, has_room and options.model not in FIXED_LENGTH_MODELS)
    try:
        with event.install_listener("numba:compile", watcher):
            yield
    finally:
        if watcher.helper:
            watcher.helper.kill()
            watcher.helper.wait()
