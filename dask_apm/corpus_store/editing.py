"""Changing the documents that a corpus has: removing, correcting and compacting them.

A removal or a correction writes again only the segments that it touches. The old ones stay where
they are, for those who are reading an earlier version. A compaction writes the corpus again as if
it had been stored at once, and deletes all that went before.
"""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ledger import (
    LEDGER_ROWS,
    Ledger,
    gaps_of,
    numbers_of,
    read_field,
    rows_of,
    totals_of,
    write_part,
)
from dask_apm.corpus_store.segments import (
    Numbered,
    Span,
    Written,
    add_segments,
    read_segment,
    read_span,
    read_texts,
    renumbered,
)
from dask_apm.corpus_store.selection import find_hashed, find_named, rows_where
from dask_apm.corpus_store.withholding import after_removal
from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import IngestWarning, InputError, StoreError
from dask_apm.kernels.records import Array
from dask_apm.reading.receipts import current_receipts
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location, insisting, unique_name
from dask_apm.storage.migrations import may_keep_lost_text
from dask_apm.storage.versions import Draft, Manifest, data_folders, draft, make_group
from dask_apm.text.hashes import hash_texts

_NONE = np.empty(0, np.int64)


def remove_named(old: StoredCorpus, ids: Array, runner: Runner) -> StoredCorpus:
    """An id that is absent is no error, since a job that is repeated finds its ids gone."""
    found = find_named(old, ids, runner)
    known = set(found["name"])
    if absent := [name for name in ids if name not in known]:
        more = f", and {len(absent) - 1:,} more" * (len(absent) > 1)
        note = f"skipped an id that the corpus does not have ({absent[0]!r:.80}){more}"
        warnings.warn(note, IngestWarning, stacklevel=3)
    return _remove(old, np.unique(found.row), runner)


def remove_where(old: StoredCorpus, where: str, runner: Runner) -> StoredCorpus:
    found = zip(old.starts, rows_where(old, where, runner), strict=False)
    rows = np.concatenate([first + places.astype(np.int64) for first, places in found])
    if not rows.size:
        note = f"no document has {where!r:.200}; nothing was removed"
        warnings.warn(note, IngestWarning, stacklevel=3)
    return _remove(old, rows, runner)


def removed_ids(corpus: StoredCorpus, *, with_numbers: bool) -> Array:
    """The hashes of the ids that were removed. Mere numbers count as ids only `with_numbers`."""
    if not corpus.has_given_ids:
        gaps = corpus.gaps.tolist() if with_numbers else []
        return hash_texts(str(number) for gap in gaps for number in range(*gap))
    given = np.concatenate(list(corpus.id_parts()))
    is_removed = rows_of(given[:, 1], corpus.gaps) < 0
    return np.setdiff1d(given[is_removed, 0], given[~is_removed, 0])


def remove_hashed(old: StoredCorpus, hashes: Array, runner: Runner) -> StoredCorpus:
    """Remove the documents whose ids have these hashes, as `removed_ids` gives them."""
    return _remove(old, np.unique(find_hashed(old, hashes, runner).row), runner)


def _remove(old: StoredCorpus, rows: Array, runner: Runner) -> StoredCorpus:
    root = old.version.root
    if rows.size == old.n_documents:
        raise InputError(
            f"that is all {old.n_documents:,} documents of {root}, and a corpus cannot be empty; "
            "nothing was removed. To be rid of them all, delete the store"
        )
    if not rows.size:
        return old
    with tidy_on_sigterm(), draft(root, "corpus", after=old.version) as new:
        manifest, ledger = rewrite(old, rows, None, new, runner)
        manifest["data"] = [*manifest["data"], new.path]
        manifest["ledger"] = [*manifest["ledger"], write_part(new, "ledger", ledger)]
        return StoredCorpus(new.commit(manifest))


class Corrections(NamedTuple):
    """Documents of another corpus that take the place of stored ones."""

    incoming: StoredCorpus
    rows: Array  # in `incoming`, sorted
    places: Array  # the stored row of each
    numbers: Array  # for each word of `incoming`, its id in the store
    #: For each array of text that changes, the one to read, or None for blanks.
    arrays: Mapping[str, str | None]


class _Edit(NamedTuple):
    segment: Location
    first: int
    removed: Array  # of its rows
    corrected: Array  # of its rows, in the order of `corrections`
    corrections: Span


class _Edited(NamedTuple):
    segments: list[tuple[int, list[dict[str, Any]]]]  # an old one's first row, and what follows it
    ledger: Ledger


def rewrite(
    old: StoredCorpus, removed: Array, corrections: Corrections | None, new: Draft, runner: Runner
) -> tuple[Manifest, Ledger]:
    """The manifest, but for its `data` and `ledger`; and what to add to the ledger."""
    manifest, places = old.version.manifest, corrections.places if corrections else _NONE
    edits = []
    for segment, first, rows in old.by_segment(np.union1d(removed, places)):
        inside = np.flatnonzero((places >= first) & (places <= first + rows[-1]))
        span = corrections.incoming.span_of(corrections.rows[inside]) if corrections else []
        corrected = places[inside] - first
        edits.append(_Edit(segment, first, np.setdiff1d(rows, corrected), corrected, span))
    make_group(new.data / "segments")
    given = (corrections.numbers, corrections.arrays) if corrections else (_NONE, {})
    tasks = tasks_over(rewrite_segment, edits, old.n_words, old.text_arrays, *given, new)
    edited: _Edited = runner.sum(tasks)
    successors, before = dict(edited.segments), zip(old.starts, manifest["segments"], strict=False)
    manifest = Written([], edited.ledger, 0).after(manifest) | {
        "segments": [part for first, kept in before for part in successors.get(first, [kept])],
        "n_documents": old.n_documents - removed.size,
        "n_removed": (manifest["n_removed"] or 0) + removed.size,
        "n_corrected": (manifest["n_corrected"] or 0) + places.size,
        # The sum of hashes depends on every row, and could be had only by reading them all.
        "digest": unique_name(),
    }
    return manifest, edited.ledger._replace(gaps=gaps_of(numbers_of(removed, old.gaps)))


