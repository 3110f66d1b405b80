"""Cutting speeches and books into passages: paragraphs, or runs of so many words."""

import re
from typing import Any

from dask_apm.errors import InputError

_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_NEWLINE = re.compile(r"\r\n?|[\x85\u2028]")
_AFTER_SENTENCE = re.compile(r"""([.!?…]["'”’»)]?)[^\S\n]*+\n""")
# No typewriter, mail program or page wraps its lines as late as this.
_UNWRAPPED = 160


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
