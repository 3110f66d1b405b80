"""Filling a corpus store: plan the segments, write them in parallel, publish the manifest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.labels import Labels, check_length, numbered, read_labels
from dask_apm.corpus.segments import write_segment
from dask_apm.corpus.sources import open_source
from dask_apm.corpus.store import StoredCorpus, Vocabulary
from dask_apm.corpus.workspace import require_shared
from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.runner import Runner, task
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import draft, make_group

# A segment is read whole, so these bound the memory of every reader.
_SEGMENT_DOCUMENTS = 4096
_SEGMENT_ENTRIES = 1 << 21


class _Written(NamedTuple):
    segments: list[dict[str, Any]]
    document_frequency: Array
    tokens: Array


def write_corpus(
    source: Any,
    root: Location,
    runner: Runner,
    *,
    words: Labels | None = None,
    ids: Labels | None = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
    tokenizer: dict[str, Any] | None = None,
) -> StoredCorpus:
    """`tokenizer` records the settings that turned text into these counts."""
    with draft(root, "corpus", overwrite=overwrite) as new:
        names, given_ids = read_labels(words, "words"), read_labels(ids, "ids")
        counts = open_source(source, None if names is None else names.size, storage_options)
        n_documents, n_words = counts.shape
        check_length(names, "words", n_words, "columns")
        check_length(given_ids, "ids", n_documents, "rows")
        if counts.in_memory:
            runner = Runner()
        require_shared(new.data, runner)

        folder = f"{new.path}/segments"
        make_group(root / folder)
        written: _Written = runner.sum(
            [
                task(
                    write_segments,
                    piece,
                    rows,
                    None if given_ids is None else given_ids[rows.start : rows.stop],
                    root,
                    folder,
                )
                for rows, piece in counts.pieces
            ]
        )
        names = numbered(range(n_words)) if names is None else names
        vocabulary = Vocabulary(names, written.document_frequency, written.tokens)
        write_arrays(new.data / "vocabulary", vocabulary._asdict())
        manifest = {
            "n_documents": int(n_documents),
            "n_words": int(n_words),
            "n_entries": int(written.document_frequency.sum()),
            "n_tokens": int(written.tokens.sum()),
            "generated_words": words is None,
            "vocabulary": f"{new.path}/vocabulary",
            "segments": written.segments,
            "metadata": [],
            "tokenizer": tokenizer,
        }
        return StoredCorpus(new.commit(manifest))


def write_segments(
    counts: sp.csr_array, rows: range, ids: Array | None, root: Location, folder: str
) -> _Written:
    step = min(_SEGMENT_DOCUMENTS, _SEGMENT_ENTRIES * len(rows) // max(1, counts.nnz))
    segments = []
    for part in row_ranges(len(rows), max(1, step)):
        cut = slice(part.start, part.stop)
        path, segment = f"{folder}/{rows[part.start]}", counts[cut]
        write_segment(root / path, segment, numbered(rows[cut]) if ids is None else ids[cut])
        segments.append(
            {
                "path": path,
                "n_documents": len(part),
                "n_empty": int(np.sum(np.diff(segment.indptr) == 0)),
                "generated_ids": ids is None,
            }
        )
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    return _Written(segments, frequency, counts.sum(axis=0))
