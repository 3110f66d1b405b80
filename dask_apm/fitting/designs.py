"""The tiles of one Φ step, decoded on demand and kept if the memory plan allows."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from dask_apm.fitting.problem import Problem, State
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Design


@dataclass
class _Held:
    design: Design | None  # A tuple cannot be referred to weakly.


# The tasks running in one process share what they keep. It is freed when the last one ends.
_shared: WeakValueDictionary[tuple[Hashable, int], _Held] = WeakValueDictionary()


@dataclass(frozen=True)
class Designs:
    name: Hashable  # the same for all tasks that would build the same designs
    build: Callable[[int], Design | None]  # None for a tile without documents
    keeps: bool = False
    _kept: dict[int, _Held] = field(default_factory=dict)

    def keeping(self) -> Designs:
        """What that one keeps lasts as long as this one."""
        return replace(self, keeps=True)

    def of(self, tile: int) -> Design | None:
        if not self.keeps:
            return self.build(tile)
        if tile not in self._kept:
            key = (self.name, tile)
            held = _shared.get(key) or _Held(self.build(tile))
            self._kept[tile] = _shared.setdefault(key, held)
        return self._kept[tile].design


def weighted_designs(problem: Problem, state: State) -> Designs:
    return Designs(state.location.url, partial(_build, problem, state))


def _build(problem: Problem, state: State, tile: int) -> Design:
    n_words, shared = problem.copy.n_words, problem.penalty.shared
    return build_design(problem.tile(tile), state.weights(tile), n_words, shared)
