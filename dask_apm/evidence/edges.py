"""The evidence for each edge of a topic: its support, and a z-score. See docs/evidence.md.

One pass finds how each word's chances must be scaled in each topic. A second, topic by topic,
sums the products of the two words' residuals, which `kernels.evidence` defines.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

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
from dask_apm.evidence.conditionals import Conditionals, Documents, cluster_openings
from dask_apm.evidence.weighed import cluster_numbers, joined, load_conditionals, weighed_copy
from dask_apm.kernels.design import word_columns
from dask_apm.kernels.evidence import Links, ProductSums, RateBatch, add_products, presence_chances
from dask_apm.kernels.pairs import pair_sums
from dask_apm.kernels.records import Array
from dask_apm.options import ENOUGH_CLUSTERS
from dask_apm.storage.location import Location
from dask_apm.topics.store import N_SUPPORTED, EdgeEvidence, StoredModel, read_pairs, write_evidence
from dask_apm.topics.tables import is_supported

#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Documents]

_TINY = 1e-12


class Presence(NamedTuple):
    """By topic and word, summed with the documents' weights."""

    observed: Array
    expected: Array


class EdgeSums(NamedTuple):
    support: Array
    total: Array
    squares: Array
    expected_squares: Array
    cluster_squares: Array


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
    clusters = cluster_numbers(corpus, cluster, runner)
    if clusters is not None and (n_clusters := clusters.max() + 1) < ENOUGH_CLUSTERS:
        message = (
            f"{cluster!r} makes only {n_clusters} cluster{'s' * int(n_clusters != 1)}, and an edge "
            "needs about ten behind it, so few or none will show; use a column with more values"
        )
        warnings.warn(message, UserWarning, stacklevel=3)
    with weighed_copy(model, corpus, clusters, runner, work_dir) as (copy, runs):
        conditionals = task(load_conditionals, model)
        return runner.compute(
            evidence_tasks(model.data, topics, conditionals, copy.documents, runs)
        )


def store_evidence(
    data: Location,
    topics: Sequence[dict[str, Any]],
    conditionals: Delayed,
    read: Read,
    n_tiles: int,
    runner: Runner,
) -> list[dict[str, Any]]:
    """At the end of a fit. Returns the facts about its topics, with the sizes of their graphs."""
    numbers, tiles = range(len(topics)), row_ranges(n_tiles, 1)
    found: Sequence[EdgeEvidence | Delayed] = [EdgeEvidence(*np.empty((2, 0)))] * len(topics)
    if any(facts["n_edges"] for facts in topics):
        found = evidence_tasks(data, numbers, conditionals, read, tiles)
    sizes = runner.compute([task(save_evidence, j, own, data) for j, own in enumerate(found)])
    return [facts | {N_SUPPORTED: size} for facts, size in zip(topics, sizes, strict=True)]


def save_evidence(topic: int, evidence: EdgeEvidence, data: Location) -> int:
    write_evidence(data, topic, evidence)
    return int(is_supported(read_pairs(data, topic).data, evidence.z_score).sum())


def sum_presence(pieces: range, read: Read, conditionals: Conditionals) -> Presence:
    sums = Presence(*np.zeros((2, *conditionals.parameters.nodes.shape)))
    for piece in pieces:
        for batch, rates in conditionals.batches(read(piece)):
            weights = sp.csr_array(batch.prominent_weights().T)
            holds = batch.matrix(np.ones(batch.tile.words.size), conditionals.n_words)
            sums.observed[:] += (weights @ holds).toarray()
            sums.expected[:] += weights.astype(np.float32) @ presence_chances(rates)
    return sums


def load_links(
    topic: int, data: Location, conditionals: Conditionals, presence: Presence
) -> tuple[Links, Array]:
    """With the scales of the words' chances."""
    words = np.array(read_pairs(data, topic).coords, np.uint32)
    shared, own = (
        conditionals.coefficients(layer, words, words[::-1]).astype(np.float32)
        for layer in (conditionals.n_topics, topic)
    )
    scales = presence.observed[topic] / np.maximum(presence.expected[topic], _TINY)
    return Links(words, shared, own), scales.astype(np.float32)


def sum_edges(
    pieces: range, topic: int, given: tuple[Links, Array], read: Read, conditionals: Conditionals
) -> EdgeSums:
    (links, scales), n_words, latest = given, conditionals.n_words, -1
    support, *zeros = np.zeros((6, links.words.shape[1]))
    sums = ProductSums(*zeros)
    for piece in pieces if support.size else ():
        documents = read(piece)
        weights, tile = documents.weights[:, topic].copy(), documents.tile
        columns = word_columns(tile, tile.predictors, n_words, weights[:, None] > 0)
        support += pair_sums(columns, weights, *links.words.astype(np.int64))[1]
        own = documents.take(np.flatnonzero(documents.prominent_weights()[:, topic]))
        for (tile, weights, _, clusters), rates in conditionals.batches(own):
            opens = np.empty(0, bool)
            if clusters is not None:
                opens, latest = cluster_openings(clusters, latest), clusters[-1]
            columns = word_columns(tile, tile.predictors, n_words)
            columns = columns._replace(values=columns.values.astype(np.float32))
            batch = RateBatch(rates, columns, weights[:, topic].astype(np.float32), opens)
            add_products(batch, links, scales, sums)
    return EdgeSums(support, *sums[:3], sums.cluster_squares + sums.open_cluster**2)


def weigh(sums: EdgeSums) -> EdgeEvidence:
    """The rates were fitted to as many documents as test them, so the variance counts twice.

    The model's is the steadier estimate of it, and the products' own shows where the model is
    wrong. Products that agree within clusters add to it.
    """
    expected, within = sums.expected_squares, np.maximum(sums.cluster_squares - sums.squares, 0)
    variance = (3 * expected + sums.squares) / 2 + within
    z_score = sums.total / np.sqrt(variance + _TINY)
    # One long text and its copies may hold two rare words. No variance would show that.
    return EdgeEvidence(sums.support, np.minimum(z_score, np.sqrt(sums.support)))
