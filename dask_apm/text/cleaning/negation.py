"""Joining a negation to the word that it negates, so that "has not arrived" gives not_arrive.

As a word of its own, "not" would lead every topic. Dropped, it would make a complaint into praise.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dask_apm.kernels.records import Array
from dask_apm.text.markup import as_arrow

#: What a token is to a negation: a function word that it reaches across, a word that it may negate,
#: a word that bars it, or the end of a clause.
PASSED, TARGET, BAR, END = range(4)
_LEADING, _FOLLOWING = 4, 5  # negations, which come before their word or after it
_REACH = 3  # tokens, as in "not a very good"


class Negations:
    def __init__(self, shapes: Mapping[str, str]) -> None:
        """As `stop_lists.negation_shapes` gives them."""
        self._forms, self._shapes = as_arrow(list(shapes)), list(shapes.values())
        kinds = [_FOLLOWING if s[:1] == "{" else _LEADING if s else BAR for s in self._shapes]
        self._kinds = np.array([*kinds, PASSED], np.int8)  # The last is for the number -1.

    def marked(self, forms: Any, kinds: Array) -> Array:
        """The `kinds` of these folded tokens, with the negations among them."""
        numbers = self._numbers(forms)
        return np.where(numbers < 0, kinds, self._kinds[numbers])

    def joined(self, negations: Any, words: Any) -> Any:
        pairs = zip(self._numbers(negations).tolist(), words.to_pylist(), strict=True)
        return as_arrow([self._shapes[number].format(word) for number, word in pairs])

    def _numbers(self, forms: Any) -> Array:
        return np.asarray(pc.index_in(pc.utf8_trim(forms, "'"), self._forms).fill_null(-1))


def negated_places(kinds: Array) -> tuple[Array, Array]:
    """Where the negations that found a word stand, and where those words do."""
    at = np.flatnonzero(kinds >= _LEADING)
    leads = kinds[at] == _LEADING
    before, after = _nearest(kinds, at, -1), _nearest(kinds, at, 1)
    # One that closes its clause negates what came before, as in "ich mag das nicht".
    places = np.where(leads & (kinds[after] != END), after, before)
    is_found = kinds[places] == TARGET
    # The "pas" of "ne mange pas" is the same negation, whose word is negated already.
    is_found[1:] &= ~(leads[1:] & is_found[:-1] & (before[1:] == places[:-1]))
    return at[is_found], places[is_found]


def _nearest(kinds: Array, starts: Array, step: int) -> Array:
    """The first place in reach that is no function word, or else the last place in reach."""
    places = starts + step
    for _ in range(_REACH - 1):  # Every document has an END, which is also before the first one.
        places = places + step * ((kinds[places] == PASSED) | (kinds[places] >= _LEADING))
    return places
