"""From texts, or lists of tokens, to counts of words.

Text is first cut where only ASCII decides, in Arrow and outside the GIL. The rules that need
Unicode's tables then run on the distinct pieces alone, which are few.
"""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import regex
import scipy.sparse as sp

from dask_apm.kernels.records import Array

_MAX_WORD_LENGTH = 255

#: So much of a batch is split at a time.
PART_BYTES = 1 << 23
_ASCII = re.sub(rb"[^a-z0-9'\x80-\xff]", b" ", bytes(range(256)).lower())

# Soft hyphens, joiners, direction marks and the Arabic tatweel; but a zero-width space separates.
_INVISIBLE = regex.compile(r"(?V1)[[\p{Default_Ignorable_Code_Point}\u0640]--\u200b]+")
# Normalising sorts marks, in a time that grows with their square. Such a word is too long to count.
_STACKED_MARKS = regex.compile(r"(\p{M}(?<!\p{M}\p{M})\p{M}{300})\p{M}++")
# Normalising would glue ™ or a footnote's ¹ to the word before it.
_SYMBOLS = regex.compile(r"(?V1)[[\p{So}\p{No}]--[\p{Han}₀-₉]]+")
_SEPARATORS = regex.compile(
    r"[^\p{L}\p{M}\p{N}'\n](?<!l·(?=l)|\p{Hebrew}[׳״](?=\p{Hebrew}))\p{M}*|(?<=^|['\n])\p{M}+"
)
_CYRILLIC_APOSTROPHE = regex.compile(r"'(?<=\p{Cyrillic}')(?=\p{Cyrillic})")


class Counted(NamedTuple):
    counts: sp.csr_array  # document × word
    words: Any  # an Arrow array, in the order of first appearance


def fold(text: str) -> str:
    """One spelling for all that differs only in case or in how Unicode encodes it."""
    if text.isascii():
        return text.lower()
    text = _composed(text).casefold()
    text = unicodedata.normalize("NFKC", text.replace("i\u0307", "i"))  # from the Turkish İ
    return text.replace("’", "'").replace("ʼ", "'")


def _composed(text: str) -> str:
    if text.isascii():
        return text
    if not (text.isalpha() and max(text) < "\u0600"):  # Else it is one word, with no such sign.
        text = _STACKED_MARKS.sub(r"\1", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text)


def normal(text: str) -> str:
    """As `fold`, but in its own case, and with commas for the symbols that end a word."""
    text = _composed(_SYMBOLS.sub(",", text))
    return with_cyrillic_apostrophes(text.replace("’", "'").replace("ʼ", "'"))


def with_cyrillic_apostrophes(text: str) -> str:
    """As the letter that they are in Ukrainian and Belarusian."""
    return _CYRILLIC_APOSTROPHE.sub("ʼ", text)


def with_turkish_i(text: str) -> str:
    """Turkish has two letters i, and the capital of the one without a dot is I."""
    return text.replace("I\u0307", "i").replace("İ", "i").replace("I", "ı")


def spaced(text: str) -> str:
    """Folded, with spaces for all but letters, their marks, digits, apostrophes and line ends."""
    text = _SEPARATORS.sub(" ", fold(_SYMBOLS.sub(" ", text)))
    return with_cyrillic_apostrophes(text)


def count_texts(texts: Any, stop_words: Collection[str]) -> Counted:
    """`texts` are an Arrow array."""
    counts, pieces = _count_pieces(texts)
    pieces = _spaced_pieces(pieces)

    # "won't" is looked up whole, so that it need not take "won" with it.
    stop = pa.array(list(stop_words), pa.large_string())
    piece, forms = _flatten(pc.ascii_split_whitespace(pieces))
    kept = pc.invert(pc.is_in(pc.utf8_trim(forms, "'"), stop))
    form, words = _flatten(pc.split_pattern(forms.filter(kept), "'"))
    piece = piece[np.asarray(kept)][form]

    wanted = has_word_length(words) & ~np.asarray(pc.is_in(words, stop))
    spelling = tally(piece[wanted], words.filter(wanted), len(pieces))
    return Counted(counts @ spelling.counts, spelling.words)


def has_word_length(words: Any) -> Array:
    length = np.asarray(pc.utf8_length(words))
    wanted = (length > 1) & (length <= _MAX_WORD_LENGTH)
    single = np.flatnonzero(length == 1)
    wanted[single] = pc.match_substring_regex(words.take(single), r"[\p{Han}\p{Hangul}]")
    return wanted


