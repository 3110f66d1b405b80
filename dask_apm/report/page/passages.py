"""The documents that the page shows for its topics and edges, as passages with marked words."""

import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import regex

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.counting import PREVIEW_CHARACTERS
from dask_apm.corpus_store.segments import Span, read_texts, read_words
from dask_apm.engine import Runner, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.report.documents import Query, search_corpus
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import TopicEdges
from dask_apm.text.rules import TextRules
from dask_apm.text.scripts import needs_splitter
from dask_apm.text.tokenizer import fold
from dask_apm.topics.inference import match_words
from dask_apm.topics.store import StoredModel

# Whatever could be one word under any rules. It may prove to be several, as l'état does.
_CHUNK = regex.compile(r"([\w\p{Cf}]+(?:['’ʼ.·‐-][\w\p{Cf}]+)*)")
_LENGTH = 220  # characters
_MOST_LINKS = 3  # stop words between two words of a phrase
_MOST_PLACES = 50  # of one word in one text

_FOR_TOPIC, _FOR_EDGE, _FOR_SIDE = 5, 3, 2
#: The most edges that get passages. More would not fit in the page.
MOST_EDGES = 8000
_TASK_DOCUMENTS = 2048  # whose excerpts one task makes
_LONGEST_ID = 120
_COMMONEST_WORDS = 12


class Occurrence(NamedTuple):
    start: int
    stop: int
    word: str


class _List(NamedTuple):
    """Of documents."""

    name: str  # within its topic
    query: Query
    marked: Sequence[int]  # the words to show


class _Excerpt(NamedTuple):
    passage: str
    marks: list[int]  # where each marked word of it begins and ends, in characters
    unseen: list[tuple[int, int]]  # the words that it holds and the passage lacks, with counts
    commonest: list[int]  # where there is no passage


def page_passages(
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
    queries = [listing.query for listing in wanted]
    found = search_corpus(model, corpus, queries, runner, previews=False)
    excerpts, forms = _excerpts(model, corpus, found, wanted, runner)
    entries: list[list[Any]] = [[] for _ in wanted]
    labels = {}
    for row, excerpt in zip(found.itertuples(), excerpts, strict=True):
        entries[row.query].append([row.document, round(row.weight, 2), *excerpt])
        name = row.id if len(row.id) <= _LONGEST_ID else f"…{row.id[-_LONGEST_ID:]}"
        labels[row.document] = printable(name), row.length

    lists: list[dict[str, list[Any]]] = [{} for _ in model.topics]
    documents, most_bytes = dict[int, Any](), most_bytes - len(page_json(forms).encode())
    for listing, listed in zip(wanted, entries, strict=True):
        new = {number: labels[number] for number, *_ in listed if number not in documents}
        most_bytes -= len(page_json([listing.name, listed, new]).encode())
        if most_bytes < 0 and listing.name != "topic":
            break
        lists[listing.query.topic][listing.name] = listed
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
    edges = pd.concat([topic.edges for topic in topics], keys=range(len(topics)))
    edges = edges.sort_values(["priority", "turn"], kind="stable")[:MOST_EDGES]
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
) -> tuple[list[_Excerpt], dict[str, int]]:
    """One for each row of `found`, and the other forms in which those texts have the words."""
    facts = {name: corpus.version.manifest.get(name) for name in ("preview", "split", "tokenizer")}
    positions = match_words(model.words, model.manifest["corpus"], corpus)
    batches = np.unique(found.document, return_inverse=True)[1] // _TASK_DOCUMENTS
    groups, items = [group for _, group in found.groupby(batches)], []
    for group in groups:
        rows, places = np.unique(group.document, return_inverse=True)
        marked = [wanted[query].marked for query in group["query"]]
        items.append((corpus.span_of(rows), list(zip(places.tolist(), marked, strict=True))))
    excerpts, forms = dict[int, _Excerpt](), dict[str, int]()
    results = runner.compute(tasks_over(make_excerpts, items, model.words, positions, facts))
    for group, (made, met) in zip(groups, results, strict=True):
        excerpts |= dict(zip(group.index, made, strict=True))
        forms |= met
    return [excerpts[row] for row in found.index], forms


