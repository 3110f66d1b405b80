"""Words of a cleaned corpus that say the same thing, so that an edge between them tells little."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.settings import Cleaning
from dask_apm.text.tokenizer import fold

_MOST_PARTS = 10
_SHORTEST_STEM, _STEM_SHARE = 4, 0.75  # letters, and of the shorter word


def phrases_with_parts(words: Sequence[str], settings: Cleaning) -> Array:
    """Pairs of places in `words`: a phrase or a negated word, and a word or phrase within it."""
    word_of = settings.word_of_form
    tokens = dict(zip(settings.phrase_names, settings.phrase_tokens, strict=True))
    parts = (fold(tokens.get(word, word)).replace("_", "\t").split("\t") for word in words)
    keys = [tuple(word_of.get(part, part) for part in of_word) for of_word in parts]
    places = {key: place for place, key in enumerate(keys)}
    pairs = [
        (place, places[key[start:stop]])
        for place, key in enumerate(keys)
        for start, stop in itertools.combinations(range(len(key[:_MOST_PARTS]) + 1), 2)
        if key[start:stop] in places and stop - start < len(key)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def share_a_stem(words: Iterable[str], others: Iterable[str]) -> Array:
    """For each pair, whether they begin alike, as secure and security do."""
    shared = []
    for word, other in zip(words, others, strict=True):
        length = max(_SHORTEST_STEM, math.ceil(_STEM_SHARE * min(len(word), len(other))))
        shared.append(word[:length] == other[:length])
    return np.array(shared, bool)
