"""Time against the size of the work. Draws docs/scaling.svg."""

import tempfile
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from helpers.measure import DATA, compile_kernels, loopback_client
from helpers.page import DOCS

import dask_apm

DOCUMENTS, WORDS, TOPICS = 12_500, 1000, 5


def alternation_seconds(counts, n_documents=DOCUMENTS, n_words=WORDS, n_topics=TOPICS, **options):
    """By the clock, of a default fit's one alternation."""
    options |= {"max_words": n_words, "penalty": 0.02}
    with tempfile.TemporaryDirectory() as out:
        model = dask_apm.fit(counts[:n_documents], n_topics, out=out, progress=False, **options)
        return model.history.seconds.iloc[0]


def on_workers(counts, n_workers):
    with loopback_client(n_workers) as client:
        return alternation_seconds(counts, 2 * DOCUMENTS, client=client)


def annealing_seconds(n_edges):
    random = np.random.default_rng(0)
    rows, columns = (axis for axis in np.triu_indices(WORDS, 1))
    chosen = random.choice(rows.size, n_edges, replace=False)
    layout = random.normal(0, 0.01, n_edges), (rows[chosen], columns[chosen])
    upper = sp.csr_array(layout, (WORDS, WORDS))
    model = dask_apm.from_parameters(
        -np.log(10 + np.arange(WORDS)), upper + upper.T, mean_length=50
    )
    began = time.perf_counter()
    dask_apm.log_partition(model)
    return time.perf_counter() - began


def scaling(bench):
    warnings.simplefilter("ignore")
    counts = sp.csr_array(sp.load_npz(DATA / "imdb/counts.npz"))
    counts = counts[np.random.default_rng(0).permutation(counts.shape[0])[: bench.size(None, 2000)]]
    compile_kernels()
    annealing_seconds(100)
    panels = {
        "documents": ([6250, 12_500, 25_000, 50_000], lambda n: alternation_seconds(counts, n)),
        "words": ([500, 1000, 2000, 4000], lambda p: alternation_seconds(counts, n_words=p)),
        "topics": ([2, 10, 50, 100], lambda k: alternation_seconds(counts, n_topics=k)),
        "workers": ([1, 2], lambda n: on_workers(counts, n)),
        "edges": ([1000, 10_000, 100_000, 400_000], annealing_seconds),
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, all_axes = plt.subplots(2, 3, figsize=(9, 5), layout="constrained")
    for axes, (name, (sizes, seconds_of)) in zip(all_axes.flat, panels.items(), strict=False):
        sizes = bench.size(sizes, sizes[:1])
        seconds = [seconds_of(size) for size in sizes]
        axes.plot(sizes, seconds, marker="o")
        work = "5,000 AIS chains" if name == "edges" else "an alternation"
        axes.set(xlabel=name, ylabel=f"seconds for {work}", xlim=0, ylim=(0, 1.1 * max(seconds)))
        axes.xaxis.set_major_locator(plt.MaxNLocator(4, integer=True))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    all_axes.flat[-1].remove()
    figure.savefig(bench.size(DOCS, bench.folder) / "scaling.svg", metadata={"Date": None})
    return "![Seconds against documents, words, topics, workers and edges](scaling.svg)"
