"""Clusters: sets of documents that are not independent, such as the reviews of one film."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import Column, Grouping, find_grouping
from dask_apm.corpus_store.segments import Span, read_texts
from dask_apm.engine import Runner, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.text.hashes import hash_texts


class Clustering(NamedTuple):
    grouping: Grouping
    sources: str | None  # the array that says which text a passage is from

    @property
    def name(self) -> str:
        return self.grouping.name

    def hashes(self, read: Callable[[str], Array]) -> Array:
        """Of each document's cluster, or 0 if it is alone. `read` gives a column's stored texts.

        A passage with a blank still belongs with the other passages of its text.
        """
        values = self.grouping.values(read(self.grouping.array))
        hashes = hash_texts(values.map(str).to_numpy(object))
        if not (is_blank := values.isna().to_numpy()).any():
            return hashes
        # Inverted, so that a text's id is not taken for a value that is spelt alike.
        return np.where(is_blank, ~hash_texts(read(self.sources)) if self.sources else 0, hashes)


def find_clustering(
    given: object, stored: str | None, columns: Sequence[Column]
) -> Clustering | None:
    """From the option `cluster`, where None stands for the `stored` one and False for none."""
    if (name := stored if given is None else given) is None or name is False:
        return None
    sources = next((own["array"] for own in columns if own.get("is_source")), None)
    return Clustering(find_grouping("cluster", name, columns), sources)


def numbered_clusters(hashes: Array) -> Array:
    """From 0, in the order in which they first occur."""
    alone = np.arange(hashes.size, dtype=hashes.dtype)
    return pd.factorize(np.where(hashes == 0, alone, hashes))[0]


def read_clusters(corpus: StoredCorpus, clustering: Clustering | None, runner: Runner) -> Array:
    """A number for each document. Without a `clustering`, each has its own."""
    if clustering is None:
        return np.arange(corpus.n_documents)
    parts = runner.compute(tasks_over(hash_clusters, corpus.tiles(), clustering))
    return numbered_clusters(np.concatenate(parts))


def hash_clusters(span: Span, clustering: Clustering) -> Array:
    return clustering.hashes(lambda name: read_texts(span, name))


def whole_clusters(clusters: Array, size: int) -> list[Array]:
    """The rows of about `size` documents at a time, cluster by cluster. No cluster is cut."""
    order, ends = np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))
    batches, start = list[Array](), 0
    while start < order.size:
        following, fitting = np.searchsorted(ends, [start, start + size], "right")
        batches.append(order[start : (start := ends[max(following, fitting - 1)])])
    return batches
