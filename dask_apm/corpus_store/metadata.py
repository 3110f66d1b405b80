"""Columns that are kept beside the documents.

They are stored as text. The manifest says how that text is read, which is the first way that
fits every value: so nothing is lost to a guess, and no batch needs to know of another.

With a gap, integers become real and booleans text.

- Empty cells, `NA`, `n/a`, `null` and the like are NaN or NaT among numbers or dates.
- In a CSV file or a sheet, numbers may have a decimal comma, or marks or spaces between thousands.
- `007` stays text, and so do digits that a DataFrame, JSON or Parquet holds as a string.
- Dates may be ISO 8601, or written like `31/01/2024`, `1/31/24 3:04 PM`, `31.01.2024` or
  `31 Jan 2024`. Where no value shows whether the day comes first, `date_format` is asked for. Times
  with a zone become UTC, and years of two digits lie from 1969 to 2068.
- Dates that are numbers need `date_format="unix"` for seconds since 1970, `"unix-ms"` for
  milliseconds, or `"excel"` for a spreadsheet's serial numbers. Of several columns of numbers, it
  applies to those whose size and name suit a date best, and a warning names them if that is in
  doubt.
- A column that looks like dates and is not read as dates gets a warning.
- A name that a model uses, such as `topic` or `id`, gets an underscore: `topic_`.
"""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.values import (
    COUNTED_DATES,
    DATES,
    NUMBERS,
    Way,
    date_likeness,
    is_absent,
    parse,
)

#: What a manifest holds of a column: its name, array, type and format; and, for appending, its
#: heading in the source, the ways that fit its values so far, and whether it has gaps.
Column: TypeAlias = dict[str, Any]
#: Strings where there could have been numbers, Python's numbers, or cells that people typed.
CameAs: TypeAlias = Literal["strings", "values", "cells"]

DTYPES = {"text": "O", "integer": "i8", "real": "f8", "boolean": "?", "date": "M8[us]"}
#: The names that a model's dataset, or a result by document, has a use for.
RESERVED = {
    *("document", "topic", "word", "neighbor", "id", "preview", "counts", "log_rates", "nodes"),
    *("coefficients", "shared_coefficients", "edges", "strength", "share", "weights"),
    *("mean_length", "length_scale", "partition_constant"),
}

#: The column that says which text a passage is from.
SOURCE = "source"
#: The column that says which thread a mail is in.
THREAD = "thread"
_SAMPLE = 20
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datetime|timestamp|created.?at))(?![A-Za-z])|[a-z]Date$"
)
# For a name whose words have spaces between them.
_MOMENT_NAME = re.compile(
    r"\b(date|datum|datetime|timestamp|utc|epoch|created|published|posted|updated)\b"
    r"|\b(time|at|on)$|^(ts|day|when|sent)$"
)
_PERIOD_NAME = re.compile(r"(?i)date|time|year|month|day")

_YEARS = {"decade": 10, "year": 1}
_FREQUENCIES = {"quarter": "Q", "month": "M", "week": "W", "day": "D"}
PERIODS = (*_YEARS, *_FREQUENCIES)
#: A column with at most so many is shown group by group, without being asked for.
FEW_VALUES = 20


def array_name(position: int) -> str:
    return f"metadata_{position}"


def source_column(array: str) -> Column:
    """The column that says which document a passage is from."""
    names = {"name": SOURCE, "heading": SOURCE, "array": array, "is_source": True}
    return names | _described(("text", "plain"), ColumnProfile(()))


def thread_column(array: str, name: str, others: Sequence[Column]) -> Column:
    """The column that says which thread a mail is in. It leaves its `name` to a user's own."""
    while any(own["name"] == name for own in others):
        name += "_"
    names = {"name": name, "heading": name, "array": array, "is_thread": True, "is_unasked": True}
    return names | _described(("text", "plain"), ColumnProfile(()))


def thread_name(columns: Sequence[Column]) -> str | None:
    return next((own["name"] for own in columns if own.get("is_thread")), None)


def is_derived(column: Column) -> bool:
    """Whether it is made from the texts, so that no source has it."""
    return bool(column.get("is_source") or column.get("is_thread"))


def read_values(texts: Array, column: Column) -> Array:
    if column["type"] == "text":
        return texts
    way = column["type"], column["format"]
    values = {text: None if is_absent(text) else parse(text, way) for text in set(texts)}
    return np.array([values[text] for text in texts], DTYPES[column["type"]])


