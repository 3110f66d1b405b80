"""Segments: consecutive documents as CSR arrays and ids in a Zarr group, written and read."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.ledger import Ledger, totals_of, write_part
from dask_apm.engine import Runner, row_ranges, task
from dask_apm.engine.tasks import add_up
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import Piece
from dask_apm.reading.labels import numbered
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, make_group
from dask_apm.text.hashes import digest_counts, digest_hashes, hash_texts

# A segment is read whole, so these bound the memory of every reader.
SEGMENT_DOCUMENTS = 4096
SEGMENT_ENTRIES = 1 << 21

#: The hashes of so many ids are held in memory at once.
ROUND_DOCUMENTS = 1 << 19


class Slice(NamedTuple):
    segment: Location
    rows: range | Array  # in order

    def of(self, by_row: Any) -> Any:
        rows = self.rows
        return by_row[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]


#: Consecutive documents of a corpus or a selection, as slices of the segments that hold them.
Span: TypeAlias = Sequence[Slice]
#: A span, and its rows in the corpus.
Numbered: TypeAlias = tuple[Span, range]


def span_length(span: Span) -> int:
    return sum(len(part.rows) for part in span)


def write_counts(segment: Location, counts: sp.csr_array, **more: Array) -> None:
    arrays = {
        "indptr": counts.indptr.astype(np.int64),
        "indices": counts.indices.astype(np.uint32),
        "data": counts.data.astype(np.uint32),
    }
    write_arrays(segment, arrays | more)


def read_segment(segment: Location, n_words: int) -> sp.csr_array:
    data, indices, indptr = read_arrays(segment, "data", "indices", "indptr")
    return sp.csr_array((data.astype(np.int64), indices, indptr), shape=(indptr.size - 1, n_words))


def read_span(span: Span, n_words: int) -> sp.csr_array:
    parts = [part.of(read_segment(part.segment, n_words)) for part in span]
    return sp.vstack(parts, format="csr")


def read_ids(span: Span) -> Array:
    return read_texts(span, "id")


def read_texts(span: Span, name: str) -> Array:
    return np.concatenate([part.of(read_array(part.segment / name)) for part in span])


def read_words(span: Span, positions: Array, n_words: int) -> sp.csr_array:
    """The counts of `n_words` chosen words. `positions` numbers them, with -1 for the others."""
    parts = [_read_chosen(part, positions, n_words) for part in span]
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def _read_chosen(part: Slice, positions: Array, n_words: int) -> sp.csr_array:
    rows = part.rows
    first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    indptr = read_array(part.segment / "indptr")[first : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    columns = positions[read_array(part.segment / "indices")[entries]]
    kept = np.flatnonzero(columns >= 0)
    values = read_array(part.segment / "data")[entries][kept].astype(np.int64)
    layout = values, columns[kept], np.searchsorted(kept, indptr - indptr[0])
    counts = sp.csr_array(layout, shape=(indptr.size - 1, n_words))
    counts.sort_indices()
    return counts if isinstance(rows, range) else counts[rows - first]


def renumbered(counts: sp.csr_array, numbers: Array, n_words: int | None = None) -> sp.csr_array:
    """`numbers` gives the new id of each word."""
    layout = counts.data, numbers[counts.indices], counts.indptr
    width = numbers.max(initial=0) + 1 if n_words is None else n_words
    return sp.csr_array(layout, (counts.shape[0], width)).sorted_indices()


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
            "n_documents": old["n_documents"]
            + sum(segment["n_documents"] for segment in self.segments),
            "n_words": old["n_words"] + self.ledger.word.size,
            "n_entries": old["n_entries"] + n_entries,
            "n_tokens": old["n_tokens"] + n_tokens,
            "digest": f"{(int(old['digest'], 16) + self.digest) % 2**64:016x}",
            "segments": old["segments"] + self.segments,
        }


def write_pieces(
    pieces: Sequence[Piece], labels: Mapping[str, Array], new: Draft, runner: Runner
) -> tuple[Written, list[Any]]:
    """As the first documents of a corpus, with the `labels` that are known for all of them.

    The ids of all rounds but the last go to ledger parts, which are returned, and leave memory.
    Pieces without ids of their own are one round, since they may have work in common.
    """
    make_group(new.data / "segments")
    total, parts = Written([], Ledger(), 0), []
    rounds = itertools.groupby(
        pieces, lambda piece: 0 if piece.labels is None else piece.rows.start // ROUND_DOCUMENTS
    )
    for number, group in rounds:
        if len(total.ledger.ids):
            parts.append(write_part(new, f"ids-{number}", Ledger(ids=total.ledger.ids)))
            total = total._replace(ledger=total.ledger._replace(ids=Ledger().ids))
        tasks = []
        for rows, counts, staged in group:
            known = {name: texts[rows.start : rows.stop] for name, texts in labels.items()}
            tasks.append(task(write_segments, counts, rows, staged, known, new))
        total = add_up(total, runner.sum(tasks))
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
    digest = sum(digest_hashes(hashed, rows.start, name) for name, hashed in hashes.items())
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
        texts_of_part = {name: texts[cut] for name, texts in labels.items()}
        segments.append(add_segment(new, str(first + part.start), counts[cut], texts_of_part))
    return segments


def add_segment(
    new: Draft, name: str, counts: sp.csr_array, labels: dict[str, Array]
) -> dict[str, Any]:
    """Returns what the manifest holds of it."""
    write_counts(new.data / "segments" / name, counts, **labels)
    path = f"{new.path}/segments/{name}"
    return {"path": path, "n_documents": int(counts.shape[0]), "n_entries": int(counts.nnz)}
