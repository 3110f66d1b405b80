"""Progress on stderr: a bar on a terminal, and a line for each iteration anywhere else."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tqdm import tqdm


class Iteration(NamedTuple):
    """One row of a model's history."""

    iteration: int
    objective: float
    n_coefficients: int
    seconds: float

    def describe(self) -> str:
        return f"objective {self.objective:.4f}, {self.n_coefficients:,} coefficients"


class Progress:
    """Reports nothing but warnings."""

    def say(self, message: str) -> None:
        """Something to keep on the screen or in the log."""

    def warn(self, message: str) -> None:
        """Something that must be told even if progress is not shown."""
        logging.getLogger("dask_apm").warning(message)

    def phase(self, name: str) -> None:
        """What is being done just now."""

    def expect(self, n_iterations: int) -> None:
        """The fit will end after so many, whatever its limit is."""

    def advance(self, last: Iteration) -> None:
        """An iteration has ended, and is in the checkpoint."""

    def count(self) -> None:
        """One of the steps that the bar counts has ended, in work that has no iterations."""

    def resume(self, history: Sequence[Iteration]) -> None:
        self.say(f"Resuming from the checkpoint after iteration {len(history)}")


class _Log(Progress):
    def __init__(self, max_iter: int) -> None:
        self._max_iter = max_iter

    def say(self, message: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=sys.stderr, flush=True)

    warn = say

    def expect(self, n_iterations: int) -> None:
        self._max_iter = min(self._max_iter, n_iterations)

    def advance(self, last: Iteration) -> None:
        count = f"{last.iteration}/{self._max_iter}"
        self.say(f"iteration {count}: {last.describe()}, {last.seconds:.1f} s")


class _Bar(Progress):
    def __init__(self, bar: "tqdm[None]") -> None:
        self._bar = bar

    def say(self, message: str) -> None:
        self._bar.write(message, file=sys.stderr)

    warn = say

    def phase(self, name: str) -> None:
        self._bar.set_description_str(name)

    def expect(self, n_iterations: int) -> None:
        self._bar.total = min(self._bar.total, n_iterations)

    def advance(self, last: Iteration) -> None:
        self._bar.set_postfix_str(last.describe(), refresh=False)
        self._bar.update(last.iteration - self._bar.n)

    def count(self) -> None:
        self._bar.update()


@contextlib.contextmanager
def report_progress(max_iter: int, *, enabled: bool) -> Iterator[Progress]:
    if not enabled or sys.stderr is None:
        yield Progress()
    elif not sys.stderr.isatty():
        yield _Log(max_iter)
    else:
        layout = "{desc:15} |{bar}| {n}/{total} {elapsed}{postfix}"
        with tqdm(total=max_iter, bar_format=layout, leave=False, dynamic_ncols=True) as bar:
            done = threading.Event()

            def keep_time() -> None:  # A phase can take minutes, and should not look stuck.
                while not done.wait(1):
                    bar.refresh()

            clock = threading.Thread(target=keep_time, daemon=True)
            clock.start()
            try:
                yield _Bar(bar)
            finally:
                done.set()
                clock.join()
