"""Passes over the tiles: all within one task, or with a task for each range of documents.

A sum is one flat array, so that adding two is the same for every kind.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from dask.sizeof import sizeof

from dask_apm.engine import Delayed, Runner, once, stop_if_cancelled, task, tasks_over
from dask_apm.engine.plan import Plan, Ranges, deal_blocks
from dask_apm.fitting.solver import working_set
from dask_apm.formulas.pieces.layers import Regularizer
from dask_apm.kernels import newton
from dask_apm.kernels.newton import newton_targets
from dask_apm.kernels.records import Array, Design, WorkingSet, row_numbers
from dask_apm.kernels.vectors import aligned_zeros

#: Some rows that share a read of the tiles, and their part of what the pass was given.
Batch: TypeAlias = tuple[Array, Any]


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


class Pass(Protocol):
    """Its subject has a row for each of some words, in a form that is up to the kind of pass."""

    dtype: ClassVar[Any]

    def batches(self, subject: Any, batch_bytes: int, n_blocks: int, /) -> list[Batch]:
        """At least `n_blocks` of them, if there are rows enough."""

    def size(self, part: Any, /) -> int:
        """Of the sum."""

    def add(self, design: Design, part: Any, sums: Array, /) -> None: ...

    def finish(self, part: Any, sums: Array, /) -> Any:
        """It leaves `sums` as they are."""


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


def row_costs(working: WorkingSet, regularizer: Regularizer) -> Array:
    """About the nanoseconds for each document that a round takes, by row.

    They grow with the square of the neighbors that a document holds. A common word will come to
    have common neighbors, if it has none yet. The factors are rough, and only balance blocks.
    """
    presence = -np.expm1(-np.exp(regularizer.log_rates))
    edges = working.features.astype(np.int64) - len(regularizer.layers)
    held = np.bincount(row_numbers(working), presence[edges % presence.size] * (edges >= 0))
    held = np.maximum(held, 10 * np.sqrt(presence[working.words]))
    return 4 + presence.sum() / 20 + held + held**2 / 8


@dataclass(frozen=True)
class Losses:
    regularizer: Regularizer
    dtype: ClassVar[Any] = np.float64

    def batches(self, working: WorkingSet, batch_bytes: int, n_blocks: int) -> list[Batch]:
        blocks = [np.arange(working.words.size)]
        if n_blocks > 1:
            blocks = deal_blocks(row_costs(working, self.regularizer), n_blocks)
        batches = in_batches(blocks, 8 * self._row_sizes(working), batch_bytes)
        return [(rows, working_set.take(working, rows)) for rows in batches]

    def _row_sizes(self, working: WorkingSet) -> Array:
        return np.ones(working.words.size, np.int64)

    def size(self, working: WorkingSet) -> int:
        return working.words.size

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        newton.add_losses(design, working, sums)

    def finish(self, working: WorkingSet, sums: Array) -> Any:
        """The objective of each row."""
        return sums[: working.words.size] + self.regularizer.by_row(working)


class Curvature(Losses):
    """The losses, the gradient and the Hessians of the working sets."""

    def _row_sizes(self, working: WorkingSet) -> Array:
        return newton.hessian_sizes(working)

    def size(self, working: WorkingSet) -> int:
        return newton.statistics_size(working)

    def add(self, design: Design, working: WorkingSet, sums: Array) -> None:
        summed = newton.as_statistics(working, sums)
        newton.add_statistics(design, working, len(self.regularizer.layers), summed)

    def finish(self, working: WorkingSet, sums: Array) -> tuple[Array, Array, Array]:
        """Where a Newton step leads, and by row what it promises and the objective."""
        summed = newton.as_statistics(working, np.require(sums, requirements="W"))
        terms = self.regularizer.terms(working)
        step = newton_targets(working, len(self.regularizer.layers), summed, terms)
        return *step, super().finish(working, sums)


class ByRange(NamedTuple):
    """A plan whose passes the driver hands out."""

    plan: Plan
    runner: Runner


class ByBlock(NamedTuple):
    """A plan whose passes each task makes by itself."""

    plan: Plan
    shelf: Shelf | None


Schedule: TypeAlias = ByRange | ByBlock


def map_blocks(
    function: Callable[..., Any],
    working: WorkingSet,
    regularizer: Regularizer,
    schedule: ByRange,
    *shared: Any,
) -> list[Any]:
    """``function(words, schedule, *shared)`` for all the rows of `working`.

    That is a task for each block of words or, in a plan by range, the result of one call here.
    """
    if schedule.plan.by_range:
        return [function(working.words, schedule, *shared)]
    blocks = deal_blocks(row_costs(working, regularizer), schedule.plan.n_blocks)
    whole = ByBlock(schedule.plan, Shelf() if schedule.plan.keeps_tiles else None)
    return tasks_over(function, (working.words[rows] for rows in blocks), whole, *shared)


@dataclass(frozen=True)
class Passes:
    designs: Designs
    schedule: Schedule

    def run(self, kind: Pass, subject: Any) -> list[tuple[Array, Any]]:
        """For each batch: its rows, and what `kind` makes of their sum."""
        if isinstance(self.schedule, ByRange):
            return self._hand_out(kind, subject, *self.schedule)
        return list(self._here(kind, subject, *self.schedule))

    def _here(
        self, kind: Pass, subject: Any, plan: Plan, shelf: Shelf | None
    ) -> Iterator[tuple[Array, Any]]:
        designs = replace(self.designs, shelf=shelf)
        batches = kind.batches(subject, plan.batch_bytes, 1)
        largest = max(kind.size(part) for _, part in batches)
        room = [_zeros(kind, largest) for _ in range(plan.ranges.depth + 1)]
        for rows, part in batches:
            sums = [one[: kind.size(part)] for one in room]
            _add_ranges(plan.ranges, kind, part, designs, *sums)
            yield rows, kind.finish(part, sums[0])

    def _hand_out(
        self, kind: Pass, subject: Any, plan: Plan, runner: Runner
    ) -> list[tuple[Array, Any]]:
        batches, tasks = kind.batches(subject, plan.batch_bytes, plan.n_blocks), []
        shared_kind, designs = once(kind), once(self.designs)
        for number, part in enumerate(once(part) for _, part in batches):
            shelves = self._shelves[number % plan.n_blocks :: plan.n_blocks]
            sums = _sum_task(plan.ranges, shelves, shared_kind, part, designs)
            tasks.append(task(finish_pass, shared_kind, part, sums))
        return list(zip((rows for rows, _ in batches), runner.compute(tasks), strict=True))

    @cached_property
    def _shelves(self) -> Sequence[Delayed]:
        """By range and block. The workers hold them for as long as this object lasts."""
        assert isinstance(self.schedule, ByRange)
        plan, runner = self.schedule
        tiles = [own for own in plan.ranges.all_tiles() for _ in range(plan.n_blocks)]
        if not plan.keeps_tiles:
            return [once(None)] * len(tiles)
        # Tasks with an argument in common would all be sent to the worker that has it.
        return runner.persist([task(partial(decode_range, own, self.designs)) for own in tiles])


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


def _sum_task(ranges: Ranges, shelves: Sequence[Delayed], *shared: Delayed) -> Delayed:
    if not ranges.depth:
        return task(sum_range, ranges, *shelves, *shared)
    (first, second), middle = ranges.halves(), len(shelves) // 2
    halves = (first, shelves[:middle]), (second, shelves[middle:])
    return task(add_halves, *(_sum_task(*half, *shared) for half in halves))


def sum_range(
    ranges: Ranges, shelf: Shelf | None, kind: Pass, part: Any, designs: Designs
) -> Array:
    total = _zeros(kind, kind.size(part))
    _add_ranges(ranges, kind, _writable(part), replace(designs, shelf=shelf), total)
    return total


def add_halves(first: Array, second: Array) -> Array:
    return first + second


def finish_pass(kind: Pass, part: Any, sums: Array) -> Any:
    return kind.finish(_writable(part), sums)


def _zeros(kind: Pass, size: int) -> Array:
    return aligned_zeros(size, kind.dtype)


def _writable(part: Any) -> Any:
    """Arrays from another process may be read-only, for which a kernel would compile anew."""
    if isinstance(part, tuple):
        return type(part)(*map(_writable, part))
    return None if part is None else np.require(part, requirements=["A", "W"])
