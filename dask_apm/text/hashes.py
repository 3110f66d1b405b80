"""Hashes of counts and texts. Stores hold them, so they must never change."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_apm.kernels.records import Array
from dask_apm.text.markup import as_arrow, without_addresses, without_markup
from dask_apm.text.tokenizer import fold, only_texts

_RETWEET = r"^(?i:\s*rt\s+@\w+:?)+"
_PUNCTUATION = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))


def hash_texts(texts: Iterable[str]) -> Array:
    """64 bits of BLAKE2b for each, and 0 for an empty one."""
    digests = (
        hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
        if text
        else bytes(8)
        for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def hash_words(words: Iterable[str]) -> Array:
    """For the many words of running text, where `hash_texts` is too slow. Made of two checksums."""
    encoded = list(map(str.encode, words))
    high = np.fromiter(map(zlib.crc32, encoded), np.uint64)
    low = np.fromiter(map(zlib.adler32, encoded), np.uint64)
    return _scramble((high << 32) + low)


def hash_rows(counts: sp.csr_array) -> Array:
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_scramble(_pairs(counts)))])
    return np.diff(totals[counts.indptr])


def digest_counts(counts: sp.csr_array, first_row: int) -> int:
    """A hash of each (row, word, count), added up, so that it does not depend on any cut."""
    rows = np.arange(first_row, first_row + counts.shape[0], dtype=np.uint64)
    mixed = np.repeat(_scramble(rows), np.diff(counts.indptr))
    mixed += _pairs(counts)
    return int(_scramble(mixed).sum())


def digest_hashes(hashes: Array, first: int, name: str) -> int:
    """The same for the hashes of consecutive texts of the array `name`."""
    places = np.arange(first, first + hashes.size, dtype=np.uint64) + hash_texts([name])
    return int(_scramble(_scramble(places) + hashes)[hashes != 0].sum())


def _pairs(counts: sp.csr_array) -> Array:
    return (counts.indices.astype(np.uint64) << 32) + counts.data.astype(np.uint64)


def _scramble(values: Array) -> Array:
    """In place, by the constants of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        values ^= values >> shift
        values *= factor
    return values


def fingerprints(documents: Sequence[Any]) -> Array:
    """A hash of each text or list of tokens, and 0 for an empty one.

    In a text, markup, links, case, spacing, ASCII punctuation and "RT @name:" do not count.
    """
    texts = as_arrow(only_texts(documents))
    texts = pc.replace_substring_regex(without_addresses(without_markup(texts)), _RETWEET, "")
    pairs = zip(documents, texts.to_pylist(), strict=True)
    return hash_texts(
        _plain(text) if isinstance(document, str) else "\0".join(document)
        for document, text in pairs
    )


def _plain(text: str) -> str:
    if not text.isascii():
        text = fold(text)
    return b" ".join(text.encode().lower().translate(_PUNCTUATION).split()).decode()
