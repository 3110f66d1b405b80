"""What a fit of any kind is asked: the options and the counts. A start is found on a sample."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import Moments, WorkingCopy
from dask_apm.engine import Delayed, Sweep
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.options import Options

#: About the size of the sample that a start is found on, in stored counts or in tokens.
START_SAMPLE = 10**6
#: Any sample has at least this many documents for each topic.
SAMPLE_DOCUMENTS = 100
# The tiles' samples take the random streams from this one on.
_FIRST_STREAM = 4


@dataclass(frozen=True)
class Problem:
    options: Options
    copy: WorkingCopy
    n_documents: int  # that take part
    n_entries: int
    tokens: Array  # per word
    #: For each of the first topics, the places of its seed words.
    seeds: tuple[Array, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(
        cls,
        options: Options,
        copy: WorkingCopy,
        moments: Moments,
        skips_empty: bool,
        seeds: tuple[Array, ...] = (),
    ) -> Self:
        n_documents = moments.n_filled if skips_empty else moments.n_documents
        return cls(options, copy, n_documents, moments.n_entries, moments.tokens, seeds=seeds)

    def sample_fraction(self, wanted: float) -> float:
        return sample_fraction(wanted, self.options.n_topics, self.n_documents)


def sample_fraction(wanted: float, n_topics: int, n_documents: int) -> float:
    """The part of the documents to sample: `wanted`, or more if the topics need more."""
    return min(1.0, max(wanted, SAMPLE_DOCUMENTS * n_topics / n_documents))


def check_enough_documents(n_topics: int, n_documents: int, which: str = "") -> None:
    if n_topics > n_documents:
        raise InputError(
            f"more topics than documents: n_topics is {n_topics}, and the corpus has "
            f"{n_documents} {which}documents"
        )


def sample_task(problem: Problem, size: float) -> Delayed:
    """The start's sample, in a part for each tile. `size` is the corpus's, in the same unit."""
    chance = problem.sample_fraction(START_SAMPLE / size)
    return Sweep.of(sample_tile, problem.copy.tiles, chance, problem).gathered()


def sample_tile(tile: int, chance: float, problem: Problem) -> sp.csr_array:
    """A draw for each document: a stride could fall in step with the corpus's order."""
    counts = problem.copy.counts(tile)
    random = np.random.default_rng([problem.options.seed, _FIRST_STREAM + tile])
    return counts[np.flatnonzero(random.random(counts.shape[0]) < chance)]


def join_documents(parts: list[sp.csr_array]) -> sp.csr_array:
    counts = sp.vstack(parts, format="csr", dtype=float)
    return counts[np.flatnonzero(np.diff(counts.indptr))]