@dataclass(frozen=True)
class ColumnProfile:
    """What some consecutive values of a column show."""

    ways: tuple[Way, ...] | None = None  # that fit them all; None if there is no value
    first: str = ""  # the first value and its place
    misfit: str = ""  # the value that ended the last way
    has_gaps: bool = False
    #: A value on which two ways disagree.
    doubts: Mapping[tuple[Way, Way], str] = field(default_factory=dict)
    likeness: str = ""  # the `date_likeness` of most of the first values

    def __add__(self, later: "ColumnProfile") -> "ColumnProfile":
        gaps = self.has_gaps or later.has_gaps
        if self.ways is None or later.ways is None:
            return replace(later if self.ways is None else self, has_gaps=gaps)
        ways = tuple(way for way in self.ways if way in later.ways)
        misfit = later.misfit or later.first if self.ways and not ways else self.misfit
        return ColumnProfile(
            ways, self.first, misfit, gaps, {**later.doubts, **self.doubts}, self.likeness
        )


def profile_column(
    texts: Sequence[str], place: Callable[[int], str], date_format: str | None, came_as: CameAs
) -> ColumnProfile:
    ways = [("date", date_format)] if date_format else []
    if came_as != "strings":
        ways += [way for way in NUMBERS if came_as == "cells" or way[1] == "plain"]
        ways.append(("boolean", "plain"))
    ways += [("date", form) for form in (DATES[:1] if date_format else DATES)]
    distinct = dict.fromkeys(texts)
    present = [text for text in distinct if not is_absent(text)]
    has_gaps, doubts = len(present) < len(distinct), {}
    if not present:
        return ColumnProfile(has_gaps=has_gaps)

    sample = present[:_SAMPLE]
    likeness, n_alike = Counter(map(date_likeness, sample)).most_common(1)[0]
    found = ColumnProfile((), has_gaps=has_gaps, likeness=likeness * (2 * n_alike >= len(sample)))

    def shown(text: str) -> str:
        return f"{text!r:.60} ({place(texts.index(text))})"

    for number, text in enumerate(present):
        values = {way: value for way in ways if (value := parse(text, way)) is not None}
        if not values and number:
            return replace(found, first=shown(present[0]), misfit=shown(text))
        if not values:  # The first value may be the odd one.
            others = present[1:_SAMPLE]
            if others and any(all(parse(t, way) is not None for t in others) for way in ways):
                return replace(found, first=shown(others[0]), misfit=shown(text))
            return replace(found, first=shown(text))
        ways = list(values)
        for one, other in itertools.combinations(ways, 2):
            is_rival = one[0] == other[0] and other[1] != "iso" and values[one] != values[other]
            if is_rival and (one, other) not in doubts:
                doubts[one, other] = shown(text)
    return replace(found, ways=tuple(ways), first=shown(present[0]), doubts=doubts)


def settle(
    evidence: Mapping[str, ColumnProfile],
    date_format: str | None,
    unasked: Collection[str],
    notes: list[str],
    *,
    is_split: bool,
) -> list[Column]:
    reserved = RESERVED | ({SOURCE} if is_split else set())
    columns, n_notes = [], len(notes)
    names = list(evidence)
    if date_format in COUNTED_DATES:
        evidence = _counting_only_dates(evidence, date_format, notes)
    for position, (name, found) in enumerate(evidence.items()):
        # A date_format such as %Y also fits a column of likes.
        is_date = len(names) == 1 or date_format in COUNTED_DATES or bool(_PERIOD_NAME.search(name))
        way = (
            _unasked_way(name, found, notes)
            if name in unasked
            else _way(name, found, notes, is_date=is_date)
        )
        own = name
        while own in reserved or (own != name and own in names):
            own += "_"
        if own != name:
            user = "a model uses" if name in RESERVED else "passages use"
            notes.append(f"the column {name!r} is kept as {own!r}, since {user} its name")
        names_of = {"name": own, "heading": name, "array": array_name(position)}
        marks = {"is_unasked": True} if name in unasked else {}
        columns.append(names_of | marks | _described(way, found))
    if date_format and not any(column["type"] == "date" for column in columns):
        causes = "".join(f"; {note}" for note in notes[n_notes:])
        raise InputError(
            f"date_format is {date_format!r}, which fits none of the metadata_columns{causes}"
        )
    return columns


def _counting_only_dates(
    evidence: Mapping[str, ColumnProfile], form: str, notes: list[str]
) -> dict[str, ColumnProfile]:
    """Any number fits such a format. It is left to the columns whose size and name suit it."""
    way = "date", form
    fitting = [name for name, found in evidence.items() if way in (found.ways or ())]
    scores = {
        name: 2 * (evidence[name].likeness == form) + _names_a_moment(name)
        for name in fitting
        if ("date", "iso") not in (evidence[name].ways or ())
    }
    best = max([int(len(evidence) > 1), *scores.values()])
    chosen = [name for name, score in scores.items() if score == best]
    if chosen and len(evidence) > 1 and (best < 3 or len(chosen) > 1):
        notes.append(f"the date_format {form!r} was taken to be for the columns {chosen}")
    notes += [
        f"in the column {name!r}, {evidence[name].first} is of an unusual size for the date_format "
        f"{form!r}; check its dates"
        for name in chosen
        if evidence[name].likeness not in (form, "date")
    ]
    return {
        name: replace(found, ways=tuple(own for own in found.ways if own != way))
        if found.ways and name not in chosen
        else found
        for name, found in evidence.items()
    }


