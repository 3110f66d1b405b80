"""Filling a corpus store: read the source, write segments in parallel, publish the manifest."""

import warnings
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.labels import numbered
from dask_apm.corpus.readers.sources import open_source
from dask_apm.corpus.reading import Reading, Source
from dask_apm.corpus.segments import digest_counts, write_counts
from dask_apm.corpus.staging.stage import Stage
from dask_apm.corpus.store import Lengths, StoredCorpus, Vocabulary
from dask_apm.corpus.workspace import require_shared
from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.memory import Needs
from dask_apm.engine.runner import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.tasks import task
from dask_apm.errors import IngestWarning
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Draft, Manifest, draft, make_group

# A segment is read whole, so these bound the memory of every reader.
_SEGMENT_DOCUMENTS = 4096
_SEGMENT_ENTRIES = 1 << 21
_MOST_WARNINGS = 8


class _Written(NamedTuple):
    segments: list[dict[str, Any]]
    totals: sp.csr_array  # Two rows: each word's documents, and its tokens.
    lengths: Counter[int]
    digest: int


def write_corpus(
    source: Any,
    root: Location,
    runner: Runner,
    reading: Reading,
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> StoredCorpus:
    with tidy_on_sigterm(), draft(root, "corpus", overwrite=overwrite) as new:
        stage = Stage(new.data, runner, progress)
        opened = open_source(source, reading, stage)
        reading.check_shape(opened.shape, opened.name)
        manifest = _write(opened, reading, new, Runner() if opened.in_memory else runner)
        stage.folder.remove()
        # Before the commit: where warnings are errors, the call fails and changes nothing.
        for note in reading.notes[:_MOST_WARNINGS]:
            warnings.warn(note, IngestWarning, stacklevel=3)
        if (n_more := len(reading.notes) - _MOST_WARNINGS) > 0:
            warnings.warn(f"{n_more:,} more such warnings", IngestWarning, stacklevel=3)
        return StoredCorpus(new.commit(manifest))


def _write(source: Source, reading: Reading, new: Draft, runner: Runner) -> Manifest:
    require_shared(new.data, runner)
    if source.chunk_bytes:  # Which no plan can make smaller, so only the limit counts.
        needs = Needs(2 * source.chunk_bytes, remedy=f"rechunk {source.name}")
        runner = replace(runner, memory=None).making_room(needs)
    make_group(new.data / "segments")
    known = {**source.labels, **({} if reading.id_list is None else {"id": reading.id_list})}
    tasks = []
    for rows, counts, labels in source.pieces:
        own = {name: texts[rows.start : rows.stop] for name, texts in known.items()}
        tasks.append(task(write_segments, counts, rows, labels, own, new))
    written: _Written = runner.sum(tasks)

    n_documents, n_words = source.shape
    words = source.words if reading.word_list is None else reading.word_list
    names = numbered(range(n_words)) if words is None else words
    vocabulary = Vocabulary(names, *written.totals.toarray())
    write_arrays(new.data / "vocabulary", vocabulary._asdict())
    lengths = Lengths(*np.array(sorted(written.lengths.items()), np.int64).T)
    write_arrays(new.data / "lengths", lengths._asdict())
    return {
        "n_documents": int(n_documents),
        "n_words": int(n_words),
        "n_entries": int(vocabulary.document_frequency.sum()),
        "n_tokens": int(vocabulary.tokens.sum()),
        "digest": f"{written.digest % 2**64:016x}",
        "generated_words": words is None,
        "vocabulary": f"{new.path}/vocabulary",
        "lengths": f"{new.path}/lengths",
        "segments": written.segments,
        "metadata": list(source.metadata),
        "tokenizer": None,
        "text_column": None,
        "preview": False,
        **source.facts,
    }


def write_segments(
    counts: sp.csr_array,
    rows: range,
    staged: dict[str, Array] | None,
    known: dict[str, Array],
    new: Draft,
) -> _Written:
    labels = {**(staged or {}), **known}
    step = min(_SEGMENT_DOCUMENTS, _SEGMENT_ENTRIES * len(rows) // max(1, counts.nnz))
    segments = []
    for part in row_ranges(len(rows), max(1, step)):
        cut, path = slice(part.start, part.stop), f"segments/{rows[part.start]}"
        own = {name: texts[cut] for name, texts in labels.items()}
        if "id" not in own:
            own["id"] = numbered(rows[cut])
        write_counts(new.data / path, counts[cut], **own)
        segments.append(
            {
                "path": f"{new.path}/{path}",
                "n_documents": len(part),
                "n_entries": int(counts.indptr[part.stop] - counts.indptr[part.start]),
                "generated_ids": "id" not in labels,
            }
        )
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    totals = sp.csr_array(np.array([frequency, counts.sum(axis=0)], np.int64))
    lengths = Counter(counts.sum(axis=1).tolist())
    return _Written(segments, totals, lengths, digest_counts(counts, rows.start))
