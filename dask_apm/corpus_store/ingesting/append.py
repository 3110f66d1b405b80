"""The next version of a corpus: read the source apart, add what is new, and publish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.addition import (
    Repeats,
    joined_columns,
    plan_addition,
    write_addition,
)
from dask_apm.corpus_store.ingesting.ingest import (
    Appended,
    read_into,
    skipped_notes,
    warn,
    with_ledger,
)
from dask_apm.corpus_store.ingesting.kept_columns import by_heading, cluster_name
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.corpus_store.ledger import LEDGER_ROWS, Ledger, read_ledger, write_part
from dask_apm.corpus_store.metadata import thread_name
from dask_apm.corpus_store.segments import (
    SEGMENT_DOCUMENTS,
    SEGMENT_ENTRIES,
    Slice,
    add_segment,
    read_span,
    read_texts,
)
from dask_apm.engine import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.storage.versions import Draft, Manifest, Version, draft

_INHERITED = "id_column", "date_format", "split", "path_pattern", "column_names"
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
    source: Any, old: StoredCorpus, runner: Runner, request: Request, *, progress: bool
) -> tuple[StoredCorpus, Appended]:
    """Publishes a version only for new or corrected documents, new clusters or a file to record."""
    with tidy_on_sigterm(), draft(old.version.root, "corpus", after=old.version) as new:
        request, notes = _following(old, request), list[str]()
        cluster = cluster_name(old.metadata, request)
        receipts = Receipts(old.ledger("sources"), corrects=request.replace)
        stage = Stage(new.data, runner, progress)
        incoming, n_duplicates, dropped = _read_apart(source, request, notes, receipts, new, stage)
        manifest, n_added, repeats = None, 0, Repeats()
        if incoming:
            if request.replace and not incoming.has_given_ids:
                raise InputError(_NO_IDS)
            addition = plan_addition(old, incoming, runner, replace=request.replace)
            n_added, repeats = addition.added.size, addition.repeats
            n_duplicates += addition.n_duplicates
            if n := repeats.removed.size:
                which = "1 document that was" if n == 1 else f"{n:,} documents that were"
                notes.append(_REMOVED.format(which))
            if not addition.is_empty or (receipts.must_be_kept and incoming.has_given_ids):
                notes += _risks_of_repeats(old, incoming, receipts) if n_added else []
                manifest, ledger = write_addition(old, incoming, addition, new, runner)
                manifest = with_ledger(manifest, ledger, receipts, new) | {
                    "data": [*manifest["data"], new.path],
                    "metadata": joined_columns(old, incoming, notes),
                    "date_format": request.date_format,
                }
                n_sources = incoming.version.manifest["n_sources"] or 0
                for total, more in ("n_sources", n_sources), ("n_duplicates", n_duplicates):
                    if manifest[total] is not None:
                        manifest[total] += more
                manifest = _join_tails(manifest, old.text_arrays, new)
        (new.data / "incoming").remove()
        if cluster != old.cluster_column:
            manifest = (manifest or old.version.manifest) | {"cluster_column": cluster}
        warn(skipped_notes(repeats.same.size, n_duplicates, receipts) + notes)
        n_skipped = repeats.same.size + repeats.removed.size + receipts.n_skipped_documents
        outcome = Appended(
            n_added_documents=n_added,
            n_added_words=manifest["n_words"] - old.n_words if manifest else 0,
            n_skipped_documents=n_skipped + n_duplicates,
            n_skipped_files=len(receipts.skipped),
            n_corrected_documents=repeats.corrected.size,
            n_removed_documents=repeats.surplus.size,
            dropped=dropped,
        )
        return StoredCorpus(new.commit(manifest)) if manifest else old, outcome


def _following(corpus: StoredCorpus, request: Request) -> Request:
    """To read as this corpus was read, where the user says nothing else."""
    manifest = corpus.version.manifest
    for name, given in (("split", request.split), ("preview", request.preview == "all" and "all")):
        if given and given != manifest[name]:
            raise InputError(
                f"the corpus was stored with {name}={manifest[name]!r}, which an append cannot "
                f"change; leave out the {name} option"
            )
    columns = by_heading(manifest)
    unasked = tuple(heading for heading, column in columns.items() if column.get("is_unasked"))
    in_paths = {*request.path_columns, *Request(path_pattern=manifest["path_pattern"]).path_columns}
    stored = {name: manifest[name] for name in _INHERITED}
    stored["metadata_columns"] = [name for name in columns if name not in {*unasked, *in_paths}]
    if request.ids is not None:
        del stored["id_column"]
    if in_paths & set(request.metadata):  # They now come in the table itself.
        del stored["path_pattern"]
    request = replace(
        request.inheriting(**stored),
        earlier=manifest,
        earlier_words=partial(corpus.ledger, "word"),
        earlier_threads=thread_name(manifest["metadata"]),
        earlier_mail=partial(_threads_by_id, corpus),
        earlier_unasked=unasked,
        preview=request.preview and manifest["preview"],
    ).with_earlier_duplicates()
    if new := [name for name in request.metadata + request.path_columns if name not in columns]:
        raise InputError(
            f"an append cannot add the column {new[0]!r}; the corpus keeps "
            f"{list(columns) or 'none'}"
        )
    return request


def _threads_by_id(corpus: StoredCorpus) -> Iterator[tuple[str, str]]:
    for column in (column for column in corpus.metadata if column.get("is_thread")):
        for span in corpus.tiles():
            ids = read_texts(span, corpus.source_array or "id")
            yield from zip(ids, read_texts(span, column["array"]), strict=True)


def _risks_of_repeats(old: StoredCorpus, incoming: StoredCorpus, receipts: Receipts) -> list[str]:
    """Why the documents that are added may be stored twice."""
    notes = [_MIXED_IDS] * (old.has_given_ids != incoming.has_given_ids)
    if len(incoming.ledger("fingerprints")) and len(old.fingerprints) < old.n_documents:
        notes.append(_NO_FINGERPRINTS)
    if (files := receipts.changed) and not incoming.has_given_ids:
        notes.append(counted_note(_CHANGED_FILE, files[0], len(files)) + _CHANGED_FILE_ADVICE)
    return notes


def _read_apart(
    source: Any, request: Request, notes: list[str], receipts: Receipts, new: Draft, stage: Stage
) -> tuple[StoredCorpus | None, int, dict[str, float]]:
    """As a corpus of its own inside the draft, or None if the source has nothing new.

    Also returns how many duplicates it had, and what cleaning dropped.
    """
    apart = new.inside("incoming")
    try:
        manifest, written, n_duplicates, dropped = read_into(
            apart, source, request, notes, receipts, stage
        )
    except EmptyError as error:
        notes += [f"{error}; nothing was added"] * (not receipts.skipped)
        return None, 0, {}
    if not receipts.is_new_matrix(manifest["n_documents"], written.digest):
        return None, 0, {}
    ledger = written.ledger._replace(totals=Ledger().totals, lengths=Ledger().lengths)
    version = Version(new.root, new.number, with_ledger(manifest, ledger, None, apart))
    return StoredCorpus(version), n_duplicates, dropped


def _join_tails(manifest: Manifest, names: Sequence[str], new: Draft) -> Manifest:
    """Join the small segments and ledger parts that appends leave, so that reading stays quick.

    What was joined stays where it is, for those who are reading an earlier version. `names` are
    those of the arrays of text.
    """
    segments, parts = manifest["segments"], manifest["ledger"]
    loads = [
        max(segment["n_documents"] / SEGMENT_DOCUMENTS, segment["n_entries"] / SEGMENT_ENTRIES)
        for segment in segments
    ]
    if n := _worth_joining(loads):
        span = [
            Slice(new.root / segment["path"], range(segment["n_documents"]))
            for segment in segments[-n:]
        ]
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
