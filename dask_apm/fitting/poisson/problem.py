"""What every task of a fit of Poisson MRFs is given: the objective, and where the state is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.working import Moments, WorkingCopy
from dask_apm.engine import Runner, Sweep
from dask_apm.errors import InputError
from dask_apm.formulas.formula import Formula, PoissonFormula, WeightPrior
from dask_apm.formulas.pieces.documents import plain_tile
from dask_apm.formulas.pieces.layers import Layers, Phi, Regularizer
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.formulas.pieces.settled import SettledLayers, Usage
from dask_apm.kernels.records import NO_TOPICS, Array, Design, Parameters, Tile, WorkingSet
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location, unique_name
from dask_apm.topics.inference import by_neighbor


@dataclass(frozen=True)
class PoissonProblem(Problem):
    formula: PoissonFormula
    mean_length: float
    regularizer: Regularizer

    @classmethod
    def with_formula(
        cls, problem: Problem, formula: Formula, moments: Moments, mean_length: float | None = None
    ) -> Self:
        """At the given penalty or, for "auto", at the one that noise alone would call for."""
        assert isinstance(formula, PoissonFormula)
        length = mean_length or float(moments.tokens.sum() / problem.n_documents)
        regularizer = formula.regularizer(moments, formula.layers(problem.options.n_topics), length)
        if not isinstance(penalty := problem.options.penalty, str):
            regularizer = replace(regularizer, penalty=penalty)
        return cls(**vars(problem), formula=formula, mean_length=length, regularizer=regularizer)

    @property
    def layers(self) -> Layers:
        return self.regularizer.layers

    @property
    def prior(self) -> WeightPrior | None:
        return self.formula.prior if self.options.n_topics > 1 else None

    @property
    def settles_topics(self) -> bool:
        """Whether the layers must be `settled` before any edge is fitted."""
        return isinstance(self.layers, SettledLayers)

    def at_penalty(self, penalty: float) -> Self:
        return replace(self, regularizer=replace(self.regularizer, penalty=penalty))

    def settled(self, usage: Usage) -> Self:
        assert isinstance(self.layers, SettledLayers)
        layers = self.layers.settled(usage)
        return replace(self, regularizer=replace(self.regularizer, layers=layers))

    def of_sample(self, copy: WorkingCopy, n_entries: int) -> Self:
        """The same problem for some of the documents. The words keep their rates and scales."""
        n = sum(copy.tile_sizes)
        return replace(
            self,
            copy=copy,
            n_documents=n,
            n_entries=n_entries,
            tokens=self.tokens * (n / self.n_documents),
            regularizer=replace(self.regularizer, n_documents=n),
        )

    def expected_weights(self, counts: sp.csr_array, prior_topics: Array) -> Array:
        """Those at the center of the prior. It has none with a single topic."""
        if self.prior is None:
            return np.ones((counts.shape[0], 1))
        return self.prior.weights(plain_tile(counts), prior_topics)

    def tile(self, tile: int) -> Tile:
        return self.formula.tile(self.copy.counts(tile), self.mean_length)


@dataclass(frozen=True)
class State:
    """Φ and W after one alternation, in Zarr, so that no worker holds anything irreplaceable."""

    location: Location

    def next(self) -> "State":
        """A new place beside this one."""
        return State(self.location.parent / unique_name())

    def coefficients(self) -> WorkingSet:
        return WorkingSet(*read_arrays(self.location / "coefficients", *WorkingSet._fields))

    def phi(self, problem: PoissonProblem) -> Phi:
        return problem.layers.to_topics(self.coefficients())

    def parameters(self, problem: PoissonProblem) -> Parameters:
        return by_neighbor(*self.phi(problem), self.prior_topics(problem))

    def prior_topics(self, problem: PoissonProblem) -> Array:
        return read_array(self.location / "prior/topics") if problem.prior else NO_TOPICS

    def write_coefficients(self, coefficients: WorkingSet, prior_topics: Array) -> None:
        write_arrays(self.location / "coefficients", coefficients._asdict())
        self.write_prior(prior_topics)

    def write_prior(self, topics: Array) -> None:
        if topics.size:
            write_arrays(self.location / "prior", {"topics": topics})

    def weights(self, tile: int) -> Array:
        return read_array(self.location / "tiles" / tile / "weights")

    def usage(self, problem: PoissonProblem, runner: Runner) -> Usage:
        usage: Usage = runner.total(Sweep.of(count_usage, problem.copy.tiles, problem.copy, self))
        return usage

    def design(self, problem: PoissonProblem, is_thorough: bool, tile: int) -> Design:
        given = problem.tile(tile), self.weights(tile), problem.copy.n_words
        return problem.layers.design(*given, is_thorough=is_thorough)

    def write_weights(
        self, number: int, tile: Tile, weights: Array, problem: PoissonProblem
    ) -> int:
        """Store a tile's weights, and return the bytes that the next Φ step needs for it."""
        n_topics, n_layers = weights.shape[1], len(problem.layers)
        if (tile.words.size + len(weights)) * n_layers >= 2**32:
            raise InputError(
                f"{len(weights):,} consecutive documents hold {tile.words.size:,} counts, too "
                f"many for {n_topics} topics; lower max_words or n_topics"
            )
        weights = np.where(np.isfinite(tile.offsets)[:, None], weights, 1 / n_topics)
        write_arrays(self.location / "tiles" / number, {"weights": weights})
        used, n_words = np.count_nonzero(weights) / len(weights), problem.copy.n_words
        return problem.layers.design_bytes(tile.words.size, len(weights), used, n_words)


def count_usage(tile: int, copy: WorkingCopy, state: State) -> Usage:
    return Usage.of(copy.counts(tile), state.weights(tile))


def expected_weights(tile: int, problem: PoissonProblem, prior_topics: Array) -> Array:
    return problem.expected_weights(problem.copy.counts(tile), prior_topics)
