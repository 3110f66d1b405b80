"""Some documents of a corpus: finding them, and reading them as a corpus of their own.

A selection is a manifest in memory that lists the chosen rows of each segment, so whatever reads
tiles reads it like any corpus. It keeps the store's words in their order, on which a fit's ties and
random choices depend.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.conditions import Condition, parse_condition
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ledger import Ledger, totals_of
from dask_apm.corpus_store.metadata import Column, read_values
from dask_apm.corpus_store.segments import Slice, read_span, read_texts
from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.text.hashes import digest_counts, digest_hashes, hash_texts


@dataclass(frozen=True)
class _Selection(StoredCorpus):
    """Its manifest is the store's, with the totals and the `rows` of the chosen documents."""

    chosen: Ledger

    def ledger(self, field: str) -> Array:
        is_summed = field in ("totals", "lengths")
        return getattr(self.chosen, field) if is_summed else super().ledger(field)


class _Measured(NamedTuple):
    ledger: Ledger
    n_entries: list[int]  # for each slice
    digest: int


def select(corpus: StoredCorpus, where: str, runner: Runner) -> _Selection:
    manifest = corpus.version.manifest
    found = rows_where(corpus, where, runner)
    # An empty selection keeps one segment, to read nothing from.
    kept = [number for number, rows in enumerate(found) if rows.size] or [0]
    slices = [Slice(corpus.segments[number], found[number]) for number in kept]
    arrays = ["id", *(column["array"] for column in corpus.metadata)]
    ledger, n_entries, digest = measure(slices, corpus.n_words, arrays, runner)
    used = ledger.totals[:, 0]
    digest += digest_hashes(hash_texts(corpus.ledger("word")[used]), 0, "word")
    segments = [
        manifest["segments"][number]
        | {"rows": part.rows, "n_documents": len(part.rows), "n_chosen_entries": n_chosen}
        for number, part, n_chosen in zip(kept, slices, n_entries, strict=True)
    ]
    facts = {
        "where": where,
        "segments": segments,
        "n_documents": sum(len(part.rows) for part in slices),
        "n_entries": sum(n_entries),
        "n_tokens": int(ledger.totals[:, 2].sum()),
        "digest": f"{digest % 2**64:016x}",
    }
    return _Selection(corpus.version._replace(manifest=manifest | facts), ledger)


def rows_where(corpus: StoredCorpus, where: str, runner: Runner) -> list[Array]:
    """The chosen rows of each segment. Only the columns that the condition names are read."""
    condition = parse_condition(where, corpus.metadata)
    require_shared(corpus.version.root, runner)
    return runner.compute(tasks_over(match_condition, corpus.segments, condition))


def match_condition(segment: Location, condition: Condition) -> Array:
    texts = functools.cache(lambda name: read_array(segment / name))

    def read(column: Column) -> Array:
        return read_values(texts(column["array"]), column)

    return np.flatnonzero(condition.holds(read)).astype(np.uint16)


def measure(
    slices: Sequence[Slice], n_words: int, arrays: Sequence[str], runner: Runner
) -> _Measured:
    """The totals of these documents, and a digest of their counts and of the texts in `arrays`."""
    firsts = np.cumsum([0, *(len(part.rows) for part in slices)]).tolist()
    return runner.sum(tasks_over(measure_slice, zip(slices, firsts, strict=False), n_words, arrays))


def measure_slice(item: tuple[Slice, int], n_words: int, arrays: Sequence[str]) -> _Measured:
    part, first = item
    counts = read_span([part], n_words)
    hashes = {name: hash_texts(read_texts([part], name)) for name in arrays}
    digest = sum(digest_hashes(hashes[name], first, name) for name in arrays)
    return _Measured(totals_of(counts), [int(counts.nnz)], digest + digest_counts(counts, first))


def find_named(corpus: StoredCorpus, names: Array, runner: Runner) -> pd.DataFrame:
    """The `row`, `id` and `name` of each document whose id, or whose source's id, is in `names`."""
    found = find_hashed(corpus, hash_texts(names), runner)
    return found[found["name"].isin(names)]


def find_hashed(corpus: StoredCorpus, hashes: Array, runner: Runner) -> pd.DataFrame:
    items, shared = zip(corpus.segments, corpus.starts, strict=False), np.unique(hashes)
    require_shared(corpus.version.root, runner)
    return pd.concat(runner.compute(tasks_over(match_names, items, shared, corpus.source_array)))


def match_names(item: tuple[Location, int], hashes: Array, sources: str | None) -> pd.DataFrame:
    segment, first = item
    ids = read_array(segment / "id")
    table = pd.DataFrame({"row": first + np.arange(ids.size), "id": ids, "name": ids})
    if sources:  # A passage goes by its source's id too, unless both are only numbered.
        named = read_array(segment / sources)
        is_passage = list(map(str.startswith, ids, named + "#"))
        table = pd.concat([table, table.assign(name=named)[is_passage]])
    found = hash_texts(table["name"])
    return table[np.searchsorted(hashes, found, "right") > np.searchsorted(hashes, found)]
