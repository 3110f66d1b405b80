"""The tiles of one Φ step, decoded on demand and kept while the memory plan allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from dask_apm.engine.runner import stop_if_cancelled
from dask_apm.fitting.problem import Problem, State
from dask_apm.kernels.design import build_design
from dask_apm.kernels.records import Design


@dataclass
class _Held:
    design: Design  # A tuple cannot be referred to weakly.


# The tasks running in one process share what they keep. It is freed when the last one ends.
_shared: WeakValueDictionary[tuple[str, int], _Held] = WeakValueDictionary()


class Designs:
    def __init__(self, problem: Problem, state: State, kept_tiles: int) -> None:
        self._problem, self._state, self._kept_tiles = problem, state, kept_tiles
        self._kept: dict[int, _Held] = {}

    def __iter__(self) -> Iterator[Design]:
        for tile in self._problem.copy.tiles:
            stop_if_cancelled()
            key = (self._state.location.url, tile)
            held = _shared.get(key) or _Held(self._build(tile))
            if tile < self._kept_tiles:
                held = self._kept[tile] = _shared.setdefault(key, held)
            yield held.design

    def _build(self, tile: int) -> Design:
        problem, weights = self._problem, self._state.weights(tile)
        return build_design(
            problem.tile(tile), weights, problem.copy.n_words, problem.penalty.shared
        )
