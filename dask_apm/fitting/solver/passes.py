"""Passes over the tiles: all within one task, or with a task for each range of documents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.delayed import Delayed

from dask_apm.engine.plan import Plan, deal_blocks
from dask_apm.engine.ranges import Ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import once, stop_if_cancelled, task, tasks_over
from dask_apm.fitting.penalty import Penalty
from dask_apm.fitting.solver import working_set
from dask_apm.fitting.solver.designs import Designs, Shelf
from dask_apm.fitting.solver.sums import Kind, row_costs
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.kernels.vectors import aligned_zeros


class Split(NamedTuple):
    """A plan whose passes the driver hands out."""

    plan: Plan
    runner: Runner


class Whole(NamedTuple):
    """A plan whose passes each task makes by itself."""

    plan: Plan
    shelf: Shelf | None


Schedule: TypeAlias = Split | Whole


def map_blocks(
    function: Callable[..., Any],
    working: WorkingSet,
    penalty: Penalty,
    split: Split,
    *shared: Any,
) -> list[Any]:
    """``function(words, schedule, *shared)`` for all the rows of `working`.

    That is a task for each block of words or, if the plan is split, the result of one call here.
    """
    if split.plan.is_split:
        return [function(working.words, split, *shared)]
    blocks = deal_blocks(row_costs(working, penalty), split.plan.n_blocks)
    whole = Whole(split.plan, Shelf() if split.plan.keeps_tiles else None)
    return tasks_over(function, blocks, whole, *shared)


@dataclass(frozen=True)
class Passes:
    designs: Designs
    schedule: Schedule

    def run(self, kind: Kind, working: WorkingSet) -> list[tuple[Array, Any]]:
        """For each batch: its rows, and what `kind` makes of their sum."""
        if isinstance(self.schedule, Split):
            return self._hand_out(kind, working, *self.schedule)
        return list(self._here(kind, working, *self.schedule))

    def _here(
        self, kind: Kind, working: WorkingSet, plan: Plan, shelf: Shelf | None
    ) -> Iterator[tuple[Array, Any]]:
        designs = replace(self.designs, shelf=shelf)
        batches = kind.batches(working, plan.batch_bytes, 1)
        parts = [working_set.take(working, rows) for rows in batches]
        room = [_zeros(kind, max(map(kind.size, parts))) for _ in range(plan.ranges.depth + 1)]
        for rows, part in zip(batches, parts, strict=True):
            sums = [one[: kind.size(part)] for one in room]
            _add_ranges(plan.ranges, kind, part, designs, *sums)
            yield rows, kind.finish(part, sums[0])

    def _hand_out(
        self, kind: Kind, working: WorkingSet, plan: Plan, runner: Runner
    ) -> list[tuple[Array, Any]]:
        batches, tasks = kind.batches(working, plan.batch_bytes, plan.n_blocks), []
        shared_kind, designs = once(kind), once(self.designs)
        for rows in batches:
            part = once(working_set.take(working, rows))
            sums = _sum_task(plan.ranges, shared_kind, part, designs)
            tasks.append(task(finish_pass, shared_kind, part, sums))
        return list(zip(batches, runner.compute(tasks), strict=True))


def _add_ranges(
    ranges: Ranges, kind: Kind, working: WorkingSet, designs: Designs, total: Array, *spare: Array
) -> None:
    """Overwrite `total`, with an array to spare for each halving."""
    if ranges.depth:
        first, second = ranges.halves()
        _add_ranges(first, kind, working, designs, total, *spare)
        _add_ranges(second, kind, working, designs, *spare)
        total += spare[0]
        return
    total.fill(0)
    for tile in ranges.tiles:
        stop_if_cancelled()
        if (design := designs.of(tile)) is not None:
            kind.add(design, working, total)
        del design  # Before the next one is decoded.


def _sum_task(ranges: Ranges, *shared: Delayed) -> Delayed:
    if not ranges.depth:
        return task(sum_range, ranges, *shared)
    return task(add_halves, *(_sum_task(half, *shared) for half in ranges.halves()))


def sum_range(ranges: Ranges, kind: Kind, working: WorkingSet, designs: Designs) -> Array:
    total = _zeros(kind, kind.size(working))
    _add_ranges(ranges, kind, _writable(working), designs, total)
    return total


def add_halves(first: Array, second: Array) -> Array:
    return first + second


def finish_pass(kind: Kind, working: WorkingSet, sums: Array) -> Any:
    return kind.finish(_writable(working), sums)


def _zeros(kind: Kind, size: int) -> Array:
    return aligned_zeros(size, kind.dtype)


def _writable(working: WorkingSet) -> WorkingSet:
    """Arrays from another process may be read-only, for which a kernel would compile anew."""
    return WorkingSet(*(np.require(array, requirements=["A", "W"]) for array in working))
