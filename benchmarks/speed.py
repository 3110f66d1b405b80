"""Speed of the solver, in units measured in the same run.

python benchmarks/speed.py [regressions] [alternation]
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
import warnings

import numpy as np
from measure import DATA, compile_kernels, in_new_process, peak_bytes, unit_seconds

import dask_apm

PAPER = {"variant": "paper", "max_words": None, "min_df": 1}


class IterationClock(io.StringIO):
    """Stands in for stderr, and notes the process's CPU time as each iteration is logged."""

    def __init__(self):
        super().__init__()
        self.marks = []

    def write(self, text):
        if text.startswith("iteration"):
            self.marks.append(time.process_time())
        return sys.__stderr__.write(text)


def ingest(source, store):
    dask_apm.ingest(DATA / source, store, rows="documents" if ".mtx" in source else None)


def regressions(store):
    """The whole call, from the corpus store to the stored model, solved to 1e-8 per token."""
    penalty = 0.00297635
    compile_kernels()
    began = time.process_time()
    model = dask_apm.fit(store, 1, penalty=penalty, tol=1e-8, progress=False, **PAPER)
    seconds, peak = time.process_time() - began, peak_bytes()

    counts = dask_apm.open_corpus(store).to_scipy()
    residuals = np.exp(model.log_rates(store).values) - counts
    gradient = (counts.T @ residuals).T / counts.shape[0]
    signs = np.sign(model.dataset.coefficients.data.compute().todense()[0])
    violation = np.where(signs, abs(gradient + penalty * signs), abs(gradient) - penalty)
    np.fill_diagonal(violation, 0)
    note = f"worst violation of the optimality conditions: {violation.max() / penalty:.1e} of λ"
    return seconds, peak, model.history.iloc[-1], note


def alternation(store):
    """The fifth alternation of a fit from the seeded start, with default memory and threads."""
    compile_kernels()
    warnings.filterwarnings("ignore", "the fit stopped at max_iter")
    with contextlib.redirect_stderr(IterationClock()) as clock:
        model = dask_apm.fit(store, 5, penalty=0.002, max_iter=5, **PAPER)
    last = model.history.iloc[4]
    note = f"{model.dataset.sizes['word']:,} words; {last.seconds:.0f} s by the clock"
    return clock.marks[4] - clock.marks[3], peak_bytes(), last, note


BENCHMARKS = {
    "regressions": (regressions, "classic3/train.mtx.gz", 3),
    "alternation": (alternation, "imdb/counts.npz", 40),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error(f"no corpora at {DATA}; set DASK_APM_DATA")

    in_new_process(compile_kernels)
    for name in names:
        function, source, target = BENCHMARKS[name]
        with tempfile.TemporaryDirectory() as folder:
            store = f"{folder}/corpus.zarr"
            in_new_process(ingest, source, store)
            before = in_new_process(unit_seconds)
            seconds, peak, last, note = in_new_process(function, store)
            unit = min(before, in_new_process(unit_seconds))
        print(
            f"{name}: {seconds / unit:.1f} units (target {target}); {seconds:.1f} s of CPU, "
            f"1 unit = {unit:.2f} s; peak memory {peak / 1e9:.2f} GB\n"
            f"  objective {last.objective:.5f}, {int(last.n_coefficients):,} coefficients; {note}",
            flush=True,
        )


if __name__ == "__main__":
    main()
