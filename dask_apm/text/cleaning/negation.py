"""Joining a negation to the word that it negates, so that "has not arrived" gives not_arrive.

As a word of its own, "not" would lead every topic. Dropped, it would make a complaint into praise.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dask_apm.kernels.records import Array
from dask_apm.text.markup import as_arrow

#: What a token is to a negation: a function word that it reaches across, a word that it may negate,
#: a word that bars it, or the end of a clause.
PASSED, TARGET, BAR, END = range(4)
_UNDOES, _LEADS, _CLOSES, _FOLLOWS = range(4, 8)
#: By the roles that `languages.toml` describes.
_KINDS = {"ends": BAR, "undoes": _UNDOES, "leads": _LEADS, "closes": _CLOSES, "follows": _FOLLOWS}
_REACH = 3  # tokens, as in "not a very good"


class Negations:
    def __init__(self, roles: Mapping[str, Sequence[str]]) -> None:
        """As `stop_lists.negation_roles` gives them."""
        self._forms, self._shapes = as_arrow(list(roles)), [shape for _, shape in roles.values()]
        self._kinds = np.array([_KINDS[role] for role, _ in roles.values()], np.int8)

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
    at = np.flatnonzero(kinds >= _LEADS)
    before, after = _nearest(kinds, at, -1), _nearest(kinds, at, 1)
    # One that closes its clause negates what came before, as in "das schmeckt mir nicht".
    looks_back = (kinds[at] == _FOLLOWS) | ((kinds[at] == _CLOSES) & (kinds[after] == END))
    places = np.where(looks_back, before, after)
    is_found = kinds[places] == TARGET
    is_found[is_found] = kinds[places[is_found] + 1] != _UNDOES
    # The "pas" of "ne mange pas" is the same negation, whose word is negated already.
    is_found[1:] &= ~((kinds[at[1:]] == _CLOSES) & is_found[:-1] & (before[1:] == places[:-1]))
    return at[is_found], places[is_found]


def _nearest(kinds: Array, starts: Array, step: int) -> Array:
    """The first place in reach that is no function word, or else the last place in reach."""
    places = starts + step
    for _ in range(_REACH - 1):  # Every document has an END, which is also before the first one.
        places = places + step * ((kinds[places] == PASSED) | (kinds[places] >= _LEADS))
    return places
