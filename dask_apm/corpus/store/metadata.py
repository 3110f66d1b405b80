"""Columns that are kept beside the documents.

They are stored as text. The manifest says how that text is read, which is the first way that
fits every value: so nothing is lost to a guess, and no batch needs to know of another.
"""

import datetime
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array

#: What a manifest holds of a column: its name, array, type and format; and, for appending, its
#: heading in the source, the ways that fit its values so far, and whether it has gaps.
Column: TypeAlias = dict[str, Any]
#: A type, and the format in which its values are written.
Way: TypeAlias = tuple[str, str]
#: Strings where there could have been numbers, Python's numbers, or cells that people typed.
CameAs: TypeAlias = Literal["strings", "values", "cells"]

DTYPES = {"text": "O", "integer": "i8", "real": "f8", "boolean": "?", "date": "M8[us]"}
#: The names that a model's dataset, or a result by document, has a use for.
RESERVED = {
    *("document", "topic", "word", "neighbor", "id", "preview", "counts", "log_rates", "nodes"),
    *("coefficients", "shared_coefficients", "edges", "strength", "share", "weights"),
    *("mean_length", "length_scale", "partition_constant"),
}

_SOURCE = "source"
_ABSENT = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_SAMPLE = 20
_WHOLE = r"[-+]?(0|[1-9][0-9]{0,14})"  # With a leading zero or more digits, it is a code.
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date|datetime|timestamp|created.?at)(?![a-z])")
_PERIOD_NAME = re.compile(r"(?i)date|time|year|month|day")
_NUMBERS = {
    ("integer", "plain"): r"-?(0|[1-9][0-9]{0,17})",
    ("real", "plain"): rf"({_WHOLE}(\.[0-9]+)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?|-?inf",
    ("real", "decimal comma"): rf"{_WHOLE}(,[0-9]+)?",
    ("real", "thousands comma"): rf"({_WHOLE}|-?[1-9][0-9]{{0,2}}(,[0-9]{{3}})+)(\.[0-9]+)?",
    ("real", "thousands point"): rf"({_WHOLE}|-?[1-9][0-9]{{0,2}}(\.[0-9]{{3}})+)(,[0-9]+)?",
}
_MARKS = {  # of thousands, and of decimals
    **dict.fromkeys(["plain", "thousands comma"], (",", ".")),
    **dict.fromkeys(["decimal comma", "thousands point"], (".", ",")),
}
_DAYS = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%y-%m-%d", "%d %b %Y", "%d %B %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DATES = (
    *("iso", "%Y-%m", "%Y-%m-%d %H:%M:%S UTC"),
    *("%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z"),  # of tweets, and of email
    *map("".join, itertools.product(_DAYS, _TIMES)),
)


def array_name(position: int) -> str:
    return f"metadata_{position}"


def source_column(array: str) -> Column:
    """The column that says which document a passage is from."""
    names = {"name": _SOURCE, "heading": _SOURCE, "array": array, "is_source": True}
    return names | _described(("text", "plain"), Evidence(()))


def read_values(texts: Array, column: Column) -> Array:
    if column["type"] == "text":
        return texts
    way = column["type"], column["format"]
    values = {text: None if _is_absent(text) else _parse(text, way) for text in set(texts)}
    return np.array([values[text] for text in texts], DTYPES[column["type"]])


@dataclass(frozen=True)
class Evidence:
    """What some consecutive values of a column show."""

    ways: tuple[Way, ...] | None = None  # that fit them all; None if there is no value
    first: str = ""  # the first value and its place
    misfit: str = ""  # the value that ended the last way
    has_gaps: bool = False
    #: A value on which two ways disagree.
    doubts: Mapping[tuple[Way, Way], str] = field(default_factory=dict)

    def __add__(self, later: "Evidence") -> "Evidence":
        gaps = self.has_gaps or later.has_gaps
        if self.ways is None or later.ways is None:
            return replace(later if self.ways is None else self, has_gaps=gaps)
        ways = tuple(way for way in self.ways if way in later.ways)
        misfit = later.misfit or later.first if self.ways and not ways else self.misfit
        return Evidence(ways, self.first, misfit, gaps, {**later.doubts, **self.doubts})


