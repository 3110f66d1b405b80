"""Passes over the tiles, each of which adds up one flat array of statistics.

Usually a task has a block of words, and makes its passes by itself. In a plan by range, the driver
hands out each pass as a graph over batches of words × ranges of documents. Either way, the sums are
taken in the same order, and tiles stay decoded from pass to pass if there is room.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from dask.sizeof import sizeof

from dask_apm.engine import Delayed, Runner, once, stop_if_cancelled, task
from dask_apm.engine.plan import Plan, Ranges
from dask_apm.fitting.solver import working_set
from dask_apm.kernels.records import Array, Design
from dask_apm.kernels.vectors import aligned_zeros

#: Some rows that share a read of the tiles, and their part of what the pass was given.
Batch: TypeAlias = tuple[Array, Any]


@dataclass
class _Decoded:
    design: Design | None  # A tuple cannot be referred to weakly.


# The tasks in one process share their decoded tiles. Each is freed with the last cache that has it.
_decoded: WeakValueDictionary[tuple[Hashable, int], _Decoded] = WeakValueDictionary()


class TileCache:
    """Keeps tiles from task to task. As their argument, it lasts until the last of them ends."""

    def __init__(self) -> None:
        self.tiles: dict[int, _Decoded] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return TileCache, ()  # Another process fills its own.


class _RangeCache(TileCache):
    """Has the tiles of one range. Dask runs a task where its largest arguments are, so the
    passes over the range come to this process.
    """

    def __sizeof__(self) -> int:
        return sum(_n_bytes(decoded.design) for decoded in self.tiles.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # The plan has no room for it elsewhere, so a pass there decodes.


def _n_bytes(record: Any) -> int:
    if isinstance(record, Design):  # All tiles share its fixed nodes.
        record = tuple(part for part in record if part is not record.fixed_nodes)
    return sum(map(_n_bytes, record)) if isinstance(record, tuple) else int(sizeof(record))


@dataclass(frozen=True)
class Designs:
    """The tiles of one Φ step, decoded on demand and kept if the memory plan allows."""

    name: Hashable  # the same for all tasks that would build the same designs
    build: Callable[[int], Design | None]  # None for a tile without documents
    cache: TileCache | None = None

    def of(self, tile: int) -> Design | None:
        stop_if_cancelled()
        if self.cache is None:
            return self.build(tile)
        key = (self.name, tile)
        decoded = _decoded.get(key) or _decoded.setdefault(key, _Decoded(self.build(tile)))
        self.cache.tiles[tile] = decoded
        return decoded.design


def decode_range(tiles: range, designs: Designs) -> TileCache:
    kept = replace(designs, cache=(cache := _RangeCache()))
    for tile in tiles:
        kept.of(tile)
    return cache


class Pass(Protocol):
    """A kind of pass. Its `subject` has a row for each of some words, and is cut into parts."""

    dtype: ClassVar[Any]

    def batches(self, subject: Any, batch_bytes: int, n_blocks: int, /) -> list[Batch]:
        """At least `n_blocks` of them, if there are rows enough."""

    def size(self, part: Any, /) -> int:
        """The length of the sums."""

    def add(self, design: Design, part: Any, sums: Array, /) -> None: ...

    def finish(self, part: Any, sums: Array, /) -> Any:
        """The result for a part, from its sums over all tiles, which it leaves as they are."""


def in_batches(blocks: Iterable[Array], sizes: Array, limit: int) -> Iterator[Array]:
    """Cut each block into runs whose `sizes` stay within `limit`, unless one alone is larger."""
    for block in blocks:
        ends, first = working_set.indptr_of(sizes[block]), 0
        while first < block.size:
            last = max(first + 1, int(np.searchsorted(ends, ends[first] + limit, "right")) - 1)
            yield block[first:last]
            first = last


def interleaved_batches(sizes: Array, limit: int, n_blocks: int) -> Iterator[Array]:
    """`in_batches` of blocks that take the items in turn."""
    blocks = (np.arange(first, sizes.size, n_blocks) for first in range(n_blocks))
    return in_batches(blocks, sizes, limit)


class Placement(NamedTuple):
    """Where passes run: handed out to a `runner`, or else in the calling task."""

    plan: Plan
    runner: Runner | None = None
    cache: TileCache | None = None  # of the calling task


@dataclass(frozen=True)
class Passes:
    designs: Designs
    placement: Placement

    def run(self, kind: Pass, subject: Any) -> list[tuple[Array, Any]]:
        """For each batch: its rows, and what `kind` makes of their sum."""
        plan, runner, cache = self.placement
        if runner is not None:
            return self._hand_out(kind, subject, plan, runner)
        designs, results = replace(self.designs, cache=cache), []
        batches = kind.batches(subject, plan.batch_bytes, 1)
        largest = max(kind.size(part) for _, part in batches)
        buffers = [aligned_zeros(largest, kind.dtype) for _ in range(plan.ranges.depth + 1)]
        for rows, part in batches:
            sums = [buffer[: kind.size(part)] for buffer in buffers]
            _add_ranges(plan.ranges, kind, part, designs, *sums)
            results.append((rows, kind.finish(part, sums[0])))
        return results

    def _hand_out(
        self, kind: Pass, subject: Any, plan: Plan, runner: Runner
    ) -> list[tuple[Array, Any]]:
        batches, tasks = kind.batches(subject, plan.batch_bytes, plan.n_blocks), []
        shared_kind, designs = once(kind), once(self.designs)
        for number, part in enumerate(once(part) for _, part in batches):
            caches = self._range_caches[number % plan.n_blocks :: plan.n_blocks]
            sums = _sum_task(plan.ranges, caches, shared_kind, part, designs)
            tasks.append(task(finish_pass, shared_kind, part, sums))
        return list(zip((rows for rows, _ in batches), runner.compute(tasks), strict=True))

    @cached_property
    def _range_caches(self) -> Sequence[Delayed]:
        """By range and block. The workers hold them for as long as this object lasts."""
        plan, runner, _ = self.placement
        ranges = [tiles for tiles in plan.ranges.all_tiles() for _ in range(plan.n_blocks)]
        if runner is None or not plan.keeps_tiles:
            return [once(None)] * len(ranges)
        # Tasks with an argument in common would all be sent to the worker that has it.
        decoding = [task(partial(decode_range, tiles, self.designs)) for tiles in ranges]
        return runner.persist(decoding)


def _add_ranges(
    ranges: Ranges, kind: Pass, part: Any, designs: Designs, total: Array, *spare: Array
) -> None:
    """Overwrite `total`, with an array to spare for each halving."""
    if ranges.depth:
        first, second = ranges.halves()
        _add_ranges(first, kind, part, designs, total, *spare)
        _add_ranges(second, kind, part, designs, *spare)
        total += spare[0]
        return
    total.fill(0)
    for tile in ranges.tiles:
        if (design := designs.of(tile)) is not None:
            kind.add(design, part, total)
        del design  # Before the next one is decoded.


def _sum_task(ranges: Ranges, caches: Sequence[Delayed], *shared: Delayed) -> Delayed:
    if not ranges.depth:
        return task(sum_range, ranges, *caches, *shared)
    (first, second), middle = ranges.halves(), len(caches) // 2
    halves = (first, caches[:middle]), (second, caches[middle:])
    return task(add_halves, *(_sum_task(*half, *shared) for half in halves))


def sum_range(
    ranges: Ranges, cache: TileCache | None, kind: Pass, part: Any, designs: Designs
) -> Array:
    total = aligned_zeros(kind.size(part), kind.dtype)
    _add_ranges(ranges, kind, _writable(part), replace(designs, cache=cache), total)
    return total


def add_halves(first: Array, second: Array) -> Array:
    return first + second


def finish_pass(kind: Pass, part: Any, sums: Array) -> Any:
    return kind.finish(_writable(part), sums)


def _writable(part: Any) -> Any:
    """Arrays from another process may be read-only, for which a kernel would compile anew."""
    if isinstance(part, tuple):
        return type(part)(*map(_writable, part))
    return None if part is None else np.require(part, requirements=["A", "W"])
