"""Clusters: sets of documents that are not independent, such as the reviews of one film.

A `Clustering` reads them from a kept column, and `alike_columns` finds the column that holds them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import (
    FEW_VALUES,
    SOURCE,
    Column,
    Grouping,
    find_grouping,
    holds_years,
    source_array,
)
from dask_apm.corpus_store.segments import Span, read_span, read_texts
from dask_apm.engine import Runner, Sweep
from dask_apm.kernels.records import Array
from dask_apm.storage.versions import draft
from dask_apm.text.hashes import hash_texts

_MOST_PAIRS = 5000  # of documents that are compared
_LEAST_T = 3  # standard errors, by which they must be more alike than strangers
_LEAST_CLUSTERS = 10  # if they were of one size
_MOST_DESIGN_EFFECT = 10  # beyond which a column more likely names subjects
_NEARLY_ALWAYS = 0.9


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
    return Clustering(find_grouping("cluster", name, columns), source_array(columns))


def numbered_clusters(hashes: Array) -> Array:
    """From 0, in the order in which they first occur."""
    alone = np.arange(hashes.size, dtype=hashes.dtype)
    return pd.factorize(np.where(hashes == 0, alone, hashes))[0]


def read_clusters(corpus: StoredCorpus, clustering: Clustering | None, runner: Runner) -> Array:
    """A number for each document. Without a `clustering`, each is alone."""
    if clustering is None:
        return np.arange(corpus.n_documents)
    parts = runner.results(Sweep.of(hash_clusters, corpus.tiles(), clustering))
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


class Alike(NamedTuple):
    """Columns of many values, within which documents are clearly more alike than strangers."""

    cluster: str | None
    subjects: list[str]


def alike_columns(corpus: StoredCorpus, runner: Runner) -> Alike:
    """The cluster is the one with the largest design effect, by which variances are multiplied.

    Large sets of very like documents are more likely to be subjects, such as categories of
    complaint. As clusters they would empty the graphs, since an edge must hold across clusters. So
    they count as clusters only if another column makes groups of them, which may be compared.

    The threads of mail stay the clusters, unless a column's effect across threads exceeds theirs.
    """
    asked = [column for column in corpus.metadata if not column.get("is_unasked")]
    columns = [column for column in asked if not column.get("is_source")]
    names = [column["name"] for column in columns if _may_name_clusters(corpus, column)]
    if not names:
        return Alike(None, [])

    def numbered(name: object) -> Array:
        clustering = find_clustering(name, corpus.cluster_column, corpus.metadata)
        return read_clusters(corpus, clustering, runner)

    stored = numbered(None)
    values = {column["name"]: numbered(column["name"]) for column in columns}
    names = [name for name in names if values[name].max() >= FEW_VALUES]
    texts = numbered(SOURCE if corpus.source_array else False)
    least = _design_effect(corpus, stored, _pairs(stored, texts))
    effects, subjects = dict[str, float](), []
    for name in names:
        effect = _design_effect(corpus, values[name], pairs := _pairs(values[name], stored))
        others = (values[other][pairs] for other in values.keys() - names)
        if effect > _MOST_DESIGN_EFFECT and not any(map(_groups_whole_clusters, others)):
            subjects.append(name)
        elif effect > least:
            effects[name] = effect
    return Alike(max(effects, key=effects.__getitem__, default=None), subjects)


def with_cluster_column(old: StoredCorpus, name: str) -> StoredCorpus:
    with draft(old.version.root, "corpus", after=old.version) as new:
        return StoredCorpus(new.commit(old.version.manifest | {"cluster_column": name}))


def _design_effect(corpus: StoredCorpus, clusters: Array, pairs: Array) -> float:
    """It is 1 where there are too few clusters or pairs to tell."""
    sizes = np.bincount(clusters)
    usual_size = float(sizes @ sizes / clusters.size)
    if min(clusters.size / usual_size, len(pairs)) < _LEAST_CLUSTERS:
        return 1.0
    return 1 + (usual_size - 1) * _correlation(corpus, pairs)


def _may_name_clusters(corpus: StoredCorpus, column: Column) -> bool:
    if column["type"] not in ("integer", "real"):
        return bool(column["type"] == "text")
    values = Grouping(column).values(read_texts(corpus.tiles()[0], column["array"]))
    return bool((values.dropna() % 1 == 0).all()) and not holds_years(column["name"], values)


def _groups_whole_clusters(pairs: Array) -> bool:
    """`pairs` are a column's values in two documents of each cluster."""
    first, second = pairs.T
    return bool(np.mean(first == second) >= _NEARLY_ALWAYS > np.mean(first == np.roll(second, 1)))


def _pairs(clusters: Array, texts: Array) -> Array:
    """Random pairs of rows, each from two texts of one cluster. No text is in two pairs."""
    random = np.random.default_rng(0)
    rows = random.permutation(clusters.size)
    rows = rows[~pd.Index(texts[rows]).duplicated()]
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    is_second = pd.Series(rows).groupby(clusters[rows]).cumcount().to_numpy() % 2 == 1
    seconds = random.permutation(np.flatnonzero(is_second))[:_MOST_PAIRS]
    return np.column_stack([rows[seconds - 1], rows[seconds]])


def _correlation(corpus: StoredCorpus, pairs: Array) -> float:
    """How far the cosine of their tf-idf exceeds that of strangers, or 0 if it may be chance."""
    rows, places = np.unique(pairs, return_inverse=True)
    rarity = np.log((corpus.n_documents + 1) / (corpus.vocabulary.document_frequency + 1))
    vectors = read_span(corpus.span_of(rows), corpus.n_words).log1p() @ sp.diags_array(rarity)
    vectors = sp.diags_array(1 / np.sqrt(vectors.power(2).sum(axis=1) + 1e-12)) @ vectors
    first, second = places.reshape(-1, 2).T
    alike = (vectors[first] * vectors[second]).sum(axis=1)
    apart = (vectors[first] * vectors[np.roll(second, 1)]).sum(axis=1)
    gain = alike - apart
    is_clear = gain.mean() > _LEAST_T * gain.std(ddof=1) / np.sqrt(gain.size)
    return float(gain.mean() / (1 - apart.mean())) if is_clear else 0.0
