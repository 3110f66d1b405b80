"""The evidence for each edge of a topic: its support, and a z-score. See docs/evidence.md.

The fit says which pairs are linked directly. The test asks only whether a pair meets more often,
or less, than the topics predict. It takes all documents at once, since most edges are shared.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus.store.clusters import Clustering, find_clustering, read_clusters
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.working import WorkingCopy
from dask_apm.engine import Delayed, Runner, once, row_ranges, task, tasks_over
from dask_apm.engine.rows import tile_groups
from dask_apm.evidence.residuals import Residuals, baseline_task, sums_task
from dask_apm.evidence.scores import TopicSums, chance_edges, score_pairs, strength
from dask_apm.evidence.weighed import Read, Weighed, joined, weighed_copy
from dask_apm.kernels.evidence import PairSums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics import store
from dask_apm.topics.store import EdgeEvidence, StoredModel
from dask_apm.topics.tables import is_supported, word_ranks

# In a corpus with fewer clusters, the large ones are cut into stretches that count as clusters, so
# that one or a few long texts still have graphs.
_LEAST_CLUSTERS = 20
# Each has sums for all pairs, which are added up in turn.
_MOST_RUNS = 256

#: Gives each edge of a model's topic once, with its sign.
_Pairs: TypeAlias = Callable[[StoredModel, int], sp.coo_array]


class Scored(NamedTuple):
    """A topic's edges on some documents."""

    evidence: EdgeEvidence
    chance_edges: list[float]


class _Pieces(NamedTuple):
    read: Read
    runs: Sequence[range]  # of pieces. No cluster lies in two of them.
    size: int


def score_edges(
    model: StoredModel,
    topics: Sequence[int],
    corpus: StoredCorpus,
    cluster: object,
    runner: Runner,
    work_dir: Location | None,
) -> list[Scored]:
    """On any documents."""
    clustering = find_clustering(cluster, corpus.cluster_column, corpus.metadata)
    with _copied(model, corpus, clustering, runner, work_dir) as documents:
        return runner.compute(_tasks(score_topic, model, topics, StoredModel.pairs, documents))


def store_evidence(
    model: StoredModel, copy: WorkingCopy, corpus: StoredCorpus, runner: Runner, work_dir: Location
) -> list[dict[str, Any]]:
    """At the end of a fit, with the strengths. Returns the facts about its topics."""
    topics, nothing = model.manifest["topics"], sp.coo_array((copy.n_words, copy.n_words))
    if not any(facts["n_edges"] for facts in topics):
        scored = Scored(EdgeEvidence(*np.empty((2, 0))), [0.0] * len(store.CHANCE_LEVELS))
        found = runner.compute(tasks_over(save_topic, model.topics, model, nothing, scored))
    else:
        with contextlib.ExitStack() as stack:
            tiles = row_ranges(len(copy.tiles), 1)
            documents = _Pieces(partial(read_fitted, model, copy), tiles, corpus.n_documents)
            # A cluster may lie in many of the fit's tiles.
            if clustering := find_clustering(None, corpus.cluster_column, corpus.metadata):
                documents = stack.enter_context(
                    _copied(model, corpus, clustering, runner, work_dir)
                )
            found = runner.compute(_tasks(rank_topic, model, model.topics, fitted_pairs, documents))
    return [facts | more for facts, more in zip(topics, found, strict=True)]


def read_fitted(model: StoredModel, copy: WorkingCopy, tile: int) -> Weighed:
    return Weighed(copy.counts(tile), model.by_document("weights", tile))


def fitted_pairs(model: StoredModel, topic: int) -> sp.coo_array:
    """In the order in which they will be stored."""
    return sp.triu(model.matrix("edges", topic), 1, "csr").sorted_indices().tocoo()


