"""Documents as sequences of numbered strings.

Cleaning needs the order of the words, which counts lack. Rules that read characters run once for
each distinct string, and rules about order run in numpy on the numbers. A text becomes a stream of
chunks, which is what stands between spaces, and that becomes a stream of tokens.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dask_apm.kernels.records import Array
from dask_apm.text import markup
from dask_apm.text.markup import as_arrow, replaced, without_addresses
from dask_apm.text.scripts import in_words, without_joiners
from dask_apm.text.tokenizer import fold, normal, with_cyrillic_apostrophes

#: Chunks of their own: the end of a line, the place of something that was dropped, and the starts
#: of a reply's subject and of a signature. `plain_spacing` takes these characters out of a text.
NEWLINE, _GAP, REPLY, SIGNATURE = "\x1e", "\x1f", "\x1d", "\x1c"

#: A longer text is cleaned in parts.
PART_CHARACTERS = 1 << 22
_SPACING = (
    (r"\r\n?|[\x1c-\x1f\x{85}\x{2028}\x{2029}]", "\n"),
    (r"[\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}]", " "),
)

#: The token for any punctuation, and for whatever was dropped.
BREAK = ""
#: As on Twitter, Mastodon and Reddit.
HANDLE = r"(?:^|[^\w\x{c0}-\x{52f}])(?:@[\w]+(?:[.@-]\w+)*|/?u/\w[\w-]{2,})"

# Letters that are in their normal form already.
_SIMPLE = r"^[0-9a-zA-ZÀ-ÖØ-öø-ıĴ-ľŁ-ňŊ-žЀ-џ]+$"
_RUN = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*+"
# Catalan has a dot inside words, and Hebrew its marks of abbreviation.
_WORD = rf"{_RUN}(?:(?:(?<=[lL])·(?=[lL])|(?<=\p{{Hebrew}})[׳״](?=\p{{Hebrew}})|'){_RUN})*+"
_WHOLE = (
    r"(?:\p{L}\.){2,}+(?![\p{L}\p{N}])|(?:\p{L}\.)++\p{L}(?![\p{L}\p{M}\p{N}'])",  # U.S.
    r"\d++(?:[.,]\d++)++(?!\p{L})",  # 12,000
    r"(?<!-)(?:\p{L}[\p{L}\p{M}\p{N}]*+-){1,3}\d++(?:\.\d++)?\p{L}?(?![\p{L}\p{N}])",  # covid-19
    r"(?<!-)\p{L}-\p{L}{2,}+(?![\p{M}\p{N}])",  # x-ray
    rf"{_WORD}(?:_++{_WORD})*+",
)
# No phrase ends inside sci-fi, TCP/IP or config.sys, nor at the full stop of Mr. or of an initial.
_TRANSPARENT = (
    r"(?<=[\p{L}\p{N}])(?:[-/](?=[\p{L}\p{N}])|\.(?=\p{Ll}|\p{Lu}{2}))"
    r"|(?<=(?<![\p{L}.])\p{Lu}\p{Ll}{0,2})\.(?=\n)| "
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

    def as_lists(self) -> Any:
        """An Arrow array, with a list of strings for each document."""
        return pa.LargeListArray.from_arrays(self.starts, self.strings.take(self.ids))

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
        if (gap := pc.index(strings, _GAP).as_py()) < 0:
            gap, strings = len(strings), pa.concat_arrays([strings, pa.array([_GAP], strings.type)])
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
        while (least := start + PART_CHARACTERS) < len(text):
            cuts = (text.find(mark, least, least + PART_CHARACTERS) for mark in "\n ")
            stop = next((cut for cut in cuts if cut >= 0), least + PART_CHARACTERS)
            yield [*rows, row], [*parts, text[start:stop]]
            rows, parts, start = [], [], stop
        rows.append(row)
        parts.append(text[start:])
    yield rows, parts


def chunks_of(texts: Any) -> Stream:
    """Every document ends in a blank line."""
    texts = replaced(texts, "[。！？]", ("[。！？]+", r"\0 "))
    texts = pc.replace_substring(pc.ascii_ltrim_whitespace(texts), "\n", f" {NEWLINE} ")
    end, nothing = (pa.scalar(text, texts.type) for text in (f" {NEWLINE} {NEWLINE}", ""))
    texts = pc.ascii_ltrim_whitespace(pc.binary_join_element_wise(texts, end, nothing))
    return Stream.of(pc.ascii_split_whitespace(texts))


def cuts_of(chunks: Stream) -> list[Array]:
    """For each document: after how many characters, spaces aside, something was dropped."""
    letters = np.append(0, np.cumsum(np.maximum(chunks.sizes() - 1, 0)[chunks.ids]))
    gaps = np.flatnonzero(chunks.having(_GAP))
    by_document = np.split(letters[gaps], np.searchsorted(gaps, chunks.starts[1:-1]))
    return [cuts - first for cuts, first in zip(by_document, letters[chunks.starts], strict=False)]


def texts_of(chunks: Stream) -> Any:
    """Texts again, with single spaces."""
    chunks = chunks.kept(~chunks.having(_GAP))
    texts = pc.binary_join(chunks.as_lists(), pa.scalar(" ", chunks.strings.type))
    return pc.ascii_trim_whitespace(pc.replace_substring_regex(texts, f" ?{NEWLINE} ?", "\n"))


def tokens_of(
    chunks: Stream,
    stop_words: Collection[str],
    is_handle: Array | None,
    *,
    languages: Sequence[str],
    whole: bool,
) -> Stream:
    """With `whole`, compounds such as covid-19 are one token. With `is_handle`, handles go."""
    newline = chunks.having(NEWLINE)
    if is_handle is not None:
        is_rt = chunks.matches("^(?i:rt):?$")[chunks.ids]
        chunks = chunks.with_gaps(is_rt & np.roll(is_handle, -1))
    strings = without_addresses(chunks.strings, ",")
    if is_handle is not None:
        strings = replaced(strings, "@|u/", (HANDLE, ","))
    if whole:  # Amazon.com is Amazon.
        strings = replaced(strings, r"\.[cone]", (r"(\w)\.(?:com|org|net|edu)\b", r"\1"))
    forms = _forms(in_words(strings, languages), whole)
    parts = forms.expanded(_at_apostrophes(forms.strings, stop_words, whole))
    # A phrase goes on in the next line, but not after a blank one.
    return chunks.kept(~newline | np.roll(newline, 1)).expanded(parts)


def entry_words(entries: Sequence[str], *, whole: bool) -> list[list[str]]:
    """The folded words of each entry of a list, with its contractions whole."""
    forms = _forms(as_arrow([" ".join(entry.split()) for entry in entries]), whole).as_lists()
    return [
        [with_cyrillic_apostrophes(fold(form)) for form in row if form] for row in forms.to_pylist()
    ]


def phrase_name(tokens: list[str]) -> str:
    return without_joiners("_".join(tokens).replace("_'", "'").replace("'_", "'"))


@functools.cache
def _pattern(whole: bool) -> Any:
    """Its group holds a token, or a newline, or nothing at a break."""
    token = "|".join(_WHOLE) if whole else _WORD
    return regex.compile(rf"(?:{_TRANSPARENT})*+(?:({token}|\n)|[^\p{{L}}\p{{N}}\n]++)")


def _forms(chunks: Any, whole: bool) -> Stream:
    """Each chunk as a document. Most are one word and its punctuation, and need no pattern."""
    bare = pc.ascii_rtrim(chunks, ',.;:!?)"')
    is_word = pc.match_substring_regex(bare, _SIMPLE)
    is_simple = pc.or_(pc.equal(bare, chunks), pc.greater(pc.utf8_length(bare), 3))
    is_mixed = pc.invert(pc.and_(is_word, is_simple))
    with_break = pc.binary_join_element_wise(
        bare, *(pa.scalar(text, bare.type) for text in (BREAK, " "))
    )
    text = "\n".join([*chunks.filter(is_mixed).to_pylist(), ""])
    chunks = pc.if_else(pc.equal(bare, chunks), chunks, with_break)
    text = normal(text).replace("\u2010", "-")
    lines = " ".join(_pattern(whole).findall(text)).split("\n")[:-1]
    # The separator on either side of each newline is no part of a line.
    lines = [line[n > 0 : -1] for n, line in enumerate(lines)]
    forms = Stream.of(
        pc.split_pattern(pc.replace_with_mask(chunks, is_mixed, as_arrow(lines)), " ")
    )
    if not whole:
        return forms
    undotted = r"^(?:\p{L}\.)+\p{L}$"  # U.S is U.S.
    return forms._replace(strings=replaced(forms.strings, r"\.", (undotted, r"\0.")))


def _is_ending(part: str) -> bool:
    return len(part) == 1 or part.lower() in ("ll", "re", "ve")


def _at_apostrophes(forms: Any, stop_words: Collection[str], whole: bool) -> Stream:
    """l' and 's part from their word. A stop word stays whole, and with `whole` so does Qur'an."""

    def parted(form: str) -> str:
        if "_" in form or fold(form) in stop_words:
            return form
        first, *rest = form.split("'")
        if len(first) == 1 or (fold(first) in stop_words and len(first) <= len(rest[0])):
            return " ".join([f"{first}'", *rest])
        if whole and len(first) > 2 and fold(first) not in stop_words and not _is_ending(rest[0]):
            return " ".join([f"{first}'{rest[0]}", *(f"'{part}" for part in rest[1:])])
        return " ".join([first, *(f"'{part}" if _is_ending(part) else part for part in rest)])

    has_one = pc.match_substring(forms, "'")
    spaced = pa.array(list(map(parted, forms.filter(has_one).to_pylist())), forms.type)
    return Stream.of(pc.split_pattern(pc.replace_with_mask(forms, has_one, spaced), " "))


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
