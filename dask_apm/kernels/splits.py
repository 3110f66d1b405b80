"""Documents under fixed-length topics: their likelihood, their best split, and the next word.

*Parts* are a matrix with a row for each document, whose column j·p + s counts the tokens of word
s that belong to topic j.
"""

from typing import NamedTuple

import numpy as np

from dask_apm.kernels.jit import kernel, routine
from dask_apm.kernels.records import Array, Csr, Topics
from dask_apm.kernels.vectors import add_scaled, copy, exp_in_place, total

_MAX_PASSES = 200
# Larger amounts are tried by doubling. Later moves then make up the amounts in between.
_EVERY_AMOUNT = 32
# A move must gain more than rounding could, which is this much per token.
_ROUNDING = 1e-12


class _OpenDocument(NamedTuple):
    """One document, over its distinct words. Their fields are kept up to date with each move."""

    words: Array
    amounts: Array  # word × topic: z
    fields: Array  # word × topic: Φ_js·z_j
    lengths: Array  # by topic
    energies: Array  # by topic: z_jᵀΦ_j·z_j
    places: Array  # for each word of the model, its place in `words`, or -1


@kernel
def whole_likelihoods(counts: Csr, topics: Topics) -> Array:
    """By document and topic, the log-probability of all of it under that topic."""
    (n_topics, n_words), edges = topics.nodes.shape, topics.edges
    result, dense = np.empty((counts.indptr.size - 1, n_topics)), np.zeros(n_words)
    for i in range(result.shape[0]):
        entries, length, factorials = range(counts.indptr[i], counts.indptr[i + 1]), 0, 0.0
        for q in entries:
            dense[counts.columns[q]] = counts.values[q]
            length += counts.values[q]
            factorials += topics.log_factorials[counts.values[q]]
        for j in range(n_topics):
            linear = energy = 0.0
            for q in entries:
                row, field = j * n_words + counts.columns[q], 0.0
                for e in range(edges.indptr[row], edges.indptr[row + 1]):
                    field += edges.values[e] * dense[edges.columns[e]]
                linear += counts.values[q] * topics.nodes[j, counts.columns[q]]
                energy += counts.values[q] * field
            result[i, j] = linear - factorials + _joint_terms(topics, j, length, energy)
        for q in entries:
            dense[counts.columns[q]] = 0
    return result


@kernel
def improve_splits(counts: Csr, parts: Csr, topics: Topics) -> tuple[Csr, Array, Array]:
    """Move amounts of single words between topics while that helps.

    Returns the new parts, and each document's log-probability before and after.
    """
    n_documents, (n_topics, n_words) = counts.indptr.size - 1, topics.nodes.shape
    room = 0
    for count in counts.values:
        room += min(count, n_topics)
    new = Csr(np.zeros_like(counts.indptr), np.empty(room, np.uint32), np.empty(room, np.int64))
    before, after, places = np.empty(n_documents), np.empty(n_documents), np.full(n_words, -1)
    filled = 0
    for i in range(n_documents):
        split = _open(counts, parts, i, topics, places)
        before[i] = _likelihood(split, topics)
        least_gain = _ROUNDING * (1 + split.lengths.sum())
        for _ in range(_MAX_PASSES):
            moved = False
            for place in range(split.words.size):
                moved |= _best_move(split, topics, place, least_gain)
            if not moved:
                break
        after[i] = _likelihood(split, topics)

        for j in range(n_topics):
            for place in range(split.words.size if split.lengths[j] else 0):
                if split.amounts[place, j]:
                    new.columns[filled] = j * n_words + split.words[place]
                    new.values[filled] = split.amounts[place, j]
                    filled += 1
        new.indptr[i + 1] = filled
        for word in split.words:
            places[word] = -1
    return Csr(new.indptr, new.columns[:filled], new.values[:filled]), before, after


