"""Saying when a cluster has no worker left, since a call that waits for one looks stuck."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from distributed import Client

_SECONDS_BETWEEN_LOOKS = 1


class Attendance:
    """Speaks once when the last worker has gone, and once when there is one again."""

    def __init__(self) -> None:
        self.say: Callable[[str], object] = logging.getLogger("dask_apm").warning
        self._is_empty = False
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self, client: Client) -> Iterator[None]:
        """From another thread, since the caller may be waiting in any of the client's methods."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                self._look(client, done)

        # It is never joined, since a question to a lost scheduler takes long to fail.
        threading.Thread(target=watch, name="dask-apm-attendance", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                done.set()
        if self._is_empty:  # A new worker may have done all the tasks between two looks.
            self._look(client, threading.Event())

    def _look(self, client: Client, done: threading.Event) -> None:
        try:
            is_empty = not client.nthreads()
        except Exception:  # The caller's own wait reports a lost scheduler.
            return
        with self._lock:
            if is_empty != self._is_empty and not done.is_set():
                self._is_empty = is_empty
                self.say(
                    "The cluster has no worker left; waiting for one"
                    if is_empty
                    else "The cluster has a worker again; going on"
                )
