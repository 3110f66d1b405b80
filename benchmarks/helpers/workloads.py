"""The default fits whose time and quality are measured, and their corpora."""

import tempfile
from typing import NamedTuple

import dask
import numpy as np

import dask_apm
from helpers import made_up
from helpers.measure import DATA, clocks, compile_kernels, peak_bytes

#: Of made-up documents.
MADE_UP_WORDS, MADE_UP_LENGTH = 5000, 50
_SOURCES = {
    "Newsgroups": ("newsgroups/posts.jsonl.gz", {"clean": True, "metadata_columns": ["group"]}),
    "Reviews": ("reviews/reviews.csv.gz", {"clean": True}),
    "Political blogs": ("poliblog/counts.npz", {}),
    "Banking queries": ("banking/queries.jsonl.gz", {"clean": True}),
    "IMDB": ("imdb/counts.npz", {}),
}
# The quick form takes this many documents of a real corpus, and divides the words by this.
_QUICK_DOCUMENTS, _QUICK_SHRINKING = 2500, 5


class Workload(NamedTuple):
    corpus: str | int  # a name, or a number of made-up documents
    n_words: int
    n_topics: int

    def sized(self, bench):
        """The corpus store, and the options of the fit."""
        n_words = bench.size(self.n_words, self.n_words // _QUICK_SHRINKING)
        if self.corpus in _SOURCES:
            most = bench.size(None, _QUICK_DOCUMENTS)
            store = bench.stored(f"{self.corpus}-{most}", _ingest, self.corpus, most)
        else:
            sizes = bench.size(self.corpus, self.corpus // 50), n_words, MADE_UP_LENGTH
            store = bench.stored("made-up-{}-{}".format(*sizes), made_up.store_made_up, *sizes)
        return store, {"n_topics": self.n_topics, "max_words": n_words}


BESIDE_LDA = [
    Workload("IMDB", 5000, 50),
    Workload("IMDB", 10_000, 5),
    Workload("Banking queries", 5000, 77),
    Workload("Political blogs", 5000, 20),
    Workload("Newsgroups", 5000, 20),
]
TOPICS = [Workload("Reviews", 5000, n_topics) for n_topics in (5, 20, 50, 200)]
VOCABULARIES = [Workload("Reviews", 5000, 10), Workload("Reviews", 20_000, 10)]
SIZES = [Workload(n, MADE_UP_WORDS, made_up.N_TOPICS) for n in (100_000, 1_000_000)]


def _ingest(path, name, most):
    source, options = _SOURCES[name]
    if not most:
        dask_apm.ingest(DATA / source, path, progress=False, **options)
        return
    with tempfile.TemporaryDirectory() as folder:
        whole = dask_apm.ingest(DATA / source, folder, progress=False, **options)
        rows = np.linspace(0, whole.n_documents - 1, most).astype(int)
        dask_apm.ingest(whole.to_scipy()[rows], path, words=whole.words, progress=False)


class TimedFit(NamedTuple):
    n_documents: int
    n_words: int
    seconds: float  # of CPU
    peak: int
    n_coefficients: int


def time_fit(store, options):
    """On one thread, from the corpus store to the stored model."""
    compile_kernels()
    with dask.config.set(num_workers=1):
        began = clocks()
        model = dask_apm.fit(store, progress=False, **options)
        seconds, sizes = (clocks() - began)[0], model.dataset.sizes
    size = int(model.history.n_coefficients.iloc[-1])
    return TimedFit(sizes["document"], sizes["word"], seconds, peak_bytes(), size)
