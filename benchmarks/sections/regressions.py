"""Classic3's L1 Poisson regressions, beside other solvers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import scipy.sparse as sp
from helpers import corpora, peers
from helpers.measure import clocks, compile_kernels, in_new_process, peak_bytes
from helpers.page import megabytes, seconds, table

import dask_apm

PAPER = {"variant": "paper", "max_words": None, "min_df": 1, "penalty": 0.00297635}
GAP = 1e-6  # of the objective, relative: the accuracy at which solvers are compared


def _save_counts(path, n_words):
    sp.save_npz(path, corpora.classic3().train[:, :n_words])


def _store(path, counts):
    dask_apm.ingest(counts, path, progress=False)


def time_ours(store, tol):
    """What `helpers.peers` prints."""
    compile_kernels()
    began = clocks()
    model = dask_apm.fit(store, 1, tol=tol, progress=False, **PAPER)
    return (clocks() - began)[0], peak_bytes(), model.history.objective.iloc[-1], tol


def time_peer(name, counts):
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    command = python, Path(peers.__file__), name, counts, PAPER["penalty"], GAP
    # More threads would only add to a peer's CPU time.
    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    return json.loads(subprocess.check_output([*map(str, command)], env=os.environ | single))


def regressions(bench):
    n_words = bench.size(1000, 50)
    counts = bench.stored(f"classic3-{n_words}.npz", _save_counts, n_words)
    store = bench.stored(f"classic3-{n_words}", _store, counts)
    best = in_new_process(time_ours, store, 1e-12)[2]
    tried = (in_new_process(time_ours, store, tol) for tol in peers.TOLERANCES)
    runs = {"dask_apm": next(run for run in tried if run[2] <= best + GAP * abs(best))}
    for name in bench.size(["adelie", "skglm", "glum"], ["adelie"]):
        runs[name] = time_peer(name, counts)
    rows = [
        (name, f"{tol:.0e}", f"{objective / best - 1:.0e}", seconds(cpu), megabytes(peak))
        for name, (cpu, peak, objective, tol) in runs.items()
    ]
    return table(("Solver", "Tolerance", "Gap", "CPU time", "Peak memory"), rows)
