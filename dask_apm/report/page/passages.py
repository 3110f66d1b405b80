"""The documents that the page shows for its topics, words and edges, and which of them fit."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.clusters import Clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_texts
from dask_apm.engine import Runner, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.report.documents import ANY_TOPIC, Query, search_corpus
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import DRAWN, TopicEdges, home_topics, rounded
from dask_apm.report.page.excerpts import Excerpt, make_excerpts
from dask_apm.report.page.groups import DifferingEdge
from dask_apm.report.page.packing import packed, packed_blocks
from dask_apm.text.markup import as_arrow, as_displayed
from dask_apm.topics.inference import match_words
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import prevalences

_FOR_TOPIC, _FOR_EDGE, _FOR_SIDE, _FOR_WORD = 5, 3, 2, 2
#: The most edges that get passages, of the graphs and of the groups. More would not fit.
MOST_EDGES, _MOST_DIFFERING = 8000, 2000
_TASK_DOCUMENTS = 2048  # that one task reads
_BEST_PACKING = 4  # Texts of more than so many times the room are not even read.


class Passages(NamedTuple):
    """In the form of the page's script elements."""

    facts: str = ""
    lists: str = ""
    texts: str = ""


class _List(NamedTuple):
    """Of documents."""

    name: str
    query: Query
    marked: Sequence[int]  # the words to show


def page_passages(
    model: StoredModel,
    topics: Sequence[TopicEdges],
    differing: Sequence[DifferingEdge],
    corpus: StoredCorpus,
    clustering: Clustering | None,
    runner: Runner,
    room: int,
    *,
    whole_texts: bool,
) -> Passages:
    """The lists fill the `room` in their order, and then the whole texts of their documents do."""
    wanted = list(_lists(model, topics, differing))
    queries = [listing.query for listing in wanted]
    found = search_corpus(model, corpus, queries, clustering, runner, previews=False)
    found = found[~found.is_repeat]
    excerpts, forms, sizes = _excerpts(model, corpus, found, wanted, runner)
    entries: list[list[Any]] = [[listing.name] for listing in wanted]
    rows = zip(found.itertuples(), rounded(found.weight), excerpts, strict=True)
    for row, weight, excerpt in rows:
        entries[row.query].append([row.document, printable(row.id), row.length, weight, *excerpt])

    kept = {"all": "all", True: "start", False: "none"}[corpus.version.manifest["preview"]]
    facts = {"forms": forms, "kept_text": kept, "has_whole_texts": whole_texts and kept == "all"}
    facts["columns"] = [printable(column["name"]) for column in corpus.metadata]
    shown = found.document.unique()
    room -= len(packed(facts | {"whole": shown.tolist()})) * 11 // 10  # At most, as it is below.
    lists, places = packed_blocks(entries, room)
    room -= sum(map(len, lists)) + len(lists)
    shown = found.document[found["query"] < len(places)].unique()[
        : None if facts["has_whole_texts"] else 0
    ]
    shown = shown[sizes[shown].to_numpy() < _BEST_PACKING * room]
    shown = shown[np.cumsum(sizes[shown].to_numpy()) < _BEST_PACKING * room]
    texts, places = packed_blocks(_whole_texts(corpus, shown, runner), room)
    by_block = pd.Series(shown[: len(places)]).groupby(np.array(places, int)).agg(list)
    facts["whole"] = by_block[by_block.index >= 0].tolist()
    return Passages(packed(facts), " ".join(lists), " ".join(texts))


