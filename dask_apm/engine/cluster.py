"""Running tasks on a distributed cluster, whose workers may come, go, or be the wrong ones."""

import contextlib
import logging
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from typing import Any

import dask.config
from dask.delayed import Delayed
from dask.utils import key_split
from distributed import Client, KilledWorker, as_completed, futures_of, get_worker, secede
from distributed.comm.core import CommClosedError

from dask_apm.engine.memory import GroupLimit, Needs, Resources, machine_memory
from dask_apm.engine.runner import Runner, in_order
from dask_apm.engine.tasks import other_release, release
from dask_apm.errors import ClusterError

_POLL_SECONDS = 1
_MOST_AHEAD = 64  # tasks that a stream submits before their results are used
_CANCEL_SECONDS = 10  # to wait for cancelled tasks to end


class _WorkerWatch:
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
            while not done.wait(_POLL_SECONDS):
                self._look(client, done)

        # It is never joined, since a question to a lost scheduler takes long to fail.
        threading.Thread(target=watch, name="dask-apm-worker-watch", daemon=True).start()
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


def give_up_slot() -> None:
    """If this is a worker's task: tasks that waited in every slot would leave none for the work."""
    # Each error means that there is no slot: this is no task of a thread pool, or it has seceded.
    with contextlib.suppress(AttributeError, KeyError, ValueError):
        get_worker().get_current_task()
        secede()


