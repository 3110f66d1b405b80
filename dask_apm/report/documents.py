"""The documents behind topics and edges, found in one streamed pass."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import read_ids, read_texts
from dask_apm.engine import Runner, once, stop_if_cancelled, tasks_over
from dask_apm.engine.sweeps import even_runs
from dask_apm.kernels.records import Array
from dask_apm.topics import inference
from dask_apm.topics.recognition import NONE_KNOWN, Carried, is_same_store
from dask_apm.topics.store import StoredModel

# Added to a length, so that a heading does not look rich in the signs of a topic.
_SHORT_TOKENS = 50
# The more tiles a task has seen, the fewer documents of the next can join its best.
_TASKS_PER_THREAD = 4


class Query(NamedTuple):
    """For the `n` documents with the most weight on a topic. Words are the model's positions."""

    topic: int
    n: int
    held: Sequence[int] = ()
    absent: Sequence[int] = ()
    #: Whether the weight is multiplied by sqrt(x/L) for each held word, as in an edge's strength.
    by_density: bool = False
    #: Pairs of words, or one word twice. If given, the documents are ranked by weight² × the pairs
    #: that they hold / sqrt(length), which finds those that are typical.
    signs: Array | None = None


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
    wanted = once(list(queries)), previews and corpus.version.manifest["preview"]

    def keep(table: pd.DataFrame) -> None:
        found[:] = [_merged(queries, *found, table)]

    runner.stream(tasks_over(search_tiles, runs, *shared, *wanted), keep)
    return found[0]


def search_tiles(
    items: Sequence[tuple[Carried, int]],
    model: StoredModel,
    scorer: inference.AnyScorer,
    queries: Sequence[Query],
    has_previews: bool,
) -> pd.DataFrame:
    found, floors = [], np.zeros(len(queries))
    for number, (carried, first) in enumerate(items, 1):
        stop_if_cancelled()
        counts = scorer.counts(span := carried[0])
        columns = {"id": read_ids(span), "length": counts.sum(axis=1)}
        if has_previews:
            columns["preview"] = read_texts(span, "preview")
        weights = inference.carry_weights(carried, model, scorer)
        found.append(_ranked(queries, first, weights, columns, counts.tocsc(), floors))
        if number.bit_count() == 1:  # Twice the tiles have about as many new documents again.
            found = [_merged(queries, *found)]
            floors = _least_scores(queries, found[0])
    return _merged(queries, *found)


def _least_scores(queries: Sequence[Query], best: pd.DataFrame) -> Array:
    """By query: what a document needs to join the `best`."""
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
) -> pd.DataFrame:
    """Many documents are wholly of one topic, and of those the longest show it best."""
    lengths, kinds, parts = columns["length"], defaultdict(list), []
    for number, query in enumerate(queries):
        kinds[len(query.held), len(query.absent), query.by_density].append(number)
    topics, sizes = np.array([query[:2] for query in queries]).T
    for numbers in map(np.array, kinds.values()):
        found = _fitness([queries[number] for number in numbers], weights, lengths, counts).tocoo()
        parts.append((found.row, numbers[found.col], found.data))
    rows, owners, scores = map(np.concatenate, zip(*parts, strict=True))
    scores = scores * weights[rows, topics[owners]]
    if floors is not None:
        rows, owners, scores = (
            values[scores >= floors[owners]] for values in (rows, owners, scores)
        )
    order = np.lexsort((rows, -lengths[rows], -scores, owners))
    ranks = np.arange(order.size) - np.searchsorted(owners[order], owners[order])
    order = order[(ranks < sizes[owners[order]]) & (scores[order] > 0)]
    rows, owners, topics = rows[order].astype(np.int64), owners[order], topics[owners[order]]
    table = {
        "query": owners,
        "score": scores[order],
        "topic": topics,
        "document": first + rows,
        "weight": weights[rows, topics],
        **{name: np.asarray(values)[rows] for name, values in columns.items()},
    }
    return pd.DataFrame(table).astype({name: str for name in columns if name != "length"})


def _fitness(
    queries: Sequence[Query], weights: Array, lengths: Array, counts: sp.csc_array | None
) -> sp.csc_array:
    """What multiplies the weight, by document and query. The queries differ only in their words."""
    if not queries[0].held:
        return sp.csc_array(np.array([_typicality(q, weights, lengths, counts) for q in queries]).T)
    assert counts is not None
    holds = values = (counts > 0).astype(float)
    if queries[0].by_density:
        values = sp.csc_array(sp.diags_array(1 / np.maximum(lengths, 1)) @ counts).sqrt()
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
    wanted = np.array([query.n for query in queries])[ordered["query"]]
    return ordered[ordered.groupby("query").cumcount() < wanted].reset_index(drop=True)