@kernel
def next_word_chances(parts: Csr, topics: Topics) -> Array:
    """By document and word: the topics' Gibbs conditionals for one more token, each given its
    own part and weighted by that part's length. The columns of a row must be in order.
    """
    (n_topics, n_words), edges = topics.nodes.shape, topics.edges
    result, odds = np.zeros((parts.indptr.size - 1, n_words)), np.empty(n_words)
    for i in range(result.shape[0]):
        first, last = np.int64(parts.indptr[i]), np.int64(parts.indptr[i + 1])
        whole = parts.values[first:last].sum()
        for j in range(n_topics):
            stop = first
            while stop < last and parts.columns[stop] < (j + 1) * n_words:
                stop += 1
            length = parts.values[first:stop].sum()
            if length or not whole:
                copy(odds, topics.nodes[j])
                scale = 2 / (1 + ((length + 1) / topics.reach[j]) ** 2)
                for q in range(first, stop):
                    row = parts.columns[q]
                    for e in range(edges.indptr[row], edges.indptr[row + 1]):
                        odds[edges.columns[e]] += scale * parts.values[q] * edges.values[e]
                odds -= odds.max()
                exp_in_place(odds)
                weight = length / whole if whole else 1 / n_topics
                add_scaled(result[i], weight / total(odds), odds)
            first = stop
    return result


@routine
def _joint_terms(topics: Topics, j: int, length: int, energy: float) -> float:
    """What a part's log-probability holds beside a term for each word."""
    weighted = energy / (1 + (length / topics.reach[j]) ** 2)
    return weighted + topics.log_factorials[length] - topics.normalisers[j, length]


@kernel
def _open(counts: Csr, parts: Csr, i: int, topics: Topics, places: Array) -> _OpenDocument:
    n_topics, n_words = topics.nodes.shape
    words = counts.columns[counts.indptr[i] : counts.indptr[i + 1]]
    for place in range(words.size):
        places[words[place]] = place
    amounts, fields = np.zeros((words.size, n_topics), np.int64), np.zeros((words.size, n_topics))
    split = _OpenDocument(
        words, amounts, fields, np.zeros(n_topics, np.int64), np.zeros(n_topics), places
    )
    for q in range(parts.indptr[i], parts.indptr[i + 1]):
        j, word = divmod(np.int64(parts.columns[q]), n_words)
        _add(split, topics, places[word], j, parts.values[q])
    return split


@routine
def _add(split: _OpenDocument, topics: Topics, place: int, j: int, amount: int) -> None:
    edges, row = topics.edges, j * topics.nodes.shape[1] + split.words[place]
    split.amounts[place, j] += amount
    split.lengths[j] += amount
    split.energies[j] += 2 * amount * split.fields[place, j]
    for e in range(edges.indptr[row], edges.indptr[row + 1]):
        other = split.places[edges.columns[e]]
        if other >= 0:
            split.fields[other, j] += amount * edges.values[e]


@routine
def _likelihood(split: _OpenDocument, topics: Topics) -> float:
    result = 0.0
    for j in range(split.lengths.size):
        if split.lengths[j]:
            result += _joint_terms(topics, j, split.lengths[j], split.energies[j])
            for place in range(split.words.size):
                amount = split.amounts[place, j]
                result += amount * topics.nodes[j, split.words[place]]
                result -= topics.log_factorials[amount]
    return result


@routine
def _gain(split: _OpenDocument, topics: Topics, place: int, j: int, amount: int) -> float:
    """What topic j's log-probability gains from `amount` more of one word."""
    held, length, energy = split.amounts[place, j], split.lengths[j], split.energies[j]
    changed = energy + 2 * amount * split.fields[place, j]
    return (
        amount * topics.nodes[j, split.words[place]]
        + (topics.log_factorials[held] - topics.log_factorials[held + amount])
        + (
            _joint_terms(topics, j, length + amount, changed)
            - _joint_terms(topics, j, length, energy)
        )
    )


@kernel
def _best_move(split: _OpenDocument, topics: Topics, place: int, least_gain: float) -> bool:
    """Only a topic that holds the word can give, so this is linear in the number of topics."""
    best, move = least_gain, (0, 0, 0)
    for source in range(split.lengths.size):
        held, amount = split.amounts[place, source], 0
        while amount < held:
            amount = amount + 1 if amount < _EVERY_AMOUNT else min(2 * amount, held)
            given = _gain(split, topics, place, source, -amount)
            for target in range(split.lengths.size):
                if target != source:
                    gain = given + _gain(split, topics, place, target, amount)
                    if gain > best:
                        best, move = gain, (source, target, amount)
    source, target, amount = move
    if amount:
        _add(split, topics, place, source, -amount)
        _add(split, topics, place, target, amount)
    return amount > 0
