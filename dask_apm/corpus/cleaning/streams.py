"""Documents as sequences of numbered strings.

Cleaning needs the order of the words, which counts lack. Rules that read characters run once for
each distinct string, and rules about order run in numpy on the numbers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_apm.corpus.text import markup
from dask_apm.corpus.text.markup import replaced
from dask_apm.kernels.records import Array

#: Chunks of their own: the end of a line, the place of something that was dropped, and the starts
#: of a reply's subject and of a signature. `plain_spacing` takes these characters out of a text.
NEWLINE, GAP, REPLY, SIGNATURE = "\x1e", "\x1f", "\x1d", "\x1c"

_PART = 1 << 22  # characters
_SPACING = (
    (r"\r\n?|[\x1c-\x1f\x{85}\x{2028}\x{2029}]", "\n"),
    (r"[\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}]", " "),
)


class Stream(NamedTuple):
    ids: Array  # the positions in `strings` of all the documents' items, one after another
    starts: Array  # of each document in `ids`, and the end of the last
    strings: Any  # an Arrow array

    @classmethod
    def of(cls, lists: Any) -> "Stream":
        """From an Arrow array with a list of strings for each document."""
        coded = lists.flatten().dictionary_encode()
        return cls(np.asarray(coded.indices), np.asarray(lists.offsets, np.int64), coded.dictionary)

    @classmethod
    def of_lists(cls, lists: list[list[str]]) -> "Stream":
        return cls.of(pa.array(lists, pa.large_list(pa.large_string())))

    @property
    def n_documents(self) -> int:
        return self.starts.size - 1

    def rows(self, positions: Array) -> Array:
        """The documents that hold these places of `ids`, which are in order."""
        sizes = np.diff(np.searchsorted(positions, self.starts))
        return np.repeat(np.arange(self.n_documents, dtype=np.int32), sizes)

    def matches(self, pattern: str) -> Array:
        """For each of the `strings`."""
        return markup.matches(self.strings, pattern)

    def sizes(self) -> Array:
        """For each of the `strings`: its characters and a space. A mark or a break has none."""
        lengths = np.asarray(pc.utf8_length(self.strings), np.int64)
        return (lengths + 1) * ~self.matches(r"^[\x1c-\x1f]?$")

    def having(self, string: str) -> Array:
        """For each place of `ids`."""
        return self.ids == pc.index(self.strings, string).as_py()

    def kept(self, mask: Array) -> "Stream":
        positions = np.flatnonzero(mask)
        return Stream(self.ids[positions], np.searchsorted(positions, self.starts), self.strings)

    def with_gaps(self, mask: Array) -> "Stream":
        strings = self.strings
        if (gap := pc.index(strings, GAP).as_py()) < 0:
            gap, strings = len(strings), pa.concat_arrays([strings, pa.array([GAP], strings.type)])
        return Stream(np.where(mask, np.int32(gap), self.ids), self.starts, strings)

    def expanded(self, parts: "Stream") -> "Stream":
        """Each string gives way to the document of `parts` that has its number."""
        lists = pa.LargeListArray.from_arrays(parts.starts, parts.ids).take(self.ids)
        starts = np.asarray(lists.offsets)[self.starts]
        return Stream(np.asarray(lists.flatten()), starts, parts.strings)


def plain_spacing(texts: Any) -> Any:
    """With ASCII's space and line feed for their like."""
    return replaced(texts, "|".join(pattern for pattern, _ in _SPACING), *_SPACING)


def in_parts(texts: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Groups of texts with their rows. A long one is cut, which bounds the memory."""
    rows: list[int] = []
    parts: list[str] = []
    for row, text in enumerate(texts):
        start = 0
        while (least := start + _PART) < len(text):
            cuts = (text.find(mark, least, least + _PART) for mark in "\n ")
            stop = next((cut for cut in cuts if cut >= 0), least + _PART)
            yield [*rows, row], [*parts, text[start:stop]]
            rows, parts, start = [], [], stop
        rows.append(row)
        parts.append(text[start:])
    yield rows, parts


def chunks_of(texts: Any) -> Stream:
    """A chunk is what stands between spaces. Every document ends in a blank line."""
    texts = replaced(texts, "[。！？]", ("[。！？]+", r"\0 "))
    texts = pc.replace_substring(pc.ascii_ltrim_whitespace(texts), "\n", f" {NEWLINE} ")
    end, nothing = (pa.scalar(own, texts.type) for own in (f" {NEWLINE} {NEWLINE}", ""))
    texts = pc.ascii_ltrim_whitespace(pc.binary_join_element_wise(texts, end, nothing))
    return Stream.of(pc.ascii_split_whitespace(texts))


def texts_of(chunks: Stream) -> Any:
    """Texts again, with single spaces."""
    chunks = chunks.kept(~chunks.having(GAP))
    lists = pa.LargeListArray.from_arrays(chunks.starts, chunks.strings.take(chunks.ids))
    texts = pc.binary_join(lists, pa.scalar(" ", chunks.strings.type))
    return pc.ascii_trim_whitespace(pc.replace_substring_regex(texts, f" ?{NEWLINE} ?", "\n"))


def covered(starts: Array, stops: Array, size: int) -> Array:
    """Which of `size` places lie in any of the spans."""
    steps = np.zeros(size + 1, np.int32)
    np.add.at(steps, starts, np.int32(1))
    np.add.at(steps, stops, np.int32(-1))
    return np.cumsum(steps[:-1], dtype=np.int32) > 0


def n_within(positions: Array, starts: Array, stops: Array) -> Array:
    """How many of the sorted `positions` lie in each span."""
    return np.searchsorted(positions, stops) - np.searchsorted(positions, starts)


def document_frequencies(items: Array, rows: Array, n_items: int = 0) -> Array:
    """In how many documents each item is. `rows` are in order."""
    return np.bincount(items[first_in_document(items, rows)], minlength=n_items)


def first_in_document(items: Array, rows: Array) -> Array:
    """The positions at which a document has an item for the first time. `rows` are in order."""
    # Sorting them with their positions in the low bits is much faster than a stable argsort.
    packed = np.sort((items.astype(np.int64) << 32) + np.arange(items.size))
    order, is_first = packed & (2**32 - 1), np.ones(items.size, bool)
    is_first[1:] = (np.diff(packed >> 32) != 0) | (np.diff(rows[order]) != 0)
    return order[is_first]
