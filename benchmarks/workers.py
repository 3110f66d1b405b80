"""Speed on a cluster: measured on two workers, and projected to many.

python benchmarks/workers.py [speedup] [dry_run] [projection] [--cache FOLDER]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
import warnings

import dask
from made_up import repeated_array
from measure import DATA, arguments, compile_kernels, in_new_process, loopback_client
from projection import project

import dask_apm


def imdb(folder):
    path = folder / "imdb.zarr"
    if not path.exists():
        dask_apm.ingest(DATA / "imdb/counts.npz", path)
    return path


def timed_fit(store, n_workers):
    """A whole fit of 5 topics in 5 alternations; on two threads if there are no workers."""
    fit = dask_apm.fit  # Every process makes its imports before the clock starts.
    warnings.filterwarnings("ignore", "the fit stopped at max_iter")
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(dask.config.set(num_workers=2))
        if n_workers:
            stack.enter_context(loopback_client(n_workers)).run(exec, "import dask_apm.api.fit")
        began = time.perf_counter()
        model = fit(store, 5, max_iter=5, out=out, progress=False)
        return time.perf_counter() - began, model.history


def speedup(folder):
    seconds = {}
    for name, n_workers in (("one worker", 1), ("two workers", 2), ("two threads", 0)):
        seconds[n_workers], history = in_new_process(timed_fit, imdb(folder), n_workers)
        print(
            f"{name}: {seconds[n_workers]:.1f} s, of which {history.seconds.sum():.1f} s in "
            f"{len(history)} alternations; objective {history.objective.iloc[-1]}",
            flush=True,
        )
    print(
        f"two workers are {seconds[1] / seconds[2]:.2f} times as fast as one (target 1.7), and "
        f"cost {seconds[2] / seconds[0] - 1:+.1%} over threads (target 15%)"
    )


def dry_run(folder):
    store = repeated_array(folder / "repeated.zarr", 10_000_000, 10_000, 150)
    command = [sys.executable, "-m", "dask_apm", "fit", store, folder / "none", "--dry-run"]
    flags = ["--json", "--workers", "100", "--max-words", "all", "--memory", "1.6GB"]
    plan = json.loads(subprocess.check_output([*command, *flags]))
    print(
        f"dry run: {plan}\n  {plan['tasks_per_pass']:,} tasks (target 50,000) and "
        f"{plan['reads_per_pass']} reads of the corpus (target 20) per pass"
    )


def projection(folder):
    warnings.filterwarnings("ignore", "the fit stopped at max_iter")
    found = project(imdb(folder), (1, 16, 64, 256), n_topics=5, tol=0.01)
    print("| Cores | Tasks | Time in them | Read | Time in the driver | Projected | Speed-up |")
    for n_cores, one in found.items():
        print(
            f"| {n_cores} | {one.n_tasks:,} | {one.task_seconds:.1f} s | "
            f"{one.bytes_read / 1e9:.2f} GB | {one.driver_seconds:.2f} s | {one.seconds:.1f} s | "
            f"{found[1].seconds / one.seconds:.1f} |"
        )


if __name__ == "__main__":
    with arguments(__doc__, [speedup, dry_run, projection]) as (benchmarks, cache):
        in_new_process(compile_kernels)
        for benchmark in benchmarks:
            benchmark(cache)