def rewrite_segment(
    edit: _Edit,
    n_words: int,
    names: Sequence[str],
    numbers: Array,
    arrays: Mapping[str, str | None],
    new: Draft,
) -> _Edited:
    segment, first, removed, corrected, corrections = edit
    n_words = max(n_words, numbers.max(initial=0) + 1)
    counts = read_segment(segment, n_words)
    labels = {name: read_array(segment / name) for name in names}
    ledger, order = -totals_of(counts[np.append(removed, corrected)]), np.arange(counts.shape[0])
    if corrected.size:
        fresh = renumbered(read_span(corrections, numbers.size), numbers, n_words)
        order[corrected] = order.size + np.arange(corrected.size)
        counts, ledger = sp.vstack([counts, fresh], format="csr"), ledger + totals_of(fresh)
        for name, incoming in arrays.items():
            labels[name][corrected] = read_texts(corrections, incoming) if incoming else ""
    labels = {name: np.delete(texts, removed) for name, texts in labels.items()}
    segments = add_segments(new, first, counts[np.delete(order, removed)], labels)
    return _Edited([(first, segments)], ledger)


def compact_corpus(old: StoredCorpus, runner: Runner) -> StoredCorpus:
    root, manifest = old.version.root, old.version.manifest
    if len(folders := data_folders(root)) == 1 and not may_keep_lost_text(manifest):
        return old
    with tidy_on_sigterm(), draft(root, "corpus", after=old.version) as new:
        require_shared(new.data, runner)
        words, frequency, tokens = old.vocabulary
        is_kept = (frequency > 0) | _may_stay_empty(old)
        numbers, used = np.cumsum(is_kept) - 1, np.flatnonzero(frequency)
        make_group(new.data / "segments")
        tasks = tasks_over(copy_tile, old.numbered(), numbers, old.text_arrays, new)
        segments = list(itertools.chain.from_iterable(runner.compute(tasks)))
        ledger = Ledger(
            word=words[is_kept],
            totals=np.column_stack([numbers[used], frequency[used], tokens[used]]),
            lengths=old.ledger("lengths"),
            sources=current_receipts(old.ledger("sources")),
            fingerprints=old.fingerprints,
            gaps=old.gaps,
        )
        parts = [write_part(new, f"ledger-{n}", part) for n, part in enumerate(_parts(old, ledger))]
        facts = {"data": [new.path], "segments": segments, "ledger": parts}
        if manifest["n_removed"] or manifest["n_corrected"]:
            facts["tokenizer"] = after_removal(old, runner)
        version = new.commit(manifest | facts | {"n_words": ledger.word.size})
    _require_gone(root, folders)
    return StoredCorpus(version)


def _may_stay_empty(corpus: StoredCorpus) -> Array:
    """A column of counts that no document ever had reveals nothing of a removed one."""
    manifest = corpus.version.manifest
    if manifest["generated_words"]:  # Unnamed columns are known only by their places.
        return np.ones(corpus.n_words, bool)
    may_stay = np.full(corpus.n_words, not manifest["tokenizer"])
    for part in manifest["ledger"]:
        may_stay[read_field(corpus.version.root, [part], "totals")[:, 0]] = False
    return may_stay


def copy_tile(item: Numbered, numbers: Array, names: Sequence[str], new: Draft) -> list[Any]:
    span, rows = item
    counts = renumbered(read_span(span, numbers.size), numbers, numbers.max(initial=-1) + 1)
    return add_segments(new, rows.start, counts, {name: read_texts(span, name) for name in names})


def _parts(old: StoredCorpus, rest: Ledger) -> Iterator[Ledger]:
    """The ids need not all be in memory at once."""
    ids = Ledger().ids
    for part in old.id_parts():
        if len(ids) and len(ids) + len(part) > LEDGER_ROWS:
            yield Ledger(ids=ids)
            ids = ids[:0]
        ids = np.concatenate([ids, part])
    yield rest._replace(ids=ids)


def _require_gone(root: Location, folders: set[str]) -> None:
    """Other commits leave old files to the next one. Here, deleting them is what was asked for."""

    def delete() -> None:
        # A folder with a group may be listed by a manifest that the commit could not remove.
        for path in folders & data_folders(root):
            if not (root / path / "zarr.json").exists():
                (root / path).remove()
        if left := folders & data_folders(root):
            raise StoreError(f"cannot delete {root / min(left)}")

    try:
        insisting(delete)
    except StoreError as error:
        raise StoreError(
            f"{root} was compacted, and has all its documents, but old files that may hold removed "
            f"text are still there: {error}. Compact it again"
        ) from None