def _names_a_moment(name: str) -> bool:
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name)
    return bool(_MOMENT_NAME.search(spaced.strip().lower()))


def settle_again(column: Column, later: ColumnProfile, notes: list[str]) -> Column:
    """A stored column with more values. Dates never turn into text for the sake of a few."""
    name, said = column["heading"], list[str]()
    ways = None if column["ways"] is None else tuple(map(tuple, column["ways"]))
    found = ColumnProfile(ways, "the stored values", has_gaps=column["has_gaps"]) + later
    if column.get("is_unasked"):
        return column | _described(_unasked_way(name, found, said), found)
    was_date = column["type"] == "date"
    way = _way(name, found, said, is_date=was_date or bool(_PERIOD_NAME.search(name)))
    if was_date and way[0] != "date":
        raise InputError(
            f"the column {name!r} holds dates in the format {column['format']!r}, and "
            f"{found.misfit or later.first} is not written so; nothing was added"
        )
    if way != (column["type"], column["format"]):
        notes += said
    return column | _described(way, found)


def _described(way: Way, found: ColumnProfile) -> Column:
    ways = None if found.ways is None else [list(own) for own in found.ways if way[0] != "text"]
    return {"type": way[0], "format": way[1], "ways": ways, "has_gaps": found.has_gaps}


def _unasked_way(name: str, found: ColumnProfile, notes: list[str]) -> Way:
    """A field that nobody asked for stops nothing, and only a value of two meanings is told of."""
    try:
        return _way(name, found, notes if found.ways and found.doubts else [], is_date=False)
    except InputError as error:
        notes.append(f"the column {name!r} is kept as text, since {error}")
        return "text", "plain"


def _way(name: str, found: ColumnProfile, notes: list[str], *, is_date: bool) -> Way:
    ways = [w for w in found.ways or () if not found.has_gaps or w[0] in ("real", "date")]
    if not is_date and any(kind != "date" for kind, _ in ways):
        ways = [way for way in ways if way[0] != "date"]
    if rival := next((way for way in ways if (ways[0], way) in found.doubts), None):
        doubt = found.doubts[ways[0], rival]
        if ways[0][0] == "date":
            raise InputError(
                f"the dates in the column {name!r}, such as {doubt}, can be read in "
                f"two orders; give the date_format option, {ways[0][1]} or {rival[1]}"
            )
        if ways[0][1] == "plain":  # Far more often than not, a point marks decimals.
            notes.append(f"in the column {name!r}, the point in {doubt} is taken for decimals")
            return ways[0]
        notes.append(
            f"the column {name!r} is kept as text, since the comma in {doubt} may mark "
            "decimals or thousands"
        )
    elif not ways and found.misfit:
        notes.append(
            f"the column {name!r} is kept as text, since {found.misfit} is not written like "
            f"{found.first}"
        )
    else:
        way = ways[0] if ways else ("text", "plain")
        is_counted = found.likeness in COUNTED_DATES and _names_a_moment(name)
        seems_date = found.likeness == "date" or is_counted or _DATE_NAME.search(name)
        if way[0] != "date" and found.first and seems_date:
            advice = "give the date_format option, or format a sheet's cells as dates"
            if is_counted:
                form = found.likeness
                advice = f'if it counts time, give date_format="{form}" (--date-format {form})'
            notes.append(
                f"the column {name!r} is kept as {way[0]}, since {found.first} is no date in a "
                f"known format; {advice}"
            )
        return way
    return "text", "plain"


class Grouping(NamedTuple):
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
    is_year = (values % 1 == 0) & (values >= 1500) & (values < 2100)
    return name.lower() == "year" or bool(is_year[values.notna()].all())


def without_period(name: str) -> str:
    stem, _, period = name.rpartition(".")
    return stem if stem and period in PERIODS else name


def find_grouping(option: str, given: object, columns: Sequence[Column]) -> Grouping:
    """`option` is the argument that gave the name, for messages."""
    if not isinstance(given, str):
        raise InputTypeError(f"{option} must be the name of a kept column, got {given!r:.80}")
    named = {unicodedata.normalize("NFC", own["name"]): own for own in columns}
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
    if period not in PERIODS:
        raise InputError(f"{option} is {given!r:.80}; the periods are {', '.join(PERIODS)}")
    return Grouping(named[stem], period)
