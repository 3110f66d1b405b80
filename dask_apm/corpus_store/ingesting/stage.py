"""The first pass of an ingest: running its tasks, its scratch files, and what it leads to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.feather
from tqdm import tqdm

from dask_apm.corpus_store.metadata import Column
from dask_apm.engine import Runner, task, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import MAX_WORDS, Matrix
from dask_apm.storage.location import Location, unique_name

#: So many names are numbered at once, at the least.
BATCH_NAMES = 1 << 17


class Prepared(NamedTuple):
    """A source whose documents and words are numbered, so that its segments can be written."""

    matrix: Matrix  # in pieces, with the words' names if they have any
    labels: Mapping[str, Array] = {}  # as in a piece, but for all the documents
    metadata: Sequence[Column] = ()
    facts: Mapping[str, Any] = {}  # for the manifest
    fingerprints: Array = np.empty(0, np.uint64)  # of its documents, where duplicates are dropped
    n_duplicates: int = 0  # that were dropped
    dropped: Mapping[str, float] = {}  # the share of the text that each rule of cleaning took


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
    """Numbers names in the order of their first appearance.

    Each time, the known names are hashed again, so new ones wait until they are as many. After
    `finish`, `files` has the numbers of each list that was added, for `read_numbers`.
    """

    def __init__(self, folder: Location, what: str = "words", limit: int = MAX_WORDS) -> None:
        self.files: list[Location] = []
        self._known = pa.array([], pa.large_string())
        self._waiting: list[Any] = []
        self._n_waiting, self._folder, self._what, self._limit = 0, folder, what, limit

    def add(self, names: Any) -> None:
        self._waiting.append(names.cast(pa.large_string()))
        self._n_waiting += len(names) + 64
        if self._n_waiting >= max(len(self._known), BATCH_NAMES):
            self._number()

    def finish(self) -> Array:
        self._number()
        return self._known.to_numpy(zero_copy_only=False)

    def renumber(self, numbers: Array) -> None:
        """After `finish`, with a new number for each name."""
        self.files = [
            put(self._folder, numbers[np.frombuffer(file.read(), np.int64)].tobytes())
            for file in self.files
        ]

    def _number(self) -> None:
        start, waiting = len(self._known), self._waiting
        coded = pa.concat_arrays([self._known, *waiting]).dictionary_encode()
        self._known, self._waiting, self._n_waiting = coded.dictionary, [], 0
        if len(self._known) > self._limit:
            raise InputError(f"there are more {self._what} than the limit of {self._limit:,}")
        for names in waiting:
            numbers = np.asarray(coded.indices[start : start + len(names)], np.int64)
            self.files.append(put(self._folder, numbers.tobytes()))
            start += len(names)


def read_numbers(file: Location, positions: Any) -> Array:
    """The numbers of the names at `positions` of a list that a `Numbering` was given."""
    return np.frombuffer(file.read(), np.int64)[np.asarray(positions)]


def put(folder: Location, content: bytes) -> Location:
    """Under a new name, so that a task that is run again cannot meet its own file."""
    file = folder / unique_name()
    file.create(content)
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
