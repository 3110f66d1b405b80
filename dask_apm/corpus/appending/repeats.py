"""Sorting new documents by whether a corpus lacks them, has them, or had them once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus.cleaning.listing import had_stricter_rules
from dask_apm.corpus.staging.ids import OTHER_IDS
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.gaps import rows_of
from dask_apm.corpus.store.hashes import hash_rows, hash_texts
from dask_apm.corpus.store.metadata import Column, read_values
from dask_apm.corpus.store.segments import read_segment, read_texts, renumbered
from dask_apm.corpus.store.selection import find_named
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location

_COUNTS, _TEXT = "other words", "another text"
_NONE = np.empty(0, np.int64)


class Repeats(NamedTuple):
    """Rows of the new documents, but for the last two, which are stored rows."""

    same: Array = _NONE
    removed: Array = _NONE  # They have the id of one that was taken out.
    corrected: Array = _NONE
    places: Array = _NONE  # of the corrected ones
    surplus: Array = _NONE  # passages that a corrected text no longer has


def find_repeats(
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
        compared = [own for own in ours if own != _TEXT or not old.source_array]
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
