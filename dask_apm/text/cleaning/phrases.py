"""Finding phrases in a sample, and the places of listed phrases in any text.

Both work on keys: a number for each token, which the forms of one word share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.recurring import LEAST_DOCUMENTS
from dask_apm.text.cleaning.streams import Stream, covered, document_frequencies, first_in_document

#: What a token may be in a phrase that is learnt: nothing, a link such as "of", or any part.
BREAKS, LINKS, CONTENT = range(3)

# Normalised pointwise mutual information (Bouma 2009) is 0 by chance, and 1 for words that are
# never apart.
_LEAST_NPMI = 0.6
# A phrase takes the place of its words. Where it is much of what a text says, as "verify my
# identity" is of a query, that parts the text from those that say the same in another way. So
# either both words are mostly in the phrase, or it is a small share of the words of its texts.
_MOSTLY_BOUND, _SMALL_SHARE = 0.5, 0.2
# A phrase that has the same word beside it this often is a fragment without it, as "war ii" is.
_FRAGMENT_SHARE = 0.8
_MOST_LINKS = 2  # as in state of the union
_MIXER = 0x2545F4914F6CDD1D
_MOST_TOKENS = 5  # More are a sentence, which nobody would read as one word.
_ROUNDS = 2  # The second joins phrases to words or to each other, as in world war ii.


class Places(NamedTuple):
    starts: Array
    stops: Array
    phrases: Array  # their numbers in the list


def find_places(keys: Array, phrases: Sequence[Sequence[int]]) -> Places:
    """Where two overlap, the one that is earlier in the list wins."""
    n_keys = max(keys.max(initial=0), *map(max, phrases), 0) + 1
    # A trie: `steps` leads from a node and a key to a node, and `ends` from a node to its phrase.
    steps, ends = dict[int, int](), dict[int, int]()
    for number, phrase in enumerate(phrases):
        node = 0
        for key in phrase:
            node = steps.setdefault(node * int(n_keys) + key, len(steps) + 1)
        ends.setdefault(node, number)
    phrase_at, index = np.full(len(steps) + 1, -1), pd.Index(list(steps), np.int64)
    phrase_at[list(ends)] = list(ends.values())

    opens = np.zeros(n_keys, bool)
    opens[[phrase[0] for phrase in phrases]] = True
    starts = np.flatnonzero(opens[keys])
    nodes, length, found = np.zeros(starts.size, np.int64), 0, [np.empty((3, 0), np.int64)]
    while starts.size:  # Every document ends in a break, which no phrase holds.
        nodes = index.get_indexer(nodes * n_keys + keys[starts + length]) + 1
        starts, nodes, length = starts[nodes > 0], nodes[nodes > 0], length + 1
        ended = phrase_at[nodes] >= 0
        found.append(np.array([starts[ended], starts[ended] + length, phrase_at[nodes[ended]]]))
    return _without_overlaps(np.concatenate(found, axis=1), keys.size)


def _without_overlaps(places: Array, size: int) -> Places:
    starts, stops, phrases = places = places[:, np.argsort(places[0], kind="stable")]
    is_kept = np.ones(starts.size, bool)
    is_kept[1:] = starts[1:] >= np.maximum.accumulate(stops)[:-1]
    is_kept[:-1] &= stops[:-1] <= starts[1:]
    rivals = np.flatnonzero(~is_kept)
    rivals, taken = rivals[np.argsort(phrases[rivals], kind="stable")], bytearray(size)
    for rival, start, stop in zip(
        rivals, starts[rivals].tolist(), stops[rivals].tolist(), strict=True
    ):
        if 1 not in taken[start:stop]:
            taken[start:stop], is_kept[rival] = b"\1" * (stop - start), True
    return Places(*places[:, is_kept])


def insides(places: Places, size: int) -> Array:
    """The tokens of phrases, but for the first of each."""
    return covered(places.starts + 1, places.stops, size)


def collocations(tokens: Stream, key_of: Array, role_of: Array, opens: Array) -> list[list[int]]:
    """Each phrase as the tokens of its commonest wording, in the order in which they should win.

    `opens` says which tokens may be the first of the links between two words.
    """
    keys, phrases = key_of[tokens.ids], list[list[int]]()
    places = Places(*np.empty((3, 0), np.int64))
    for _ in range(_ROUNDS):
        new = [
            keys[start:stop].tolist()
            for start, stop in _pairs(tokens, keys, role_of, opens, places)
        ]
        if not new:
            break
        phrases = new + phrases
        places = find_places(keys, phrases)
    places = find_places(keys, _in_use(tokens, phrases, places))
    wordings: dict[int, dict[bytes, int]] = {}
    for start, stop, phrase in zip(*(column.tolist() for column in places), strict=True):
        uses, wording = wordings.setdefault(phrase, {}), tokens.ids[start:stop].tobytes()
        uses[wording] = uses.get(wording, 0) + 1
    commonest = (max(uses, key=uses.__getitem__) for _, uses in sorted(wordings.items()))
    return [np.frombuffer(wording, tokens.ids.dtype).tolist() for wording in commonest]


def _in_use(tokens: Stream, phrases: list[list[int]], places: Places) -> list[list[int]]:
    """Without those that nearly always lose to another, as "of the united" does."""
    n_documents = document_frequencies(places.phrases, tokens.rows(places.starts), len(phrases))
    return [phrase for phrase, n in zip(phrases, n_documents, strict=True) if n >= LEAST_DOCUMENTS]


def _pairs(
    tokens: Stream, keys: Array, role_of: Array, opens: Array, places: Places
) -> list[tuple[int, int]]:
    """One place of each collocation of two terms, the best first. A term is a word or a phrase."""
    n_keys, roles = int(keys.max(initial=0)) + 1, role_of[tokens.ids]
    terms = keys.copy()
    terms[places.starts] = n_keys + places.phrases
    heads = np.flatnonzero((roles != LINKS) & ~insides(places, keys.size)).astype(np.int32)
    ends = heads + 1
    ends[np.searchsorted(heads, places.starts)] = places.stops
    terms, is_content = terms[heads], roles[heads] == CONTENT
    uses, n_tokens = np.bincount(terms), max(1, int(np.count_nonzero(roles != BREAKS)))

    may_join = is_content & (uses[terms] >= LEAST_DOCUMENTS)
    is_near = (heads[1:] - ends[:-1] <= _MOST_LINKS) & (terms[1:] != terms[:-1])
    is_near &= ends[1:] - heads[:-1] <= _MOST_TOKENS
    is_near &= (heads[1:] == ends[:-1]) | opens[tokens.ids[ends[:-1]]]
    left = np.flatnonzero(may_join[:-1] & may_join[1:] & is_near)
    # The links between the terms are part of a pair's identity, which is hashed to 64 bits.
    codes: Array = terms[left].astype(np.int64) * uses.size + terms[left + 1]
    for step in range(_MOST_LINKS):
        place = ends[left] + step
        link = np.where(place < heads[left + 1], keys[np.minimum(place, keys.size - 1)] + 1, 0)
        codes = codes * _MIXER + link
    codes = pd.factorize(codes)[0]
    together = np.bincount(codes)
    is_common = together[codes] >= LEAST_DOCUMENTS
    left, codes = left[is_common], codes[is_common]
    firsts = first_in_document(codes, tokens.rows(heads[left]))
    pairs, at, n_documents = np.unique(codes[firsts], return_index=True, return_counts=True)
    lengths = np.bincount(tokens.rows(heads[is_content]), minlength=tokens.n_documents)
    share = np.bincount(codes, 2 / lengths[tokens.rows(heads[left])])[pairs] / together[pairs]

    left = left[firsts[at]]
    joint = together[pairs] / n_tokens
    apart = uses[terms[left]] / n_tokens * uses[terms[left + 1]] / n_tokens
    npmi = np.log(joint / apart) / -np.log(joint)
    bound = together[pairs] / np.maximum(uses[terms[left]], uses[terms[left + 1]])
    is_apt = (npmi >= _LEAST_NPMI) & ((bound >= _MOSTLY_BOUND) | (share <= _SMALL_SHARE))
    for term in terms[left], terms[left + 1]:
        is_apt |= (term >= n_keys) & (together[pairs] >= _FRAGMENT_SHARE * uses[term])
    chosen = np.flatnonzero(is_apt & (n_documents >= LEAST_DOCUMENTS))
    left = left[chosen[np.argsort(-npmi[chosen], kind="stable")]]
    return list(zip(heads[left].tolist(), ends[left + 1].tolist(), strict=True))
