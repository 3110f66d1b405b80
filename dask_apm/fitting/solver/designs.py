"""The decoded tiles of a Φ step, and how a process keeps them from one task to the next."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

from dask.sizeof import sizeof

from dask_apm.engine import stop_if_cancelled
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, ()  # Another process fills its own.


class RangeShelf(Shelf):
    """Has the tiles of one range. Dask runs a task where its largest arguments are, so the
    passes over the range come to this process.
    """

    def __sizeof__(self) -> int:
        return sum(_n_bytes(held.design) for held in self.tiles.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # The plan has no room for it elsewhere, so a pass there decodes.


def _n_bytes(record: Any) -> int:
    return sum(map(_n_bytes, record)) if isinstance(record, tuple) else int(sizeof(record))


@dataclass(frozen=True)
class Designs:
    """The tiles of one Φ step, decoded on demand and kept if the memory plan allows."""

    name: Hashable  # the same for all tasks that would build the same designs
    build: Callable[[int], Design | None]  # None for a tile without documents
    shelf: Shelf | None = None

    def of(self, tile: int) -> Design | None:
        stop_if_cancelled()
        if self.shelf is None:
            return self.build(tile)
        key = (self.name, tile)
        held = _shared.get(key) or _shared.setdefault(key, _Held(self.build(tile)))
        self.shelf.tiles[tile] = held
        return held.design


def decode_range(tiles: range, designs: Designs) -> RangeShelf:
    kept = replace(designs, shelf=(shelf := RangeShelf()))
    for tile in tiles:
        kept.of(tile)
    return shelf
