"""Making and summing tasks. Each checks that its worker runs the same code as its caller."""

import contextlib
import functools
import hashlib
import operator
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from dask.delayed import Delayed, delayed
from dask.utils import funcname

import dask_apm
from dask_apm.allocators import reuse_freed_memory
from dask_apm.errors import ClusterError, Error

FAN_IN = 8  # the parts that one task of a sum adds

#: A thread of the local pool has an event, `cancelled`.
this_thread = threading.local()


def source_digest(package: Path) -> str:
    """Of each module's name and text, and so the same wherever and however it is installed."""
    names = (path.relative_to(package) for path in package.rglob("*.py"))
    digest = hashlib.sha256()
    for name in sorted(name.as_posix() for name in names if _is_module(name)):
        text = (package / name).read_bytes().replace(b"\r\n", b"\n")  # Git may change line ends.
        digest.update(f"{name} {len(text)}\n".encode() + text)
    return digest.hexdigest()[:12]


def _is_module(name: Path) -> bool:
    """Editors leave copies and locks, such as `.ipynb_checkpoints/fit.py` and `.#fit.py`."""
    return all(part.isidentifier() for part in name.with_suffix("").parts)


_SOURCE_DIGEST = source_digest(Path(dask_apm.__file__).parent)


def release() -> str:
    return f"{dask_apm.__version__} (source {_SOURCE_DIGEST})"


def other_release(worker: str, theirs: str, ours: str) -> ClusterError:
    return ClusterError(
        f"{worker} has another version of dask_apm: {theirs}, where the caller has {ours}; "
        "install the same one everywhere, and restart the workers"
    )


def stop_if_cancelled() -> None:
    """Called by long tasks between tiles, since a thread cannot be stopped from outside."""
    if (cancelled := getattr(this_thread, "cancelled", None)) is not None:
        if cancelled.is_set():
            raise CancelledError
    elif worker := task_worker():
        state = worker.state.tasks.get(worker.get_current_task())
        if state is not None and state.state == "cancelled":
            # Not an error, since the scheduler may want the task after all.
            raise sys.modules["distributed"].Reschedule


def task_worker() -> Any:
    """The cluster's worker in whose task this thread is, or None."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker()
    return None


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A task named after `function`, with a new key so that no old result can stand in for it.

    Arguments other than tasks pass through whole: Dask would take dataclasses apart.
    """
    key = f"{funcname(function)}-{uuid.uuid4()}"
    run = delayed(functools.partial(_run, release(), function), pure=False)
    return run(*map(once, arguments), dask_key_name=key)


def tasks_over(function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> list[Delayed]:
    """``function(item, *shared)`` for each item, with one copy of `shared` in the graph."""
    common = [once(argument) for argument in shared]
    return [task(function, item, *common) for item in items]


def once(argument: Any) -> Delayed:
    """An argument that stands in the graph once, however many tasks take it."""
    return delayed(argument, traverse=False)


def _run(expected: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if release() != expected:  # A worker may have joined after the others were asked.
        raise other_release("a worker", release(), expected)
    reuse_freed_memory()
    try:
        return function(*arguments)
    except Error as error:
        if task_worker():  # Not every library's errors survive the trip to the caller.
            error.__cause__ = error.__context__ = None
        raise


def sum_task(tasks: Sequence[Delayed]) -> Delayed:
    """Add named tuples field by field, in an order that only their number decides."""
    while len(tasks) > 1:
        tasks = [task(add_up, *tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
    return tasks[0]


def add_up(*parts: Any) -> Any:
    return type(parts[0])(*(functools.reduce(operator.add, f) for f in zip(*parts, strict=True)))
