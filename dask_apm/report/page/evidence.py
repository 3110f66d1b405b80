"""The documents that the page shows for its topics and edges."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.rules import TextRules
from dask_apm.corpus.staging.counting import PREVIEW_CHARACTERS
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import Span, read_texts, read_words
from dask_apm.corpus.text.tokenizer import fold
from dask_apm.engine import Runner, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.report.documents import Query, search_corpus
from dask_apm.report.escapes import printable
from dask_apm.report.excerpts import WordFinder, passage
from dask_apm.report.page.content import TopicEdges
from dask_apm.topics.inference import match_words
from dask_apm.topics.store import StoredModel

_FOR_TOPIC, _FOR_EDGE, _FOR_SIDE = 5, 3, 2
_MOST_EDGES = 8000  # More would not fit in the page with their passages.
_LONGEST_ID = 120
_COMMONEST_WORDS = 12


class _List(NamedTuple):
    """Of documents."""

    name: str  # within its topic
    query: Query
    marked: Sequence[int]  # the words to show


class Excerpt(NamedTuple):
    passage: str
    marks: list[int]  # where each marked word of it begins and ends, in characters
    unseen: list[tuple[int, int]]  # the words that it holds and the passage lacks, with counts
    commonest: list[int]  # where there is no passage


class _Excerpting(NamedTuple):
    """What the tasks that make excerpts have in common."""

    words: Array
    positions: Array  # in the model, of the corpus's words
    manifest: dict[str, Any]  # what the corpus's says of its text


def page_evidence(
    model: StoredModel,
    topics: Sequence[TopicEdges],
    corpus: StoredCorpus,
    runner: Runner,
    most_bytes: int,
) -> dict[str, Any]:
    """Each document once, and for each topic the lists that refer to them.

    The lists of the edges that are drawn first come first, and so on until the page is full.
    """
    wanted = list(_lists(topics))
    found = search_corpus(model, corpus, [own.query for own in wanted], runner, previews=False)
    excerpts, forms = _excerpts(model, corpus, found, wanted, runner)
    entries: list[list[Any]] = [[] for _ in wanted]
    labels = {}
    for row, excerpt in zip(found.itertuples(), excerpts, strict=True):
        entries[row.query].append([row.document, round(row.weight, 2), *excerpt])
        name = row.id if len(row.id) <= _LONGEST_ID else f"…{row.id[-_LONGEST_ID:]}"
        labels[row.document] = printable(name), row.length

    lists: list[dict[str, list[Any]]] = [{} for _ in model.topics]
    documents, most_bytes = dict[int, Any](), most_bytes - len(page_json(forms).encode())
    for own, listed in zip(wanted, entries, strict=True):
        new = {number: labels[number] for number, *_ in listed if number not in documents}
        most_bytes -= len(page_json([own.name, listed, new]).encode())
        if most_bytes < 0 and own.name != "topic":
            break
        lists[own.query.topic][own.name] = listed
        documents |= new
    kept = {"all": "all", True: "start", False: "none"}[corpus.version.manifest["preview"]]
    return {"documents": documents, "lists": lists, "forms": forms, "kept_text": kept}


def page_json(value: Any) -> str:
    """Safe inside a script element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _lists(topics: Sequence[TopicEdges]) -> Iterator[_List]:
    """A negative edge is best seen in each word without the other, so it has two lists."""
    for topic, (_, drawing) in enumerate(topics):
        leading, pairs = drawing.words[: drawing.n_leading], drawing.pairs[: drawing.n_opening]
        signs = [*zip(leading, leading, strict=True), *drawing.words[pairs]]
        shown = drawing.words[: drawing.n_opening_words].tolist()
        yield _List("topic", Query(topic, _FOR_TOPIC, signs=np.array(signs)), shown)
    edges = pd.concat([own.edges for own in topics], keys=range(len(topics)))
    edges = edges.sort_values(["urgency", "turn"], kind="stable")[:_MOST_EDGES]
    for (topic, edge), word, neighbor, strength, *_ in edges.itertuples():
        if strength > 0:
            query = Query(topic, _FOR_EDGE, [word, neighbor], by_density=True)
            yield _List(f"{edge}", query, query.held)
            continue
        for held, absent in ((word, neighbor), (neighbor, word)):
            query = Query(topic, _FOR_SIDE, [held], [absent], by_density=True)
            yield _List(f"{edge} {held}", query, query.held)


