"""Coherence: whether a topic's leading words meet in the documents of a reference corpus."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_span
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics import selection
from dask_apm.topics.tables import leading_words

MAX_TOP = 200


class _Meetings(NamedTuple):
    documents: Array  # topic × rank × rank: those that hold both words


def coherence(
    dataset: xr.Dataset, corpus: StoredCorpus, top: int, runner: Runner, by: str
) -> xr.Dataset:
    if top > MAX_TOP:
        raise InputError(f"top is {top}; the limit for coherence is {MAX_TOP}")
    labels, shares = selection.topic_labels(dataset), selection.variable(dataset, "share", "word")
    positions = selection.word_positions(dataset, corpus)
    share = np.atleast_2d(runner.compute([selection.whole(shares)])[0])
    # A word that the corpus lacks gets a column past its last, which is empty.
    in_corpus = np.full(share.shape[1], corpus.n_words)
    in_corpus[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
    topics, words = leading_words(share, top, by)
    columns = [in_corpus[words[topics == topic]] for topic in range(labels.size)]

    met = runner.sum(tasks_over(count_meetings, corpus.tiles(), corpus.n_words, columns)).documents
    tables = [table[:n, :n] for table, n in zip(met, map(len, columns), strict=True)]
    npmi, umass = np.transpose([pair_means(table, corpus.n_documents) for table in tables])
    missing = [np.sum(table.diagonal() == 0) for table in tables]
    return xr.Dataset(
        {"npmi": ("topic", npmi), "umass": ("topic", umass), "n_missing_words": ("topic", missing)},
        coords=selection.topic_coordinates(dataset),
        attrs={"top": top, "by": by},
    )


def count_meetings(span: Span, n_words: int, columns: list[Array]) -> _Meetings:
    present = (read_span(span, n_words + 1) > 0).astype(np.int64).tocsc()
    size = max(words.size for words in columns)
    met = np.zeros((len(columns), size, size), np.int64)
    for table, words in zip(met, columns, strict=True):
        leading = present[:, words]
        table[: words.size, : words.size] = (leading.T @ leading).toarray()
    return _Meetings(met)


def pair_means(met: Array, n_documents: int) -> tuple[float, float]:
    """NPMI and UMass. A pair with a missing word, and a topic with no pair, score the lowest."""
    lowest = -np.log(n_documents)
    earlier, later = np.triu_indices(len(met), 1)
    if not earlier.size:
        return -1.0, lowest
    both, first, second = met[earlier, later], met[earlier, earlier], met[later, later]
    umass = np.where(first * second > 0, np.log((both + 1) / np.maximum(first, 1)), lowest)
    return npmi(both, first, second, n_documents).mean(), umass.mean()


def npmi(both: Array, first: Array, second: Array, n_documents: float) -> Array:
    """From numbers of documents: −1 for words that never meet, and 1 for two that never part."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log(both / first * (n_documents / second)) / np.log(n_documents / both)
    return np.select([both <= 0, both >= n_documents], [-1.0, 1.0], values)
