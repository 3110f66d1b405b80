"""The evidence for each edge of a topic: its support, and a z-score. See docs/evidence.md.

One pass finds how each word's chances must be scaled in each topic. A second, topic by topic,
sums the products of the two words' residuals, which `kernels.evidence` defines.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.clusters import find_clustering
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine import (
    Delayed,
    Runner,
    once,
    row_ranges,
    sum_task,
    task,
    tasks_over,
)
from dask_apm.engine.rows import tile_groups
from dask_apm.evidence.conditionals import Conditionals, Documents
from dask_apm.evidence.weighed import joined, load_conditionals, weighed_copy
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.evidence import (
    ClusterEnds,
    Links,
    ProductSums,
    RateBatch,
    add_products,
    presence_chances,
)
from dask_apm.kernels.pairs import pair_sums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.store import N_SUPPORTED, EdgeEvidence, StoredModel, read_pairs, write_evidence
from dask_apm.topics.tables import is_supported

#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Documents]

_TINY = 1e-12
# A cluster with all but this part of a topic has nothing to be compared with.
_LEAST_REST = 1e-3


class Presence(NamedTuple):
    """By topic and word, summed with the documents' weights."""

    observed: Array
    expected: Array
    sizes: Array  # the sums of those weights alone, by topic


class EdgeSums(NamedTuple):
    support: Array
    total: Array
    squares: Array
    expected_squares: Array
    #: Over the clusters, with their sums P and their parts π of the topic: Σ P²/(1 − π),
    #: Σ π·P/(1 − π) and Σ π²/(1 − π), as three rows.
    cluster_moments: Array


class OwnDocuments(NamedTuple):
    """How a fit that has just ended can give its documents again, with no copy."""

    conditionals: Delayed
    read: Read
    n_tiles: int


def evidence_tasks(
    data: Location, topics: Sequence[int], conditionals: Delayed, read: Read, runs: Sequence[range]
) -> list[Delayed]:
    """The `EdgeEvidence` of each topic of the model in `data`. No cluster lies in two `runs`."""
    shared, tasks = (once(read), conditionals), []
    presence = sum_task(tasks_over(sum_presence, runs, *shared))
    longer = joined(runs, tile_groups(len(runs), len(topics)))
    for topic in topics:
        links = task(load_links, topic, data, conditionals, presence)
        tasks.append(task(weigh, sum_task(tasks_over(sum_edges, longer, topic, links, *shared))))
    return tasks


def score_edges(
    model: StoredModel,
    topics: Sequence[int],
    corpus: StoredCorpus,
    cluster: object,
    runner: Runner,
    work_dir: Location | None,
) -> list[EdgeEvidence]:
    """On any documents."""
    clustering = find_clustering(cluster, corpus.cluster_column, corpus.metadata)
    with weighed_copy(model, corpus, clustering, runner, work_dir) as (copy, runs):
        conditionals = task(load_conditionals, model)
        return runner.compute(
            evidence_tasks(model.data, topics, conditionals, copy.documents, runs)
        )


def store_evidence(
    model: StoredModel, own: OwnDocuments, corpus: StoredCorpus, runner: Runner, work_dir: Location
) -> list[dict[str, Any]]:
    """At the end of a fit. Returns the facts about its topics, with the sizes of their graphs."""
    topics, data = model.manifest["topics"], model.data
    found: Sequence[EdgeEvidence | Delayed]
    if not any(facts["n_edges"] for facts in topics):
        found = [EdgeEvidence(*np.empty((2, 0)))] * len(topics)
    elif corpus.cluster_column:  # A cluster may lie in many of the fit's tiles.
        found = score_edges(model, model.topics, corpus, None, runner, work_dir)
    else:
        tiles = row_ranges(own.n_tiles, 1)
        found = evidence_tasks(data, model.topics, own.conditionals, own.read, tiles)
    sizes = runner.compute([task(save_evidence, j, one, data) for j, one in enumerate(found)])
    return [facts | {N_SUPPORTED: size} for facts, size in zip(topics, sizes, strict=True)]


def save_evidence(topic: int, evidence: EdgeEvidence, data: Location) -> int:
    write_evidence(data, topic, evidence)
    return int(is_supported(read_pairs(data, topic).data, evidence.z_score).sum())