def _lists(
    model: StoredModel, topics: Sequence[TopicEdges], differing: Sequence[DifferingEdge]
) -> Iterator[_List]:
    """Those that a reader meets first come first."""
    words = list[tuple[int, int]]()
    for topic, (_, drawing) in enumerate(topics):
        shown = drawing.words[: drawing.n_opening_words].tolist()
        yield _List(f"{topic}", Query.typical(topic, _FOR_TOPIC, drawing), shown)
        words += [(topic, word) for word in shown]
    edges = pd.concat([topic.edges for topic in topics], keys=range(len(topics)))
    edges = edges.sort_values(["priority", "turn"], kind="stable")[:MOST_EDGES]
    yield from _of_edges(edges[edges.priority == DRAWN])
    for number, edge in sorted(enumerate(differing), key=lambda item: item[1].turn)[
        :_MOST_DIFFERING
    ]:
        for name, side in ("inside", edge.side), ("outside", edge.side._replace(is_inside=False)):
            query = Query(ANY_TOPIC, _FOR_SIDE, edge.words, side=side)
            yield _List(f"{name} {number}", query, query.held)
    commonest = np.argsort(-prevalences(model) @ model.by_word("share"), kind="stable")
    words += zip(home_topics(model)[commonest].tolist(), commonest.tolist(), strict=True)
    for topic, word in dict.fromkeys(words):
        yield _List(f"{topic} word {word}", Query(topic, _FOR_WORD, [word]), [word])
    yield from _of_edges(edges[edges.priority != DRAWN])


def _of_edges(edges: pd.DataFrame) -> Iterator[_List]:
    """A negative edge is best seen in each word without the other, so it has two lists."""
    for (topic, edge), word, neighbor, strength, *_ in edges.itertuples():
        if strength > 0:
            query = Query(topic, _FOR_EDGE, [word, neighbor])
            yield _List(f"{topic} edge {edge}", query, query.held)
            continue
        for held, absent in ((word, neighbor), (neighbor, word)):
            query = Query(topic, _FOR_SIDE, [held], [absent])
            yield _List(f"{topic} edge {edge} {held}", query, query.held)


def _excerpts(
    model: StoredModel,
    corpus: StoredCorpus,
    found: pd.DataFrame,
    wanted: Sequence[_List],
    runner: Runner,
) -> tuple[list[Excerpt], dict[str, int], pd.Series]:
    """One for each row of `found`; the other forms of words; and each document's characters."""
    facts = {name: corpus.version.manifest.get(name) for name in ("preview", "split", "tokenizer")}
    positions = match_words(model.words, model.manifest["corpus"], corpus)
    ordered = found.sort_values("document")
    documents, places = np.unique(ordered.document, return_inverse=True)
    groups, items = [group for _, group in ordered.groupby(places // _TASK_DOCUMENTS)], []
    for group in groups:
        rows, places = np.unique(group.document, return_inverse=True)
        marked = [wanted[query].marked for query in group["query"]]
        items.append((corpus.span_of(rows), list(zip(places.tolist(), marked, strict=True))))
    excerpts, forms, sizes = dict[int, Excerpt](), dict[str, int](), list[int]()
    results = runner.compute(tasks_over(make_excerpts, items, model.words, positions, facts))
    for group, result in zip(groups, results, strict=True):
        excerpts |= dict(zip(group.index, result.made, strict=True))
        forms |= result.forms
        sizes += result.sizes
    return [excerpts[row] for row in found.index], forms, pd.Series(sizes, documents, int)


def _whole_texts(corpus: StoredCorpus, documents: Array, runner: Runner) -> list[tuple[str, ...]]:
    """Of each: its text, and its kept columns as the source had them."""
    rows, arrays = np.sort(documents), [column["array"] for column in corpus.metadata]
    starts = range(0, rows.size, _TASK_DOCUMENTS)
    spans = (corpus.span_of(rows[start : start + _TASK_DOCUMENTS]) for start in starts)
    found = [
        text for part in runner.compute(tasks_over(read_whole, spans, arrays)) for text in part
    ]
    return [found[place] for place in np.searchsorted(rows, documents)]


def read_whole(span: Span, arrays: list[str]) -> list[tuple[str, ...]]:
    texts = as_displayed(as_arrow(read_texts(span, "preview").tolist())).to_pylist()
    return list(zip(texts, *(read_texts(span, name).tolist() for name in arrays), strict=True))
