"""The corpora of the benchmarks of quality, as counts in memory."""

import tempfile
from typing import NamedTuple

import numpy as np
import scipy.io
import scipy.sparse as sp

import dask_apm
from dask_apm.options import Options
from helpers.measure import DATA


class TrainTest(NamedTuple):
    train: sp.csr_array
    test: sp.csr_array | None
    words: list
    classes: np.ndarray | None = None


def classic3():
    train, test = (_matrix_market(f"classic3/{part}.mtx.gz") for part in ("train", "test"))
    return _fitted_words(TrainTest(train, test, _lines("classic3/words.txt")))


def wikipedia():
    train, test = (sp.load_npz(DATA / f"wikipedia/{part}.npz") for part in ("train", "test"))
    return _fitted_words(
        TrainTest(sp.csr_array(train), sp.csr_array(test), _lines("wikipedia/words.txt"))
    )


def bbc():
    classes = np.loadtxt(DATA / "bbc/bbc.classes", comments="%", dtype=int)[:, 1]
    counts = _matrix_market("bbc/bbc.mtx.gz").T.tocsr()
    return _fitted_words(TrainTest(counts, None, _lines("bbc/bbc.terms"), classes))


def speeches():
    return _cleaned("state_union", split="paragraph", encoding="cp1252")


def newsgroups():
    return _cleaned("newsgroups/posts.jsonl.gz", metadata_columns=["group"])


def reviews():
    return _cleaned("reviews/reviews.csv.gz")


def banking():
    return _cleaned("banking/queries.jsonl.gz", metadata_columns=["group"])


def poliblog():
    counts = sp.csr_array(sp.load_npz(DATA / "poliblog/counts.npz"))
    return _fitted_words(TrainTest(counts, None, _lines("poliblog/words.txt")))


def vital():
    return _cleaned("vital/en.jsonl.gz")


def _cleaned(name, **options):
    """Without the documents that have none of the fitted words."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = dask_apm.ingest(DATA / name, f"{folder}/c", clean=True, progress=False, **options)
        classes = corpus.counts["group"].values if "metadata_columns" in options else None
        counts, _, words, _ = _fitted_words(TrainTest(corpus.to_scipy(), None, corpus.words))
    rows = np.flatnonzero(np.diff(counts.indptr))
    return TrainTest(counts[rows], None, words, None if classes is None else classes[rows])


def commonest_words(counts, max_words=Options.max_words):
    """Those that a fit takes."""
    frequency = (counts > 0).sum(axis=0)
    commonest = np.argsort(-frequency, kind="stable")[:max_words]
    return np.sort(commonest[frequency[commonest] >= Options.min_df])


def _fitted_words(split):
    """Only the words that a default fit takes, so that every model sees the same counts."""
    kept = commonest_words(split.train)
    return split._replace(
        train=split.train[:, kept].astype(np.int64),
        test=None if split.test is None else split.test[:, kept].astype(np.int64),
        words=[split.words[word] for word in kept],
    )


def _matrix_market(name):
    return sp.csr_array(scipy.io.mmread(DATA / name, spmatrix=False))


def _lines(name):
    return (DATA / name).read_text(encoding="utf-8").split()
