"""The documents behind topics and edges, found in one streamed pass."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.clusters import Clustering, hash_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import Column, find_grouping
from dask_apm.corpus_store.segments import Span, read_ids, read_texts
from dask_apm.engine import Runner, once, stop_if_cancelled, tasks_over
from dask_apm.engine.sweeps import even_runs
from dask_apm.kernels.records import Array
from dask_apm.report.drawing import Drawing
from dask_apm.topics import inference
from dask_apm.topics.recognition import NONE_KNOWN, Carried, is_same_store
from dask_apm.topics.store import StoredModel

# Added to a length, so that a heading does not look rich in a word or in the signs of a topic.
_SHORT_TOKENS = 50
# The more tiles a task has seen, the fewer documents of the next can join its best.
_TASKS_PER_THREAD = 4
#: Every document has the weight 1 on it.
ANY_TOPIC = -1


class Side(NamedTuple):
    """The documents of one group of a kept column, or those of all the others."""

    column: str
    group: Any
    is_inside: bool


class Query(NamedTuple):
    """For the `n` documents that show a topic best. Words are the model's positions.

    They are ranked by their weight, times sqrt(x / length) for each word that is `held`. The best
    of each cluster come before any second one.
    """

    topic: int  # or `ANY_TOPIC`
    n: int
    held: Sequence[int] = ()
    absent: Sequence[int] = ()
    #: Pairs of words, or one word twice. If given, the documents are ranked by weight² × the pairs
    #: that they hold / sqrt(length), which finds those that are typical.
    signs: Array | None = None
    side: Side | None = None

    @classmethod
    def typical(cls, topic: int, n: int, drawn: Drawing) -> Self:
        """For those that hold many of the leading words and the edges of the topic's picture."""
        leading, pairs = drawn.words[: drawn.n_leading], drawn.pairs[: drawn.n_opening]
        signs = [*zip(leading, leading, strict=True), *drawn.words[pairs]]
        return cls(topic, n, signs=np.array(signs))


def search_fitted(model: StoredModel, queries: Sequence[Query]) -> pd.DataFrame:
    """From the stored weights, which know nothing of words."""
    nothing, kept = np.zeros((0, len(model.topics))), ("id", "length")
    best, first = _ranked(queries, 0, nothing, dict.fromkeys(kept, np.zeros(0, int))), 0
    for tile, size in enumerate(model.manifest["tile_sizes"]):
        weights = model.by_document("weights", tile)
        columns = {name: model.by_document(name, tile) for name in kept}
        best = _merged(queries, best, _ranked(queries, first, weights, columns))
        first += size
    return best


def search_corpus(
    model: StoredModel,
    corpus: StoredCorpus,
    queries: Sequence[Query],
    clustering: Clustering | None,
    runner: Runner,
    *,
    previews: bool = True,
) -> pd.DataFrame:
    """Documents that the model was not fitted to get the weights of `transform`."""
    found = list[pd.DataFrame]()
    shared = model, inference.scorer_for(model, corpus)
    known = (
        inference.recognise(model, corpus, runner) if is_same_store(model, corpus) else NONE_KNOWN
    )
    firsts = (rows.start for _, rows in corpus.numbered())
    items = list(zip(known.by_tile(corpus), firsts, strict=True))
    n_tasks = _TASKS_PER_THREAD * runner.resources().threads
    runs = (items[run.start : run.stop] for run in even_runs(len(items), n_tasks))
    has_previews = previews and corpus.version.manifest["preview"]
    wanted = once(list(queries)), corpus.metadata, clustering, has_previews

    def keep(table: pd.DataFrame) -> None:
        found[:] = [_merged(queries, *found, table)]

    runner.stream(tasks_over(search_tiles, runs, *shared, *wanted), keep)
    return found[0]


def search_tiles(
    items: Sequence[tuple[Carried, int]],
    model: StoredModel,
    scorer: inference.AnyScorer,
    queries: Sequence[Query],
    kept: Sequence[Column],
    clustering: Clustering | None,
    has_previews: bool,
) -> pd.DataFrame:
    found, floors = [], np.zeros(len(queries))
    for number, (carried, first) in enumerate(items, 1):
        stop_if_cancelled()
        counts = scorer.counts(span := carried[0])
        columns = {"id": read_ids(span), "length": counts.sum(axis=1)}
        columns["cluster"] = _clusters(span, counts, clustering)
        if has_previews:
            columns["preview"] = read_texts(span, "preview")
        weights = inference.carry_weights(carried, model, scorer)
        sides = _sides(span, {query.side for query in queries if query.side}, kept)
        found.append(_ranked(queries, first, weights, columns, counts.tocsc(), floors, sides))
        if number.bit_count() == 1:  # Twice the tiles have about as many new documents again.
            found = [_merged(queries, *found)]
            floors = _least_scores(queries, found[0])
    return _merged(queries, *found)


def _clusters(span: Span, counts: sp.csr_array, clustering: Clustering | None) -> Array:
    """A document that is in none shares a number with its copies."""
    copies = counts.astype(np.int64) @ np.random.default_rng(0).integers(
        1 << 62, size=counts.shape[1]
    )
    hashes = hash_clusters(span, clustering).astype(np.int64) if clustering else 0
    return np.where(hashes == 0, copies, hashes)


