"""Speed on a cluster: measured on two workers, and projected to many.

python benchmarks/workers.py [speedup] [dry_run] [projection] [--cache FOLDER]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import warnings

import dask
from helpers.made_up import repeated_array
from helpers.measure import DATA, arguments, compile_kernels, in_new_process, loopback_client
from helpers.projection import project
from helpers.turns import Job, time_in_turns

import dask_apm


def imdb(folder):
    path = folder / "imdb.zarr"
    if not path.exists():
        dask_apm.ingest(DATA / "imdb/counts.npz", path)
    return path


@contextlib.contextmanager
def prepared_fit(store, n_workers):
    """A whole fit of 5 topics in 5 alternations; on two threads if there are no workers."""
    fit = dask_apm.fit  # Every process makes its imports before the clock starts.
    warnings.filterwarnings("ignore", "the fit stopped at max_iter")
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(dask.config.set(num_workers=2))
        if n_workers:
            stack.enter_context(loopback_client(n_workers)).run(exec, "import dask_apm.api.fit")
        yield lambda: fit(store, 5, max_iter=5, out=out, progress=False).history.objective.iloc[-1]


def speedup(folder):
    store = imdb(folder)
    # One worker has turns twice as long, so that all three end at about the same time.
    jobs = [Job(prepared_fit, (store, n), turn) for n, turn in ((1, 2.0), (2, 1.0), (0, 1.0))]
    (one, two, threads), objectives = zip(*time_in_turns(jobs), strict=True)
    print(
        f"one worker {one:.1f} s, two workers {two:.1f} s, two threads {threads:.1f} s; "
        f"objectives {', '.join(map(str, objectives))}\n"
        f"two workers are {one / two:.2f} times as fast as one (target 1.7), and "
        f"cost {two / threads - 1:+.1%} over threads (target 15%)"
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
