"""Memory on a cluster of two worker processes: a corpus far beyond it, and a growing corpus.

python benchmarks/memory.py [large] [growth] [--cache FOLDER]
"""

import tempfile
import time
import warnings

from helpers.made_up import N_TOPICS, store_made_up
from helpers.measure import arguments, compile_kernels, in_new_process, loopback_client, peak_bytes

import dask_apm


def watched_fit(store, cluster_options, fit_options):
    """The history, the seconds in all, each process's peak memory, and any trouble."""
    warnings.filterwarnings("ignore", "the fit stopped at max_iter")
    with loopback_client(2, **cluster_options) as client, tempfile.TemporaryDirectory() as out:
        workers, began = set(client.nthreads()), time.perf_counter()
        model = dask_apm.fit(store, N_TOPICS, out=out, client=client, **fit_options)
        events = [event for worker in workers for _, event in client.get_events(worker)]
        trouble = {
            "killed": len(workers - set(client.nthreads())),
            "paused": sum(isinstance(e, dict) and e.get("status") == "paused" for e in events),
        }
        peaks = [peak_bytes(), *sorted(client.run(peak_bytes).values())]
        return model.history, time.perf_counter() - began, peaks, trouble


def stored(folder, n_documents, n_words, length):
    path = folder / f"{n_documents}-{n_words}-{length}.zarr"
    if not path.exists():
        in_new_process(store_made_up, path, n_documents, n_words, length)
    return path


def megabytes(peaks):
    return ", ".join(f"{peak / 1e6:.0f}" for peak in peaks)


def large(folder):
    store = stored(folder, 7_600_000, 400, 160)
    n_entries = dask_apm.open_corpus(store)._stored.version.manifest["n_entries"]
    options = {"penalty": 0.0085, "max_iter": 2, "tol": 1}
    history, seconds, peaks, trouble = in_new_process(
        watched_fit, store, {"memory_limit": "750MB"}, options
    )
    print(
        f"large: {n_entries:,} counts, {8 * n_entries / 1e9:.2f} GB as CSR with 32-bit numbers\n"
        f"  {seconds:.0f} s; alternations of {history.seconds.round().tolist()} s\n"
        f"  peak MB of the driver with the scheduler, and of the workers: {megabytes(peaks)}\n"
        f"  workers killed: {trouble['killed']}, paused: {trouble['paused']} (target 0)"
    )


def growth(folder):
    results = []
    for n_documents in (100_000, 1_000_000):
        store = stored(folder, n_documents, 1000, 100)
        # About what "auto" gives the smaller corpus. It would give the larger one more edges.
        options = {"penalty": 0.0085, "max_iter": 2, "tol": 0.01, "memory": "64MB"}
        history, _, peaks, _ = in_new_process(watched_fit, store, {}, options)
        results.append((history.seconds, peaks))
        print(
            f"growth, {n_documents:,} documents: alternations of "
            f"{history.seconds.round(1).tolist()} s; peak MB {megabytes(peaks)}"
        )
    (few_seconds, few_peaks), (seconds, peaks) = results
    grown = max(peak / few for peak, few in zip(peaks, few_peaks, strict=True))
    ratios = seconds / few_seconds
    print(
        f"  peak memory: at most {grown:.2f} times (target 1.2)\n"
        f"  time by alternation: {ratios.round(1).tolist()} times (target 12)"
    )


if __name__ == "__main__":
    with arguments(__doc__, [large, growth]) as (benchmarks, cache):
        in_new_process(compile_kernels)
        for benchmark in benchmarks:
            benchmark(cache)
