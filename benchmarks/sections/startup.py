"""The machine, and what a new process pays before any work."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helpers.measure import DATA, in_new_process, unit_seconds
from helpers.page import seconds, table

import dask_apm


def machine(_bench):
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"These figures are from {os.cpu_count()} cores (`{name[1] if name else 'unnamed'}`) under "
        f"Python {platform.python_version()}, where a unit is {in_new_process(unit_seconds):.2f} s."
    )


def time_command(*words, **options):
    """Seconds by the clock, and of CPU with any process that it starts."""
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, **options)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime


def _store(path):
    dask_apm.ingest(DATA / "classic3/train.mtx.gz", path, rows="documents", progress=False)


def startup(bench):
    commands = {
        "`import dask.array`, for comparison": ("-c", "import dask.array"),
        "`import dask_apm`": ("-c", "import dask_apm"),
        "`dask-apm --help`": ("-m", "dask_apm", "--help"),
    }
    runs = {name: min(time_command(*words) for _ in range(5)) for name, words in commands.items()}
    store = bench.stored("classic3", _store)
    fit = f"import dask_apm; dask_apm.fit({str(store)!r}, 3, progress=False)"
    with tempfile.TemporaryDirectory() as cache:
        for name in ("A fit of Classic3 with k = 3, and an empty cache", "The same again"):
            runs[name] = time_command("-c", fit, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    rows = [(name, *map(seconds, times)) for name, times in runs.items()]
    return table(("", "By the clock", "CPU time"), rows)
