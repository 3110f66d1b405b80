"""The data, the unit of speed, and isolated processes."""

import argparse
import contextlib
import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import dask_apm

DATA = Path(os.environ.get("DASK_APM_DATA", Path(__file__).resolve().parents[3] / "shared/data"))
_STORING = threading.Lock()


class Bench(NamedTuple):
    folder: Path  # for corpora, which later benchmarks use again
    is_quick: bool

    def size(self, full, quick):
        return quick if self.is_quick else full

    def stored(self, name, write, *arguments):
        """``write(path, *arguments)`` makes it, unless it is there."""
        with _STORING:
            if not (path := self.folder / name).exists():
                in_new_process(write, path, *arguments)
        return path


def unit_seconds():
    """CPU time of 10¹¹ float32 multiply-adds in a matrix product on one thread.

    It is the best of several tries, which is the reading least kind to the benchmarks.
    """
    size = 3000
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    times = []
    with threadpool_limits(1):
        for _ in range(6):
            began = time.thread_time()
            matrix @ matrix
            times.append(time.thread_time() - began)
    return min(times) * 1e11 / size**3


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, that figure starts from the parent's peak.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def in_new_process(function, *arguments):
    """So that the peak memory is this work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def side_by_side(calls):
    """Two at a time, each in a new process. A call is a function and its arguments."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda call: in_new_process(*call), calls))


def clocks():
    """Seconds of CPU in all threads, and by the clock."""
    return np.array([time.process_time(), time.perf_counter()])


def compile_kernels():
    counts = np.random.default_rng(0).poisson(np.arange(200)[:, None] % 7 == np.arange(21) % 7)
    with warnings.catch_warnings(action="ignore"):
        dask_apm.fit(counts, 2, variant="paper", tol=1, progress=False)
        dask_apm.fit(counts, 6, progress=False)


def loopback_client(n_workers, **options):
    from distributed import Client

    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@contextlib.contextmanager
def arguments(description, benchmarks, *, has_quick_form=False):
    """The benchmarks that the command line names, a folder for their corpora, and any --quick."""
    known = {function.__name__: function for function in benchmarks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--cache", help="keep the corpora in this folder")
    if has_quick_form:
        parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(given.cache or scratch)).mkdir(parents=True, exist_ok=True)
        chosen = [known[name] for name in given.names or known]
        yield (chosen, folder, given.quick) if has_quick_form else (chosen, folder)
