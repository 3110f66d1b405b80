"""A new version of a corpus store: read the source, write its documents, publish the manifest."""

import warnings
from typing import Any, NamedTuple

from dask_apm.corpus.appending import joined_columns, write_addition
from dask_apm.corpus.ledger import Ledger, write_part
from dask_apm.corpus.merging import merge_tails
from dask_apm.corpus.readers.sources import open_source
from dask_apm.corpus.reading import Reading, counted_note
from dask_apm.corpus.receipts import Receipts
from dask_apm.corpus.staging.stage import Stage
from dask_apm.corpus.store import StoredCorpus
from dask_apm.corpus.writing import NOTHING, Written, write_source
from dask_apm.engine.runner import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import EmptyError, IngestWarning
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, Version, draft

_MOST_WARNINGS = 8
_MIXED_IDS = (
    "some documents of the corpus came with ids and some did not; those get their numbers, "
    "which may be the ids of others, and are not known if they come again"
)


class Appended(NamedTuple):
    n_added_documents: int = 0
    n_added_words: int = 0
    n_skipped_documents: int = 0
    n_skipped_files: int = 0


def write_corpus(
    source: Any,
    root: Location,
    runner: Runner,
    reading: Reading,
    *,
    overwrite: bool = False,
    append: bool = False,
    progress: bool = False,
) -> StoredCorpus:
    # Nothing is ever appended to a temporary corpus.
    held = Ledger().sources if append else None
    receipts = reading.receipts = None if root.lease else Receipts(held)
    with tidy_on_sigterm(), draft(root, "corpus", overwrite=overwrite) as new:
        written, facts = _read(source, reading, new, Stage(new.data, runner, progress))
        manifest = written.after(NOTHING | facts)
        if receipts:
            receipts.is_new_matrix(manifest["n_documents"], written.digest)
        manifest = _with_ledger(manifest, written.ledger, receipts, new)
        _warn((_skipped_notes(0, receipts) if receipts else []) + reading.notes)
        return StoredCorpus(new.commit(manifest))


def append_corpus(
    source: Any, old: StoredCorpus, runner: Runner, reading: Reading, *, progress: bool
) -> tuple[StoredCorpus, Appended]:
    """Publishes no version if there is no new document."""
    with tidy_on_sigterm(), draft(old.version.root, "corpus", after=old.version) as new:
        reading.inherit(old.version.manifest)
        receipts = reading.receipts = Receipts(old.ledger("sources"))
        incoming = _read_apart(source, reading, receipts, new, Stage(new.data, runner, progress))
        written = write_addition(old, incoming, new, runner) if incoming else None
        (new.data / "incoming").remove()
        manifest = old.version.manifest
        if incoming and written:
            if old.has_given_ids != incoming.has_given_ids:
                reading.notes.append(_MIXED_IDS)
            manifest = written.after(manifest) | {
                "data": [*manifest["data"], new.path],
                "metadata": joined_columns(old, incoming, reading.notes),
                "date_format": reading.date_format,
            }
            manifest = merge_tails(_with_ledger(manifest, written.ledger, receipts, new), new)
        n_added = manifest["n_documents"] - old.n_documents
        n_skipped = incoming.n_documents - n_added if incoming else 0
        _warn(_skipped_notes(n_skipped, receipts) + reading.notes)
        n_skipped += receipts.n_skipped_documents
        n_words = manifest["n_words"] - old.n_words
        outcome = Appended(n_added, n_words, n_skipped, len(receipts.skipped))
        return StoredCorpus(new.commit(manifest)) if written else old, outcome


def _skipped_notes(n_documents: int, receipts: Receipts) -> list[str]:
    notes, files = [], receipts.skipped
    if files:
        notes.append(counted_note("skipped a file that is stored already", files[0], len(files)))
    if n_documents := n_documents + receipts.n_skipped_documents:
        which = "1 document that is" if n_documents == 1 else f"{n_documents:,} documents that are"
        notes.append(f"skipped {which} stored already")
    return notes


def _read(source: Any, reading: Reading, new: Draft, stage: Stage) -> tuple[Written, Manifest]:
    result = write_source(open_source(source, reading, stage), reading, new, stage.runner)
    stage.folder.remove()
    return result


def _read_apart(
    source: Any, reading: Reading, receipts: Receipts, new: Draft, stage: Stage
) -> StoredCorpus | None:
    """As a corpus of its own, inside the draft. None if the source has nothing new."""
    apart = new.inside("incoming")
    try:
        written, facts = _read(source, reading, apart, stage)
    except EmptyError as error:
        reading.notes += [f"{error}; nothing was added"] * (not receipts.skipped)
        return None
    manifest = written.after(NOTHING | facts)
    if not receipts.is_new_matrix(manifest["n_documents"], written.digest):
        return None
    ledger = written.ledger._replace(totals=Ledger().totals, lengths=Ledger().lengths)
    return StoredCorpus(Version(new.root, new.number, _with_ledger(manifest, ledger, None, apart)))


def _with_ledger(
    manifest: Manifest, ledger: Ledger, receipts: Receipts | None, new: Draft
) -> Manifest:
    ledger = ledger._replace(sources=receipts.rows) if receipts else ledger
    return manifest | {"ledger": [*manifest["ledger"], write_part(new, "ledger", ledger)]}


def _warn(notes: list[str]) -> None:
    """Before the commit: where warnings are errors, the call fails and changes nothing."""
    for note in notes[:_MOST_WARNINGS]:
        warnings.warn(note, IngestWarning, stacklevel=4)
    if (n_more := len(notes) - _MOST_WARNINGS) > 0:
        warnings.warn(f"{n_more:,} more such warnings", IngestWarning, stacklevel=4)
