"""Ingesting a folder of PDFs against PDFium alone, and a table with many kept columns.

The PDFs are the State of the Union addresses with a running head, repeated under new names. Each
run has its own process, and is timed by the clock after its imports.
"""

import itertools
import tempfile
import textwrap
import threading
import time
import warnings
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import psutil
from helpers.measure import DATA
from helpers.page import megabytes, seconds, table

from sections.ingest import median_of

LINES = 48  # on a page


def write_speech(speech, path):
    import matplotlib
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    paragraphs = speech.read_text("ascii", "ignore").replace("$", "").split("\n")
    lines = [line for text in paragraphs if text.strip() for line in [*textwrap.wrap(text, 95), ""]]
    settings = {"pdf.use14corefonts": True, "font.weight": "medium"}
    with matplotlib.rc_context(settings), PdfPages(path) as pages:
        for start in range(0, len(lines), LINES):
            page = Figure((8.3, 11.7))
            page.text(0.1, 0.95, f"{speech.stem}, page {start // LINES + 1}")
            page.text(0.1, 0.9, "\n".join(lines[start : start + LINES]), va="top")
            pages.savefig(page)


def write_pdfs(folder, n_files):
    folder.mkdir()
    speeches = sorted((DATA / "state_union").glob("*.txt"))[:n_files]
    for number, speech in enumerate(speeches):
        write_speech(speech, folder / f"{number}.pdf")
    for number in range(len(speeches), n_files):
        (folder / f"{number}.pdf").hardlink_to(folder / f"{number % len(speeches)}.pdf")


def time_library(folder):
    """On one thread, since it can use no more."""
    import pypdfium2

    began, n_pages = time.perf_counter(), 0
    for path in folder.iterdir():
        with pypdfium2.PdfDocument(path) as document:
            n_pages += len([page.get_textpage().get_text_range() for page in document])
    return time.perf_counter() - began, n_pages


def time_ingest(path, options):
    """The memory is that of all its processes."""
    from dask_apm import ingest

    peak, me = 0, psutil.Process()

    def watch():
        nonlocal peak
        while True:
            family = psutil.process_iter(["ppid", "memory_info"])
            ours = (one for one in family if me.pid in (one.pid, one.info["ppid"]))
            peak = max(peak, sum(getattr(one.info["memory_info"], "rss", 0) for one in ours))
            time.sleep(0.25)

    warnings.simplefilter("ignore")  # The documents are copies of each other.
    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    with dask.config.set(num_workers=2):
        ingest(path, path.with_suffix(".zarr"), overwrite=True, **options)
    return time.perf_counter() - began, peak


def pdfs(bench):
    sizes, n_runs = bench.size(((250, 1000, 4000), 3), ((20, 80), 1))
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_pdfs(path := Path(folder, "speeches"), size)
            theirs, n_pages = median_of(n_runs, time_library, path)
            ours, memory = median_of(n_runs, time_ingest, path, {})
            clean, _ = median_of(n_runs, time_ingest, path, {"clean": True})
        ratios = (f"{taken / theirs:.2f}×" for taken in (ours, clean))
        rows.append((f"{size:,}", f"{n_pages:,.0f}", seconds(theirs), *ratios, megabytes(memory)))
    heading = "PDFs", "Pages", "PDFium alone", "`ingest`", "With `clean`", "Peak memory"
    return table(heading, rows)


def kept_columns(bench):
    """Whole numbers, groups, decimals and names in turn."""
    n_rows, widths = bench.size((2000, (100, 800, 6400)), (200, (20, 160)))
    numbers, rows = np.random.default_rng(0).integers(0, 9999, n_rows), []
    kinds = itertools.cycle([numbers, numbers % 3, numbers / 1000, [f"n{n}" for n in numbers]])
    with tempfile.TemporaryDirectory() as folder:
        for width in widths:
            columns = {f"column_{n}": next(kinds) for n in range(width)}
            pd.DataFrame(columns | {"text": "owl vole"}).to_csv(path := Path(folder, "a.csv"))
            taken, _ = median_of(1, time_ingest, path, {"metadata_columns": list(columns)})
            rows.append((f"{width:,}", seconds(taken), f"{1000 * taken / width:.0f} ms"))
    return table(("Kept columns", "Time", "For each"), rows)
