"""Where a model's words stand in a text, and the passage that shows them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from dask_apm.corpus.rules import TextRules
from dask_apm.corpus.text.tokenizer import fold

# Whatever could be one word under any rules. It may prove to be several, as l'état does.
_CHUNK = regex.compile(r"([\w\p{Cf}]+(?:['’ʼ.·‐-][\w\p{Cf}]+)*)")
_LENGTH = 220  # characters
_MOST_LINKS = 3  # stop words between two words of a phrase
_MOST_PLACES = 50  # of one word in one text


class Occurrence(NamedTuple):
    start: int
    stop: int
    word: str


class WordFinder:
    """It asks the corpus's own rules what each chunk counts as, so it finds mice for mouse."""

    def __init__(self, rules: TextRules, texts: Sequence[str], words: Sequence[str]) -> None:
        self._texts, self._pieces = texts, [_CHUNK.split(text) for text in texts]
        chunks = {chunk for own in self._pieces for chunk in own[1::2]}
        chunks.update(part for word in words for part in word.split("_") if part)
        self.counted_as = _counted_as(rules, sorted(chunks))

    def occurrences(self, number: int, words: Sequence[str]) -> list[Occurrence]:
        """In one of the texts, in order. Of two that overlap, the longer stays."""
        pieces, text = self._pieces[number], self._texts[number]
        ends = list(itertools.accumulate(map(len, pieces)))
        chunks, found = [self.counted_as[chunk] for chunk in pieces[1::2]], []
        for word in words:
            parts = [own for part in word.split("_") for own in self.counted_as.get(part, ())]
            runs = _runs(chunks, word, parts if "_" in word else [])
            spans = [(ends[2 * first], ends[2 * last + 1]) for first, last in runs]
            # A tokenizer of the user's own may cut anywhere.
            spans = spans or [own.span() for own in _spelt_out(word).finditer(text)]
            found += [Occurrence(*span, word) for span in spans[:_MOST_PLACES]]
        kept = list[Occurrence]()
        for own in sorted(found, key=lambda own: (own.start, -own.stop)):
            if not kept or own.start >= kept[-1].stop or own[:2] == kept[-1][:2]:
                kept.append(own)
        return kept


def _counted_as(rules: TextRules, chunks: list[str]) -> dict[str, tuple[str, ...]]:
    if rules.refusal or not chunks:
        return {chunk: (fold(chunk),) for chunk in chunks}
    cleaning = rules.after_splitting.cleaning
    rules = replace(rules, cleaning=cleaning and replace(cleaning, phrase_names=[]))
    counts, words = rules.count(chunks, str, rules.new_tally())
    listed, bounds = words.take(counts.indices).to_pylist(), itertools.pairwise(counts.indptr)
    return {chunk: tuple(listed[a:b]) for chunk, (a, b) in zip(chunks, bounds, strict=True)}


def _runs(chunks: list[tuple[str, ...]], word: str, parts: list[str]) -> list[tuple[int, int]]:
    """The first and the last chunk of each place where the word, or a phrase's `parts`, stand."""
    runs = [(at, at) for at, own in enumerate(chunks) if word in own]
    for first in (at for at, own in enumerate(chunks) if parts[0] in own) if parts else ():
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
    shown = {own.word for own in found if stretches[0][0] <= own.start < stretches[0][1]}
    if len(shown) == 1 and (others := [own for own in found if own.word not in shown]):
        stretches = sorted([_richest(found, 0), others[0][:2]])
    pieces, end = [""], 0
    for start, stop in (_widened(text, *own, _LENGTH // len(stretches)) for own in stretches):
        start = max(start, end)
        pieces[-1] += " … " * (start > end)
        for own in found:
            if start <= own.start < stop:
                pieces[-1] += text[start : own.start]
                pieces += [text[own.start : own.stop], ""]
                start = own.stop
        pieces[-1] += text[start:stop]
        end = max(start, stop)
    pieces[-1] += " …" * (has_more or end < len(text))
    return pieces


def _richest(found: Sequence[Occurrence], length: int) -> tuple[int, int]:
    """The shortest stretch of those with the most distinct words."""
    options = []
    for at, first in enumerate(found):
        words, stop = {first.word}, first.stop
        for own in itertools.islice(found, at + 1, None):
            if own.stop > max(first.start + length, first.stop):
                break
            if own.word not in words:
                words, stop = words | {own.word}, own.stop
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