@dataclass(frozen=True)
class ClusterRunner(Runner):
    client: Client = field(kw_only=True)
    needs: Needs | None = None  # Workers that join later are held to them too.
    # What the workers last were, for the moments when a dead one has yet to be replaced.
    _workers: list[tuple[int, int]] = field(default_factory=list)
    _groups: dict[str, GroupLimit | None] = field(default_factory=dict)  # by worker's address
    _watch: _WorkerWatch = field(default_factory=_WorkerWatch)

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        futures: list[Any] = []
        with self._running(futures, lambda: {key for task in tasks for key in task.dask}):
            futures += self._submit(list(tasks))
            self._wait_for(futures)
            return list(self.client.gather(futures))

    def persist(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        futures: list[Any] = []
        with self._running(futures, lambda: {key for task in tasks for key in task.dask}):
            persisted = self.client.persist(list(tasks))
            futures += futures_of(persisted)
            self._wait_for(futures)
            return list(persisted)

    def _wait_for(self, futures: list[Any]) -> None:
        """If it were `gather` that waited, Ctrl-C would leave a traceback in the log."""
        for future in as_completed(futures, loop=self.client.loop):
            if future.status != "finished":
                future.result()

    def stream(self, tasks: Iterable[Delayed], consume: Callable[[Any], object]) -> None:
        pending: deque[Any] = deque()
        ahead = min(2 * self.resources().threads, _MOST_AHEAD)
        with self._running(pending, lambda: {future.key for future in pending}):
            for result in in_order(map(self._submit, tasks), pending, ahead):
                consume(result)

    def everywhere(self, check: Callable[[], bool]) -> bool:
        self._wait_for_first_worker()
        while not (answers := self._ask(check)):  # With no worker, any check would pass.
            with self._watch.watching(self.client):
                self._wait_for_worker()
        return all(answers.values())

    def wait_for_workers(self, say: Callable[[str], object]) -> None:
        """From now on `say` takes the logger's place, and is told of each wait for a worker."""
        self._watch.say = say
        self._wait_for_first_worker()

    def _wait_for_first_worker(self) -> None:
        if not self._workers:
            self.resources()
        if not self._workers:
            self._watch.say("Waiting for the cluster's first worker")
            self._wait_for_worker()

    def _wait_for_worker(self) -> None:
        """With a task, since an adaptive cluster starts no worker until it has one."""
        with self._failures():
            self.client.submit(int, pure=False).result()
        self.require_same_release()
        self.resources()

    def resources(self) -> Resources:
        with self._failures():
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
        if workers.keys() - self._groups.keys():
            answers = self._ask(_group_question())
            self._groups.update(
                {key: group for key, group in answers.items() if group is not False}
            )
        limits = _worker_limits(workers, self._groups)
        nthreads = (worker["nthreads"] for worker in workers.values())
        self._workers[:] = list(zip(nthreads, limits, strict=True)) or self._workers
        threads, sizes = zip(*self._workers or [(1, machine_memory())], strict=True)
        found = Resources(sum(threads), max(threads), len(threads), min(sizes), self.memory)
        if self.needs:
            self.needs.require(found, "a worker that has joined")
        return found

    def making_room(self, needs: Needs) -> Runner:
        self._wait_for_first_worker()
        needs.require(self.resources(), "a worker")
        return replace(self, needs=needs)

    def _submit(self, tasks: Any) -> Any:
        # A pass carries its coefficients in the graph, since scattered data dies with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            return self.client.compute(tasks)

    def _ask(self, question: Callable[..., Any]) -> dict[str, Any]:
        """The answers by address, but for workers that die before they give one."""
        with self._failures():
            answers = self.client.run(question, on_error="return")
        for answer in answers.values():
            is_dead = type(answer) is OSError or isinstance(
                answer, CommClosedError | ConnectionError
            )
            if isinstance(answer, Exception) and not is_dead:
                raise answer
        return {key: found for key, found in answers.items() if not isinstance(found, Exception)}

    def require_same_release(self) -> None:
        def installed() -> str:  # A local function is sent whole, and needs no package to arrive.
            found = "none"
            with contextlib.suppress(ImportError):
                from dask_apm import __version__

                found = __version__
                from dask_apm.engine import tasks

                found = tasks.release()
            return found

        for worker, theirs in self._ask(installed).items():
            if theirs != release():
                raise other_release(f"the worker {worker}", theirs, release())

    @contextlib.contextmanager
    def _running(self, futures: Iterable[Any], keys: Callable[[], set[Any]]) -> Iterator[None]:
        """If anything goes wrong, cancel `futures`, and let the tasks with these `keys` end."""
        self._wait_for_first_worker()
        with self._failures():
            try:
                with self._watch.watching(self.client):
                    yield
            except BaseException:
                if self.client.status == "running":
                    with contextlib.suppress(Exception):  # The first error names the cause.
                        self._abandon(list(futures), keys())
                raise

    def _abandon(self, futures: list[Any], keys: set[Any]) -> None:
        self.client.cancel(futures)
        deadline = time.monotonic() + _CANCEL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.1)
            active = self._ask(lambda dask_worker: list(dask_worker.active_keys))
            if all(map(keys.isdisjoint, active.values())):
                break

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died while running {key_split(error.task)}; "
                "their logs say whether they ran out of memory, or could not import this version "
                "of dask_apm"
            ) from None
        except Exception as error:
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if is_lost or self.client.status != "running":
                raise ClusterError(
                    "the scheduler was lost or restarted, or it cancelled the tasks"
                ) from error
            raise


def _group_question() -> Callable[[], Any]:
    """For `Client.run`. A worker that has yet to load the package answers False."""

    def worker_group() -> Any:  # A local function is sent whole, and needs no package to arrive.
        # An import here could deadlock with that of the worker's first task.
        module = sys.modules.get("dask_apm.engine.memory")
        return getattr(module, "group_limit", bool)()

    return worker_group


def _worker_limits(
    workers: Mapping[str, Any], groups: Mapping[str, GroupLimit | None]
) -> list[int]:
    """Dask's limit for each, or its share of its control group's if that is less."""
    on_host = Counter(worker["host"] for worker in workers.values())
    in_group = Counter((worker["host"], groups.get(address)) for address, worker in workers.items())
    limits, here = [], machine_memory()
    for address, worker in workers.items():
        group = groups.get(address)
        share = group and group.size // in_group[worker["host"], group]
        # Workers with neither limit are taken to share a machine like this one.
        limits.append(
            min(
                filter(None, [worker["memory_limit"], share]),
                default=here // on_host[worker["host"]],
            )
        )
    return limits
