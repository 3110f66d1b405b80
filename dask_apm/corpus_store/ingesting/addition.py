"""Adding one corpus's documents to another: which are new, stored already, or corrections."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.column_types import ColumnProfile, settle_again
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.editing import Corrections, rewrite
from dask_apm.corpus_store.ingesting.documents import OTHER_IDS
from dask_apm.corpus_store.ledger import Ledger, numbers_of, rows_of
from dask_apm.corpus_store.metadata import Column, read_values
from dask_apm.corpus_store.segments import (
    Written,
    read_segment,
    read_texts,
    renumbered,
    write_segments,
)
from dask_apm.corpus_store.selection import find_named, measure
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import MAX_DOCUMENTS, MAX_WORDS
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.storage.migrations import had_stricter_rules
from dask_apm.storage.versions import Draft, Manifest, make_group
from dask_apm.text.hashes import hash_rows, hash_texts

_COUNTS, _TEXT = "other words", "another text"
_NONE = np.empty(0, np.int64)


class Repeats(NamedTuple):
    """Rows of the new documents, but for the last two, which are stored rows."""

    same: Array = _NONE
    removed: Array = _NONE  # They have the id of one that was taken out.
    corrected: Array = _NONE
    places: Array = _NONE  # of the corrected ones
    surplus: Array = _NONE  # passages that a corrected text no longer has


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
    repeats = _find_repeats(old, incoming, numbers, runner, replace=replace)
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


def _number_words(
    old: StoredCorpus, incoming: StoredCorpus, used: Array | None = None
) -> tuple[Array, Array]:
    """The id of each incoming word, or of each that is `used`; and those that are new."""
    were_unnamed, unnamed = (
        corpus.version.manifest["generated_words"] for corpus in (old, incoming)
    )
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


def _find_repeats(
    old: StoredCorpus, new: StoredCorpus, numbers: Array, runner: Runner, *, replace: bool
) -> Repeats:
    """By their ids. `numbers` are the ids that the words of `new` get."""
    given = new.ledger("ids")
    if replace:
        met, removed = _by_name(old, new, runner), _NONE
    else:
        met, gone = _by_hash(old, given[:, 0])
        removed = _removed(new, given, met[:, 0], gone, runner)
    is_given = np.isin(met[:, 0], given[:, 0])
    surplus = met[~is_given, 1].astype(np.int64)
    if not len(met := met[is_given]):
        return Repeats(removed=removed, surplus=surplus)
    suspects = given[np.isin(given[:, 0], met[:, 0]), 1]
    arrays = {column["name"]: column["array"] for column in old.metadata}
    # A later export has the same record with more citations, and with the date of that export.
    asked = [column for column in new.metadata if replace or not column.get("is_unasked")]
    ours = {f"another {column['heading']!r}": column for column in asked}
    theirs = {what: column | {"array": arrays[column["name"]]} for what, column in ours.items()}
    if new.version.manifest["preview"] and old.version.manifest["preview"]:
        ours[_TEXT] = theirs[_TEXT] = {"array": "preview", "type": "text"}
    pairs = _describe(new, suspects, ours, numbers, runner).merge(
        _describe(old, met[:, 1], theirs, None, runner), on="id", suffixes=("", " before")
    )
    # Where a given id is also the number of an earlier document, the later of the two was meant.
    pairs = pairs.drop_duplicates("row", keep="last")
    is_changed = np.zeros(len(pairs), bool)
    compared = [_COUNTS, *ours]
    if not replace and had_stricter_rules(old.version.manifest):
        # The same text may now give more words, and its passages may be cut elsewhere.
        compared = [what for what in ours if what != _TEXT or not old.source_array]
    for what in compared:
        now, before = pairs[what], pairs[f"{what} before"]
        # Documents that came as counts have no preview.
        is_changed |= ((now != before) & ((before != 0) | (what != _TEXT))).to_numpy()
        if is_changed.any() and not replace:
            raise _conflict(pairs.id[is_changed], what, old, new)
    rows, places = pairs.row.to_numpy(), pairs["row before"].to_numpy()
    return Repeats(rows[~is_changed], removed, rows[is_changed], places[is_changed], surplus)


def _by_hash(corpus: StoredCorpus, hashes: Array) -> tuple[Array, Array]:
    """Of these ids: the hash and row of each that is stored, and the hashes of removed ones."""
    parts = corpus.id_parts() if hashes.size else ()
    found = [part[pd.Index(part[:, 0]).isin(hashes)] for part in parts]
    met = np.concatenate([np.empty((0, 2), np.uint64), *found])
    rows = rows_of(met[:, 1], corpus.gaps)
    stored = np.column_stack([met[rows >= 0, 0], rows[rows >= 0].astype(np.uint64)])
    return stored, np.setdiff1d(met[:, 0], stored[:, 0])


def _removed(new: StoredCorpus, given: Array, stored: Array, gone: Array, runner: Runner) -> Array:
    """A removed text stays out whole, even if it has since grown by some passages."""
    rows = given[np.isin(given[:, 0], gone), 1].astype(np.int64)
    if not (rows.size and new.source_array):
        return rows
    texts = np.concatenate(runner.compute(tasks_over(read_texts, new.tiles(), new.source_array)))
    left = texts[given[np.isin(given[:, 0], stored), 1]]
    return np.union1d(rows, np.flatnonzero(pd.Index(texts).isin(set(texts[rows]) - set(left))))


def _by_name(old: StoredCorpus, new: StoredCorpus, runner: Runner) -> Array:
    """Hashes and rows, also of numbered documents and of all passages of a text that returns."""
    names = runner.compute(tasks_over(read_texts, new.tiles(), new.source_array or "id"))
    found = find_named(old, pd.unique(np.concatenate(names)), runner)
    if new.source_array:
        is_passage = found.id == found["name"]
        if passages := sorted(set(found.id[is_passage]) - set(found["name"][~is_passage])):
            raise InputError(
                f"{passages[0]!r:.80} is the id of one passage. A corpus of passages is corrected "
                "a whole text at a time, under the id that the text was given; nothing was changed"
            )
        found = found[~is_passage]
    return np.column_stack([hash_texts(found.id), found.row.to_numpy(np.uint64)])


def _conflict(ids: pd.Series, what: str, old: StoredCorpus, new: StoredCorpus) -> InputError:
    more = f", as have {len(ids) - 1:,} more" * (len(ids) > 1)
    other = f"document, give it an id of its own, {OTHER_IDS}"
    if new.version.manifest["source_format"] == "text":
        other = (
            "file of the same name, give the parent folder that holds both folders, so that their "
            "names become part of the ids"
        )
    return InputError(
        f"the id {ids.iloc[0]!r:.80} is in {old.version.root} already, with {what}{more}; nothing "
        f"was added. If it is another {other}. If it is a correction, use the replace option"
    )


def _describe(
    corpus: StoredCorpus,
    rows: Array,
    columns: Mapping[str, Column],
    numbers: Array | None,
    runner: Runner,
) -> pd.DataFrame:
    items = corpus.by_segment(np.sort(rows).astype(np.int64))
    return pd.concat(
        runner.compute(tasks_over(hash_documents, items, columns, corpus.n_words, numbers))
    )


def hash_documents(
    item: tuple[Location, int, Array],
    columns: Mapping[str, Column],
    n_words: int,
    numbers: Array | None,
) -> pd.DataFrame:
    segment, first, rows = item
    counts = read_segment(segment, n_words)[rows]
    if numbers is not None:
        counts = renumbered(counts, numbers)
    texts = {}
    for what, column in columns.items():  # By value, since one source's 1.0 is another's 1.
        values = read_values(read_array(segment / column["array"])[rows], column)
        texts[what] = hash_texts(map(str, values))
    ids = pd.Series(read_array(segment / "id")[rows], dtype=object)
    return pd.DataFrame({"id": ids, "row": first + rows, _COUNTS: hash_rows(counts), **texts})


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
        changed = {name: source for name, source in arrays.items() if source or name == "preview"}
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


def move_documents(
    move: _Move, numbers: Array, arrays: Mapping[str, str | None], new: Draft
) -> Written:
    """`arrays` gives, for each array of text to write, the one to read, or None for blanks."""
    segment, kept, first = move
    labels = {
        name: read_array(segment / source)[kept] if source else np.full(kept.size, "", object)
        for name, source in arrays.items()
    }
    counts = renumbered(read_segment(segment, numbers.size)[kept], numbers)
    return write_segments(counts, range(first, first + kept.size), labels, {}, new)


def joined_columns(old: StoredCorpus, incoming: StoredCorpus, notes: list[str]) -> list[Column]:
    given, columns = {column["name"]: column for column in incoming.metadata}, []
    for column in old.metadata:
        if column["name"] not in given and not column.get("is_unasked"):
            notes.append(
                f"the new documents have no {column['heading']!r}, which is left blank unless it "
                "is stored"
            )
        found = given.get(column["name"]) or settle_again(
            column, ColumnProfile(has_gaps=True), notes
        )
        columns.append(found | {"array": column["array"]})
    return columns