def _excerpts(
    model: StoredModel,
    corpus: StoredCorpus,
    found: pd.DataFrame,
    wanted: Sequence[_List],
    runner: Runner,
) -> tuple[list[Excerpt], dict[str, int]]:
    """One for each row of `found`, and the other forms in which those texts have the words."""
    facts = {name: corpus.version.manifest.get(name) for name in ("preview", "split", "tokenizer")}
    reading = _Excerpting(
        model.words, match_words(model.words, model.manifest["corpus"], corpus), facts
    )
    tiles = np.searchsorted([rows.stop for _, rows in corpus.numbered()], found.document, "right")
    groups, items = [own for _, own in found.groupby(tiles)], []
    for own in groups:
        rows, places = np.unique(own.document, return_inverse=True)
        marked = [wanted[query].marked for query in own["query"]]
        items.append((corpus.span_of(rows), list(zip(places.tolist(), marked, strict=True))))
    excerpts, forms = dict[int, Excerpt](), dict[str, int]()
    results = runner.compute(tasks_over(make_excerpts, items, reading))
    for own, (made, met) in zip(groups, results, strict=True):
        excerpts |= dict(zip(own.index, made, strict=True))
        forms |= met
    return [excerpts[row] for row in found.index], forms


def make_excerpts(
    item: tuple[Span, list[tuple[int, Sequence[int]]]], reading: _Excerpting
) -> tuple[list[Excerpt], dict[str, int]]:
    """Each is wanted for a document of the span and some words."""
    (span, wanted), words = item, reading.words
    counts, rules = read_words(span, reading.positions, words.size), _rules(reading.manifest)
    texts, has_more = _texts(span, counts.shape[0], rules, reading.manifest)
    finder = WordFinder(rules, texts, words[[w for _, own in wanted for w in own]].tolist())
    excerpts = []
    for row, marked in wanted:
        own = slice(*counts.indptr[row : row + 2])
        times = dict(zip(counts.indices[own].tolist(), counts.data[own].tolist(), strict=True))
        held = [word for word in marked if word in times]
        found = finder.occurrences(row, words[held].tolist())
        seen = {one.word for one in found}
        unseen = [(word, times[word]) for word in held if words[word] not in seen]
        if texts[row]:
            shown = passage(texts[row], found, has_more=has_more[row])
            marks = list(itertools.accumulate(map(len, shown[:-1])))
            excerpts.append(Excerpt("".join(shown), marks, unseen, []))
        else:
            commonest = sorted(times, key=lambda word: -times[word])[:_COMMONEST_WORDS]
            excerpts.append(Excerpt("", [], unseen, commonest))
    places = {word: place for place, word in enumerate(words.tolist())}
    forms = {
        fold(chunk): places[own[0]]
        for chunk, own in finder.counted_as.items()
        if chunk.isalpha() and len(own) == 1 and own[0] in places and fold(chunk) not in places
    }
    return excerpts, forms


def _rules(manifest: dict[str, Any]) -> TextRules:
    return TextRules.restore(None, manifest["tokenizer"])


def _texts(
    span: Span, n_documents: int, rules: TextRules, manifest: dict[str, Any]
) -> tuple[list[str], list[bool]]:
    """As they were counted, in one line. With each, whether the document is longer."""
    texts = read_texts(span, "preview").tolist() if manifest["preview"] else [""] * n_documents
    is_whole = manifest["preview"] == "all"
    has_more = [not is_whole and len(text) >= PREVIEW_CHARACTERS for text in texts]
    if is_whole and not (manifest["split"] or rules.refusal):  # Passages are readable already.
        texts = rules.before_splitting(texts, rules.new_tally())
    return [" ".join(text.split()) for text in texts], has_more
