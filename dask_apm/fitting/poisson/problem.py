"""What every task of a fit is given: the data, the objective, and where the state is kept."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_apm.corpus.store.working import Moments, WorkingCopy
from dask_apm.errors import InputError
from dask_apm.fitting.penalty import Penalty, first_penalty
from dask_apm.fitting.solver import working_set
from dask_apm.kernels.design import design_bytes
from dask_apm.kernels.records import Array, Tile, WorkingSet
from dask_apm.options import Options
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location, unique_name
from dask_apm.topics.formula import VARIANTS, Formula

_SAMPLE_DOCUMENTS = 100  # at least, for each topic


@dataclass(frozen=True)
class Problem:
    options: Options
    copy: WorkingCopy
    formula: Formula
    mean_length: float
    n_entries: int
    n_filled: int  # documents that are not empty
    tokens: Array  # per word
    penalty: Penalty

    @classmethod
    def of(
        cls, options: Options, copy: WorkingCopy, moments: Moments, formula: Formula | None = None
    ) -> Problem:
        formula = formula or VARIANTS[options.variant]
        check_enough_documents(options.n_topics, formula.n_documents(moments), "non-empty ")
        penalty = first_penalty(options, formula, moments)
        length, sizes = formula.mean_length(moments), (moments.n_entries, moments.n_filled)
        return cls(options, copy, formula, length, *sizes, moments.tokens, penalty)

    @property
    def filled_length(self) -> float:
        """The mean length of the documents that are not empty."""
        return float(self.tokens.sum() / self.n_filled)

    def sample_fraction(self, wanted: float) -> float:
        return sample_fraction(wanted, self.options.n_topics, self.penalty.n_documents)

    def at_level(self, level: float) -> Problem:
        return replace(self, penalty=replace(self.penalty, level=level))

    def tile(self, tile: int) -> Tile:
        return self.formula.tile(self.copy.counts(tile), self.mean_length)


def sample_fraction(wanted: float, n_topics: int, n_documents: int) -> float:
    """The part of the documents to sample: `wanted`, or more if the topics need more."""
    return min(1.0, max(wanted, _SAMPLE_DOCUMENTS * n_topics / n_documents))


def check_enough_documents(n_topics: int, n_documents: int, which: str = "") -> None:
    if n_topics > n_documents:
        raise InputError(
            f"more topics than documents: n_topics is {n_topics}, and the corpus has "
            f"{n_documents} {which}documents"
        )


@dataclass(frozen=True)
class State:
    """Φ and W after one iteration, in Zarr, so that no worker holds anything irreplaceable."""

    location: Location
    is_ahead: bool = False  # whether it shows the weights of `write_ahead` in place of its own

    def next(self) -> State:
        """A new place beside this one."""
        return State(self.location.parent / unique_name())

    def coefficients(self) -> WorkingSet:
        return WorkingSet(*read_arrays(self.location / "coefficients", *WorkingSet._fields))

    def phi(self, problem: Problem) -> working_set.Phi:
        penalty = problem.penalty
        return working_set.by_topic(self.coefficients(), penalty.n_layers, penalty.shared)

    def write_coefficients(self, coefficients: WorkingSet) -> None:
        write_arrays(self.location / "coefficients", coefficients._asdict())

    def weights(self, tile: int) -> Array:
        return read_array(self.location / "tiles" / tile / ("weights", "ahead")[self.is_ahead])

    def write_ahead(self, tile: int, earlier: Array, momentum: float) -> None:
        """Store where the weights are heading. No topic joins a document, so no design grows."""
        weights = self.weights(tile)
        ahead = np.maximum(weights + momentum * (weights - earlier), 0)
        ahead /= ahead.sum(axis=1, keepdims=True)
        write_arrays(self.location / "tiles" / tile, {"ahead": ahead})

    def write_weights(self, number: int, tile: Tile, weights: Array, problem: Problem) -> int:
        """Store a tile's weights, and return the bytes that the next Φ step needs for it."""
        n_topics = weights.shape[1]
        if (tile.words.size + len(weights)) * problem.penalty.n_layers >= 2**32:
            raise InputError(
                f"{len(weights):,} consecutive documents hold {tile.words.size:,} counts, too "
                f"many for {n_topics} topics; lower max_words or n_topics"
            )
        weights = np.where(np.isfinite(tile.offsets)[:, None], weights, 1 / n_topics)
        write_arrays(self.location / "tiles" / number, {"weights": weights})
        used, shared = np.count_nonzero(weights) / len(weights), problem.penalty.shared
        return design_bytes(tile.words.size, weights.shape, used, problem.copy.n_words, shared)