def count_tokens(documents: Sequence[Sequence[str]], stop_words: Collection[str]) -> Counted:
    """Tokens keep their case and their length. Blank ones and stop words are left out."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    columns = np.fromiter(map(numbers.__getitem__, itertools.chain(*documents)), np.int64)
    rows = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    counts = ones(rows, columns, (len(documents), len(numbers)))
    words = {
        number: unicodedata.normalize("NFC", valid(token))
        for token, number in numbers.items()
        if token.strip() and not (stop_words and fold(token) in stop_words)
    }
    names = pa.array(list(words.values()), pa.large_string())
    spelling = tally(np.array(list(words), np.int64), names, len(numbers))
    return Counted(counts @ spelling.counts, spelling.words)


def valid(text: str) -> str:
    """With an escape for half an emoji, or a byte of a file's name, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def only_texts(documents: Sequence[Any]) -> list[str]:
    """With an empty text for each list of tokens, so that the rows stay in place."""
    return [document if isinstance(document, str) else "" for document in documents]


def arrow_texts(texts: Sequence[str]) -> Any:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        return pa.array(list(map(valid, texts)), pa.large_string())


def quick_hashes(strings: Any) -> Array:
    """Of an Arrow array. They are pandas' own and may change, so no store holds them."""
    return pd.util.hash_array(strings.to_numpy(zero_copy_only=False), categorize=False)


def _spaced_pieces(pieces: Any) -> Any:
    """`spaced` of each. Most need no more than their lower case, which Arrow gives faster."""
    wide = pc.invert(pc.ascii_is_alnum(pieces))
    some = pieces.filter(wide)
    odd = pc.invert(pc.match_substring_regex(some, _simple_pattern()))
    texts, some = some.filter(odd).to_pylist(), pc.utf8_lower(some)
    if texts:
        some = pc.replace_with_mask(some, odd, arrow_texts(spaced("\n".join(texts)).split("\n")))
    return pc.replace_with_mask(pieces, wide, some)


@functools.cache
def _simple_pattern() -> str:
    """Latin, Greek, Cyrillic, Armenian, Hebrew or Arabic letters, none of which combine."""
    letters = [c for c in map(chr, [*range(0x250), *range(0x370, 0x700)]) if c.isalpha()]
    lower = pc.utf8_lower(arrow_texts(letters)).to_pylist()
    simple = "".join(c for c, small in zip(letters, lower, strict=True) if spaced(c) == small)
    return f"^([0-9{simple}]*|[0-9'{''.join(c for c in simple if ord(c) < 0x250)}]*)$"


def _count_pieces(texts: Any) -> Counted:
    """Counts of what lies between ASCII spaces and punctuation. Entries may repeat."""
    _, bounds, content = texts.buffers()
    bounds = np.frombuffer(bounds, np.int64)[texts.offset :][: len(texts) + 1]
    plain, groups, stop = content.to_pybytes().translate(_ASCII), list[Counted](), 0
    while stop < len(plain) or not groups:  # In parts, so that the pieces are never all in memory.
        start, stop = stop, plain.find(b" ", stop + PART_BYTES) + 1 or len(plain)
        within = pa.py_buffer(bounds.clip(start, stop))
        part = pa.LargeStringArray.from_buffers(len(texts), within, pa.py_buffer(plain))
        lists = pc.ascii_split_whitespace(part)
        coded = lists.flatten().dictionary_encode()
        uses = _uses(np.array(lists.offsets), np.asarray(coded.indices), len(coded.dictionary))
        counts = uses if len(plain) <= PART_BYTES else _summed(uses)
        groups.append(Counted(counts, coded.dictionary))
    return added(groups)


def added(groups: Sequence[Counted]) -> Counted:
    """Counts of the same documents, each by words of its own."""
    if len(groups) == 1:
        return groups[0]
    pieces = pa.concat_arrays([group.words for group in groups])
    same = tally(np.arange(len(pieces)), pieces, len(pieces))
    return Counted(sp.hstack([group.counts for group in groups], "csr") @ same.counts, same.words)


def _flatten(lists: Any) -> tuple[Array, Any]:
    return np.asarray(pc.list_parent_indices(lists)), lists.flatten()


def tally(rows: Array, words: Any, n_rows: int) -> Counted:
    coded = words.dictionary_encode()
    shape = n_rows, len(coded.dictionary)
    return Counted(ones(rows, np.asarray(coded.indices), shape), coded.dictionary)


def _uses(starts: Array, columns: Array, n_columns: int) -> sp.csr_array:
    layout = np.ones(columns.size, np.int64), columns.copy(), starts
    return sp.csr_array(layout, (starts.size - 1, n_columns))


def ones(rows: Array, columns: Array, shape: tuple[int, int]) -> sp.csr_array:
    """How often each place is named. `rows` are in order."""
    return _summed(_uses(np.searchsorted(rows, np.arange(shape[0] + 1)), columns, shape[1]))


def _summed(uses: sp.csr_array) -> sp.csr_array:
    # A product sums duplicates in linear time, where sum_duplicates would sort.
    return uses @ sp.eye_array(uses.shape[1], dtype=np.int64, format="csr")
