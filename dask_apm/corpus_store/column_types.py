"""Finding the type of a kept column: the first notation that fits all its values.

Each batch's values are summed up in a `ColumnProfile`, the profiles are added, and `settle`
chooses. So no batch needs to know of another.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from dask_apm.corpus_store.metadata import SOURCE, Column
from dask_apm.errors import InputError
from dask_apm.reading.rows import array_name
from dask_apm.reading.values import (
    COUNTED_DATES,
    DATES,
    NUMBERS,
    Notation,
    date_resemblance,
    is_absent,
    parse,
)

#: Strings where there could have been numbers, Python's numbers, or cells that people typed.
CameAs: TypeAlias = Literal["strings", "values", "cells"]
#: The names that a model's dataset, or a result by document, has a use for.
_RESERVED = {
    *("document", "topic", "word", "neighbor", "id", "preview", "counts", "log_rates", "nodes"),
    *("coefficients", "shared_coefficients", "edges", "strength", "share", "weights"),
    *("mean_length", "length_scale", "partition_constant"),
}
_TEXT: Notation = ("text", "plain")
_SAMPLE = 20  # values
_ONES = str.maketrans("23456789", "11111111")
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datetime|timestamp|created.?at))(?![A-Za-z])|[a-z]Date$"
)
# For a name whose words have spaces between them.
_MOMENT_NAME = re.compile(
    r"\b(date|datum|datetime|timestamp|utc|epoch|created|published|posted|updated)\b"
    r"|\b(time|at|on)$|^(ts|day|when|sent)$"
)
_PERIOD_NAME = re.compile(r"(?i)date|time|year|month|day")


@dataclass(frozen=True)
class ColumnProfile:
    """What some consecutive values of a column show. A value is quoted with its place."""

    notations: tuple[Notation, ...] | None = None  # that fit them all; None if there is no value
    first: str = ""  # the first value
    odd_value: str = ""  # the one that the last notation did not fit
    has_gaps: bool = False
    #: For two notations, a value that they read differently.
    ambiguous: Mapping[tuple[Notation, Notation], str] = field(default_factory=dict)
    resembles: str = ""  # the `date_resemblance` of most of the first values

    def __add__(self, later: "ColumnProfile") -> "ColumnProfile":
        has_gaps = self.has_gaps or later.has_gaps
        if self.notations is None or later.notations is None:
            return replace(later if self.notations is None else self, has_gaps=has_gaps)
        common = tuple(notation for notation in self.notations if notation in later.notations)
        odd = later.odd_value or later.first if self.notations and not common else self.odd_value
        ambiguous = {**later.ambiguous, **self.ambiguous}
        return ColumnProfile(common, self.first, odd, has_gaps, ambiguous, self.resembles)


def profile_column(
    texts: Sequence[str], place: Callable[[int], str], date_format: str | None, came_as: CameAs
) -> ColumnProfile:
    fitting = [("date", date_format)] if date_format else []
    if came_as != "strings":
        fitting += [number for number in NUMBERS if came_as == "cells" or number[1] == "plain"]
        fitting.append(("boolean", "plain"))
    fitting += [("date", form) for form in (["iso"] if date_format else DATES)]
    distinct = dict.fromkeys(texts)
    present = [text for text in distinct if not is_absent(text)]
    has_gaps, ambiguous = len(present) < len(distinct), {}
    if not present:
        return ColumnProfile(has_gaps=has_gaps)

    sample = present[:_SAMPLE]
    resembles, n_alike = Counter(map(date_resemblance, sample)).most_common(1)[0]
    found = ColumnProfile((), has_gaps=has_gaps, resembles=resembles * (2 * n_alike >= len(sample)))

    def quoted(text: str) -> str:
        return f"{text!r:.60} ({place(texts.index(text))})"

    def fits_the_others(notation: Notation) -> bool:
        return len(sample) > 1 and all(parse(text, notation) is not None for text in sample[1:])

    shapes, may_be_dates = set[str](), True
    for number, text in enumerate(present):
        # Which notations of numbers fit a value depends on its marks and zeros alone.
        if (shape := text.translate(_ONES)) in shapes and not may_be_dates:
            continue
        shapes.add(shape)
        values = {form: value for form in fitting if (value := parse(text, form)) is not None}
        if not values and number:
            return replace(found, first=quoted(present[0]), odd_value=quoted(text))
        if not values and any(map(fits_the_others, fitting)):  # The first value is the odd one.
            return replace(found, first=quoted(present[1]), odd_value=quoted(text))
        if not values:
            return replace(found, first=quoted(text))
        fitting = list(values)
        may_be_dates = any(kind == "date" for kind, _ in fitting)
        for earlier, later in itertools.combinations(fitting, 2):
            may_clash = earlier[0] == later[0] and later[1] != "iso"
            if may_clash and values[earlier] != values[later] and (earlier, later) not in ambiguous:
                ambiguous[earlier, later] = quoted(text)
    return replace(found, notations=tuple(fitting), first=quoted(present[0]), ambiguous=ambiguous)


def settle(
    profiles: Mapping[str, ColumnProfile],
    date_format: str | None,
    unasked: Collection[str],
    notes: list[str],
    *,
    is_split: bool,
) -> list[Column]:
    """The columns of a new corpus, from the profile of each heading. Warnings go to `notes`."""
    reserved = _RESERVED | ({SOURCE} if is_split else set())
    columns, n_notes = [], len(notes)
    if date_format in COUNTED_DATES:
        profiles = _counting_only_dates(profiles, date_format, notes)
    for position, (heading, profile) in enumerate(profiles.items()):
        # A date_format such as %Y also fits a column of likes.
        is_date = len(profiles) == 1 or date_format in COUNTED_DATES or _PERIOD_NAME.search(heading)
        if heading in unasked:
            notation = _choose_for_unasked(heading, profile, notes)
        else:
            notation = _choose_notation(heading, profile, notes, is_date=bool(is_date))
        name = heading
        while name in reserved or (name != heading and name in profiles):
            name += "_"
        if name != heading:
            user = "a model uses" if heading in _RESERVED else "passages use"
            notes.append(f"the column {heading!r} is kept as {name!r}, since {user} its name")
        names = {"name": name, "heading": heading, "array": array_name(position)}
        marks = {"is_unasked": True} if heading in unasked else {}
        columns.append(names | marks | _described(notation, profile))
    if date_format and not any(column["type"] == "date" for column in columns):
        causes = "".join(f"; {note}" for note in notes[n_notes:])
        raise InputError(
            f"date_format is {date_format!r}, which fits none of the metadata_columns{causes}"
        )
    return columns


def settle_again(column: Column, later: ColumnProfile, notes: list[str]) -> Column:
    """A stored column with more values. Dates never turn into text for the sake of a few."""
    name, new_notes = column["heading"], list[str]()
    stored = None if column["ways"] is None else tuple(map(tuple, column["ways"]))
    profile = ColumnProfile(stored, "the stored values", has_gaps=column["has_gaps"]) + later
    if column.get("is_unasked"):
        return column | _described(_choose_for_unasked(name, profile, []), profile)
    was_date = column["type"] == "date"
    is_date = was_date or bool(_PERIOD_NAME.search(name))
    notation = _choose_notation(name, profile, new_notes, is_date=is_date)
    if was_date and notation[0] != "date":
        raise InputError(
            f"the column {name!r} holds dates in the format {column['format']!r}, and "
            f"{profile.odd_value or later.first} is not written so; nothing was added"
        )
    if notation != (column["type"], column["format"]):
        notes += new_notes
    return column | _described(notation, profile)


def _described(notation: Notation, profile: ColumnProfile) -> Column:
    (kind, form), fitting = notation, profile.notations
    ways = None if fitting is None else [] if kind == "text" else list(map(list, fitting))
    return {"type": kind, "format": form, "ways": ways, "has_gaps": profile.has_gaps}


def _choose_notation(
    name: str, profile: ColumnProfile, notes: list[str], *, is_date: bool
) -> Notation:
    """The first that fits. With `is_date`, what can be read as dates or as numbers is dates."""
    fitting = list(profile.notations or ())
    if profile.has_gaps:  # Integers and booleans have no value for a gap.
        fitting = [notation for notation in fitting if notation[0] in ("real", "date")]
    if not is_date:
        fitting = [notation for notation in fitting if notation[0] != "date"] or fitting
    kind, form = chosen = fitting[0] if fitting else _TEXT
    if rival := next((other for other in fitting if (chosen, other) in profile.ambiguous), None):
        value = profile.ambiguous[chosen, rival]
        if kind == "date":
            raise InputError(
                f"the dates in the column {name!r}, such as {value}, can be read in "
                f"two orders; give the date_format option, {form} or {rival[1]}"
            )
        if form != "plain":
            notes.append(
                f"the column {name!r} is kept as text, since the comma in {value} may mark "
                "decimals or thousands"
            )
            return _TEXT
        # Far more often than not, a point marks decimals.
        notes.append(f"in the column {name!r}, the point in {value} is taken for decimals")
    elif not fitting and profile.odd_value:
        notes.append(
            f"the column {name!r} is kept as text, since {profile.odd_value} is not written like "
            f"{profile.first}"
        )
    elif kind != "date" and profile.first and (advice := _advice_on_dates(name, profile.resembles)):
        notes.append(
            f"the column {name!r} is kept as {kind}, since {profile.first} is no date in a known "
            f"format; {advice}"
        )
    return chosen


def _choose_for_unasked(name: str, profile: ColumnProfile, notes: list[str]) -> Notation:
    """A field that nobody asked for stops nothing, and warns only of an ambiguous value."""
    is_ambiguous = profile.notations and profile.ambiguous
    try:
        return _choose_notation(name, profile, notes if is_ambiguous else [], is_date=False)
    except InputError as error:
        notes.append(f"the column {name!r} is kept as text, since {error}")
        return _TEXT


def _advice_on_dates(name: str, resembles: str) -> str | None:
    """For a column that is not read as dates, if its name or its values suggest them."""
    if resembles in COUNTED_DATES and _names_a_moment(name):
        return f'if it counts time, give date_format="{resembles}" (--date-format {resembles})'
    if resembles == "date" or _DATE_NAME.search(name):
        return "give the date_format option, or format a sheet's cells as dates"
    return None


def _counting_only_dates(
    profiles: Mapping[str, ColumnProfile], form: str, notes: list[str]
) -> dict[str, ColumnProfile]:
    """Any number fits such a format. It is left to the columns whose size and name suit it."""
    counted = "date", form
    scores = {
        name: 2 * (profile.resembles == form) + _names_a_moment(name)
        for name, profile in profiles.items()
        if counted in (fitting := profile.notations or ()) and ("date", "iso") not in fitting
    }
    best = max([int(len(profiles) > 1), *scores.values()])
    chosen = [name for name, score in scores.items() if score == best]
    if chosen and len(profiles) > 1 and (best < 3 or len(chosen) > 1):
        notes.append(f"the date_format {form!r} was taken to be for the columns {chosen}")
    notes += [
        f"in the column {name!r}, {profiles[name].first} is of an unusual size for the date_format "
        f"{form!r}; check its dates"
        for name in chosen
        if profiles[name].resembles not in (form, "date")
    ]
    return {
        name: replace(profile, notations=tuple(n for n in profile.notations if n != counted))
        if profile.notations and name not in chosen
        else profile
        for name, profile in profiles.items()
    }


def _names_a_moment(name: str) -> bool:
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name)
    return bool(_MOMENT_NAME.search(spaced.strip().lower()))


def source_column(array: str) -> Column:
    """The column that says which document a passage is from."""
    names = {"name": SOURCE, "heading": SOURCE, "array": array, "is_source": True}
    return names | _described(_TEXT, ColumnProfile(()))


def thread_column(array: str, name: str, others: Sequence[Column]) -> Column:
    """The column that says which thread a mail is in. It leaves its `name` to a user's column."""
    while any(column["name"] == name for column in others):
        name += "_"
    names = {"name": name, "heading": name, "array": array, "is_thread": True, "is_unasked": True}
    return names | _described(_TEXT, ColumnProfile(()))
