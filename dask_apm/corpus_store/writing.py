"""Writing a source's documents as segments, in parallel, after those that a corpus has."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.ledger import Ledger, totals_of, write_part
from dask_apm.corpus_store.segments import SEGMENT_DOCUMENTS, SEGMENT_ENTRIES, write_counts
from dask_apm.engine import Delayed, Runner, row_ranges, task
from dask_apm.engine.memory import Needs
from dask_apm.engine.tasks import add_up
from dask_apm.engine.workspace import require_shared
from dask_apm.kernels.records import Array
from dask_apm.reading.labels import numbered
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Source
from dask_apm.storage.migrations import LATER_CORPUS_FIELDS
from dask_apm.storage.versions import Draft, Manifest, make_group
from dask_apm.text.hashes import digest_counts, digest_hashes, hash_texts

_ROUND_DOCUMENTS = 1 << 19
#: The manifest of a corpus before its first documents.
NOTHING: Manifest = {
    **dict.fromkeys(["n_documents", "n_words", "n_entries", "n_tokens"], 0),
    "digest": "0",
    "segments": [],
    "ledger": [],
}


class Written(NamedTuple):
    segments: list[dict[str, Any]]
    ledger: Ledger
    digest: int

    def with_words(self, words: Array, first: int) -> "Written":
        digest = self.digest + digest_hashes(hash_texts(words), first, "word")
        return Written(self.segments, self.ledger._replace(word=words), digest % 2**64)

    def after(self, old: Manifest) -> Manifest:
        """The manifest with these documents added, all but its ledger."""
        n_entries, n_tokens = self.ledger.totals[:, 1:].sum(axis=0).tolist()
        return old | {
            "n_documents": old["n_documents"] + sum(own["n_documents"] for own in self.segments),
            "n_words": old["n_words"] + self.ledger.word.size,
            "n_entries": old["n_entries"] + n_entries,
            "n_tokens": old["n_tokens"] + n_tokens,
            "digest": f"{(int(old['digest'], 16) + self.digest) % 2**64:016x}",
            "segments": old["segments"] + self.segments,
        }


def write_source(
    source: Source, request: Request, new: Draft, runner: Runner
) -> tuple[Written, Manifest]:
    """As the first documents of a corpus. Also returns how they were read."""
    if not source.has_listed_ids:
        request.check_shape(source.shape, source.name)
    runner = runner.here() if source.in_memory else runner
    require_shared(new.data, runner)
    if source.chunk_bytes:  # Which no plan can make smaller, so only the limit counts.
        needs = Needs(2 * source.chunk_bytes, remedy=f"rechunk {source.name}")
        runner = replace(runner, memory=None).making_room(needs)
    make_group(new.data / "segments")
    listed = None if source.has_listed_ids else request.id_list
    known = {**source.labels, **({} if listed is None else {"id": listed})}
    tasks = []
    for rows, counts, labels in source.pieces:
        own = {name: texts[rows.start : rows.stop] for name, texts in known.items()}
        tasks.append(task(write_segments, counts, rows, labels, own, new))
    words = source.words if request.word_list is None else request.word_list
    names = numbered(range(source.shape[1])) if words is None else words
    id_column = request.id_column
    facts: Manifest = {
        "origin": new.path,
        "generated_words": words is None,
        "metadata": list(source.metadata),
        **dict.fromkeys(["tokenizer", "text_column", "source_format", *LATER_CORPUS_FIELDS]),
        "path_pattern": request.path_pattern,
        "column_names": request.column_names,
        "preview": False,
        "id_column": id_column if id_column is None or id_column is False else str(id_column),
        "date_format": request.date_format,
        **source.facts,
    }
    written, facts["ledger"] = _in_rounds(tasks, source, new, runner)
    prints = np.column_stack([source.fingerprints, np.arange(source.fingerprints.size, dtype="u8")])
    written = written._replace(ledger=written.ledger._replace(fingerprints=prints))
    return written.with_words(names, 0), facts


def _in_rounds(
    tasks: list[Delayed], source: Source, new: Draft, runner: Runner
) -> tuple[Written, list[Any]]:
    """The ids of all rounds but the last go to ledger parts, which are returned, and leave memory.

    Pieces without ids of their own are one round, since they may have work in common.
    """
    numbers = [
        own.rows.start // _ROUND_DOCUMENTS if own.labels is not None else 0 for own in source.pieces
    ]
    total, parts = Written([], Ledger(), 0), []
    for number, group in itertools.groupby(zip(numbers, tasks, strict=True), lambda own: own[0]):
        if len(total.ledger.ids):
            parts.append(write_part(new, f"ids-{number}", Ledger(ids=total.ledger.ids)))
            total = total._replace(ledger=total.ledger._replace(ids=Ledger().ids))
        total = add_up(total, runner.sum([own for _, own in group]))
    return total, parts


def write_segments(
    counts: sp.csr_array,
    rows: range,
    staged: dict[str, Array] | None,
    known: dict[str, Array],
    new: Draft,
) -> Written:
    """`rows` are the documents' numbers."""
    labels = {**(staged or {}), **known}
    with_ids = labels if "id" in labels else labels | {"id": numbered(rows)}
    segments = add_segments(new, rows.start, counts, with_ids)
    hashes = {name: hash_texts(texts) for name, texts in labels.items() if name != "preview"}
    digest = sum(digest_hashes(own, rows.start, name) for name, own in hashes.items())
    ledger = totals_of(counts)
    if "id" in hashes:
        numbers = np.arange(rows.start, rows.stop, dtype=np.uint64)
        ledger = ledger._replace(ids=np.column_stack([hashes["id"], numbers]))
    return Written(segments, ledger, digest + digest_counts(counts, rows.start))


def add_segments(
    new: Draft, first: int, counts: sp.csr_array, labels: dict[str, Array]
) -> list[dict[str, Any]]:
    """As many as these documents need, each named by its first row, counted from `first`."""
    n_documents = counts.shape[0]
    step = min(SEGMENT_DOCUMENTS, SEGMENT_ENTRIES * n_documents // max(1, counts.nnz))
    segments = []
    for part in row_ranges(n_documents, max(1, step)):
        cut = slice(part.start, part.stop)
        own = {name: texts[cut] for name, texts in labels.items()}
        segments.append(add_segment(new, str(first + part.start), counts[cut], own))
    return segments


def add_segment(
    new: Draft, name: str, counts: sp.csr_array, labels: dict[str, Array]
) -> dict[str, Any]:
    """Returns what the manifest holds of it."""
    write_counts(new.data / "segments" / name, counts, **labels)
    path = f"{new.path}/segments/{name}"
    return {"path": path, "n_documents": int(counts.shape[0]), "n_entries": int(counts.nnz)}
