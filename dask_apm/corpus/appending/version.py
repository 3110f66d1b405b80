"""The next version of a corpus: read the source apart, add what is new, and publish."""

from typing import Any

from dask_apm.corpus.appending.addition import joined_columns, write_addition
from dask_apm.corpus.appending.merging import merge_tails
from dask_apm.corpus.ingesting.version import Appended, read_into, skipped_notes, warn, with_ledger
from dask_apm.corpus.readers.receipts import Receipts
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.stage import Stage
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.ledger import Ledger
from dask_apm.engine import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import EmptyError
from dask_apm.storage.versions import Draft, Version, draft

_MIXED_IDS = (
    "some documents of the corpus came with ids and some did not; those get their numbers, "
    "which may be the ids of others, and are not known if they come again"
)
_NO_FINGERPRINTS = (
    "some documents of the corpus were stored without the duplicates option, so a new document "
    "that repeats one of those is not found"
)


def append_corpus(
    source: Any, old: StoredCorpus, runner: Runner, reading: Reading, *, progress: bool
) -> tuple[StoredCorpus, Appended]:
    """Publishes no version if there is no new document."""
    with tidy_on_sigterm(), draft(old.version.root, "corpus", after=old.version) as new:
        reading.inherit(old.version.manifest)
        if reading.duplicates == "drop":
            reading.fingerprints = old.ledger("fingerprints")
            reading.notes += [_NO_FINGERPRINTS] * (reading.fingerprints.size < old.n_documents)
        receipts = Receipts(old.ledger("sources"))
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
            for total in ("n_sources", "n_duplicates"):
                if manifest[total] is not None:
                    manifest[total] += incoming.version.manifest[total] or 0
            manifest = merge_tails(with_ledger(manifest, written.ledger, receipts, new), new)
        n_added = manifest["n_documents"] - old.n_documents
        n_skipped = incoming.n_documents - n_added if incoming else 0
        warn(skipped_notes(n_skipped, receipts) + reading.notes)
        n_skipped += receipts.n_skipped_documents + reading.n_duplicates
        n_words = manifest["n_words"] - old.n_words
        outcome = Appended(n_added, n_words, n_skipped, len(receipts.skipped))
        return StoredCorpus(new.commit(manifest)) if written else old, outcome


def _read_apart(
    source: Any, reading: Reading, receipts: Receipts, new: Draft, stage: Stage
) -> StoredCorpus | None:
    """As a corpus of its own, inside the draft. None if the source has nothing new."""
    apart = new.inside("incoming")
    try:
        written, manifest = read_into(apart, source, reading, receipts, stage)
    except EmptyError as error:
        reading.notes += [f"{error}; nothing was added"] * (not receipts.skipped)
        return None
    if not receipts.is_new_matrix(manifest["n_documents"], written.digest):
        return None
    ledger = written.ledger._replace(totals=Ledger().totals, lengths=Ledger().lengths)
    return StoredCorpus(Version(new.root, new.number, with_ledger(manifest, ledger, None, apart)))
