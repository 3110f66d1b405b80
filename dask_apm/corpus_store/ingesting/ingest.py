"""The first version of a corpus: read the source, write its documents and publish the manifest."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.advice import other_language
from dask_apm.corpus_store.ingesting.covariates import with_covariates
from dask_apm.corpus_store.ingesting.documents import prepare_documents
from dask_apm.corpus_store.ingesting.entries import prepare_long_table, prepare_matrix
from dask_apm.corpus_store.ingesting.kept_columns import cluster_name, with_cluster_column_kept
from dask_apm.corpus_store.ingesting.stage import Prepared, Stage
from dask_apm.corpus_store.ledger import Ledger, write_part
from dask_apm.corpus_store.segments import Written, write_pieces
from dask_apm.engine import Runner
from dask_apm.engine.memory import Needs
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import IngestWarning
from dask_apm.reading.counts import Matrix
from dask_apm.reading.covariates import read_covariates
from dask_apm.reading.labels import numbered
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.reading.sources import open_source
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, draft

_MOST_WARNINGS = 8
#: The manifest of a corpus before its first documents.
_EMPTY: Manifest = {
    **dict.fromkeys(["n_documents", "n_words", "n_entries", "n_tokens"], 0),
    "digest": "0",
    "segments": [],
    "ledger": [],
    **dict.fromkeys(["tokenizer", "text_column", "split", "n_sources", "n_duplicates"]),
    **dict.fromkeys(["n_removed", "n_corrected", "cluster_column"]),
}


class Appended(NamedTuple):
    n_added_documents: int = 0
    n_added_words: int = 0
    n_skipped_documents: int = 0
    n_skipped_files: int = 0
    n_corrected_documents: int = 0
    n_removed_documents: int = 0  # passages that corrected texts no longer have
    dropped: dict[str, float] | None = None  # of the source's text, by each rule of cleaning


class Incoming(NamedTuple):
    """A source that has been written into a draft."""

    manifest: Manifest  # of these documents alone, without the last part of their ledger
    written: Written
    n_duplicates: int
    dropped: dict[str, float]


def write_corpus(
    source: Any, root: Location, runner: Runner, request: Request, *, progress: bool = False
) -> tuple[StoredCorpus, Appended | None]:
    """Where the request is to append, these are the first documents of a corpus that is to grow."""
    # Nothing is ever appended to a temporary corpus.
    receipts = None if root.is_temporary else Receipts(Ledger().sources if request.append else None)
    request, notes = with_cluster_column_kept(request), list[str]()
    with tidy_on_sigterm(), draft(root, "corpus", overwrite=request.overwrite) as new:
        stage = Stage(new.data, runner, progress)
        manifest, written, n_duplicates, dropped = read_into(
            new, source, request, notes, receipts, stage
        )
        manifest["cluster_column"], outcome = cluster_name(manifest["metadata"], request), None
        if receipts:
            receipts.is_new_matrix(manifest["n_documents"], written.digest)
            skipped = receipts.n_skipped_documents + n_duplicates, len(receipts.skipped)
            added = manifest["n_documents"], manifest["n_words"]
            outcome = Appended(*added, *skipped, dropped=dropped)
        is_text = (manifest["tokenizer"] or {}).get("method") not in (None, "tokens")
        is_text &= request.earlier is None and request.term_separator is None
        if is_text and (declared := request.stop_lists.stopped):
            notes += other_language(written.ledger.word, written.ledger.totals, declared)
        manifest = with_ledger(manifest, written.ledger, receipts, new)
        warn(skipped_notes(0, n_duplicates, receipts or Receipts()) + notes)
        return StoredCorpus(new.commit(manifest)), outcome if request.append else None


def read_into(
    new: Draft,
    source: Any,
    request: Request,
    notes: list[str],
    receipts: Receipts | None,
    stage: Stage,
) -> Incoming:
    """The three steps of an ingest: open the source, make the first pass, and write segments."""
    table = None if request.covariates is None else read_covariates(request, notes)
    rest = request if table is None else table.leaving(request)
    opened = open_source(source, rest, notes, stage.runner, receipts)
    if isinstance(opened, Matrix):
        prepared, source_format = prepare_matrix(opened, rest, notes, stage), None
    else:
        prepare = prepare_long_table if opened.layout.is_long else prepare_documents
        prepared, source_format = prepare(opened, rest, notes, stage), opened.format
    if table is not None:
        are_files = source_format == "text"
        prepared = with_covariates(prepared, table, request, notes, stage.runner, are_files)
    if receipts and prepared.facts.get("id_column") is False:
        receipts.forget_ids()
    written, id_parts = _write(prepared, new, stage.runner)
    stage.folder.remove()
    id_column = request.id_column
    facts = {
        "ledger": id_parts,
        "origin": new.path,
        "generated_words": prepared.matrix.words is None,
        "metadata": list(prepared.metadata),
        "source_format": source_format,
        "path_pattern": request.path_pattern,
        "column_names": request.column_names,
        "preview": False,
        "id_column": id_column if id_column is None or id_column is False else str(id_column),
        "date_format": request.date_format,
        **prepared.facts,
    }
    manifest = written.after(_EMPTY | facts)
    return Incoming(manifest, written, prepared.n_duplicates, dict(prepared.dropped))


def _write(prepared: Prepared, new: Draft, runner: Runner) -> tuple[Written, list[Any]]:
    """Also returns the parts of the ledger that have been written already."""
    matrix, prints = prepared.matrix, prepared.fingerprints
    assert matrix.shape
    runner = runner.here() if matrix.in_memory else runner
    require_shared(new.data, runner)
    if matrix.chunk_bytes:  # No plan can make a chunk smaller, so only the machine's limit counts.
        needs = Needs(2 * matrix.chunk_bytes, remedy=f"rechunk {matrix.name}")
        runner = replace(runner, memory=None).making_room(needs)
    written, parts = write_pieces(matrix.pieces, prepared.labels, new, runner)
    prints = np.column_stack([prints, np.arange(prints.size, dtype="u8")])
    written = written._replace(ledger=written.ledger._replace(fingerprints=prints))
    words = numbered(range(matrix.shape[1])) if matrix.words is None else matrix.words
    return written.with_words(words, 0), parts


def skipped_notes(n_documents: int, n_duplicates: int, receipts: Receipts) -> list[str]:
    notes, files = [], receipts.skipped
    if files:
        notes.append(counted_note("skipped a file that is stored already", files[0], len(files)))
    if n_documents := n_documents + receipts.n_skipped_documents:
        which = "1 document that is" if n_documents == 1 else f"{n_documents:,} documents that are"
        notes.append(f"skipped {which} stored already")
    if n := n_duplicates:
        which = "1 document that repeats" if n == 1 else f"{n:,} documents that repeat"
        notes.append(f"skipped {which} an earlier one")
    return notes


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