def make_excerpts(
    item: tuple[Span, list[Any]], words: Array, positions: Array, manifest: dict[str, Any]
) -> tuple[list[_Excerpt], dict[str, int]]:
    """`item` has a span, and for each excerpt a row of that and the words to mark."""
    (span, wanted), rules = item, TextRules.restore(None, manifest["tokenizer"])
    counts = read_words(span, positions, words.size)
    texts, has_more = _texts(span, counts.shape[0], rules, manifest)
    finder = WordFinder(rules, texts, words[[w for _, to_mark in wanted for w in to_mark]].tolist())
    excerpts = []
    for row, marked in wanted:
        cells = slice(*counts.indptr[row : row + 2])
        times = dict(zip(counts.indices[cells].tolist(), counts.data[cells].tolist(), strict=True))
        held = [word for word in marked if word in times]
        found = finder.occurrences(row, words[held].tolist())
        seen = {hit.word for hit in found}
        unseen = [(word, times[word]) for word in held if words[word] not in seen]
        if texts[row]:
            shown = passage(texts[row], found, has_more=has_more[row])
            marks = list(itertools.accumulate(map(len, shown[:-1])))
            excerpts.append(_Excerpt("".join(shown), marks, unseen, []))
        else:
            commonest = sorted(times, key=lambda word: -times[word])[:_COMMONEST_WORDS]
            excerpts.append(_Excerpt("", [], unseen, commonest))
    places = {word: place for place, word in enumerate(words.tolist())}
    forms = {
        fold(chunk): places[tokens[0]]
        for chunk, tokens in finder.counted_as.items()
        if chunk.isalpha()
        and len(tokens) == 1
        and tokens[0] in places
        and fold(chunk) not in places
    }
    return excerpts, forms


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


class WordFinder:
    """Finds words in texts by the corpus's rules, so that it marks "mice" for "mouse"."""

    def __init__(self, rules: TextRules, texts: Sequence[str], words: Sequence[str]) -> None:
        marks = regex.escape((rules.cleaning and rules.cleaning.term_separator) or "")
        chunk = regex.compile(rf"([^{marks}\s](?:[^{marks}]*[^{marks}\s])?)") if marks else _CHUNK
        self._texts, self._pieces = texts, [chunk.split(text) for text in texts]
        chunks = {chunk for pieces in self._pieces for chunk in pieces[1::2]}
        chunks.update(part for word in words for part in word.split("_") if part)
        self.counted_as = _counted_as(rules, sorted(chunks), words)
        self._is_spaced = not needs_splitter(rules.languages)

    def occurrences(self, number: int, words: Sequence[str]) -> list[Occurrence]:
        """In one of the texts, in order. Of two that overlap, the longer stays."""
        pieces, text = self._pieces[number], self._texts[number]
        ends = list(itertools.accumulate(map(len, pieces)))
        chunks, found = [self.counted_as[chunk] for chunk in pieces[1::2]], []
        for word in words:
            parts = [token for part in word.split("_") for token in self.counted_as.get(part, ())]
            runs = _runs(chunks, word, parts if "_" in word else []) if self._is_spaced else []
            spans = [(ends[2 * first], ends[2 * last + 1]) for first, last in runs]
            # A tokenizer of the user's own may cut anywhere.
            spans = spans or [match.span() for match in _spelt_out(word).finditer(text)]
            found += [Occurrence(*span, word) for span in spans[:_MOST_PLACES]]
        kept = list[Occurrence]()
        for hit in sorted(found, key=lambda hit: (hit.start, -hit.stop)):
            if not kept or hit.start >= kept[-1].stop or hit[:2] == kept[-1][:2]:
                kept.append(hit)
        return kept


