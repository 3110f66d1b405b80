"""The tiles of one Φ step, decoded on demand and kept while the memory plan allows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from dask_apm.engine.runner import stop_if_cancelled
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
    tiles: range
    build: Callable[[int], Design | None]  # None for a tile without documents
    kept_tiles: int
    _kept: dict[int, _Held] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Design]:
        for tile in self.tiles:
            stop_if_cancelled()
            key = (self.name, tile)
            held = _shared.get(key) or _Held(self.build(tile))
            if tile < self.kept_tiles:
                held = self._kept[tile] = _shared.setdefault(key, held)
            if held.design is not None:
                yield held.design


def weighted_designs(problem: Problem, state: State, kept_tiles: int) -> Designs:
    def build(tile: int) -> Design:
        n_words, shared = problem.copy.n_words, problem.penalty.shared
        return build_design(problem.tile(tile), state.weights(tile), n_words, shared)

    return Designs(state.location.url, problem.copy.tiles, build, kept_tiles)
