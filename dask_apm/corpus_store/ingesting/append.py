"""The next version of a corpus: read the source apart, add what is new, and publish.

What was joined stays where it is, for those who are reading an earlier version.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.addition import joined_columns, plan_addition, write_addition
from dask_apm.corpus_store.ingesting.first import (
    Appended,
    read_into,
    skipped_notes,
    warn,
    with_ledger,
)
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.corpus_store.ledger import LEDGER_ROWS, Ledger, read_ledger, write_part
from dask_apm.corpus_store.segments import (
    SEGMENT_DOCUMENTS,
    SEGMENT_ENTRIES,
    Slice,
    read_span,
    read_texts,
)
from dask_apm.corpus_store.writing import add_segment
from dask_apm.engine import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request, counted_note
from dask_apm.storage.versions import Draft, Manifest, Version, draft

_MIXED_IDS = (
    "some documents of the corpus came with ids and some did not; those get their numbers, "
    "which may be the ids of others, and are not known if they come again"
)
_NO_FINGERPRINTS = (
    "some documents of the corpus were stored without the duplicates option, so a new document "
    "that repeats one of those is not found"
)
_NO_IDS = (
    "the replace option finds the documents to correct by their ids, and the new ones have none; "
    "name the id_column or give the ids option. Nothing was changed"
)
_REMOVED = "skipped {} removed from the corpus; the replace option takes such documents back"
_CHANGED_FILE = "a file without ids was stored before under the same name, with other content"
_CHANGED_FILE_ADVICE = (
    "; its documents are added as new ones, so any that it had then are stored twice. Give the "
    "documents ids or each file a name of its own; `remove` takes documents out"
)

_FEWEST = 8
# Whatever is written again grows at least this much, so nothing is written more than a few times.
_GROWTH = 4


def append_corpus(
    source: Any,
    old: StoredCorpus,
    runner: Runner,
    request: Request,
    *,
    progress: bool,
) -> tuple[StoredCorpus, Appended]:
    """Publishes a version only for new or corrected documents, new clusters or a file to record."""
    with tidy_on_sigterm(), draft(old.version.root, "corpus", after=old.version) as new:
        request.inherit(old.version.manifest)
        cluster = request.cluster_name(old.metadata)
        receipts = Receipts(old.ledger("sources"), corrects=request.replace)
        incoming = _read_apart(source, request, receipts, new, Stage(new.data, runner, progress))
        manifest, n_added, n_skipped, n_removed, edits = None, 0, 0, 0, (0, 0)
        if incoming:
            if request.replace and not incoming.has_given_ids:
                raise InputError(_NO_IDS)
            addition = plan_addition(old, incoming, runner, replace=request.replace)
            request.n_duplicates += addition.n_duplicates
            n_added, n_skipped = addition.added.size, addition.repeats.same.size
            if n_removed := addition.repeats.removed.size:
                which = (
                    "1 document that was"
                    if n_removed == 1
                    else f"{n_removed:,} documents that were"
                )
                notes.append(_REMOVED.format(which))
            edits = addition.repeats.corrected.size, addition.repeats.surplus.size
            if not addition.is_empty or (receipts.must_be_kept and incoming.has_given_ids):
                notes += _doubts(old, incoming, receipts) if n_added else []
                manifest, ledger = write_addition(old, incoming, addition, new, runner)
                manifest = with_ledger(manifest, ledger, receipts, new)
                manifest = _described(manifest, old, incoming, request, new)
        (new.data / "incoming").remove()
        if cluster != old.cluster_column:
            manifest = (manifest or old.version.manifest) | {"cluster_column": cluster}
        warn(skipped_notes(n_skipped, request, receipts) + notes)
        n_skipped += n_removed + receipts.n_skipped_documents + request.n_duplicates
        n_words = manifest["n_words"] - old.n_words if manifest else 0
        outcome = Appended(
            n_added, n_words, n_skipped, len(receipts.skipped), *edits, request.dropped
        )
        return StoredCorpus(new.commit(manifest)) if manifest else old, outcome


def _doubts(old: StoredCorpus, incoming: StoredCorpus, receipts: Receipts) -> list[str]:
    """Why the documents that are added may be stored twice."""
    notes = [_MIXED_IDS] * (old.has_given_ids != incoming.has_given_ids)
    if len(incoming.ledger("fingerprints")) and len(old.fingerprints) < old.n_documents:
        notes.append(_NO_FINGERPRINTS)
    if (files := receipts.changed) and not incoming.has_given_ids:
        notes.append(counted_note(_CHANGED_FILE, files[0], len(files)) + _CHANGED_FILE_ADVICE)
    return notes


def _described(
    manifest: Manifest, old: StoredCorpus, incoming: StoredCorpus, request: Request, new: Draft
) -> Manifest:
    manifest = manifest | {
        "data": [*manifest["data"], new.path],
        "metadata": joined_columns(old, incoming, notes),
        "date_format": request.date_format,
    }
    n_sources = incoming.version.manifest["n_sources"] or 0
    for total, more in ("n_sources", n_sources), ("n_duplicates", request.n_duplicates):
        if manifest[total] is not None:
            manifest[total] += more
    return merge_tails(manifest, old.text_arrays, new)


def _read_apart(
    source: Any, request: Request, receipts: Receipts, new: Draft, stage: Stage
) -> StoredCorpus | None:
    """As a corpus of its own, inside the draft. None if the source has nothing new."""
    apart = new.inside("incoming")
    try:
        written, manifest = read_into(apart, source, request, receipts, stage)
    except EmptyError as error:
        notes += [f"{error}; nothing was added"] * (not receipts.skipped)
        return None
    if not receipts.is_new_matrix(manifest["n_documents"], written.digest):
        return None
    ledger = written.ledger._replace(totals=Ledger().totals, lengths=Ledger().lengths)
    return StoredCorpus(Version(new.root, new.number, with_ledger(manifest, ledger, None, apart)))


def merge_tails(manifest: Manifest, names: Sequence[str], new: Draft) -> Manifest:
    """`names` are those of the arrays of text."""
    segments, parts = manifest["segments"], manifest["ledger"]
    loads = [
        max(own["n_documents"] / SEGMENT_DOCUMENTS, own["n_entries"] / SEGMENT_ENTRIES)
        for own in segments
    ]
    if n := _worth_joining(loads):
        span = [Slice(new.root / own["path"], range(own["n_documents"])) for own in segments[-n:]]
        labels = {name: read_texts(span, name) for name in names}
        joined = add_segment(new, "joined", read_span(span, manifest["n_words"]), labels)
        segments = [*segments[:-n], joined]
    if n := _worth_joining([sum(part["rows"].values()) / LEDGER_ROWS for part in parts]):
        parts = [*parts[:-n], write_part(new, "joined", read_ledger(new.root, parts[-n:]))]
    return manifest | {"segments": segments, "ledger": parts}


def _worth_joining(loads: Sequence[float]) -> int:
    """How many of the last ones. A load of 1 is as much as one may hold."""
    backwards = np.array(loads[::-1])
    totals, largest = np.cumsum(backwards), np.maximum.accumulate(backwards)
    n = np.flatnonzero((totals <= 1) & (totals >= _GROWTH * largest)).max(initial=-1) + 1
    return int(n) if n >= _FEWEST else 0
