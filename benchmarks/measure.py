"""What the benchmarks share: the data, the unit of speed, and isolated processes."""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("DASK_APM_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def in_new_process(function, *arguments):
    """So that the peak memory is this work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