def _counted_as(
    rules: TextRules, chunks: list[str], known: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    if rules.refusal or not chunks:
        return {chunk: (fold(chunk),) for chunk in chunks}
    cleaning = rules.after_splitting.cleaning
    rules = replace(
        rules, cleaning=cleaning and replace(cleaning, phrase_names=[], phrase_tokens=[])
    )
    counts, words = rules.count_as(rules.vocabulary(lambda: known), chunks, str)
    listed, bounds = words.take(counts.indices).to_pylist(), itertools.pairwise(counts.indptr)
    return {chunk: tuple(listed[a:b]) for chunk, (a, b) in zip(chunks, bounds, strict=True)}


def _runs(chunks: list[tuple[str, ...]], word: str, parts: list[str]) -> list[tuple[int, int]]:
    """The first and the last chunk of each place where the word, or a phrase's `parts`, stand."""
    runs = [(at, at) for at, tokens in enumerate(chunks) if word in tokens]
    for first in (at for at, tokens in enumerate(chunks) if parts[0] in tokens) if parts else ():
        last = first
        for part in parts[1:]:
            if part not in chunks[last]:
                following = range(last + 1, min(last + 2 + _MOST_LINKS, len(chunks)))
                last = next((at for at in following if chunks[at]), last)
            if part not in chunks[last]:
                break
        else:
            runs.append((first, last))
    return runs


@functools.lru_cache(MOST_EDGES)
def _spelt_out(word: str) -> regex.Pattern[str]:
    """Not as part of a longer word, in scripts that have capitals and so have spaces."""
    letters = r"[\s_]+".join(map(regex.escape, word.split("_")))
    return regex.compile(rf"(?i)(?<!\p{{Cased}}){letters}(?!\p{{Cased}})|(?!)")


def passage(text: str, found: Sequence[Occurrence], *, has_more: bool) -> list[str]:
    """Plain and marked text in turn: the stretch with the most of the words.

    Two words that are too far apart get half a stretch each. `has_more` says that the document
    goes on after the text.
    """
    stretches = [_richest(found, _LENGTH)] if found else [(0, 0)]
    shown = {hit.word for hit in found if stretches[0][0] <= hit.start < stretches[0][1]}
    if len(shown) == 1 and (others := [hit for hit in found if hit.word not in shown]):
        stretches = sorted([_richest(found, 0), others[0][:2]])
    pieces, end = [""], 0
    for start, stop in (
        _widened(text, *stretch, _LENGTH // len(stretches)) for stretch in stretches
    ):
        start = max(start, end)
        pieces[-1] += " … " * (start > end)
        for hit in found:
            if start <= hit.start < stop:
                pieces[-1] += text[start : hit.start]
                pieces += [text[hit.start : hit.stop], ""]
                start = hit.stop
        pieces[-1] += text[start:stop]
        end = max(start, stop)
    pieces[-1] += " …" * (has_more or end < len(text))
    return pieces


def _richest(found: Sequence[Occurrence], length: int) -> tuple[int, int]:
    """The shortest stretch of those with the most distinct words."""
    options = []
    for at, first in enumerate(found):
        words, stop = {first.word}, first.stop
        for later in itertools.islice(found, at + 1, None):
            if later.stop > max(first.start + length, first.stop):
                break
            if later.word not in words:
                words, stop = words | {later.word}, later.stop
        options.append((-len(words), stop - first.start, first.start, stop))
    return min(options)[2:]


def _widened(text: str, start: int, stop: int, length: int) -> tuple[int, int]:
    """To about `length`, and to whole words where there are spaces."""
    spare = max(length - (stop - start), 0)
    left = max(min(start - spare // 2, len(text) - (stop - start) - spare), 0)
    right = min(left + (stop - start) + spare, len(text))
    if left and (space := text.find(" ", left - 1, start)) >= 0:
        left = space + 1
    if right < len(text) and (space := text.rfind(" ", stop, right + 1)) > 0:
        right = space
    return left, right
