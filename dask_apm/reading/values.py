"""Reading a cell as a number, a truth value, a date, a list of tokens or a text in pieces."""

import ast
import datetime
import itertools
import json
import operator
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

#: A type, and the format in which its values are written, such as ("real", "decimal comma").
Notation: TypeAlias = tuple[str, str]

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_WHOLE = r"[-+]?(0|[1-9][0-9]{0,14})"  # With a leading zero or more digits, it is a code.
_SPACES = " \u00a0\u2009\u202f"
#: The marks of thousands, and that of decimals.
_MARKS = {
    **dict.fromkeys(["plain", "thousands comma"], (",", ".")),
    **dict.fromkeys(["decimal comma", "thousands point"], (".", ",")),
    "thousands space": (_SPACES, "."),
    "thousands space, decimal comma": (_SPACES, ","),
}
_NUMBER_PATTERNS = {
    ("integer", "plain"): r"-?(0|[1-9][0-9]{0,17})",
    ("real", "plain"): rf"({_WHOLE}(\.[0-9]+)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?|-?inf",
    ("real", "decimal comma"): rf"{_WHOLE}(,[0-9]+)?",
    **{
        ("real", form): rf"({_WHOLE}|-?[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+)([{point}][0-9]+)?"
        for form, (marks, point) in _MARKS.items()
        if form.startswith("thousands")
    },
}
NUMBERS = {notation: re.compile(pattern) for notation, pattern in _NUMBER_PATTERNS.items()}
# The formats are listed, since no library finds them. pandas' `guess_datetime_format` knows no year
# of two digits, no PM and no tweet. dateutil swaps day and month in silence, and reads 1.2.3.
_DAYS = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%y-%m-%d", "%d %b %Y", "%d %B %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_BEFORE_TIME = re.compile(r", (?=%[HI]|[0-9]{1,2}:)")
DATES = (
    *("iso", "%Y-%m", "%Y-%m-%d %H:%M:%S UTC"),
    *("%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z"),  # of tweets, and of email
    *map("".join, itertools.product(_DAYS, _TIMES)),
)


class _Epoch(NamedTuple):
    """A date as the time since a start."""

    start: datetime.datetime
    unit: datetime.timedelta
    usual: range  # The size that such a number has, for a date of our times.


_1970 = datetime.datetime(1970, 1, 1)
COUNTED_DATES = {
    "unix": _Epoch(_1970, datetime.timedelta(seconds=1), range(10**8, 4 * 10**9)),
    "unix-ms": _Epoch(_1970, datetime.timedelta(milliseconds=1), range(10**11, 4 * 10**12)),
    # A day before its nominal start, since spreadsheets count a 29 February 1900.
    "excel": _Epoch(datetime.datetime(1899, 12, 30), datetime.timedelta(1), range(10**4, 73_000)),
}
_YEAR = r"(1[5-9]|20)[0-9]{2}"
_DAY = r"[0-9]{1,2}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE_SHAPES = (
    rf"{_YEAR}[-/.年] ?{_DAY}([-/.月] ?{_DAY}|月)",
    rf"({_DAY}[-/.] ?{_DAY}[-/.]|{_DAY}[-/]) ?{_YEAR}",
    rf"{_DAY}[-/]{_DAY}[-/][0-9]{{2}}",
    rf"{_DAY}\w{{0,2}}\.?[- ](de |of )?[^\W\d]{{3,12}}\.?,?[- ](de )?{_YEAR}",  # in any language
    rf"({_DAY})?{_MONTH}([- ]{_DAY}\w{{0,2}})?,?[- ]?{_YEAR}",
    rf"{_YEAR}[- ]{_MONTH}|{_MONTH}-[0-9]{{2}}",
)
# With room for a day of the week before it, and for a time after it.
_DATE_LIKE = re.compile(
    rf"(?i)([^\W\d]{{2,10}}\.?,? )?({'|'.join(_DATE_SHAPES)})(?![0-9]).{{0,30}}"
)
_PERIOD = re.compile(r"\d{4}(Q[1-4]|-\d\d?|-\d\d-\d\d(/\d{4}-\d\d-\d\d)?)?")

_STRING = re.compile(r"""u?('(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")""")
_ITEMS = rf"\s*+(?:{_STRING.pattern}[,\s]*+)*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|c\({_ITEMS}\)")
_PYTHON_ESCAPES = re.compile(r"""(?:[^\\]|\\[\\'"nrtxuU])*+""")
# A list of sentences is text.
_PROSE = re.compile(r"(?:\S++\s++){4}\S|\S++\s.*[.!?]$")