def sum_presence(pieces: range, read: Read, conditionals: Conditionals) -> Presence:
    observed, expected = np.zeros((2, *conditionals.parameters.nodes.shape))
    sums = Presence(observed, expected, np.zeros(conditionals.n_topics))
    for piece in pieces:
        for batch, rates in conditionals.batches(read(piece)):
            weights = sp.csr_array(batch.prominent_weights().T)
            holds = batch.matrix(np.ones(batch.tile.words.size), conditionals.n_words)
            sums.observed[:] += (weights @ holds).toarray()
            sums.expected[:] += weights.astype(np.float32) @ presence_chances(rates)
            sums.sizes[:] += weights.sum(axis=1)
    return sums


def load_links(
    topic: int, data: Location, conditionals: Conditionals, presence: Presence
) -> tuple[Links, Array, float]:
    """With the scales of the words' chances, and the size of the topic."""
    words = np.array(read_pairs(data, topic).coords, np.uint32)
    shared, own = (
        conditionals.coefficients(layer, words, words[::-1]).astype(np.float32)
        for layer in (conditionals.n_topics, topic)
    )
    scales = presence.observed[topic] / np.maximum(presence.expected[topic], _TINY)
    return Links(words, shared, own), scales.astype(np.float32), max(presence.sizes[topic], _TINY)


def sum_edges(
    pieces: range,
    topic: int,
    given: tuple[Links, Array, float],
    read: Read,
    conditionals: Conditionals,
) -> EdgeSums:
    (links, scales, size), n_words = given, conditionals.n_words
    support, *zeros = np.zeros((7, links.words.shape[1]))
    sums, latest, held, parts = ProductSums(*zeros), -1, 0.0, [np.empty(0)]
    for piece in pieces if support.size else ():
        documents = read(piece)
        weights, tile = documents.weights[:, topic].copy(), documents.tile
        columns = word_columns(tile, tile.predictors, n_words, weights[:, None] > 0)
        support += pair_sums(columns, weights, *links.words.astype(np.int64))[1]
        own = documents.take(np.flatnonzero(documents.prominent_weights()[:, topic]))
        for (tile, weights, _, clusters), rates in conditionals.batches(own):
            weights, bounds = weights[:, topic], np.empty(0, np.int64)
            if clusters is not None:
                # The first stretch goes on with the latest cluster, and the last one stays open.
                starts = np.flatnonzero(np.diff(clusters, prepend=latest))
                bounds, latest = np.array([0, *starts, weights.size]), clusters[-1]
                sizes = np.diff(np.append(0, np.cumsum(weights))[bounds[1:]], prepend=-held)
                parts.append(sizes[:-1] / size)
                held = sizes[-1]
            columns = word_columns(tile, tile.predictors, n_words)
            columns = columns._replace(values=columns.values.astype(np.float32))
            ends = ClusterEnds(bounds, parts[-1], _corrections(parts[-1]))
            add_products(
                RateBatch(rates, columns, weights.astype(np.float32), ends), links, scales, sums
            )

    last, shares = sums.open_cluster, np.append(np.concatenate(parts), held / size)
    corrections = _corrections(shares)
    moments = (
        sums.cluster_squares + corrections[-1] * last**2,
        sums.cluster_shares + corrections[-1] * shares[-1] * last,
        np.full(last.size, np.sum(corrections * shares**2)),
    )
    return EdgeSums(support, *sums[:3], np.array(moments))


def _corrections(parts: Array) -> Array:
    """A large cluster pulls the total towards itself, and so seems to differ less than it does."""
    return 1 / np.maximum(1 - parts, _LEAST_REST)


def weigh(sums: EdgeSums) -> EdgeEvidence:
    """The rates were fitted to as many documents as test them, so the variance counts twice.

    The model's is the steadier estimate of it, and the products' own shows where the model is
    wrong. Clusters add to it as far as their sums differ from their parts of the total. So an edge
    of one text among many is no evidence, and a topic that is one long text still has a graph.
    """
    squares, shares, parts = sums.cluster_moments
    between = squares - 2 * sums.total * shares + sums.total**2 * parts
    expected, within = sums.expected_squares, np.maximum(between - sums.squares, 0)
    variance = (3 * expected + sums.squares) / 2 + within
    z_score = sums.total / np.sqrt(variance + _TINY)
    # One long text and its copies may hold two rare words. No variance would show that.
    return EdgeEvidence(sums.support, np.minimum(z_score, np.sqrt(sums.support)))
