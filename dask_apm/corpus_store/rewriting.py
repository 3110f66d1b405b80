"""Writing again the segments in which documents are corrected or removed.

The old segments stay where they are, for those who are reading an earlier version.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ledger import Ledger, gaps_of, numbers_of, totals_of
from dask_apm.corpus_store.segments import Span, read_segment, read_span, read_texts, renumbered
from dask_apm.corpus_store.writing import Written, add_segments
from dask_apm.engine import Runner, tasks_over
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location, unique_name
from dask_apm.storage.versions import Draft, Manifest, make_group

_NONE = np.empty(0, np.int64)


class Corrections(NamedTuple):
    """Documents of another corpus that take the place of stored ones."""

    incoming: StoredCorpus
    rows: Array  # in `incoming`, sorted
    places: Array  # the stored row of each
    numbers: Array  # for each word of `incoming`, its id in the store
    #: For each array of text that changes, the one to read, or None for blanks.
    arrays: Mapping[str, str | None]


class _Edit(NamedTuple):
    segment: Location
    first: int
    removed: Array  # of its rows
    corrected: Array  # of its rows, in the order of `corrections`
    corrections: Span


class _Edited(NamedTuple):
    segments: list[tuple[int, list[dict[str, Any]]]]  # an old one's first row, and what follows it
    ledger: Ledger


def rewrite(
    old: StoredCorpus, removed: Array, corrections: Corrections | None, new: Draft, runner: Runner
) -> tuple[Manifest, Ledger]:
    """The manifest, but for its `data` and `ledger`; and what to add to the ledger."""
    manifest, places = old.version.manifest, corrections.places if corrections else _NONE
    edits = []
    for segment, first, rows in old.by_segment(np.union1d(removed, places)):
        own = np.flatnonzero((places >= first) & (places <= first + rows[-1]))
        span = corrections.incoming.span_of(corrections.rows[own]) if corrections else []
        corrected = places[own] - first
        edits.append(_Edit(segment, first, np.setdiff1d(rows, corrected), corrected, span))
    make_group(new.data / "segments")
    given = (corrections.numbers, corrections.arrays) if corrections else (_NONE, {})
    tasks = tasks_over(rewrite_segment, edits, old.n_words, old.text_arrays, *given, new)
    edited: _Edited = runner.sum(tasks)
    successors, before = dict(edited.segments), zip(old.starts, manifest["segments"], strict=False)
    manifest = Written([], edited.ledger, 0).after(manifest) | {
        "segments": [own for first, kept in before for own in successors.get(first, [kept])],
        "n_documents": old.n_documents - removed.size,
        "n_removed": (manifest["n_removed"] or 0) + removed.size,
        "n_corrected": (manifest["n_corrected"] or 0) + places.size,
        # The sum of hashes depends on every row, and could be had only by reading them all.
        "digest": unique_name(),
    }
    return manifest, edited.ledger._replace(gaps=gaps_of(numbers_of(removed, old.gaps)))


def rewrite_segment(
    edit: _Edit,
    n_words: int,
    names: Sequence[str],
    numbers: Array,
    arrays: Mapping[str, str | None],
    new: Draft,
) -> _Edited:
    segment, first, removed, corrected, corrections = edit
    n_words = max(n_words, numbers.max(initial=0) + 1)
    counts = read_segment(segment, n_words)
    labels = {name: read_array(segment / name) for name in names}
    ledger, order = -totals_of(counts[np.append(removed, corrected)]), np.arange(counts.shape[0])
    if corrected.size:
        fresh = renumbered(read_span(corrections, numbers.size), numbers, n_words)
        order[corrected] = order.size + np.arange(corrected.size)
        counts, ledger = sp.vstack([counts, fresh], format="csr"), ledger + totals_of(fresh)
        for name, own in arrays.items():
            labels[name][corrected] = read_texts(corrections, own) if own else ""
    labels = {name: np.delete(texts, removed) for name, texts in labels.items()}
    segments = add_segments(new, first, counts[np.delete(order, removed)], labels)
    return _Edited([(first, segments)], ledger)
