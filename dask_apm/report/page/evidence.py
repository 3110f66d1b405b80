"""The documents that the page shows for its topics and edges."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dask_apm.corpus.staging.counting import PREVIEW_CHARACTERS
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine import Runner
from dask_apm.report.documents import Query, search_corpus
from dask_apm.report.escapes import printable
from dask_apm.topics.store import StoredModel

_FOR_TOPIC, _FOR_EDGE, _FOR_SIDE = 5, 3, 2
_LONGEST_ID = 120


def page_evidence(
    model: StoredModel, edges: list[pd.DataFrame], corpus: StoredCorpus, runner: Runner
) -> dict[str, Any]:
    """Each document once, and for each topic the lists that refer to them."""
    names, queries = zip(*_queries(edges), strict=True)
    found = search_corpus(model, corpus, queries, runner)
    lists: list[dict[str, list[Any]]] = [{} for _ in model.topics]
    for name, query in zip(names, queries, strict=True):
        lists[query.topic][name] = []
    documents = {}
    for row in found.to_dict("records"):
        lists[row["topic"]][names[row["query"]]].append([row["document"], round(row["weight"], 2)])
        name = row["id"] if len(row["id"]) <= _LONGEST_ID else f"…{row['id'][-_LONGEST_ID:]}"
        shown = row.get("preview", "")[:PREVIEW_CHARACTERS] or row["commonest"]
        documents[row["document"]] = printable(name), row["length"], shown
    return {"documents": documents, "lists": lists}


def _queries(edges: list[pd.DataFrame]) -> Iterator[tuple[str, Query]]:
    """A negative edge is best seen in each word without the other, so it has two lists."""
    for topic, own in enumerate(edges):
        yield "topic", Query(topic, _FOR_TOPIC)
        for edge, word, neighbor, strength, *_ in own.itertuples():
            if strength > 0:
                yield f"{edge}", Query(topic, _FOR_EDGE, [word, neighbor], by_density=True)
                continue
            for held, absent in ((word, neighbor), (neighbor, word)):
                yield f"{edge} {held}", Query(topic, _FOR_SIDE, [held], [absent], by_density=True)
