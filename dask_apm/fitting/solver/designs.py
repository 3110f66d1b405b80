"""The tiles of one Φ step, decoded on demand and kept if the memory plan allows."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from dask_apm.fitting.poisson.problem import Problem, State
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Design


@dataclass
class _Held:
    design: Design | None  # A tuple cannot be referred to weakly.


# The tasks in one process share what they keep. It is freed with the last shelf that has it.
_shared: WeakValueDictionary[tuple[Hashable, int], _Held] = WeakValueDictionary()


class Shelf:
    """Keeps tiles from task to task. As their argument, it lasts until the last of them ends."""

    def __init__(self) -> None:
        self.tiles: dict[int, _Held] = {}

    def __reduce__(self) -> tuple[type[Shelf], tuple[()]]:
        return Shelf, ()  # Another process fills its own.


@dataclass(frozen=True)
class Designs:
    name: Hashable  # the same for all tasks that would build the same designs
    build: Callable[[int], Design | None]  # None for a tile without documents
    shelf: Shelf | None = None

    def of(self, tile: int) -> Design | None:
        if self.shelf is None:
            return self.build(tile)
        key = (self.name, tile)
        held = _shared.get(key) or _shared.setdefault(key, _Held(self.build(tile)))
        self.shelf.tiles[tile] = held
        return held.design


def weighted_designs(problem: Problem, state: State) -> Designs:
    return Designs((state.location.url, state.is_ahead), partial(_build, problem, state))


def _build(problem: Problem, state: State, tile: int) -> Design:
    n_words, shared = problem.copy.n_words, problem.penalty.shared
    return build_design(problem.tile(tile), state.weights(tile), n_words, shared)
