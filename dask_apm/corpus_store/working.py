"""The working copy of a fit: the chosen words, in tiles that any task can read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store import segments
from dask_apm.corpus_store.corpus import StoredCorpus, Vocabulary
from dask_apm.engine import Runner, Sweep
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location


class Moments(NamedTuple):
    """Sums over documents, with L_i counted in the chosen words."""

    n_documents: int
    n_filled: int  # those that are not empty
    n_entries: int
    tokens: Array  # Σ x_is
    squares: Array  # Σ x_is²
    proportions: Array  # Σ x_is / L_i


@dataclass(frozen=True)
class WorkingCopy:
    location: Location
    n_words: int
    tile_sizes: tuple[int, ...]

    @property
    def tiles(self) -> range:
        return range(len(self.tile_sizes))

    def counts(self, tile: int) -> sp.csr_array:
        return segments.read_segment(self.location / tile, self.n_words)

    def ids(self, tile: int) -> Array:
        return read_array(self.location / tile / "id")


def choose_words(vocabulary: Vocabulary, min_df: int, max_words: int | None) -> Array:
    """The words in most documents, in the corpus's order. Of tied words the earlier wins."""
    frequency = vocabulary.document_frequency
    n_eligible = int(np.sum(frequency >= max(min_df, 1)))
    if not frequency.any():
        raise InputError("no words are left to fit: every document is empty")
    if not n_eligible:
        raise InputError(
            f"no words are left to fit: min_df is {min_df}, and the commonest word is in "
            f"{frequency.max()} documents; lower min_df"
        )
    return np.sort(np.argsort(-frequency, kind="stable")[:n_eligible][:max_words])


def write_working_copy(
    corpus: StoredCorpus, chosen: Array, location: Location, runner: Runner
) -> tuple[WorkingCopy, Moments]:
    positions = np.full(corpus.n_words, -1, np.int32)
    positions[chosen] = np.arange(chosen.size)
    spans = corpus.tiles()
    copy = WorkingCopy(location, chosen.size, tuple(map(segments.span_length, spans)))
    return copy, runner.total(Sweep.of(write_tile, enumerate(spans), positions, copy))


def write_tile(item: tuple[int, segments.Span], positions: Array, copy: WorkingCopy) -> Moments:
    tile, span = item
    counts = segments.read_words(span, positions, copy.n_words)
    segments.write_counts(copy.location / tile, counts, id=segments.read_ids(span))

    values, n_entries = counts.data.astype(float), np.diff(counts.indptr)
    lengths = np.repeat(counts.sum(axis=1), n_entries)
    by_word = (
        np.bincount(counts.indices, terms, copy.n_words)
        for terms in (values, values**2, values / lengths)
    )
    return Moments(n_entries.size, int(np.sum(n_entries > 0)), counts.nnz, *by_word)
