"""What documents that repeat each other have in common. Stores hold it, so it must never change."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from dask_apm.corpus.store.hashes import hash_texts
from dask_apm.corpus.text.markup import as_arrow, without_addresses, without_markup
from dask_apm.corpus.text.tokenizer import fold, only_texts
from dask_apm.kernels.records import Array

_RETWEET = r"^(?i:\s*rt\s+@\w+:?)+"
_PUNCTUATION = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))


def fingerprints(documents: Sequence[Any]) -> Array:
    """A hash of each text or list of tokens, and 0 for an empty one.

    In a text, markup, links, case, spacing, ASCII punctuation and "RT @name:" do not count.
    """
    texts = as_arrow(only_texts(documents))
    texts = pc.replace_substring_regex(without_addresses(without_markup(texts)), _RETWEET, "")
    pairs = zip(documents, texts.to_pylist(), strict=True)
    return hash_texts(
        _plain(text) if isinstance(own, str) else "\0".join(own) for own, text in pairs
    )


def _plain(text: str) -> str:
    if not text.isascii():
        text = fold(text)
    return b" ".join(text.encode().lower().translate(_PUNCTUATION).split()).decode()
