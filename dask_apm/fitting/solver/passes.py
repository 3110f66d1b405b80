"""Passes over the tiles: all within one task, or with a task for each range of documents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dask_apm.engine import Delayed, Runner, once, task, tasks_over
from dask_apm.engine.plan import Plan, deal_blocks
from dask_apm.engine.ranges import Ranges
from dask_apm.fitting.solver.designs import Designs, Shelf, decode_range
from dask_apm.fitting.solver.sums import Pass, row_costs
from dask_apm.formulas.pieces.regularizer import Regularizer
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.kernels.vectors import aligned_zeros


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
