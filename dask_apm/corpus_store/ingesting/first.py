"""A new corpus: read the source, write its documents and publish the manifest."""

import warnings
from typing import Any, NamedTuple

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.advice import other_language
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.corpus_store.ledger import Ledger, write_part
from dask_apm.corpus_store.writing import NOTHING, Written, write_source
from dask_apm.engine import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import IngestWarning
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request, counted_note
from dask_apm.reading.sources import open_source
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, draft

_MOST_WARNINGS = 8


class Appended(NamedTuple):
    n_added_documents: int = 0
    n_added_words: int = 0
    n_skipped_documents: int = 0
    n_skipped_files: int = 0
    n_corrected_documents: int = 0
    n_removed_documents: int = 0  # passages that corrected texts no longer have
    dropped: dict[str, float] | None = None  # of the source's text, by each rule of cleaning


def write_corpus(
    source: Any,
    root: Location,
    runner: Runner,
    request: Request,
    *,
    progress: bool = False,
) -> tuple[StoredCorpus, Appended | None]:
    """With `append`, these are the first documents of a corpus that is to grow."""
    overwrite, append = request.overwrite, request.append
    # Nothing is ever appended to a temporary corpus.
    receipts = None if root.is_temporary else Receipts(Ledger().sources if append else None)
    request.keep_cluster_column()
    with tidy_on_sigterm(), draft(root, "corpus", overwrite=overwrite) as new:
        stage = Stage(new.data, runner, progress)
        written, manifest = read_into(new, source, request, receipts, stage)
        manifest["cluster_column"], outcome = request.cluster_name(manifest["metadata"]), None
        if receipts:
            receipts.is_new_matrix(manifest["n_documents"], written.digest)
            skipped = receipts.n_skipped_documents + request.n_duplicates, len(receipts.skipped)
            outcome = Appended(
                manifest["n_documents"], manifest["n_words"], *skipped, dropped=request.dropped
            )
        is_text = (manifest["tokenizer"] or {}).get("method") not in (None, "tokens")
        if is_text and request.earlier is None and (declared := request.stop_lists.languages):
            notes += other_language(written.ledger.word, written.ledger.totals, declared)
        manifest = with_ledger(manifest, written.ledger, receipts, new)
        warn(skipped_notes(0, request, receipts or Receipts()) + notes)
        return StoredCorpus(new.commit(manifest)), outcome if append else None


def skipped_notes(n_documents: int, request: Request, receipts: Receipts) -> list[str]:
    notes, files = [], receipts.skipped
    if files:
        notes.append(counted_note("skipped a file that is stored already", files[0], len(files)))
    if n_documents := n_documents + receipts.n_skipped_documents:
        which = "1 document that is" if n_documents == 1 else f"{n_documents:,} documents that are"
        notes.append(f"skipped {which} stored already")
    if n := request.n_duplicates:
        which = "1 document that repeats" if n == 1 else f"{n:,} documents that repeat"
        notes.append(f"skipped {which} an earlier one")
    return notes


def read_into(
    new: Draft, source: Any, request: Request, receipts: Receipts | None, stage: Stage
) -> tuple[Written, Manifest]:
    """Returns the manifest of these documents alone, all but the last part of its ledger."""
    opened = open_source(source, request, receipts, stage)
    written, facts = write_source(opened, request, new, stage.runner)
    stage.folder.remove()
    return written, written.after(NOTHING | facts)


def with_ledger(
    manifest: Manifest, ledger: Ledger, receipts: Receipts | None, new: Draft
) -> Manifest:
    ledger = ledger._replace(sources=receipts.rows) if receipts else ledger
    return manifest | {"ledger": [*manifest["ledger"], write_part(new, "ledger", ledger)]}


def warn(notes: list[str]) -> None:
    """Before the commit: where warnings are errors, the call fails and changes nothing."""
    notes = list(dict.fromkeys(notes))  # A file may have been opened twice.
    for note in notes[:_MOST_WARNINGS]:
        warnings.warn(note, IngestWarning, stacklevel=4)
    if (n_more := len(notes) - _MOST_WARNINGS) > 0:
        warnings.warn(f"{n_more:,} more such warnings", IngestWarning, stacklevel=4)
