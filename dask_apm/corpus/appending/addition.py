"""Adding one corpus's documents to another, or correcting it. New words get the next ids."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.appending.repeats import Repeats, find_repeats
from dask_apm.corpus.counts import MAX_DOCUMENTS, MAX_WORDS
from dask_apm.corpus.editing.rewriting import Corrections, rewrite
from dask_apm.corpus.ingesting.writing import Written, write_segments
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.gaps import numbers_of
from dask_apm.corpus.store.ledger import Ledger
from dask_apm.corpus.store.metadata import Column, Evidence, settle_again
from dask_apm.corpus.store.segments import read_segment, renumbered
from dask_apm.corpus.store.selection import measure
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, make_group


class Addition(NamedTuple):
    """What becomes of the incoming documents."""

    added: Array  # their rows
    repeats: Repeats
    n_duplicates: int  # that repeat the wording of another
    numbers: Array  # the id that each incoming word gets
    words: Array  # those that are new

    @property
    def is_empty(self) -> bool:
        return not (self.added.size or self.repeats.corrected.size or self.repeats.surplus.size)


class _Move(NamedTuple):
    segment: Location
    kept: Array  # of its rows
    first: int  # the number that the first of them gets


def plan_addition(
    old: StoredCorpus, incoming: StoredCorpus, runner: Runner, *, replace: bool
) -> Addition:
    numbers, words = _number_words(old, incoming)
    repeats = find_repeats(old, incoming, numbers, runner, replace=replace)
    is_new = np.ones(incoming.n_documents, bool)
    is_new[repeats.same] = is_new[repeats.removed] = is_new[repeats.corrected] = False
    is_duplicate = _is_duplicate(old, incoming, repeats, is_new)
    added = np.flatnonzero(is_new & ~is_duplicate)
    if is_duplicate.any() or repeats.removed.size:  # The words that only they have stay out.
        span, used = incoming.span_of(np.union1d(added, repeats.corrected)), np.empty(0, int)
        if span:
            used = measure(span, incoming.n_words, [], runner).ledger.totals[:, 0]
        numbers, words = _number_words(old, incoming, used)
    n_documents, n_words = old.n_documents + added.size, old.n_words + words.size
    for what, size, limit in (
        ("documents", n_documents, MAX_DOCUMENTS),
        ("words", n_words, MAX_WORDS),
    ):
        if size > limit:
            raise InputError(f"the corpus would have {size:,} {what}; the limit is {limit:,}")
    return Addition(added, repeats, int(is_duplicate.sum()), numbers, words)


def _is_duplicate(
    old: StoredCorpus, incoming: StoredCorpus, repeats: Repeats, is_new: Array
) -> Array:
    """Whether each is new, and has the wording of one that stays or that came before it."""
    if not len(prints := incoming.ledger("fingerprints")[:, 0]):
        return np.zeros(incoming.n_documents, bool)
    stored, leaving = old.fingerprints, np.append(repeats.places, repeats.surplus)
    stays = ~np.isin(stored[:, 1].astype(np.int64), numbers_of(leaving, old.gaps))
    wordings = np.concatenate([stored[stays, 0], prints[repeats.corrected], prints[is_new]])
    is_duplicate = is_new & (prints != 0)
    is_duplicate[is_new] &= pd.Index(wordings).duplicated()[wordings.size - is_new.sum() :]
    return is_duplicate


def write_addition(
    old: StoredCorpus, incoming: StoredCorpus, addition: Addition, new: Draft, runner: Runner
) -> tuple[Manifest, Ledger]:
    """The manifest, but for its `data` and `ledger`; and what to add to the ledger."""
    added, (*_, corrected, places, surplus), _, numbers, words = addition
    manifest, ledger = old.version.manifest, Ledger()
    given = {column["name"]: column["array"] for column in incoming.metadata}
    arrays = {column["array"]: given.get(column["name"]) for column in old.metadata}
    if manifest["preview"]:
        arrays["preview"] = "preview" if incoming.version.manifest["preview"] else None
    if corrected.size or surplus.size:
        # A column that the source lacks keeps its values, and a text that it corrects does not.
        changed = {name: own for name, own in arrays.items() if own or name == "preview"}
        corrections = Corrections(incoming, corrected, places, numbers, changed)
        manifest, ledger = rewrite(old, surplus, corrections, new, runner)

    start = first = old.n_documents + (old.version.manifest["n_removed"] or 0)
    moves, written = [], Written([], Ledger(), 0)
    for segment, _, rows in incoming.by_segment(added):
        moves.append(_Move(segment, rows, first))
        first += rows.size
    if moves:
        make_group(new.data / "segments")
        arrays |= {"id": "id"} if incoming.has_given_ids else {}
        written = runner.sum(tasks_over(move_documents, moves, numbers, arrays, new))
    written = written.with_words(words, old.n_words)
    prints = incoming.ledger("fingerprints")
    if len(prints):
        prints = prints[np.append(corrected, added)]
        prints[:, 1] = np.append(numbers_of(places, old.gaps), np.arange(start, first))
    return written.after(manifest), ledger + written.ledger._replace(fingerprints=prints)


def joined_columns(old: StoredCorpus, incoming: StoredCorpus, notes: list[str]) -> list[Column]:
    given, columns = {column["name"]: column for column in incoming.metadata}, []
    for column in old.metadata:
        if column["name"] not in given and not column.get("is_unasked"):
            notes.append(
                f"the new documents have no {column['heading']!r}, which is left blank unless it "
                "is stored"
            )
        found = given.get(column["name"]) or settle_again(column, Evidence(has_gaps=True), notes)
        columns.append(found | {"array": column["array"]})
    return columns


def move_documents(
    move: _Move, numbers: Array, arrays: Mapping[str, str | None], new: Draft
) -> Written:
    """`arrays` gives, for each array of text to write, the one to read, or None for blanks."""
    segment, kept, first = move
    labels = {
        name: read_array(segment / own)[kept] if own else np.full(kept.size, "", object)
        for name, own in arrays.items()
    }
    counts = renumbered(read_segment(segment, numbers.size)[kept], numbers)
    return write_segments(counts, range(first, first + kept.size), labels, {}, new)


def _number_words(
    old: StoredCorpus, incoming: StoredCorpus, used: Array | None = None
) -> tuple[Array, Array]:
    """The id of each incoming word, or of each that is `used`; and those that are new."""
    were_unnamed, unnamed = (own.version.manifest["generated_words"] for own in (old, incoming))
    if unnamed and not were_unnamed:
        raise InputError(
            f"the words of {old.version.root} have names, and the new counts have none; name "
            "their columns with the words option"
        )
    if were_unnamed and not (unnamed and incoming.n_words == old.n_words):
        raise InputError(
            f"{old.version.root} has {old.n_words:,} unnamed columns, so only as many unnamed ones "
            "can be appended; for a vocabulary that grows, ingest it with the words option"
        )
    words = incoming.ledger("word")
    numbers = pd.Index(old.ledger("word"), object).get_indexer(pd.Index(words, object))
    is_new = (numbers < 0) & (used is None or np.isin(np.arange(words.size), used))
    numbers[is_new] = old.n_words + np.arange(is_new.sum())
    return numbers, words[is_new]
