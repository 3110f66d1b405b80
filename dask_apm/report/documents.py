"""The documents behind topics and edges, found in one streamed pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus.segments import Span, read_ids, read_texts, span_rows
from dask_apm.corpus.store import StoredCorpus
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import once, task, tasks_over
from dask_apm.fitting.warm import carry_weights
from dask_apm.kernels.records import Array
from dask_apm.topics import inference
from dask_apm.topics.store import StoredModel


class Query(NamedTuple):
    topic: int
    words: Sequence[int] = ()  # of the model's, all of which a document must hold


def fitted_documents(model: StoredModel, queries: Sequence[Query], n: int) -> pd.DataFrame:
    """From the stored weights, which know nothing of words."""
    nothing = np.zeros((0, len(model.topics)))
    best, first = _ranked(queries, n, 0, nothing, {"id": nothing[:, 0]}), 0
    for tile, size in enumerate(model.manifest["tile_sizes"]):
        weights, ids = (model.by_document(name, tile) for name in ("weights", "id"))
        best = _merged(best, _ranked(queries, n, first, weights, {"id": ids}), n)
        first += size
    return best.drop(columns="query")


def corpus_documents(
    model: StoredModel, corpus: StoredCorpus, queries: Sequence[Query], n: int, runner: Runner
) -> pd.DataFrame:
    """Documents that the model was not fitted to get the weights of `transform`."""
    positions = inference.match_words(model.words, model.manifest["corpus"], corpus)
    spans, found = corpus.tiles(), list[pd.DataFrame]()
    shared = model, task(inference.load_scorer, model, positions), model.n_known(corpus)
    wanted = once(list(queries)), n, corpus.version.manifest["preview"]

    def keep(table: pd.DataFrame) -> None:
        found[:] = [_merged(found[0], table, n) if found else table]

    items = zip(spans, span_rows(spans), strict=True)
    runner.stream(tasks_over(search_tile, items, *shared, *wanted), keep)
    return found[0].drop(columns="query")


def search_tile(
    item: tuple[Span, range],
    model: StoredModel,
    scorer: inference.AnyScorer,
    n_known: int,
    queries: Sequence[Query],
    n: int,
    has_previews: bool,
) -> pd.DataFrame:
    span, rows = item
    counts = scorer.counts(span)
    columns = {"id": read_ids(span), "length": counts.sum(axis=1)}
    if has_previews:
        columns["preview"] = read_texts(span, "preview")
    weights = carry_weights(item, n_known, model, scorer)
    return _ranked(queries, n, rows.start, weights, columns, counts.tocsc())


def _ranked(
    queries: Sequence[Query],
    n: int,
    first: int,
    weights: Array,
    columns: dict[str, Array],
    counts: sp.csc_array | None = None,
) -> pd.DataFrame:
    """Many documents are wholly of one topic, and of those the longest show it best."""
    lengths, chosen = columns.get("length", np.ones(len(weights))), []
    for topic, words in queries:
        rows = np.flatnonzero((weights[:, topic] > 0) & (lengths > 0))
        for word in words:
            assert counts is not None
            rows = np.intersect1d(rows, counts.indices[slice(*counts.indptr[word : word + 2])])
        chosen.append(rows[np.lexsort((-lengths[rows], -weights[rows, topic]))[:n]])
    rows, owners = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), [*map(len, chosen)])
    topics = np.array([query.topic for query in queries])[owners]
    table = {
        "query": owners,
        "topic": topics,
        "document": first + rows,
        "weight": weights[rows, topics],
        **{name: np.asarray(values)[rows] for name, values in columns.items()},
    }
    return pd.DataFrame(table).astype({name: str for name in columns if name != "length"})


def _merged(earlier: pd.DataFrame, later: pd.DataFrame, n: int) -> pd.DataFrame:
    both = pd.concat([earlier, later])
    order = {"query": True, "weight": False, "length": False, "document": True}
    keys = [key for key in order if key in both]
    ordered = both.sort_values(keys, ascending=[order[key] for key in keys])
    return ordered.groupby("query").head(n).reset_index(drop=True)
