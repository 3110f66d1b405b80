"""The time of one alternation on more cores than there are, from its tasks run one by one."""

import contextlib
import dataclasses
import heapq
import time
from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import psutil
from dask.utils import funcname

import dask_apm
from dask_apm.engine import tasks
from dask_apm.engine.memory import Resources
from dask_apm.engine.runner import Runner
from dask_apm.fitting.poisson.alternation import Alternation
from dask_apm.fitting.poisson.problem import State
from dask_apm.fitting.solver.passes import Placement, add_halves, decode_range, finish_pass

# Assumed, and not measured.
WORKER_BYTES = 4 * 10**9
STORAGE_BYTES_PER_SECOND, WORKER_BYTES_PER_SECOND = 2e9, 2e8
SECONDS_PER_TASK, SECONDS_PER_GRAPH = 0.001, 0.05


class Task(NamedTuple):
    seconds: float
    bytes_read: int
    bytes_received: int = 0  # as the results of other tasks
    is_repeated: bool = False  # by every worker: the decoding of a tile that it keeps


class Projected(NamedTuple):
    n_tasks: int
    task_seconds: float
    bytes_read: int
    driver_seconds: float
    seconds: float


@dataclasses.dataclass(frozen=True)
class Recorder(Runner):
    """One thread, which is given the plan for `n_cores` workers."""

    n_cores: int = 1
    graphs: list = dataclasses.field(default_factory=list)  # each has lists of tasks, by stage
    depths: dict = dataclasses.field(default_factory=dict)  # of sums in their tree, by `id`
    decodings: dict = dataclasses.field(default_factory=dict)  # by range of tiles
    spent: list = dataclasses.field(default_factory=list)  # seconds in tasks and in their recording

    def resources(self):
        return Resources(self.n_cores, 1, self.n_cores, WORKER_BYTES)

    def compute(self, graph):
        self.graphs.append(defaultdict(list))
        return super().compute(graph)

    def run_task(self, _release, function, *arguments):
        began = time.process_time()
        keeps_tiles = any(isinstance(given, Placement) and given.cache for given in arguments)
        build, kept = State.design, []

        def recorded_build(*arguments):
            design, task = measured(build, *arguments)
            kept.append(task._replace(is_repeated=True))
            return design

        with mock.patch.object(State, "design", recorded_build if keeps_tiles else build):
            result, task = measured(function, *arguments)
        rest = Task(
            task.seconds - sum(one.seconds for one in kept),
            task.bytes_read - sum(one.bytes_read for one in kept),
            n_bytes(arguments),
        )
        depth = 0
        if funcname(function) == decode_range.__name__:
            # Here the blocks share one copy of a range, but workers would each decode it.
            rest = self.decodings.setdefault(function.args[0], rest)
        elif function in (add_halves, finish_pass):  # Each runs where one of its sums is.
            rest = rest._replace(bytes_received=rest.bytes_received - arguments[-1].nbytes)
            depth = 1 + self.depths[id(arguments[-1])]
        self.depths[id(result)] = depth
        self.graphs[-1][funcname(function), depth] += [rest, *kept]
        self.spent.append(time.process_time() - began)
        return result


def n_bytes(value):
    return sum(map(n_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


def measured(function, *arguments):
    counters = psutil.Process().io_counters
    read, began = counters().read_chars, time.process_time()
    result = function(*arguments)
    return result, Task(time.process_time() - began, counters().read_chars - read)


def on_cores(stage, n_cores):
    """The tasks, with a copy of the repeated ones for each core that has any other, in front."""
    others = [task for task in stage if not task.is_repeated]
    repeated = [task for task in stage if task.is_repeated]
    return [task for task in repeated for _ in range(min(n_cores, len(others)))] + others


def stage_seconds(stage, n_cores):
    """A free core takes the next task, unless the storage or the scheduler is the limit."""
    n_scheduled = sum(not task.is_repeated for task in stage)
    free = [0.0] * min(n_cores, n_scheduled)
    for task in stage:
        received = task.bytes_received * (1 - 1 / n_cores)  # The rest is the worker's own.
        moving = (task.bytes_read + received) / WORKER_BYTES_PER_SECOND
        heapq.heapreplace(free, free[0] + task.seconds + moving)
    reading = sum(task.bytes_read for task in stage) / STORAGE_BYTES_PER_SECOND
    return max(*free, reading, SECONDS_PER_TASK * n_scheduled)


class _Recorded(Exception):
    """The rest of the fit is not needed."""


def project(store, all_cores, **options):
    """By number of cores, of the usual kind of alternation, once the topics have settled."""
    advance, found, steps = Alternation.advance, {}, []
    n_documents = dask_apm.open_corpus(store).n_documents

    def repeated(alternation, point, step):
        if alternation.problem.n_documents < n_documents or not steps:
            steps.append(step)
            return advance(alternation, point, step)
        for n_cores in all_cores:
            recorder = Recorder(threads=1, n_cores=n_cores)
            began = time.process_time()
            with mock.patch.object(tasks, "_run", recorder.run_task):
                later = steps[-1]._replace(is_thorough=False, streak=0)
                advance(dataclasses.replace(alternation, runner=recorder), point, later)
            elapsed = time.process_time() - began
            stages = [stage for graph in recorder.graphs for stage in graph.values()]
            driver = elapsed - sum(recorder.spent)
            stages = [on_cores(stage, n_cores) for stage in stages]
            done = [task for stage in stages for task in stage]
            busy, read = sum(task.seconds for task in done), sum(task.bytes_read for task in done)
            seconds = driver + SECONDS_PER_GRAPH * len(recorder.graphs)
            seconds += sum(stage_seconds(stage, n_cores) for stage in stages)
            n_tasks = sum(not task.is_repeated for task in done)
            found[n_cores] = Projected(n_tasks, busy, read, driver, seconds)
        raise _Recorded

    with mock.patch.object(Alternation, "advance", repeated), contextlib.suppress(_Recorded):
        dask_apm.fit(store, progress=False, **options)
    return found
