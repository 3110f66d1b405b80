import gc
import os
import sys
import warnings
from pathlib import Path

import dask.config
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import ROOT
from helpers.ingest import Ingester
from helpers.models import planted_corpus, word_names

import dask_apm
from dask_apm.corpus_store.ingesting import entries, stage
from dask_apm.options import VARIANTS
from dask_apm.reading import count_files, labelled, rows

DATA = Path(os.environ.get("DASK_APM_DATA", ROOT.parent / "shared/data"))

# Left as they are, they keep a tenth of a core busy for each idle cluster.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
os.environ["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "500ms"
# Otherwise a cluster gives up a killed worker that takes over 15 s to return, as on a busy machine.
os.environ["DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT"] = "1d"
dask.config.update(dask.config.config, dask.config.collect_env())

# With so many libraries loaded, Python's default spends much of a run looking for cycles.
gc.set_threshold(50_000, 20, 20)


def pytest_collection_modifyitems(items):
    """One process starts with tests that need few kernels, while the other compiles for both."""
    # The clusters come last, when no worker has to compile.
    turns = {"reading": -1, "text": -1, "corpus_store": -1, "engine": 1}
    items.sort(key=lambda item: turns.get(item.path.parent.name, 0))


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not DATA.is_dir():
        pytest.skip("the real corpora are absent; point DASK_APM_DATA at them")


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def classic3(data, tmp_path_factory):
    """The store, and the counts as scipy reads them."""
    source, store = data / "classic3/train.mtx.gz", tmp_path_factory.mktemp("classic3") / "store"
    corpus = dask_apm.ingest(source, store, words=data / "classic3/words.txt")
    return corpus, sp.csr_array(scipy.io.mmread(source, spmatrix=False))


@pytest.fixture(scope="session")
def counts():
    """400 documents of 40 words from 3 topics. Document 7 is empty."""
    counts = planted_corpus(n_documents=400, n_words=40, n_edges=6, seed=1).counts
    counts[7] = 0
    counts.flags.writeable = False
    return counts


@pytest.fixture(scope="session")
def corpus(counts, tmp_path_factory):
    store = tmp_path_factory.mktemp("corpus") / "store"
    ids = [f"{number:03}" for number in range(len(counts))]
    return dask_apm.ingest(counts, store, words=word_names(counts.shape[1]), ids=ids)


@pytest.fixture(scope="session")
def large():
    """Three tiles, the last one short."""
    return planted_corpus(n_documents=9000, n_words=70, n_edges=10, seed=2, n_shared=5).counts


@pytest.fixture(scope="session")
def tiled(large, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiles") / "store"
    dask_apm.ingest(large, path)
    return path


@pytest.fixture(scope="session")
def model_path(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "store"
    dask_apm.fit(corpus, 3, penalty=0.03, out=path, progress=False)
    return path


@pytest.fixture
def model(model_path):
    return dask_apm.open_model(model_path)


@pytest.fixture(scope="session")
def ample_counts():
    """Like `counts`, with enough documents for every topic's graph to have edges of both signs."""
    counts = planted_corpus(n_documents=2000, n_words=40, n_edges=2, seed=1, n_shared=15).counts
    counts[7] = 0
    counts.flags.writeable = False
    return counts


@pytest.fixture(scope="session")
def ample_path(ample_counts, tmp_path_factory):
    path, options = tmp_path_factory.mktemp("ample") / "store", {"tol": 0.01, "progress": False}
    dask_apm.fit(ample_counts, 3, words=word_names(40), penalty=0.01, out=path, **options)
    return path


@pytest.fixture
def ample(ample_path):
    return dask_apm.open_model(ample_path)


@pytest.fixture
def unfinished():
    """For tests that stop a fit early on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit stopped at max_iter", dask_apm.FitWarning)
        yield


@pytest.fixture
def flat_prior(monkeypatch):
    """Lets new fits take robust-1, which otherwise only re-fits of stored models do."""
    monkeypatch.setitem(VARIANTS, "robust-1", ("robust-1", "capped-1"))


@pytest.fixture
def on_line(capsys, monkeypatch):
    """Call a function once, when a fit with ``progress=True`` is about to print these words."""

    waiting = {}

    def install(words, function):
        def write(text):
            if words in text and words in waiting:
                waiting.pop(words)()
            return passing_on(text)

        waiting[words], passing_on = function, sys.stderr.write
        monkeypatch.setattr(sys.stderr, "write", write)

    yield install
    assert not waiting, "the fit never printed this"


@pytest.fixture
def ingest(tmp_path):
    return Ingester(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    """So that a few documents take the paths of many."""
    for module in (rows, entries):
        monkeypatch.setattr(module, "BATCH_DOCUMENTS", 3)
    monkeypatch.setattr(count_files, "BATCH_CHARACTERS", 40)
    for module in (labelled, count_files):
        monkeypatch.setattr(module, "RUN_ENTRIES", 20)
    monkeypatch.setattr(rows, "BATCH_ENTRIES", 7)
    monkeypatch.setattr(stage, "BATCH_NAMES", 100)
    monkeypatch.setattr(entries, "MARK_ENTRIES", 2)
    monkeypatch.setattr(entries, "PIECE_MARKS", 9)
