"""Quoting a document: finding the model's words in it, and cutting a passage around them.

An excerpt is the source's own text. Only its tags and its line breaks go without a mark.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import regex

from dask_apm.corpus_store.ingesting.counting import PREVIEW_CHARACTERS
from dask_apm.corpus_store.segments import Span, read_texts, read_words
from dask_apm.kernels.records import Array
from dask_apm.text.markup import as_arrow, as_displayed
from dask_apm.text.passages import CUT
from dask_apm.text.rules import TextRules
from dask_apm.text.scripts import needs_splitter
from dask_apm.text.tokenizer import fold

# Whatever could be one word under any rules. It may prove to be several, as l'état does.
_CHUNK = regex.compile(r"([\w\p{Cf}]+(?:['’ʼ.·‐-][\w\p{Cf}]+)*)")
_WORD = re.compile(r"\w+")
_CUTS = re.compile(rf"(?<!\S){CUT}(?: +{CUT})+(?!\S)")
_LENGTH = 220  # characters
_MOST_LINKS = 3  # stop words between two words of a phrase
_MOST_PLACES = 50  # of one word in one text
_COMMONEST_WORDS = 12
_CACHED_WORDS = 8000


class Occurrence(NamedTuple):
    start: int
    stop: int
    word: str


class ChunkedText(NamedTuple):
    text: str
    ends: list[int]  # of the gaps and the chunks in turn, in characters
    chunks: list[tuple[str, ...]]  # the tokens that each is counted as
    places: defaultdict[str, list[int]]  # by token, the chunks that have it


class Excerpt(NamedTuple):
    passage: str
    marks: list[int]  # where each marked word of it begins and ends, in characters
    unseen: list[tuple[int, int]]  # the words that it holds and the passage lacks, with counts
    commonest: list[int]  # where there is no passage


class Excerpts(NamedTuple):
    made: list[Excerpt]
    forms: dict[str, int]  # the other forms in which their texts have the words
    sizes: list[int]  # of those texts, in characters


def make_excerpts(
    item: tuple[Span, list[Any]], words: Array, positions: Array, manifest: dict[str, Any]
) -> Excerpts:
    """`item` has a span, and for each excerpt a row of that and the words to mark, by row."""
    (span, wanted), rules = item, TextRules.restore(None, manifest["tokenizer"])
    counts, is_whole = read_words(span, positions, words.size), manifest["preview"] == "all"
    stored = read_texts(span, "preview").tolist() if manifest["preview"] else [""] * counts.shape[0]
    # Passages were cleaned before they were stored, and have their marks.
    is_raw = is_whole and not (manifest["split"] or rules.refusal)
    texts = [" ".join(text.split()) for text in (quotable(stored, rules) if is_raw else stored)]
    finder = WordFinder(rules, texts, words[[w for _, to_mark in wanted for w in to_mark]].tolist())
    excerpts = []
    for row, of_row in itertools.groupby(wanted, lambda excerpt: excerpt[0]):
        cells, chunked = slice(*counts.indptr[row : row + 2]), finder.chunked(row)
        times = dict(zip(counts.indices[cells].tolist(), counts.data[cells].tolist(), strict=True))
        for _, marked in of_row:
            held = [word for word in marked if word in times]
            found = finder.occurrences(chunked, words[held].tolist())
            seen = {hit.word for hit in found}
            unseen = [(word, times[word]) for word in held if words[word] not in seen]
            if texts[row]:
                has_more = not is_whole and len(stored[row]) >= PREVIEW_CHARACTERS
                shown = passage(texts[row], found, has_more=has_more)
                marks = list(itertools.accumulate(map(len, shown[:-1])))
                excerpts.append(Excerpt("".join(shown), marks, unseen, []))
            else:
                commonest = sorted(times, key=lambda word: -times[word])[:_COMMONEST_WORDS]
                excerpts.append(Excerpt("", [], unseen, commonest))
    places = {word: place for place, word in enumerate(words.tolist())}
    forms = {
        fold(chunk): places[tokens[0]]
        for chunk, tokens in finder.counted_as.items()
        if chunk.isalpha()
        and len(tokens) == 1
        and tokens[0] in places
        and fold(chunk) not in places
    }
    return Excerpts(excerpts, forms, list(map(len, stored)))


def quotable(sources: list[str], rules: TextRules) -> list[str]:
    """With one mark for each run of lines that cleaning dropped, such as a signature."""
    cleaned = (text for text, _ in rules.before_splitting(sources, rules.new_tally()))
    return list(map(_without_dropped_lines, as_displayed(as_arrow(sources)).to_pylist(), cleaned))


def _without_dropped_lines(source: str, cleaned: str) -> str:
    """A line stays whole if cleaning left two of its words in a row, or its last word as a line.

    So does one that has all the words of the first line, which is what is left of a subject.
    """
    kept = _WORD.findall(cleaned)
    if len(kept) >= len(_WORD.findall(source)):
        return source
    pairs, lines = set(itertools.pairwise(kept)), list[str]()
    lone = {(*_WORD.findall(line),) for line in cleaned.splitlines()}
    subject = set(_WORD.findall(cleaned.strip().partition("\n")[0]))
    for line in filter(str.strip, source.splitlines()):
        words = _WORD.findall(line)
        is_kept = (*words[-1:],) in lone or not pairs.isdisjoint(itertools.pairwise(words))
        if is_kept or not words or (subject and subject.issubset(words)):
            lines.append(line)
        elif lines[-1:] != [CUT]:
            lines.append(CUT)
    return "\n".join(lines)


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

    def chunked(self, number: int) -> ChunkedText:
        pieces, places = self._pieces[number], defaultdict[str, list[int]](list)
        chunks = [self.counted_as[chunk] for chunk in pieces[1::2]]
        for at, tokens in enumerate(chunks):
            for token in tokens:
                places[token].append(at)
        ends = list(itertools.accumulate(map(len, pieces)))
        return ChunkedText(self._texts[number], ends, chunks, places)

    def occurrences(self, chunked: ChunkedText, words: Sequence[str]) -> list[Occurrence]:
        """In order. Of two that overlap, the longer stays."""
        text, ends, found = chunked.text, chunked.ends, []
        for word in words:
            parts = [token for part in word.split("_") for token in self.counted_as.get(part, ())]
            runs = _runs(chunked, word, parts if "_" in word else []) if self._is_spaced else []
            spans = [(ends[2 * first], ends[2 * last + 1]) for first, last in runs]
            # A tokenizer of the user's own may cut anywhere.
            spans = spans or [match.span() for match in _spelt_out(word).finditer(text)]
            if not (spans or parts):  # A negated general verb, which alone is a stop word.
                spans = [match.span() for match in _spelt_out(word.split("_")[-1]).finditer(text)]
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


def _runs(chunked: ChunkedText, word: str, parts: list[str]) -> list[tuple[int, int]]:
    """The first and the last chunk of each place where the word, or a phrase's `parts`, stand."""
    chunks, runs = chunked.chunks, [(at, at) for at in chunked.places[word]]
    for first in chunked.places[parts[0]] if parts else ():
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


@functools.lru_cache(_CACHED_WORDS)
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
        pieces[-1] += f" {CUT} " * (start > end)
        for hit in found:
            if start <= hit.start < stop:
                pieces[-1] += text[start : hit.start]
                pieces += [text[hit.start : hit.stop], ""]
                start = hit.stop
        pieces[-1] += text[start:stop]
        end = max(start, stop)
    pieces[-1] += f" {CUT}" * (has_more or end < len(text))
    pieces[0] = pieces[0].lstrip()
    pieces[::2] = [_CUTS.sub(CUT, piece) for piece in pieces[::2]]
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
