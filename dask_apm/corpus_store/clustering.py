"""Finding the column within whose values documents are alike, and storing it as the clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.clusters import find_clustering, read_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import FEW_VALUES, SOURCE, Column, Grouping, holds_years
from dask_apm.corpus_store.segments import read_span, read_texts
from dask_apm.engine import Runner
from dask_apm.kernels.records import Array
from dask_apm.storage.versions import draft

_MOST_PAIRS = 5000
_LEAST_T = 3
_LEAST_CLUSTERS = 10  # if they were of one size
_MOST_DESIGN_EFFECT = 10
_NEARLY_ALWAYS = 0.9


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
    columns = [
        own for own in corpus.metadata if not (own.get("is_unasked") or own.get("is_source"))
    ]
    names = [own["name"] for own in columns if _may_name_clusters(corpus, own)]
    if not names:
        return Alike(None, [])

    def numbered(name: object) -> Array:
        clustering = find_clustering(name, corpus.cluster_column, corpus.metadata)
        return read_clusters(corpus, clustering, runner)

    stored, values = numbered(None), {own["name"]: numbered(own["name"]) for own in columns}
    names = [name for name in names if values[name].max() >= FEW_VALUES]
    texts = numbered(SOURCE if corpus.source_array else False)
    least = _design_effect(corpus, stored, _pairs(stored, texts))
    effects, subjects = dict[str, float](), []
    for name in names:
        effect = _design_effect(corpus, values[name], pairs := _pairs(values[name], stored))
        others = (values[own][pairs] for own in values.keys() - names)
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
    alike, apart = (
        (vectors[first] * vectors[own]).sum(axis=1) for own in (second, np.roll(second, 1))
    )
    gain = alike - apart
    is_clear = gain.mean() > _LEAST_T * gain.std(ddof=1) / np.sqrt(gain.size)
    return float(gain.mean() / (1 - apart.mean())) if is_clear else 0.0