def examine(
    texts: Sequence[str], place: Callable[[int], str], date_format: str | None, came_as: CameAs
) -> Evidence:
    ways = [("date", date_format)] if date_format else []
    if came_as != "strings":
        ways += [way for way in _NUMBERS if came_as == "cells" or way[1] == "plain"]
        ways.append(("boolean", "plain"))
    ways += [("date", form) for form in (_DATES[:1] if date_format else _DATES)]
    distinct = dict.fromkeys(texts)
    present = [text for text in distinct if not _is_absent(text)]
    has_gaps, doubts = len(present) < len(distinct), {}
    if not present:
        return Evidence(has_gaps=has_gaps)

    def shown(text: str) -> str:
        return f"{text!r:.60} ({place(texts.index(text))})"

    for number, text in enumerate(present):
        values = {way: value for way in ways if (value := _parse(text, way)) is not None}
        if not values and number:
            return Evidence((), shown(present[0]), shown(text), has_gaps)
        if not values:  # The first value may be the odd one.
            others = present[1:_SAMPLE]
            if others and any(all(_parse(t, way) is not None for t in others) for way in ways):
                return Evidence((), shown(others[0]), shown(text), has_gaps)
            return Evidence((), shown(text), "", has_gaps)
        ways = list(values)
        for one, other in itertools.combinations(ways, 2):
            is_rival = one[0] == other[0] and other[1] != "iso" and values[one] != values[other]
            if is_rival and (one, other) not in doubts:
                doubts[one, other] = shown(text)
    return Evidence(tuple(ways), shown(present[0]), "", has_gaps, doubts)


def settle(
    names: Sequence[str],
    evidence: Iterable[Evidence],
    date_format: str | None,
    notes: list[str],
    *,
    is_split: bool,
) -> list[Column]:
    reserved = RESERVED | ({_SOURCE} if is_split else set())
    columns, n_notes = [], len(notes)
    for position, (name, found) in enumerate(zip(names, evidence, strict=True)):
        # A date_format such as %Y also fits a column of likes.
        is_date = len(names) == 1 or bool(_PERIOD_NAME.search(name))
        way = _way(name, found, notes, is_date=is_date)
        own = name
        while own in reserved or (own != name and own in names):
            own += "_"
        if own != name:
            user = "a model uses" if name in RESERVED else "passages use"
            notes.append(f"the column {name!r} is kept as {own!r}, since {user} its name")
        names_of = {"name": own, "heading": name, "array": array_name(position)}
        columns.append(names_of | _described(way, found))
    if date_format and not any(column["type"] == "date" for column in columns):
        causes = "".join(f"; {note}" for note in notes[n_notes:])
        raise InputError(
            f"date_format is {date_format!r}, which fits none of the metadata_columns{causes}"
        )
    return columns


def settle_again(column: Column, later: Evidence, notes: list[str]) -> Column:
    """A stored column with more values. Dates never turn into text for the sake of a few."""
    name, said = column["heading"], list[str]()
    ways = None if column["ways"] is None else tuple(map(tuple, column["ways"]))
    found = Evidence(ways, "the stored values", has_gaps=column["has_gaps"]) + later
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


def _described(way: Way, found: Evidence) -> Column:
    ways = None if found.ways is None else [list(own) for own in found.ways if way[0] != "text"]
    return {"type": way[0], "format": way[1], "ways": ways, "has_gaps": found.has_gaps}


def _way(name: str, found: Evidence, notes: list[str], *, is_date: bool) -> Way:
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
        if way[0] != "date" and found.first and _DATE_NAME.search(name):
            notes.append(
                f"the column {name!r} is kept as {way[0]}, since {found.first} is no date in a "
                "known format; give the date_format option, or format a sheet's cells as dates"
            )
        return way
    return "text", "plain"


def _is_absent(text: str) -> bool:
    return len(text) < 5 and text.lower() in _ABSENT


@functools.cache
def _pattern(way: Way) -> re.Pattern[str]:
    return re.compile(_NUMBERS[way])


def _parse(text: str, way: Way) -> Any:
    """None where the text is not written that way. A time with a zone is given in UTC."""
    kind, form = way
    if kind == "boolean":
        return {"true": True, "false": False}.get(text.lower())
    if kind != "date":
        if not _pattern(way).fullmatch(text):
            return None
        thousands, decimals = _MARKS[form]
        number = text.replace(thousands, "").replace(decimals, ".")
        return int(number) if kind == "integer" else float(number)
    if not any(map(str.isdigit, text[:12])) or (form == "iso" and text[4:5] != "-"):
        return None
    try:
        if form == "iso":
            time = datetime.datetime.fromisoformat(text)
        else:
            time = datetime.datetime.strptime(text, form)
        return time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None
