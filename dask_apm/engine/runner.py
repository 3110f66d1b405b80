"""Run one phase's tasks on a distributed client or on Dask's threads."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.base
import dask.config
import dask.system
from dask.delayed import Delayed, delayed

from dask_apm.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from distributed import Client

_FAN_IN = 8
_MOST_AHEAD = 64
_PATIENCE_SECONDS = 10
_this_thread = threading.local()


class Resources(NamedTuple):
    threads: int  # in all processes together
    threads_per_process: int
    memory_limit: int  # bytes, of the smallest process


def stop_if_cancelled() -> None:
    """Called by long tasks between tiles, since a thread cannot be stopped from outside."""
    cancelled = getattr(_this_thread, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A task named after `function`, with a new key so that no old result can stand in for it.

    Arguments other than tasks pass through whole: Dask would take dataclasses apart.
    """
    return delayed(function, pure=False)(*map(_opaque, arguments))


def tasks_over(function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> list[Delayed]:
    """``function(item, *shared)`` for each item, with one copy of `shared` in the graph."""
    once = [_opaque(argument) for argument in shared]
    return [task(function, item, *once) for item in items]


def _opaque(argument: Any) -> Delayed:
    return delayed(argument, traverse=False)


def sum_task(tasks: Sequence[Delayed]) -> Delayed:
    """Add named tuples field by field, in an order that only their number decides."""
    while len(tasks) > 1:
        tasks = [task(add_up, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def add_up(*parts: Any) -> Any:
    return type(parts[0])(*(functools.reduce(operator.add, f) for f in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Runner:
    client: Client | None = None  # None for Dask's threads

    @classmethod
    def choose(cls, client: Client | None) -> Runner:
        """The given client, else the current one, else Dask's threads."""
        distributed = sys.modules.get("distributed")  # If it is not imported, no client exists.
        if client is not None and not (distributed and isinstance(client, distributed.Client)):
            raise InputTypeError(f"client must be a distributed.Client, got {client!r}")
        if client is not None and client.status == "closed":
            raise InputError("the client has been closed")
        if client is None and distributed:
            with contextlib.suppress(ValueError):
                client = distributed.Client.current()
        return cls(client)

    def sum(self, tasks: Sequence[Delayed]) -> Any:
        return self.compute([sum_task(tasks)])[0]

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        """The results, in order. Before it raises, it lets the tasks that are running end."""
        if self.client is not None:
            return _on_client(self.client, tasks)
        with _threads() as pool:
            return list(dask.base.compute(*tasks, scheduler="threads", pool=pool))

    def stream(self, tasks: Iterable[Delayed], consume: Callable[[Any], object]) -> None:
        """Pass the results to `consume` in order, taking only a few tasks ahead of them."""
        if self.client is None:
            with _threads() as pool:
                futures = (pool.submit(one.compute, scheduler="sync") for one in tasks)
                _in_order(futures, deque(), _local_threads() + 1, consume)
            return
        pending: deque[Any] = deque()
        try:
            ahead = min(2 * self.resources().threads, _MOST_AHEAD)
            _in_order(map(self.client.compute, tasks), pending, ahead, consume)
        except BaseException:
            _abandon(self.client, list(pending), {future.key for future in pending})
            raise

    def everywhere(self, check: Callable[[], bool]) -> bool:
        """Whether `check` holds in every process that runs tasks."""
        return all(self.client.run(check).values()) if self.client else check()

    def resources(self) -> Resources:
        if self.client is None:
            return Resources(_local_threads(), _local_threads(), _machine_memory())
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        # An adaptive cluster has no workers until it has tasks.
        threads = [worker["nthreads"] for worker in workers] or [1]
        limits = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
        return Resources(sum(threads), max(threads), min(limits, default=_machine_memory()))


@contextlib.contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        _local_threads(), "dask-apm", setattr, (_this_thread, "cancelled", cancelled)
    )
    try:
        yield pool
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _in_order(
    futures: Iterator[Any], pending: deque[Any], ahead: int, consume: Callable[[Any], object]
) -> None:
    while True:
        pending.extend(itertools.islice(futures, ahead - len(pending)))
        if not pending:
            return
        consume(pending[0].result())
        pending.popleft()


def _on_client(client: Client, tasks: Sequence[Delayed]) -> list[Any]:
    futures = client.compute(list(tasks))
    try:
        return list(client.gather(futures))
    except BaseException:
        _abandon(client, futures, {key for one in tasks for key in one.dask})
        raise


def _abandon(client: Client, futures: list[Any], keys: set[Any]) -> None:
    """A running task cannot be stopped, and could write after the caller has tidied up."""
    client.cancel(futures)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if all(keys.isdisjoint(running) for running in client.run(_running_keys).values()):
            break


def _running_keys(dask_worker: Any) -> list[Any]:
    return list(dask_worker.active_keys)


def _local_threads() -> int:
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def _machine_memory() -> int:
    from distributed.system import MEMORY_LIMIT  # It honours cgroups and rlimits.

    return int(MEMORY_LIMIT)
