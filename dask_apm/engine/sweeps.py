"""A pass over all the tiles, in so few tasks that a scheduler keeps up with any corpus.

Each task takes a run of consecutive items. The runs follow from the number of items alone, so a sum
does not depend on the workers.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from dask.delayed import Delayed
from dask.utils import funcname

from dask_apm.engine.tasks import add_up, once, stop_if_cancelled, sum_task, task

#: A scheduler takes about a millisecond for each task, so more would soon outlast their work.
MOST_RUNS = 256


def even_runs(n_items: int, most: int) -> list[range]:
    """At most so many, whose lengths differ by no more than 1."""
    n_runs = min(n_items, most)
    return [range(run * n_items // n_runs, (run + 1) * n_items // n_runs) for run in range(n_runs)]


class Sweep(NamedTuple):
    """``function(item, *shared)`` for each item. A task among `shared` stands for its result."""

    function: Callable[..., Any]
    items: Sequence[Any]
    shared: tuple[Any, ...]

    @classmethod
    def of(cls, function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Self:
        return cls(function, list(items), shared)

    def then(self, function: Callable[..., Any], *shared: Any) -> "Sweep":
        """``function(number, result, *shared)`` for each result, in the task that made it."""
        chain = _Chain(self.function, len(self.shared), function)
        return Sweep(chain, list(enumerate(self.items)), self.shared + shared)

    def runs(self) -> list[Delayed]:
        """Each gives a list of results."""
        return self._tasks(list)

    def gathered(self) -> Delayed:
        """The list of all results."""
        return task(flatten, *self.runs())

    def total(self) -> Delayed:
        """The sum of the results, which are named tuples."""
        return sum_task(self._tasks(functools.partial(functools.reduce, add_up)))

    def _tasks(self, combine: Callable[[Iterator[Any]], Any]) -> list[Delayed]:
        runs = (self.items[run.start : run.stop] for run in even_runs(len(self.items), MOST_RUNS))
        shared = [once(argument) for argument in self.shared]
        # As an argument, each run would be one more task for the scheduler.
        return [task(_OverRun(self.function, combine, run), *shared) for run in runs]


def flatten(*runs: list[Any]) -> list[Any]:
    return list(itertools.chain(*runs))


@dataclass(frozen=True)
class _Chain:
    first: Callable[..., Any]
    n_shared: int  # of the arguments, which go to the first function
    function: Callable[..., Any]

    @property
    def __name__(self) -> str:
        """For the dashboard."""
        return str(funcname(self.function))

    def __call__(self, numbered: tuple[int, Any], *shared: Any) -> Any:
        number, item = numbered
        result = self.first(item, *shared[: self.n_shared])
        return self.function(number, result, *shared[self.n_shared :])


@dataclass(frozen=True)
class _OverRun:
    function: Callable[..., Any]
    combine: Callable[[Iterator[Any]], Any]
    items: Sequence[Any]

    @property
    def __name__(self) -> str:
        return str(funcname(self.function))

    def __call__(self, *shared: Any) -> Any:
        def result(item: Any) -> Any:
            stop_if_cancelled()
            return self.function(item, *shared)

        return self.combine(map(result, self.items))
