"""From chunks to tokens, which still have their case, with a mark wherever a phrase must end."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dask_apm.corpus.cleaning.streams import NEWLINE, Stream
from dask_apm.corpus.text.markup import as_arrow, replaced, without_addresses
from dask_apm.corpus.text.tokenizer import (
    fold,
    normal,
    with_cyrillic_apostrophes,
    without_turkish_suffixes,
)
from dask_apm.kernels.records import Array

#: The token for any punctuation, and for whatever was dropped.
BREAK = ""
#: As on Twitter, Mastodon and Reddit.
HANDLE = r"(?:^|[^\w\x{c0}-\x{52f}])(?:@[\w]+(?:[.@-]\w+)*|/?u/\w[\w-]{2,})"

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


def tokens_of(
    chunks: Stream,
    stop_words: Collection[str],
    is_handle: Array | None,
    *,
    is_turkish: bool,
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
    forms = _forms(without_turkish_suffixes(strings) if is_turkish else strings, whole)
    parts = forms.expanded(_at_apostrophes(forms.strings, stop_words, whole))
    # A phrase goes on in the next line, but not after a blank one.
    return chunks.kept(~newline | np.roll(newline, 1)).expanded(parts)


def whole_words(entries: Sequence[str]) -> list[str]:
    """The folded words of a list, with its compounds and contractions whole."""
    forms = _forms(as_arrow(" ".join(entries).split()), whole=True).strings.to_pylist()
    return [with_cyrillic_apostrophes(fold(form)) for form in forms if form != BREAK]


def phrase_name(tokens: list[str]) -> str:
    return "_".join(tokens).replace("_'", "'").replace("'_", "'")


@functools.cache
def _pattern(whole: bool) -> Any:
    """Its group holds a token, or a newline, or nothing at a break."""
    token = "|".join(_WHOLE) if whole else _WORD
    return regex.compile(rf"(?:{_TRANSPARENT})*+(?:({token}|\n)|[^\p{{L}}\p{{N}}\n]++)")


def _forms(chunks: Any, whole: bool) -> Stream:
    """Each chunk as a document. Most are one word and its punctuation, and need no pattern."""
    bare = pc.ascii_rtrim(chunks, ',.;:!?)"')
    is_closed = pc.and_(pc.ascii_is_alnum(bare), pc.greater(pc.binary_length(bare), 3))
    is_mixed = pc.invert(pc.or_(pc.ascii_is_alnum(chunks), is_closed))
    with_break = pc.binary_join_element_wise(
        bare, *(pa.scalar(own, bare.type) for own in (BREAK, " "))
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
