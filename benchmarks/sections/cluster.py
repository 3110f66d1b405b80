"""A cluster: its speed and memory measured on two workers, and its speed projected to many."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

import dask
from helpers import made_up, workloads
from helpers.measure import (
    compile_kernels,
    in_new_process,
    loopback_client,
    peak_bytes,
)
from helpers.page import megabytes, seconds, table
from helpers.projection import project
from helpers.turns import Job, time_in_turns

import dask_apm


@contextlib.contextmanager
def prepared_fit(store, options, n_workers):
    """On two threads if there are no workers."""
    fit = dask_apm.fit  # Every process makes its imports before the clock starts.
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(dask.config.set(num_workers=2))
        if n_workers:
            stack.enter_context(loopback_client(n_workers)).run(exec, "import dask_apm.api.fit")
        yield lambda: fit(store, out=out, progress=False, **options).history.objective.iloc[-1]


def workers(bench):
    given = workloads.VOCABULARIES[0].sized(bench)
    # One worker has turns twice as long, so that all three end at about the same time.
    jobs = [Job(prepared_fit, (*given, n), turn) for n, turn in ((1, 2.0), (2, 1.0), (0, 1.0))]
    times, objectives = zip(*time_in_turns(jobs), strict=True)
    assert len(set(objectives)) == 1
    names = "One worker", "Two workers", "Two threads, without a `Client`"
    rows = [
        (n, seconds(time), f"{times[0] / time:.2f}") for n, time in zip(names, times, strict=True)
    ]
    return table(("", "By the clock", "Speed-up"), rows)


@contextlib.contextmanager
def watched_workers(memory_limit):
    """Two of them. The list then gets the peak memory of the driver and of the larger worker."""
    with loopback_client(2, memory_limit=memory_limit) as client:
        addresses, peaks = set(client.nthreads()), []
        yield peaks
        events = [event for worker in addresses for _, event in client.get_events(worker)]
        assert set(client.nthreads()) == addresses, "a worker was killed"
        assert not any(isinstance(e, dict) and e.get("status") == "paused" for e in events)
        peaks += [peak_bytes(), max(client.run(peak_bytes).values())]


def from_file_to_report(source, n_words):
    from dask_apm.fitting.common.progress import Progress

    marks = []

    def begin(stage):
        marks.append((stage, time.perf_counter()))

    # A fit without progress still tells a silent `Progress` of its phases.
    stages = {
        "reading counts": "Reading the counts",
        "finding a start": "The start and the prior",
        "choosing the penalty": "Choosing the penalty",
        "fitting graphs": "The Φ step",
        "fitting weights": "The W step",
        "ranking edges": "Ranking the edges, their evidence, and typicality",
        "checking topics": "The topics' stability",
    }
    Progress.phase = lambda _, name: begin(stages[name])
    with tempfile.TemporaryDirectory() as folder, watched_workers("2GB") as peaks:
        begin("Ingesting, with `clean=True`")
        corpus = dask_apm.ingest(source, Path(folder, "corpus"), clean=True, progress=False)
        options = {"max_words": n_words, "out": Path(folder, "model"), "progress": False}
        model = dask_apm.fit(corpus, made_up.N_TOPICS, **options)
        begin("The report")
        page = model.report(Path(folder, "page.html"), corpus=corpus).stat().st_size
        begin("")
        sizes = model.dataset.sizes
    totals = {}
    for (stage, began), (_, ended) in itertools.pairwise(marks):
        totals[stage] = totals.get(stage, 0) + ended - began
    rows = [
        (stage, seconds(time)) for stage, time in [*totals.items(), ("All", sum(totals.values()))]
    ]
    return (
        f"{table(('Stage', 'By the clock'), rows)}\n\nThe file has {sizes['document']:,} documents "
        f"in {megabytes(source.stat().st_size)}. The fit takes {sizes['word']:,} words, "
        f"and the page has {page / 1e6:.1f} MB. The driver with the "
        f"scheduler peaks at {megabytes(peaks[0])}, and the larger worker at {megabytes(peaks[1])}."
    )


def raw_text(bench):
    n_documents, n_words = bench.size((1_000_000, workloads.MADE_UP_WORDS), (10_000, 1000))
    sizes = n_documents, n_words, workloads.MADE_UP_LENGTH
    source = bench.stored(f"made-up-{n_documents}.jsonl", made_up.write_made_up, *sizes)
    return in_new_process(from_file_to_report, source, n_words)


def fit_in_little_memory(store):
    corpus = dask_apm.open_corpus(store)
    with tempfile.TemporaryDirectory() as out, watched_workers("750MB") as peaks:
        dask_apm.fit(store, 3, penalty=0.0085, out=out, progress=False)
    size = 8 * corpus._stored.version.manifest["n_entries"]
    return f"{corpus.n_documents:,}", megabytes(size), *map(megabytes, peaks)


def memory(bench):
    rows = []
    for n_documents in bench.size([150_000, 1_500_000], [20_000]):
        store = bench.stored(f"long-{n_documents}", made_up.store_made_up, n_documents, 400, 160)
        rows.append(in_new_process(fit_in_little_memory, store))
    heading = "Documents", "As CSR", "Driver with scheduler", "Larger worker"
    return table(heading, rows)


def _project(*arguments):
    compile_kernels()
    return project(*arguments)


def projection(bench):
    store, options = workloads.SIZES[-1].sized(bench)
    found = in_new_process(_project, store, (64, 256), options)
    times = {1: found.on_one_core} | found.seconds
    rows = [(n_cores, seconds(time), f"{times[1] / time:.0f}") for n_cores, time in times.items()]
    return (
        f"{table(('Cores', 'Projected time', 'Projected speed-up'), rows)}\n\nThe fit has "
        f"{found.n_tasks:,} tasks, and the driver itself takes {seconds(found.driver_seconds)}."
    )
