"""Running one phase's tasks on Dask's threads."""

import contextlib
import itertools
import threading
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import dask.base
import dask.config
import dask.core
import dask.system
from dask.delayed import Delayed

from dask_apm.engine.memory import Needs, Resources, machine_memory
from dask_apm.engine.sweeps import Sweep, flatten
from dask_apm.engine.tasks import once, sum_task, this_thread


def _local_threads() -> int:
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


@dataclass(frozen=True)
class Runner:
    """Dask's threads."""

    memory: int | None = None  # as the user gave it
    threads: int = field(default_factory=_local_threads)

    def sum(self, tasks: Sequence[Delayed]) -> Any:
        return self.compute([sum_task(tasks)])[0]

    def results(self, sweep: Sweep) -> list[Any]:
        return flatten(*self.compute(sweep.runs()))

    def total(self, sweep: Sweep) -> Any:
        return self.compute([sweep.total()])[0]

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        """The results, in order. Before it raises, it lets the tasks that are running end."""
        with self._pool() as pool:
            return list(dask.base.compute(*tasks, scheduler="threads", pool=pool))

    def persist(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Like `compute`, but each result stays in the process that made it, for later tasks."""
        return [once(result) for result in self.compute(tasks)]

    def stream(self, tasks: Iterable[Delayed], consume: Callable[[Any], object]) -> None:
        """Pass the results to `consume` in order, taking only a few tasks ahead of them."""
        with self._pool() as pool:
            futures = (pool.submit(task.compute, scheduler="sync") for task in tasks)
            for result in in_order(futures, deque(), self.threads + 1):
                consume(result)

    def here(self) -> "Runner":
        """One that runs tasks in this process."""
        return Runner()

    def everywhere(self, check: Callable[[], bool]) -> bool:
        """Whether `check` holds in every process that runs tasks."""
        return check()

    def wait_for_workers(self, say: Callable[[str], object]) -> None:
        """Threads are always there."""

    def resources(self) -> Resources:
        return Resources(self.threads, self.threads, 1, machine_memory(), self.memory)

    def making_room(self, needs: Needs) -> "Runner":
        """With fewer threads if all would not fit. A job that does not fit even so is refused."""
        affordable = self.resources().memory // needs.per_thread
        runner = replace(self, threads=max(1, min(self.threads, affordable)))
        needs.require(runner.resources(), "this machine")
        return runner

    @contextlib.contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(
            self.threads, "dask-apm", setattr, (this_thread, "cancelled", cancelled)
        )
        try:
            yield pool
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class CallersThread(Runner):
    """For a few small tasks, which would take less time than scheduling them."""

    threads: int = 1

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        return list(
            dask.core.get(ChainMap(*(task.dask for task in tasks)), [task.key for task in tasks])
        )

    def stream(self, tasks: Iterable[Delayed], consume: Callable[[Any], object]) -> None:
        for task in tasks:
            consume(self.compute([task])[0])

    def here(self) -> Runner:
        return self


def in_order(futures: Iterator[Any], pending: deque[Any], ahead: int) -> Iterator[Any]:
    """Their results. At most `ahead` are `pending`, among them the one that was last given."""
    while True:
        pending.extend(itertools.islice(futures, ahead - len(pending)))
        if not pending:
            return
        yield pending[0].result()
        pending.popleft()
