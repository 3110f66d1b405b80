"""The columns that are kept beside the documents, and how their text is read as values.

They are stored as text, so nothing is lost to a wrong guess. The manifest gives each a type and a
format. `read_values` applies them, and a `Grouping` also takes dates by their period.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.values import is_absent, parse

#: What a manifest holds of a column: its name, array, type and format; and, for appending, its
#: heading in the source, the notations that fit its values so far ("ways"), and if it has gaps.
Column: TypeAlias = dict[str, Any]

DTYPES = {"text": "O", "integer": "i8", "real": "f8", "boolean": "?", "date": "M8[us]"}

#: The column that says which text a passage is from.
SOURCE = "source"
#: The column that says which thread a mail is in.
THREAD = "thread"

_YEARS = {"decade": 10, "year": 1}
_FREQUENCIES = {"quarter": "Q", "month": "M", "week": "W", "day": "D"}
_PERIODS = (*_YEARS, *_FREQUENCIES)
_SHARE_OF_YEARS = 0.95  # The others may be slips, or a code for a gap.
#: A column with at most so many is shown group by group, without being asked for.
FEW_VALUES = 20


def thread_name(columns: Sequence[Column]) -> str | None:
    return next((column["name"] for column in columns if column.get("is_thread")), None)


def source_array(columns: Sequence[Column]) -> str | None:
    """The array that says which text a passage is from."""
    return next((column["array"] for column in columns if column.get("is_source")), None)


def is_derived(column: Column) -> bool:
    """Whether it is made from the texts, so that no source has it."""
    return bool(column.get("is_source") or column.get("is_thread"))


def read_values(texts: Array, column: Column) -> Array:
    if column["type"] == "text":
        return texts
    notation = column["type"], column["format"]
    values = {text: None if is_absent(text) else parse(text, notation) for text in set(texts)}
    return np.array([values[text] for text in texts], DTYPES[column["type"]])


class Grouping(NamedTuple):
    """A column, or a period of its dates such as ``date.year``."""

    column: Column
    period: str | None = None

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.column["name"], self.period]))

    @property
    def array(self) -> str:
        return str(self.column["array"])

    def values(self, texts: Array) -> pd.Series:
        """Each document's group, from the column's stored texts. A blank cell gives a missing one.

        Years and decades are whole numbers, and shorter periods are texts such as 2020-01.
        """
        if self.column["type"] == "text":
            composed = [unicodedata.normalize("NFC", text) or None for text in texts]
            return pd.Series(composed, dtype=object)
        values = pd.Series(read_values(texts, self.column))
        if self.period in _YEARS:
            return values.dt.year.astype("Int64") // _YEARS[self.period] * _YEARS[self.period]
        if self.period:
            return values.dt.to_period(_FREQUENCIES[self.period]).astype(str).where(values.notna())
        return values

    @property
    def type(self) -> str:
        return "integer" if self.period in _YEARS else str(self.column["type"])

    def comparable(self, values: Array) -> Array:
        """From the column's values: a year or decade as a number, or another period's start."""
        if self.period in _YEARS:
            years = pd.DatetimeIndex(values).year.to_numpy(float)
            return years // _YEARS[self.period] * _YEARS[self.period]
        if self.period:
            periods = pd.DatetimeIndex(values).to_period(_FREQUENCIES[self.period])
            return periods.start_time.to_numpy("M8[us]")
        return values

    def widened(self, start: Any, stop: Any) -> tuple[Any, Any]:
        """A span of time, from the start of the period that it begins in."""
        return (self.comparable(np.array([start]))[0] if self.period else start), stop


def holds_years(name: str, values: pd.Series) -> bool:
    """Whether a column of numbers does, by its name or by its values."""
    values = values.dropna()
    n_years = ((values % 1 == 0) & (values >= 1500) & (values < 2100)).sum()
    return name.lower() == "year" or bool(n_years >= _SHARE_OF_YEARS * values.size > 0)


def without_period(name: str) -> str:
    stem, _, period = name.rpartition(".")
    return stem if stem and period in _PERIODS else name


def find_grouping(option: str, given: object, columns: Sequence[Column]) -> Grouping:
    """`option` is the argument that gave the name, for messages."""
    if not isinstance(given, str):
        raise InputTypeError(f"{option} must be the name of a kept column, got {given!r:.80}")
    named = {unicodedata.normalize("NFC", column["name"]): column for column in columns}
    if (name := unicodedata.normalize("NFC", given)) in named:
        return Grouping(named[name])
    stem, _, period = name.rpartition(".")
    if stem not in named:
        kept = f"it keeps {list(named)}" if named else "it keeps none"
        raise InputError(
            f"{option} is {given!r:.80}, and the corpus has no such column; {kept}. The "
            "metadata_columns option names those to keep when documents are read"
        )
    if named[stem]["type"] != "date":
        raise InputError(
            f"{option} is {given!r:.80}, and only dates have periods; the column {stem!r} holds "
            f"{named[stem]['type']} values"
        )
    if period not in _PERIODS:
        raise InputError(f"{option} is {given!r:.80}; the periods are {', '.join(_PERIODS)}")
    return Grouping(named[stem], period)
