"""Adding one corpus's documents to another, without repeats. New words get the next ids."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.appending.repeats import find_repeats, renumbered
from dask_apm.corpus.counts import MAX_DOCUMENTS, MAX_WORDS
from dask_apm.corpus.ingesting.writing import Written, write_segments
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.metadata import Column, Evidence, settle_again
from dask_apm.corpus.store.segments import read_segment
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, make_group


class _Move(NamedTuple):
    segment: Location
    kept: Array  # of its rows
    first: int  # the row that the first of them gets


def write_addition(
    old: StoredCorpus, incoming: StoredCorpus, new: Draft, runner: Runner
) -> Written | None:
    """None if the corpus has all the documents."""
    numbers, words = _number_words(old, incoming)
    is_new = np.ones(incoming.n_documents, bool)
    is_new[find_repeats(old, incoming, numbers, runner)] = False
    moves, first = [], old.n_documents
    for segment, _, rows in incoming.by_segment(np.flatnonzero(is_new)):
        moves.append(_Move(segment, rows, first))
        first += rows.size
    if not moves:
        return None
    sizes = ("documents", first, MAX_DOCUMENTS), ("words", old.n_words + words.size, MAX_WORDS)
    for what, size, limit in sizes:
        if size > limit:
            raise InputError(f"the corpus would have {size:,} {what}; the limit is {limit:,}")

    given = {column["name"]: column["array"] for column in incoming.metadata}
    arrays = {column["array"]: given.get(column["name"]) for column in old.metadata}
    if old.version.manifest["preview"]:
        arrays["preview"] = "preview" if incoming.version.manifest["preview"] else None
    if incoming.has_given_ids:
        arrays["id"] = "id"
    make_group(new.data / "segments")
    written: Written = runner.sum(tasks_over(move_documents, moves, numbers, arrays, new))
    return written.with_words(words, old.n_words).with_fingerprints(incoming.ledger("fingerprints"))


def joined_columns(old: StoredCorpus, incoming: StoredCorpus, notes: list[str]) -> list[Column]:
    given, columns = {column["name"]: column for column in incoming.metadata}, []
    for column in old.metadata:
        if column["name"] not in given and not column.get("is_unasked"):
            notes.append(f"the new documents have no {column['heading']!r}, which is left blank")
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


def _number_words(old: StoredCorpus, incoming: StoredCorpus) -> tuple[Array, Array]:
    """The id of each incoming word, and those that are new."""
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
    is_new = numbers < 0
    numbers[is_new] = old.n_words + np.arange(is_new.sum())
    return numbers, words[is_new]