def is_absent(text: str) -> bool:
    return len(text) < 5 and text.lower() in _ABSENT


def parse(text: str, notation: Notation) -> Any:
    """None where the text is not written that way. A time with a zone is given in UTC."""
    kind, form = notation
    if kind == "boolean":
        return {"true": True, "false": False}.get(text.lower())
    if kind == "date":
        try:
            return _date(text, form)
        except (ValueError, OverflowError):
            return None
    if not NUMBERS[notation].fullmatch(text):
        return None
    marks, point = _MARKS[form]
    for mark in marks:
        text = text.replace(mark, "")
    return int(text) if kind == "integer" else float(text.replace(point, "."))


def _date(text: str, form: str) -> datetime.datetime | None:
    if epoch := COUNTED_DATES.get(form):
        if not NUMBERS["real", "plain"].fullmatch(number := text.replace(",", ".")):
            return _date(text, "iso")  # A sheet may have some of its cells formatted as dates.
        milliseconds = float(number) * (epoch.unit / datetime.timedelta(milliseconds=1))
        return epoch.start + datetime.timedelta(milliseconds=round(milliseconds))
    if not any(map(str.isdigit, text[:12])) or (form == "iso" and text[4:5] != "-"):
        return None
    if form == "iso":
        time = datetime.datetime.fromisoformat(text)
    else:
        # Some locales put a comma before the time.
        time = datetime.datetime.strptime(*(_BEFORE_TIME.sub(" ", part) for part in (text, form)))
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time


def date_span(text: str) -> tuple[Any, Any] | None:
    """The first moment of a year, quarter, month, week or day, and the first one after it.

    A week is written as its first and last day, with a slash. A time spans one microsecond.
    """
    if not _PERIOD.fullmatch(text):
        moment = np.datetime64(parse(text, ("date", "iso")), "us")
        return None if np.isnat(moment) else (moment, moment + np.timedelta64(1, "us"))
    try:
        first, last = pd.Period(text.split("/")[0]), pd.Period(text.split("/")[-1])
        # The ordinal of a day counts from 1970, as numpy does.
        days = [period.asfreq("D", "start").ordinal for period in (first, last + 1)]
        return tuple(np.array(days, "M8[D]").astype("M8[us]"))
    except ValueError:
        return None


def date_resemblance(text: str) -> str:
    """The one of `COUNTED_DATES` that it could well be, "date" if it looks like one, or ""."""
    if number := re.fullmatch(r"([0-9]{5,13})([.,][0-9]+)?", text):
        usual = (form for form, epoch in COUNTED_DATES.items() if int(number[1]) in epoch.usual)
        return next(usual, "")
    return "date" if len(text) < 80 and _DATE_LIKE.fullmatch(text) else ""


def saved_list(cell: str) -> list[str] | None:
    """The tokens of a list that Python, numpy, JSON or R wrote. None if the cell is text."""
    if not (cell.startswith(("[", "c(")) and _LIST.fullmatch(cell)):
        return None
    try:
        tokens = list(map(_unquoted, _STRING.findall(cell)))
    except (SyntaxError, ValueError):
        return None
    return None if any(_PROSE.match(token) for token in tokens if " " in token) else tokens


def assembled_text(cell: Any) -> str | None:
    """Of a text that a web service gives in pieces. None if the cell is something else.

    Styled parts stand among plain ones, as in ["a ", {"type": "bold", "text": "rake"}], and parts
    that are all objects are paragraphs. OpenAlex gives the positions of each word.
    """
    if isinstance(cell, dict):
        try:
            words = {operator.index(at): word for word, places in cell.items() for at in places}
            return " ".join(words[at] for at in sorted(words)) if words or not cell else None
        except TypeError:
            return None
    if not isinstance(cell, list) or dict not in (kinds := set(map(type, cell))):
        return None
    parts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in cell]
    are_texts = all(isinstance(part, str) for part in parts)
    return ("" if str in kinds else "\n\n").join(parts) if are_texts else None


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    try:
        return json.loads(literal)  # First, since it writes an emoji as two escapes.
    except ValueError:
        if not _PYTHON_ESCAPES.fullmatch(literal):
            raise
        return ast.literal_eval(literal)
