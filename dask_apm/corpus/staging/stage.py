"""Running the first pass, and its scratch files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather
from tqdm import tqdm

from dask_apm.corpus.counts import MAX_WORDS
from dask_apm.corpus.workspace import require_shared
from dask_apm.engine.runner import Runner, task, tasks_over
from dask_apm.errors import InputError, StoreError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location, unique_name


@dataclass(frozen=True)
class Stage:
    data: Location
    runner: Runner
    progress: bool

    @property
    def folder(self) -> Location:
        return self.data / "staging"

    def run(
        self,
        function: Callable[..., Any],
        parts: Iterable[Any],
        *shared: Any,
        consume: Callable[[Any], int],
        unit: str,
    ) -> None:
        """Pass each ``function(part, folder, *shared)`` to `consume`, which says how much it was.

        A list of parts is computed as one graph, since they may be partitions with work in
        common. Any other iterable is read only a few parts ahead of the results.
        """
        require_shared(self.data, self.runner)
        hidden = None if self.progress else True  # None: unless stderr is a terminal.
        with tqdm(unit=f" {unit}", unit_scale=True, disable=hidden, delay=1, leave=False) as bar:
            if isinstance(parts, list):
                for result in self.runner.compute(
                    tasks_over(function, parts, self.folder, *shared)
                ):
                    bar.update(consume(result))
            else:
                tasks = (task(function, part, self.folder, *shared) for part in parts)
                self.runner.stream(tasks, lambda result: bar.update(consume(result)))


class Numbering:
    """Numbers names in the order of their first appearance."""

    def __init__(self, what: str = "words", limit: int = MAX_WORDS) -> None:
        self._numbers: dict[str, int] = {}
        self._what, self._limit = what, limit

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, names: Any) -> Array:
        numbers = self._numbers
        found = [numbers.setdefault(name, len(numbers)) for name in names.to_pylist()]
        if len(numbers) > self._limit:
            raise InputError(f"there are more {self._what} than the limit of {self._limit:,}")
        return np.array(found, np.int64)

    def names(self) -> Array:
        return np.array(list(self._numbers), object)


def put(folder: Location, content: bytes) -> Location:
    """Under a new name, so that a task that is run again cannot meet its own file."""
    file = folder / unique_name()
    try:
        file.create(content)
    except OSError as error:
        raise StoreError(f"cannot write {file}: {error}") from error
    return file


def put_table(folder: Location, columns: Mapping[str, Any]) -> Location:
    sink, table = pa.BufferOutputStream(), pa.table(columns)
    pyarrow.feather.write_feather(table, sink, "lz4", chunksize=max(1, len(table)))
    return put(folder, sink.getvalue().to_pybytes())


def get_table(file: Location, *names: str) -> dict[str, Any]:
    """The columns `names`, or all, as Arrow arrays."""
    source = pa.BufferReader(file.read())
    table = pyarrow.feather.read_table(source, list(names) or None, use_threads=False)
    return {name: table[name].combine_chunks() for name in table.column_names}
