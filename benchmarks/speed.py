"""The speed targets, beside the peers. Each benchmark rewrites its table in docs/performance.md.

python benchmarks/speed.py [NAME ...] [--cache FOLDER]

PEERS_PYTHON names a Python that has skglm, glum and adelie.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from helpers import corpora
from helpers.measure import (
    DATA,
    arguments,
    compile_kernels,
    in_new_process,
    loopback_client,
    peak_bytes,
    unit_seconds,
)
from helpers.page import publish, table
from helpers.peers import TOLERANCES

import dask_apm

PAPER = {"variant": "paper", "max_words": None, "min_df": 1}
CLASSIC3_PENALTY = 0.00297635
GAP = 1e-6  # of the objective, relative: the accuracy at which solvers are compared


class Run(NamedTuple):
    cpu: float
    clock: float
    peak: int
    objective: float | None = None
    note: str = ""


def clocks():
    return np.array([time.process_time(), time.perf_counter()])


def report(name, runs, verdict):
    """`runs` gives a label and a `Run` for each row, and `verdict` has them and the unit."""
    unit, runs = in_new_process(unit_seconds), dict(runs)
    unit = min(unit, in_new_process(unit_seconds))
    rows = [
        (
            ", ".join(filter(None, [label, run.note])),
            f"{run.cpu / unit:.1f}",
            *(f"{seconds:.{1 + (seconds < 10)}f} s" for seconds in run[:2]),
            f"{run.peak / 1e9:.2f} GB" if run.peak else "",
            "" if run.objective is None else f"{run.objective:.5f}",
        )
        for label, run in runs.items()
    ]
    heading = "", "Units", "CPU", "Clock", "Peak memory", "Objective"
    publish(
        name, f"{table(heading, rows)}\n\n{verdict(unit, *runs.values())} A unit was {unit:.2f} s."
    )


def against(figure, target, what, *, at_least=False):
    is_met = figure >= target if at_least else figure <= target
    return f"{figure:.3g} {what}; the target of {target} is {'met' if is_met else '**missed**'}."


def stored(folder, name):
    source = {"classic3": "classic3/train.mtx.gz", "imdb": "imdb/counts.npz"}[name]
    if not (store := folder / f"{name}.zarr").exists():
        in_new_process(_ingest, source, store)
    return store


def _ingest(source, store):
    dask_apm.ingest(DATA / source, store, rows="documents" if ".mtx" in source else None)


def _export(store, file):
    sp.save_npz(file, dask_apm.open_corpus(store).to_scipy())


def whole_fit(store, n_topics, options):
    compile_kernels()
    began = clocks()
    model = dask_apm.fit(store, n_topics, **{"progress": False, **options})
    seconds, last = clocks() - began, model.history.iloc[-1]
    note = f"{last.iteration:.0f} alternation{'s' * (len(model.history) > 1)}"
    return Run(*seconds, peak_bytes(), last.objective, note)


class IterationClock(io.StringIO):
    """Stands in for stderr, and notes the time as each iteration is logged."""

    def __init__(self):
        super().__init__()
        self.marks = []

    def write(self, text):
        if text.startswith("iteration"):
            self.marks.append(clocks())
        return len(text)


def one_alternation(store, n_topics, number, options):
    compile_kernels()
    warnings.simplefilter("ignore", dask_apm.FitWarning)
    with contextlib.redirect_stderr(IterationClock()) as clock:
        model = dask_apm.fit(store, n_topics, max_iter=number, **options)
    last = model.history.iloc[number - 1]
    note = f"{last.n_coefficients:,.0f} coefficients"
    return Run(*(clock.marks[-1] - clock.marks[-2]), peak_bytes(), last.objective, note)


def regressions(folder):
    store, counts = stored(folder, "classic3"), folder / "classic3.npz"
    in_new_process(_export, store, counts)  # Or the peers' peak memory would start from ours.

    def ours(tol):
        options = PAPER | {"penalty": CLASSIC3_PENALTY, "tol": tol}
        return in_new_process(whole_fit, store, 1, options)._replace(note=f"tol={tol:.0e}")

    def runs():
        best = ours(1e-12).objective

        def with_gap(run):
            return run._replace(note=f"{run.note}, gap {run.objective / best - 1:.0e}")

        tried = map(ours, TOLERANCES)
        yield "dask_apm", with_gap(next(run for run in tried if run.objective <= best * (1 + GAP)))
        python = os.environ.get("PEERS_PYTHON", sys.executable)
        for name in ("adelie", "skglm", "glum"):
            given = (
                python,
                Path(__file__).parent / "helpers/peers.py",
                name,
                counts,
                CLASSIC3_PENALTY,
                GAP,
            )
            # More threads would only add to a peer's CPU time.
            single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
            printed = subprocess.check_output([*map(str, given)], env=os.environ | single)
            yield name, with_gap(Run(*json.loads(printed)))

    def verdict(_, own, *peers):
        ratio = min(peer.cpu for peer in peers) / own.cpu
        return against(ratio, 10, "times as fast as the fastest peer", at_least=True)

    report("regressions", runs(), verdict)


def classic3(folder):
    def runs():
        yield "Classic3, k = 3", in_new_process(whole_fit, stored(folder, "classic3"), 3, {})

    report("classic3", runs(), lambda unit, run: against(run.cpu / unit, 5, "units"))


def alternation(folder):
    def runs():
        given = stored(folder, "imdb"), 5, 5, PAPER | {"penalty": 0.002}
        yield "The fifth alternation", in_new_process(one_alternation, *given)

    report("alternation", runs(), lambda unit, run: against(run.cpu / unit, 15, "units"))


def lda_sweeps(store):
    from helpers import lda

    sampler = lda.sampler_of(dask_apm.open_corpus(store).to_scipy(), 5, seed=0)
    began = clocks()
    sampler.train(lda.SWEEPS, workers=1)
    seconds = clocks() - began
    note = f"{lda.SWEEPS:,} sweeps, log-likelihood {sampler.ll_per_word:.3f} a token"
    return Run(*seconds, peak_bytes(), note=note)


def imdb_options(folder):
    return {"max_words": None, "out": folder / "imdb-model.zarr", "overwrite": True}


def imdb(folder):
    def runs():
        store = stored(folder, "imdb")
        yield "dask_apm", in_new_process(whole_fit, store, 5, imdb_options(folder))
        yield "tomotopy's LDA", in_new_process(lda_sweeps, store)

    def verdict(_, own, peer):
        time_taken = against(own.cpu / peer.cpu, 2, "times the CPU time of LDA")
        return f"{time_taken} {against(own.peak / 1e9, 2, 'GB')}"

    report("imdb", runs(), verdict)


def write_page(model, store, file):
    model, began = dask_apm.open_model(model), clocks()
    size = model.report(file, corpus=store).stat().st_size
    return Run(*(clocks() - began), peak_bytes(), note=f"{size / 1e6:.1f} MB")


def page(folder):
    store, options, file = stored(folder, "imdb"), imdb_options(folder), folder / "imdb.html"
    if not options["out"].exists():
        in_new_process(whole_fit, store, 5, options)

    def runs():
        yield "The page", in_new_process(write_page, options["out"], store, file)

    report("page", runs(), lambda *_: against(file.stat().st_size / 1e6, 10, "MB"))


def topics(folder):
    def runs():
        options = {"max_words": 2000, "penalty": 0.017}
        for k in (5, 50):
            yield f"k = {k}", in_new_process(one_alternation, stored(folder, "imdb"), k, 3, options)

    report("topics", runs(), lambda _, few, many: against(many.cpu / few.cpu, 10, "times the time"))


def split_documents(n_topics):
    from dask_apm.topics.inference import load_scorer

    train, _, words, _ = corpora.classic3()
    options = {"model": "lpmrf", "variant": "paper", "penalty": 0.00885867, "length_scale": 1.5}
    with warnings.catch_warnings(action="ignore"):
        model = dask_apm.fit(train, n_topics, words=words, max_iter=3, progress=False, **options)
    # Without the reading and the graph of `transform`, which would hide the growth.
    splitter = load_scorer(model._stored, np.arange(model._stored.words.size))
    counts = sp.vstack([train[:, np.isin(words, model._stored.words)]] * 10, "csr", np.int64)
    splitter.infer(counts[:10])
    began = clocks()
    splitter.infer(counts)
    return Run(*(clocks() - began), peak_bytes())


def splits(_folder):
    runs = ((f"k = {k}", in_new_process(split_documents, k)) for k in (3, 30))
    report("splits", runs, lambda _, few, many: against(many.cpu / few.cpu, 15, "times the time"))


def command(*words, **options):
    began, child = time.perf_counter(), subprocess.Popen([sys.executable, *words], **options)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return Run(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, peak=0)


def imports(_folder):
    commands = {
        "`import dask.array`": ("-c", "import dask.array"),
        "`import dask_apm`": ("-c", "import dask_apm"),
        "`dask-apm --help`": ("-m", "dask_apm", "--help"),
    }
    runs = (
        (label, min(command(*words, stdout=subprocess.DEVNULL) for _ in range(5)))
        for label, words in commands.items()
    )

    def verdict(_, peer, *own):
        return against(max(run.clock for run in own) / peer.clock, 1, "times as long at most")

    report("imports", runs, verdict)


def fit_on_workers(store):
    with loopback_client(2):
        dask_apm.fit(store, 3, progress=False)


def compilation(folder):
    store, changed = stored(folder, "classic3"), []

    def runs():
        with tempfile.TemporaryDirectory() as cache:
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "cwd": Path(__file__).parent}

            def cached():
                return {(file, file.stat().st_mtime_ns) for file in Path(cache).rglob("*.nbc")}

            fit = f"import dask_apm; dask_apm.fit({str(store)!r}, 3, progress=False)"
            yield "With an empty cache", command("-c", fit, **options)
            before = cached()
            yield "Again", command("-c", fit, **options)
            command("-c", f"import speed; speed.fit_on_workers({str(store)!r})", **options)
            changed.extend(cached() - before)

    def verdict(unit, first, second):
        compiling = against((first.cpu - second.cpu) / unit, 15, "units of compilation")
        return (
            f"{compiling} The second run, and a third on workers, compiled {len(changed)} kernels."
        )

    report("compilation", runs(), verdict)


if __name__ == "__main__":
    known = [regressions, classic3, alternation, imdb, page, topics, splits, imports, compilation]
    with arguments(__doc__, known) as (benchmarks, cache):
        in_new_process(compile_kernels)
        for benchmark in benchmarks:
            benchmark(cache)
