"""What every reader makes of a table: rows, in batches that remember where each came from."""

import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import check_counts
from dask_apm.storage.files import MAX_CHARACTERS, too_long
from dask_apm.text.cleaning.mail import THREAD_ARRAY
from dask_apm.text.tokenizer import Counted, valid

BATCH_DOCUMENTS = 4096
BATCH_CHARACTERS = 1 << 22
BATCH_ENTRIES = 1 << 16  # rows of a long table

#: Where it is, as in ("a.csv, line", 7) or ("a.txt", -1), and a cell for each field.
Row: TypeAlias = tuple[str, int, Sequence[Any]]


class NoField:
    """The class itself stands in a row for a text that a record has no key for."""


class Layout(NamedTuple):
    """A row's fields are its texts, or ``word`` and ``count``; any ``id``; then the metadata.

    A mailbox has the field ``thread`` too.
    """

    fields: tuple[str, ...]
    is_typed: bool = True  # Whether a string is known to be no number, which a CSV cannot say.
    text_columns: tuple[str, ...] = ()  # their headings
    guessed_ids: str | None = None  # the heading of the ids, if only its name speaks for it
    kept: tuple[str, ...] = ()  # the headings of the metadata
    unasked: tuple[str, ...] = ()  # those of them that are kept by default, as a bibliography's are
    from_path: tuple[str, ...] = ()  # those of the metadata that a path gives, and so are untyped
    others: tuple[str, ...] = ()  # the headings of the columns that are not read

    @property
    def is_long(self) -> bool:
        return "word" in self.fields

    @property
    def is_wide(self) -> bool:
        """Whether the table has a column for each word. Those are no fields."""
        return not (self.is_long or self.texts)

    @property
    def is_mailbox(self) -> bool:
        return THREAD_ARRAY in self.fields

    @property
    def texts(self) -> list[str]:
        return [name for name in self.fields if name.startswith("text")]

    @property
    def metadata(self) -> list[str]:
        return [name for name in self.fields if name.startswith("metadata")]


class Batches(NamedTuple):
    """A source that is a table: of texts, of single counts, or with a column for each word."""

    name: str  # for messages
    layout: Layout
    #: Each is a list of batches, or a task that gives one. They can be gone through once.
    parts: Iterable[Any]
    format: str | None = None  # of its files


class Table(NamedTuple):
    """The rows one by one, before they are put in batches."""

    layout: Layout
    rows: Iterable[Row]


@dataclass(frozen=True)
class Batch:
    origins: Sequence[str]
    numbers: Sequence[int]
    cells: dict[str, Sequence[Any]]
    counted: Counted | None = None  # where the table has counts in place of text

    def place(self, row: int) -> str:
        return place_of(self.origins[row], self.numbers[row])

    def names(self, field: str, advice: str) -> list[str]:
        """Cells that none may lack."""
        names = [cell_text(cell) for cell in self.cells[field]]
        if "" in names:
            raise InputError(f"{self.place(names.index(''))} has no {field}; {advice}")
        return names


def array_name(position: int) -> str:
    """Of the field, and of the stored array, that holds one of the kept columns."""
    return f"metadata_{position}"


def counted_note(what: str, first: object, count: int) -> str:
    return f"{what} ({first})" + f", and {count - 1:,} more" * (count > 1)


def place_of(origin: str, number: int) -> str:
    return origin if number < 0 else f"{origin} {number}"


def batches(table: Table) -> Iterator[Batch]:
    fields = table.layout.fields
    most_rows = BATCH_ENTRIES if table.layout.is_long else BATCH_DOCUMENTS

    rows, n_texts = iter(table.rows), len(table.layout.texts)
    while True:
        # Flat lists: a container held for each row would set off Python's full collections.
        origins, numbers, cells, total = [], [], list[Any](), 0
        for origin, number, row in itertools.islice(rows, most_rows):
            size = sum(map(_size, row[:n_texts])) if n_texts > 1 else _size(row[0])
            if size > MAX_CHARACTERS:
                raise too_long(place_of(origin, number))
            origins.append(origin)
            numbers.append(number)
            cells += row
            if (total := total + size) >= BATCH_CHARACTERS:
                break
        if not origins:
            return
        yield Batch(origins, numbers, {f: cells[n :: len(fields)] for n, f in enumerate(fields)})


def is_missing(cell: Any) -> bool:
    return cell is None or (pd.api.types.is_scalar(cell) and bool(pd.isna(cell)))


def cell_text(cell: Any) -> str:
    """As it would stand in a CSV file. 7.0 is 7, since a gap makes pandas' integers floats."""
    if isinstance(cell, str):
        return valid(cell.strip())
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell)) if abs(float(cell)) < 1e15 else np.format_float_scientific(cell)
    if isinstance(cell, datetime.datetime):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return valid(str(cell))


def read_counts(cells: Sequence[Any], place: Callable[[int], str]) -> Array:
    counts = np.empty(len(cells))
    for n, cell in enumerate(cells):
        try:
            counts[n] = float(cell)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{place(n)}: the count {cell!r:.40} is no number; give whole counts, not "
                "TF-IDF or frequencies, and 0 for a word that is absent"
            ) from None
        if isinstance(cell, str) and cell.strip()[-4:-3] == "." and 1 <= counts[n] < 1000:
            raise InputError(
                f"{place(n)}: the point in the count {cell!r} may mark decimals or "
                "thousands; give whole counts with no mark, not TF-IDF or frequencies"
            )
    check_counts(counts, lambda n: f"{place(n)}: the count")
    return counts.astype(np.uint32)


def is_plain(cell: Any) -> bool:
    """Whether a spreadsheet could have made this of a typed text."""
    return isinstance(cell, Number | np.bool_ | datetime.date | datetime.time | datetime.timedelta)


def _size(cell: Any) -> int:
    if isinstance(cell, str):
        return len(cell)
    if isinstance(cell, list | tuple | np.ndarray):
        return sum(len(token) for token in cell if isinstance(token, str))
    return 0
