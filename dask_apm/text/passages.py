"""Cutting speeches and books into passages: paragraphs, or runs of so many words."""

import bisect
import itertools
import re
from typing import Any, NamedTuple

from dask_apm.errors import InputError

_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_NEWLINE = re.compile(r"\r\n?|[\x85\u2028]")
_AFTER_SENTENCE = re.compile(r"""([.!?…]["'”’»)]?)[^\S\n]*+\n""")
# No typewriter, mail program or page wraps its lines as late as this.
_UNWRAPPED = 160
#: It stands where words were left out of a quotation.
CUT = "…"


class Readable(NamedTuple):
    """A document without its markup and boilerplate."""

    text: Any  # or a list of tokens
    cuts: list[int]  # after how many characters, spaces aside, words were dropped; rising

    @classmethod
    def joined(cls, parts: list["Readable"]) -> "Readable":
        cuts, first = list(parts[0].cuts), 0
        for before, part in itertools.pairwise(parts):
            first += _n_letters(before.text)
            cuts += [first + cut for cut in part.cuts]
        return cls("\n".join(part.text for part in parts), cuts)

    def quoted(self, passages: list[Any]) -> list[Any]:
        """Its `passages`, with a mark wherever words were dropped from within one."""
        if not self.cuts:
            return passages
        marked, seen, cuts = [], 0, set(self.cuts)
        for passage in passages:
            first, seen = seen, seen + _n_letters(passage)
            if bisect.bisect(self.cuts, first) == bisect.bisect_left(self.cuts, seen):
                marked.append(passage)
                continue
            pieces = re.split(r"(\s+)", passage)
            for at in range(0, len(pieces) - 1, 2):
                first += len(pieces[at])
                pieces[at] += f" {CUT}" * (first in cuts)
            marked.append("".join(pieces))
        return marked


def _n_letters(text: str) -> int:
    return sum(map(len, text.split()))


def passages(document: Any, split: str | int, place: str) -> list[Any]:
    """Of a text or a list of tokens. An empty document is one empty passage."""
    if isinstance(document, str):
        found = _paragraphs(document) if isinstance(split, str) else _runs(document, split)
        return [text for passage in found if (text := passage.strip())] or [""]
    if isinstance(split, str):
        raise InputError(
            f"{place} is a list of tokens, which has no paragraphs; give the split option a "
            "number, or False"
        )
    return [document[start : start + split] for start in range(0, len(document), split)] or [""]


def _paragraphs(text: str) -> list[str]:
    """Blank lines part them, and so does every line break in a text that is not wrapped."""
    text = _NEWLINE.sub("\n", text).replace("\u2029", "\n\n").strip()
    lines = text.split("\n")
    if 2 * sum(len(line) for line in lines if len(line) > _UNWRAPPED) > len(text):
        return lines
    if len(blocks := _BLANK_LINE.split(text)) > 1:
        return blocks
    if 2 * sum(line.lstrip()[:1].islower() for line in lines[1:]) < len(lines) - 1:
        return lines
    # Wrapped, with no blank line: a sentence that ends with its line most often ends a paragraph.
    marked = _AFTER_SENTENCE.sub("\\1\n\n", text)
    return marked.split("\n\n") if marked != text or re.search("[.!?]", text) else lines


def _runs(text: str, n_words: int) -> list[str]:
    if n_words >= len(text):  # A pattern cannot count as far as any number.
        return [text]
    return re.findall(rf"(?:\S++\s*+){{1,{n_words}}}+", text)
