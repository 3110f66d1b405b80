"""SIGTERM, which is how job queues and containers ask a process to stop."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """Unwind as Ctrl-C would, unless the program has a handler of its own.

    Either signal can land while Python closes a file or takes a lock, which then fails in turn.
    The caller gets the interruption all the same, with the notes of that failure.
    """
    is_main, earlier = threading.current_thread() is threading.main_thread(), sys.exception()
    is_ours = is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if is_ours:
        signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while isinstance(cause, Exception) and cause is not earlier:
            cause = cause.__context__
        if cause is earlier or not isinstance(cause, KeyboardInterrupt | SystemExit):
            raise
        for note in getattr(error, "__notes__", ()):
            cause.add_note(note)
        raise cause from None
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _stop(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)
