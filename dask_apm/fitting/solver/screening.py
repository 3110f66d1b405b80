"""Which pairs of words meet enough to be candidates for an edge.

In a large corpus most of them may, so the verdicts are kept as bits, eight neighbors to a byte.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.passes import Passes
from dask_apm.fitting.solver.search import Seekers, lasso_bounds
from dask_apm.fitting.solver.sums import Batch, interleaved_batches
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels.meetings import add_meetings, may_pay
from dask_apm.kernels.records import Array, Candidates, Design, WorkingSet
from dask_apm.kernels.vectors import WORD_LANES

_LANE_BITS = (1 << np.arange(WORD_LANES)).astype(np.uint16)
#: By a byte's value, its eight bits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint16)


@dataclass(frozen=True)
class Screening:
    """Counts the meetings of some words with all others, which do not depend on Φ or W."""

    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float32

    def batches(self, words: Array, batch_bytes: int, n_blocks: int) -> list[Batch]:
        # Beside a sum there is a byte for its verdict.
        sizes = np.full(words.size, 5 * self.regularizer.log_rates.size)
        return [(rows, words[rows]) for rows in interleaved_batches(sizes, batch_bytes, n_blocks)]

    def size(self, words: Array) -> int:
        return int((words.size + 1) * self.regularizer.log_rates.size)

    def add(self, design: Design, words: Array, sums: Array) -> None:
        add_meetings(design, words, sums.reshape(words.size + 1, -1))

    def finish(self, words: Array, sums: Array) -> Array:
        regularizer, sums = self.regularizer, np.require(sums, requirements="W")
        factors = np.exp(regularizer.log_rates[words])
        given = factors, lasso_bounds(regularizer, words), regularizer.scales[1]
        found = may_pay(sums.reshape(words.size + 1, -1), *(a.astype(np.float32) for a in given))
        return np.packbits(found, axis=1)


class Screened(NamedTuple):
    """The candidates of some words."""

    places: Array  # by word, its row
    bits: Array  # by row and neighbor
    sizes: Array  # by row

    @classmethod
    def of(cls, words: Array, passes: Passes, regularizer: Regularizer) -> Self:
        rows, parts = zip(*passes.run(Screening(regularizer), words), strict=True)
        places = np.zeros(regularizer.log_rates.size, np.int64)
        places[words[np.concatenate(rows)]] = np.arange(words.size)
        sizes = [np.bitwise_count(part).sum(axis=1, dtype=np.int64) for part in parts]
        return cls(places, np.vstack(parts), np.concatenate(sizes))

    def seeking(self, working: WorkingSet) -> Array:
        """The rows with any candidate. Those with about as many have many in common, so they come
        together and share a panel.
        """
        sizes = self.sizes[self.places[working.words]]
        return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]

    def seekers(self, working: WorkingSet) -> Seekers:
        panels = np.split(self.places[working.words], range(0, working.words.size, WORD_LANES)[1:])
        neighbors, lanes = zip(*(_union(self.bits[rows]) for rows in panels), strict=True)
        indptr = working_set.indptr_of(np.array([own.size for own in neighbors]))
        return Seekers(working, Candidates(indptr, *map(np.concatenate, (neighbors, lanes))))


def _union(bits: Array) -> tuple[Array, Array]:
    """Of one panel: the candidates of any row, and for each a bit for the lanes that have it."""
    used = np.flatnonzero(np.bitwise_or.reduce(bits))
    lanes = np.einsum("r,rbn->bn", _LANE_BITS[: len(bits)], _BITS.take(bits[:, used], axis=0))
    places, offsets = np.nonzero(lanes)
    return (8 * used[places] + offsets).astype(np.uint32), lanes[places, offsets]
