"""Alternating for as long as the policy calls for it."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dask_apm.fitting.common.progress import Iteration
from dask_apm.fitting.poisson.alternation import Alternation, Point
from dask_apm.fitting.poisson.policy import Situation, Step, next_steps


class Descent(NamedTuple):
    alternation: Alternation
    is_warm: bool = False  # whether it began with the coefficients of an earlier model

    def steps(self, point: Point, history: Sequence[Iteration]) -> list[Step]:
        """There are none if the fit has converged."""
        problem, objectives = self.alternation.problem, [row.objective for row in history]
        gains = -np.diff(objectives, prepend=objectives[:1]) / problem.mean_length
        allowed = problem.formula.is_accelerated, problem.formula.takes_shortcuts
        facts = self.is_warm, gains.tolist(), point.streak, point.n_unsettled
        return next_steps(Situation._make((problem.options, *allowed, *facts)))

    def run(
        self, point: Point, history: tuple[Iteration, ...] = ()
    ) -> Iterator[tuple[Point, tuple[Iteration, ...]]]:
        """After each alternation, up to `max_iter` of them."""
        alternation = self.alternation
        while len(history) < alternation.problem.options.max_iter and (
            steps := self.steps(point, history)
        ):
            began, old = time.perf_counter(), point
            for step in steps:
                point = alternation.advance(old, step)
                if point.objective < old.objective:
                    break
            size, seconds = alternation.n_coefficients(point), time.perf_counter() - began
            history = (*history, Iteration(len(history) + 1, point.objective, size, seconds))
            yield point, history
