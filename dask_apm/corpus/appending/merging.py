"""Joining the small segments and ledger parts that many appends leave, so that reading stays quick.

What was joined stays where it is, for those who are reading an earlier version.
"""

from collections.abc import Sequence

import numpy as np

from dask_apm.corpus.ingesting.writing import add_segment
from dask_apm.corpus.store.ledger import LEDGER_ROWS, read_ledger, write_part
from dask_apm.corpus.store.segments import (
    SEGMENT_DOCUMENTS,
    SEGMENT_ENTRIES,
    Slice,
    read_span,
    read_texts,
)
from dask_apm.storage.versions import Draft, Manifest

_FEWEST = 8
# Whatever is written again grows at least this much, so nothing is written more than a few times.
_GROWTH = 4


def merge_tails(manifest: Manifest, names: Sequence[str], new: Draft) -> Manifest:
    """`names` are those of the arrays of text."""
    segments, parts = manifest["segments"], manifest["ledger"]
    loads = [
        max(own["n_documents"] / SEGMENT_DOCUMENTS, own["n_entries"] / SEGMENT_ENTRIES)
        for own in segments
    ]
    if n := _worth_joining(loads):
        span = [Slice(new.root / own["path"], range(own["n_documents"])) for own in segments[-n:]]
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
