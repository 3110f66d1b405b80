"""The time of a whole fit on more cores and documents than there are, from a smaller fit's tasks.

The fit runs on one thread, with the plan that the larger corpus would get on the cluster. Each of
its graphs is recorded, and then played on the cluster's cores.
"""

import dataclasses
import heapq
import time
from typing import NamedTuple
from unittest import mock

import dask
import psutil
from dask.callbacks import Callback
from dask.utils import key_split

import dask_apm
from dask_apm.engine.memory import Resources
from dask_apm.engine.plan import Ranges
from dask_apm.engine.runner import Runner
from dask_apm.fitting.poisson import fit as poisson_fit

#: The projected corpus has this many times the documents.
GROWTH = 10
_MOST_RANGES = 64
# Assumed, and not measured.
WORKER_BYTES = 4 * 10**9
STORAGE_BYTES_PER_SECOND, WORKER_BYTES_PER_SECOND = 2e9, 2e8
SECONDS_PER_TASK, SECONDS_PER_GRAPH = 0.001, 0.05

# The tasks whose work grows with the documents, unless it is on a sample; and whose results do.
_GROWING = {
    *("write_tile", "describe_tile", "sample_tile", "count_tile", "store_start", "count_usage"),
    *("sample_states", "phi_step", "decode_range", "sum_range", "weights_step", "write_documents"),
    *("sum_credits", "sum_margins", "sum_pairs", "find_huge_counts"),
}
_BY_DOCUMENT = {"sign_pieces", "find_copies", "join_copies"}


class Task(NamedTuple):
    seconds: float
    bytes_read: float
    result_bytes: float
    needs: list  # the keys of other tasks


class Projected(NamedTuple):
    n_tasks: int
    driver_seconds: float
    seconds: dict  # by number of cores
    on_one_core: float  # with each range decoded once


@dataclasses.dataclass(frozen=True)
class Recorder(Runner):
    """One thread, which is given the plan for `n_cores` workers."""

    n_cores: int = 1
    graphs: list = dataclasses.field(default_factory=list)  # each has a `Task` by key, in order
    samples: list = dataclasses.field(default_factory=list)  # It is empty outside the penalty path.
    spent: list = dataclasses.field(default_factory=list)  # seconds in the graphs

    def resources(self):
        return Resources(self.n_cores, 1, self.n_cores, WORKER_BYTES)

    def compute(self, tasks):
        graph, marks, counters = {}, [], psutil.Process().io_counters

        def before(*_):
            marks[:] = time.process_time(), counters().read_chars

        def after(key, result, _graph, state, _worker):
            name, seconds = key_split(key), time.process_time() - marks[0]
            grows = not self.samples and name in _GROWING | _BY_DOCUMENT
            work = GROWTH**grows * seconds, GROWTH**grows * (counters().read_chars - marks[1])
            size = 0 if name == "decode_range" else n_bytes(result)  # It stays where it is.
            needs = list(state["dependencies"][key])
            graph[key] = Task(*work, size * GROWTH ** (name in _BY_DOCUMENT), needs)

        began = time.process_time()
        with Callback(pretask=before, posttask=after):
            results = list(dask.compute(*tasks, scheduler="sync"))
        self.spent.append(time.process_time() - began)
        # Here the blocks of words share one copy of a range, but workers would each decode it.
        decodings = [key for key in graph if key_split(key) == "decode_range"]
        graph |= dict.fromkeys(decodings, max(map(graph.get, decodings), default=None))
        self.graphs.append(graph)
        return results


def n_bytes(value):
    is_collection = isinstance(value, tuple | list)
    return sum(map(n_bytes, value)) if is_collection else getattr(value, "nbytes", 0)


def graph_seconds(graph, n_cores):
    """A free core takes the task that was ready first, unless storage or scheduler is the limit.

    A task runs where its largest input is, if no other task needs that, and fetches the others.
    """
    waiting = {key: {need for need in task.needs if need in graph} for key, task in graph.items()}
    followers = {key: [] for key in graph}
    for key, needs in waiting.items():
        for need in needs:
            followers[need].append(key)
    ready = sorted((0.0, key) for key, needs in waiting.items() if not needs)
    free, ends = [0.0] * n_cores, {}
    while ready:
        since, key = heapq.heappop(ready)
        task, needs = graph[key], [need for need in graph[key].needs if need in graph]
        private = [graph[need].result_bytes for need in needs if len(followers[need]) == 1]
        fetched = sum(graph[need].result_bytes for need in needs) - max(private, default=0)
        moving = (task.bytes_read + fetched * (n_cores > 1)) / WORKER_BYTES_PER_SECOND
        ends[key] = max(since, free[0]) + task.seconds + moving
        heapq.heapreplace(free, ends[key])
        for follower in followers[key]:
            waiting[follower].remove(key)
            if not waiting[follower]:
                start = max(ends.get(need, 0) for need in graph[follower].needs)
                heapq.heappush(ready, (start, follower))
    reading = sum(task.bytes_read for task in graph.values()) / STORAGE_BYTES_PER_SECOND
    return SECONDS_PER_GRAPH + max(*free, reading, SECONDS_PER_TASK * len(graph))


def project(store, all_cores, options):
    """By number of cores. All get the plan for the most, which costs the others some time."""
    recorder, ranges_of = Recorder(threads=1, n_cores=max(all_cores)), Ranges.of
    choose_penalty = poisson_fit.choose_penalty

    def on_sample(*arguments):
        recorder.samples.append(True)
        path = choose_penalty(*arguments)
        recorder.samples.clear()
        return path

    def grown_ranges(n_tiles, n_entries, n_words):
        return ranges_of(n_tiles, n_entries * (1 if recorder.samples else GROWTH), n_words)

    with (
        mock.patch("dask_apm.fitting.jobs.fit.choose_runner", return_value=recorder),
        mock.patch.object(poisson_fit, "choose_penalty", on_sample),
        mock.patch.object(Ranges, "of", grown_ranges),
    ):
        began = time.process_time()
        dask_apm.fit(store, progress=False, **options)
        driver = time.process_time() - began - sum(recorder.spent)
    graphs = recorder.graphs
    times = {n: driver + sum(graph_seconds(graph, n) for graph in graphs) for n in (1, *all_cores)}
    decodings = [t for graph in graphs for key, t in graph.items() if "decode_range" in key]
    repeated = sum(task.seconds for task in decodings[_MOST_RANGES:])
    return Projected(sum(map(len, graphs)), driver, times, times.pop(1) - repeated)
