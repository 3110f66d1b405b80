"""The documents behind topics and edges, found in one streamed pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import read_ids, read_texts
from dask_apm.engine import Runner, once, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.topics import inference
from dask_apm.topics.recognition import NONE_KNOWN, Carried, is_same_store
from dask_apm.topics.store import StoredModel

_COMMONEST_WORDS = 12


class Query(NamedTuple):
    """For the `n` documents with the most weight on a topic. Words are the model's positions."""

    topic: int
    n: int
    held: Sequence[int] = ()
    absent: Sequence[int] = ()
    #: Whether the weight is multiplied by sqrt(x/L) for each held word, as in an edge's strength.
    by_density: bool = False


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
    model: StoredModel, corpus: StoredCorpus, queries: Sequence[Query], runner: Runner
) -> pd.DataFrame:
    """Documents that the model was not fitted to get the weights of `transform`."""
    found = list[pd.DataFrame]()
    shared = model, inference.scorer_for(model, corpus)
    known = (
        inference.recognise(model, corpus, runner) if is_same_store(model, corpus) else NONE_KNOWN
    )
    items = zip(known.by_tile(corpus), (rows.start for _, rows in corpus.numbered()), strict=True)
    wanted = once(list(queries)), corpus.version.manifest["preview"]

    def keep(table: pd.DataFrame) -> None:
        found[:] = [_merged(queries, found[0], table) if found else table]

    runner.stream(tasks_over(search_tile, items, *shared, *wanted), keep)
    return found[0]


def search_tile(
    item: tuple[Carried, int],
    model: StoredModel,
    scorer: inference.AnyScorer,
    queries: Sequence[Query],
    has_previews: bool,
) -> pd.DataFrame:
    carried, first = item
    counts = scorer.counts(span := carried[0])
    columns = {"id": read_ids(span), "length": counts.sum(axis=1)}
    if has_previews:
        columns["preview"] = read_texts(span, "preview")
    weights = inference.carry_weights(carried, model, scorer)
    found = _ranked(queries, first, weights, columns, counts.tocsc())
    words = {number: _commonest(counts, number - first) for number in set(found.document)}
    return found.assign(commonest=found.document.map(words))


def _commonest(counts: sp.csr_array, row: int) -> list[int]:
    own = slice(*counts.indptr[row : row + 2])
    order = np.argsort(-counts.data[own], kind="stable")[:_COMMONEST_WORDS]
    return counts.indices[own][order].tolist()


def _ranked(
    queries: Sequence[Query],
    first: int,
    weights: Array,
    columns: dict[str, Array],
    counts: sp.csc_array | None = None,
) -> pd.DataFrame:
    """Many documents are wholly of one topic, and of those the longest show it best."""
    lengths, chosen, scores = columns["length"], [], []
    for query in queries:
        score = weights[:, query.topic] * (lengths > 0)
        for word in query.held:
            density = _column(counts, word) / np.maximum(lengths, 1)
            score *= np.sqrt(density) if query.by_density else density > 0
        for word in query.absent:
            score *= _column(counts, word) == 0
        rows = np.flatnonzero(score > 0)
        chosen.append(rows[np.lexsort((-lengths[rows], -score[rows]))[: query.n]])
        scores.append(score[chosen[-1]])
    rows, owners = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), [*map(len, chosen)])
    topics = np.array([query.topic for query in queries])[owners]
    table = {
        "query": owners,
        "score": np.concatenate(scores),
        "topic": topics,
        "document": first + rows,
        "weight": weights[rows, topics],
        **{name: np.asarray(values)[rows] for name, values in columns.items()},
    }
    return pd.DataFrame(table).astype({name: str for name in columns if name != "length"})


def _column(counts: sp.csc_array | None, word: int) -> Array:
    assert counts is not None
    own, column = slice(*counts.indptr[word : word + 2]), np.zeros(counts.shape[0])
    column[counts.indices[own]] = counts.data[own]
    return column


def _merged(queries: Sequence[Query], earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat([earlier, later], ignore_index=True)
    order = {"query": True, "score": False, "length": False, "document": True}
    ordered = both.sort_values(list(order), ascending=list(order.values()))
    wanted = np.array([query.n for query in queries])[ordered["query"]]
    return ordered[ordered.groupby("query").cumcount() < wanted].reset_index(drop=True)
