"""Temporary files: a place that every worker can reach, and tidying up when a job is stopped."""

import contextlib
import signal
import tempfile
import threading
from collections.abc import Iterator

from dask_apm.engine.runner import Runner
from dask_apm.errors import StoreError
from dask_apm.storage.location import Location
from dask_apm.storage.versions import make_group


def require_shared(location: Location, runner: Runner) -> None:
    if not runner.everywhere(location.exists):
        raise StoreError(
            f"a worker cannot see {location}; use a path or URL that all of them share"
        )


def temporary_place(runner: Runner, work_dir: Location | None, corpus: Location | None) -> Location:
    """Inside `work_dir`; else the system's temporary folder; else beside the corpus."""
    if work_dir is not None:
        place = work_dir.temporary()
        make_group(place)
        require_shared(place, runner)
        return place.anchored()
    for parent in [Location.of(tempfile.gettempdir()), *([corpus.parent] if corpus else [])]:
        try:
            return temporary_place(runner, parent, None)
        except StoreError:
            continue
    raise StoreError(
        "found no folder for temporary files that can be written and that every worker sees; "
        "name one with the work_dir option"
    )


@contextlib.contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """Unwind as Ctrl-C would, unless the program has a handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _stop(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)