def _sides(span: Span, sides: set[Side], kept: Sequence[Column]) -> dict[Side, Array]:
    """Whether each document is on each. One with a blank is on none."""
    found = {}
    for name in {side.column for side in sides}:
        grouping = find_grouping("by", name, kept)
        groups = grouping.values(read_texts(span, grouping.array))
        for side in (side for side in sides if side.column == name):
            found[side] = (groups.notna() & ((groups == side.group) == side.is_inside)).to_numpy()
    return found


def _least_scores(queries: Sequence[Query], best: pd.DataFrame) -> Array:
    """By query: what a document needs to join the `best`."""
    best = best[~best.is_repeat]
    floors, owners = np.full(len(queries), np.inf), best["query"].to_numpy()
    np.minimum.at(floors, owners, best.score.to_numpy())
    is_full = np.bincount(owners, minlength=floors.size) >= [query.n for query in queries]
    return np.where(is_full, floors, 0)


def _ranked(
    queries: Sequence[Query],
    first: int,
    weights: Array,
    columns: dict[str, Array],
    counts: sp.csc_array | None = None,
    floors: Array | None = None,
    sides: dict[Side, Array] | None = None,
) -> pd.DataFrame:
    """Many documents are wholly of one topic, and of those the longest show it best."""
    lengths, kinds, parts = columns["length"], defaultdict(list), []
    for number, query in enumerate(queries):
        kinds[len(query.held), len(query.absent), query.side].append(number)
    topics, sizes = np.array([query[:2] for query in queries]).T
    for (*_, side), listed in kinds.items():
        numbers = np.array(listed)
        found = _fitness([queries[number] for number in numbers], weights, lengths, counts).tocoo()
        is_wanted = sides[side][found.row] if side and sides else 1
        parts.append((found.row, numbers[found.col], found.data * is_wanted))
    rows, owners, scores = map(np.concatenate, zip(*parts, strict=True))
    weights = np.column_stack([weights, np.ones(len(weights))])
    scores = scores * weights[rows, topics[owners]]
    if floors is not None:
        rows, owners, scores = (
            values[scores >= floors[owners]] for values in (rows, owners, scores)
        )
    order = np.lexsort((rows, -lengths[rows], -scores, owners))
    order = order[scores[order] > 0]
    clusters = columns.get("cluster", first + np.arange(lengths.size))
    places, is_repeat = _best(owners[order], clusters[rows[order]], sizes)
    order = order[places]
    rows, owners, topics = rows[order].astype(np.int64), owners[order], topics[owners[order]]
    table = {
        "query": owners,
        "score": scores[order],
        "topic": topics,
        "document": first + rows,
        "weight": weights[rows, topics],
        **{name: np.asarray(values)[rows] for name, values in columns.items()},
        "cluster": clusters[rows],
        "is_repeat": is_repeat,
    }
    return pd.DataFrame(table).astype(dict.fromkeys(columns.keys() & {"id", "preview"}, str))


def _best(owners: Array, clusters: Array, sizes: Array) -> tuple[Array, Array]:
    """Of documents by query and then by rank: those to keep, and which repeat a cluster."""
    is_repeat = pd.DataFrame({"owner": owners, "cluster": clusters}).duplicated().to_numpy()
    order = np.lexsort((is_repeat, owners))
    ranks = np.arange(order.size) - np.searchsorted(owners, owners)
    return order[ranks < sizes[owners]], is_repeat[order[ranks < sizes[owners]]]


def _fitness(
    queries: Sequence[Query], weights: Array, lengths: Array, counts: sp.csc_array | None
) -> sp.csc_array:
    """What multiplies the weight, by document and query. The queries differ only in their words."""
    if not queries[0].held:
        return sp.csc_array(np.array([_typicality(q, weights, lengths, counts) for q in queries]).T)
    assert counts is not None
    holds = (counts > 0).astype(float)
    values = sp.csc_array(sp.diags_array(1 / (lengths + _SHORT_TOKENS)) @ counts).sqrt()
    found = reduce(mul, (values[:, words] for words in np.array([q.held for q in queries]).T))
    for words in np.array([query.absent for query in queries], int).T:
        found = found - found * holds[:, words]
    return found


def _typicality(query: Query, weights: Array, lengths: Array, counts: sp.csc_array | None) -> Array:
    if query.signs is None or counts is None:
        return 1.0 * (lengths > 0)
    n_held = ((counts[:, query.signs[:, 0]] > 0) * (counts[:, query.signs[:, 1]] > 0)).sum(axis=1)
    return weights[:, query.topic] * n_held / np.sqrt(lengths + _SHORT_TOKENS)


def _merged(queries: Sequence[Query], *tables: pd.DataFrame) -> pd.DataFrame:
    order = {"query": True, "score": False, "length": False, "document": True}
    ordered = pd.concat(tables, ignore_index=True).sort_values(
        list(order), ascending=list(order.values())
    )
    sizes = np.array([query.n for query in queries])
    places, is_repeat = _best(ordered["query"].to_numpy(), ordered.cluster.to_numpy(), sizes)
    return ordered.iloc[places].assign(is_repeat=is_repeat).reset_index(drop=True)