@contextlib.contextmanager
def _copied(
    model: StoredModel,
    corpus: StoredCorpus,
    clustering: Clustering | None,
    runner: Runner,
    work_dir: Location | None,
) -> Iterator[_Pieces]:
    clusters = None
    if clustering:
        clusters = read_clusters(corpus, clustering, runner)
    if clusters is not None and np.unique(clusters).size < _LEAST_CLUSTERS:
        places = pd.Series(clusters).groupby(clusters).cumcount().to_numpy()
        stretches = places // -(-clusters.size // _LEAST_CLUSTERS)
        clusters = pd.factorize(clusters * _LEAST_CLUSTERS + stretches)[0]
    with weighed_copy(model, corpus, clusters, runner, work_dir) as (copy, runs):
        yield _Pieces(copy.weighed, runs, corpus.n_documents)


def _tasks(
    finish: Callable[..., Any],
    model: StoredModel,
    topics: Sequence[int],
    pairs: _Pairs,
    documents: _Pieces,
) -> list[Delayed]:
    """For each topic, `finish` gets the model and the `TopicSums`."""
    (read, runs, size), held, tasks = documents, once(model), []
    share, reader = task(StoredModel.by_word, held, "share"), once(read)
    few = joined(runs, row_ranges(len(runs), -(-len(runs) // _MOST_RUNS)))
    baseline, ranks = baseline_task(share, reader, few, size), task(word_ranks, share)
    union = task(all_pairs, held, topics, pairs)
    sums = sums_task(baseline, task(pair_words, union), reader, few, None)
    residuals = task(as_residuals, union, *sums)
    longer = joined(runs, tile_groups(len(runs), len(topics)))
    for number in topics:
        own = task(pairs, held, number)
        sums = sums_task(baseline, task(pair_words, own), reader, longer, number)
        topic = task(as_topic, number, ranks, baseline, residuals, own, *sums)
        tasks.append(task(finish, held, topic))
    return tasks


def all_pairs(model: StoredModel, topics: Sequence[int], pairs: _Pairs) -> sp.coo_array:
    """The edges of all these topics, and each word with itself."""
    n_words = model.manifest["n_words"]
    union = sp.eye_array(n_words, dtype=bool, format="csr")
    for topic in topics:
        own = pairs(model, topic)
        union += sp.csr_array((np.ones(own.nnz, bool), own.coords), own.shape)
    return union.sorted_indices().tocoo()


def pair_words(pairs: sp.coo_array) -> Array:
    return np.column_stack(pairs.coords).astype(np.uint32)


def as_residuals(pairs: sp.coo_array, sums: PairSums, holders: Array) -> Residuals:
    return Residuals(np.ravel_multi_index(pairs.coords, pairs.shape), sums, holders)


def as_topic(number: int, ranks: Array, *found: Any) -> TopicSums:
    return TopicSums(number, ranks[number], *found)


def score_topic(model: StoredModel, topic: TopicSums) -> Scored:
    """The edges of the stored graph are the topic's own, wherever their words meet here."""
    z_score, is_own, _ = score_pairs(topic)
    if model.has_evidence:
        is_own |= is_supported(topic.pairs.data, model.evidence(topic.number).z_score)
    return Scored(EdgeEvidence(topic.support, np.where(is_own, z_score, 0)), chance_edges(topic))


def rank_topic(model: StoredModel, topic: TopicSums) -> dict[str, Any]:
    (z_score, is_own, effect), pairs = score_pairs(topic), topic.pairs
    evidence = EdgeEvidence(topic.support, np.where(is_own, z_score, 0))
    values = strength(topic, effect, is_supported(pairs.data, evidence.z_score))
    ranked = sp.coo_array((values, pairs.coords), pairs.shape)
    return save_topic(topic.number, model, ranked, Scored(evidence, chance_edges(topic)))


def save_topic(
    topic: int, model: StoredModel, strengths: sp.coo_array, scored: Scored
) -> dict[str, Any]:
    """Returns the facts that the topic gains."""
    store.write_strength(model.data, topic, strengths.tocsr(), scored.evidence)
    n_supported = int(is_supported(strengths.data, scored.evidence.z_score).sum())
    return {store.N_SUPPORTED: n_supported, store.CHANCE_EDGES: scored.chance_edges}
