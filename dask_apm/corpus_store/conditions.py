"""Conditions on kept columns, such as ``party == 'D' and year >= 1980``.

They are written as for pandas' `query`, and are parsed here, so that none is ever run as code.
Unlike in pandas, a day, month, quarter or year stands for that whole period, in UTC.
"""

import ast
import operator
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import regex

from dask_apm.corpus_store.metadata import Column, Grouping, find_grouping, without_period
from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.values import date_span

_ID: Column = {"name": "id", "array": "id", "type": "text"}
_TOKEN = regex.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|`(?P<quoted>(?:[^`]|``)++)`"
    r"|(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.-]))"
    r"|(?P<name>[^\W\d][\w.]*)"
    r"|(?P<mark>[=!<>]=|[<>()\[\],&|~])"
    r"|(?P<other>\S+)"
)
_ESCAPE = regex.compile(
    r"""\\(?:[\\'"nrt]|x\p{AHex}{2}|u\p{AHex}{4}|U00(?:0\p{AHex}|10)\p{AHex}{4})"""
)
_CONSTANTS = {"true": True, "false": False, "none": None}
_WORDS = {"&": "and", "|": "or", "~": "not", **{w: w for w in ("and", "or", "not", "in", "is")}}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_KINDS = {
    "text": ("text", "a text in quotes"),
    **dict.fromkeys(["integer", "real"], ("numbers", "a number without quotes")),
    "boolean": ("truth values", "True or False"),
    "date": ("dates", "a date in quotes, such as '2020-01-31', '2020-01' or '2020'"),
}
_EXAMPLE = "party == 'D' and year >= 1980"

Read: TypeAlias = Callable[[Column], Array]


class DateSpan:
    """From a first moment up to, and without, a last. Dates are compared with the whole of it."""

    # So that an array or a Series leaves a comparison to the methods here.
    __array_ufunc__, __pandas_priority__ = None, 5000

    def __init__(self, start: Any, stop: Any) -> None:
        self._start, self._stop = start, stop

    def __lt__(self, dates: Any) -> Any:
        return dates >= self._stop

    def __le__(self, dates: Any) -> Any:
        return dates >= self._start

    def __gt__(self, dates: Any) -> Any:
        return dates < self._start

    def __ge__(self, dates: Any) -> Any:
        return dates < self._stop

    def __eq__(self, dates: Any) -> Any:
        return (dates >= self._start) & (dates < self._stop)

    def __ne__(self, dates: Any) -> Any:
        return ~(self == dates)


class _Test(NamedTuple):
    column: Grouping
    sign: str  # one of `_ORDERS`, "==" or "in"
    other: Any  # a column, a value of the column's kind, None, or a list of those values

    def holds(self, read: Read) -> Array:
        values = _comparable(self.column, read)
        is_blank, other = _is_blank(values), self.other
        if self.sign == "in":
            listed = [value for value in other if value is not None]
            if self.column.type == "date":
                found = np.any([values == span for span in listed], axis=0)
            else:
                found = pd.Series(values).isin(listed).to_numpy()
            return found | (is_blank & (len(listed) < len(other)))
        if other is None:
            return is_blank
        if isinstance(other, Grouping):
            other = _comparable(other, read)
            is_blank |= _is_blank(other)
        if self.sign == "==":
            return np.asarray(values == other, bool)
        return np.asarray(_ORDERS[self.sign](values, other), bool) & ~is_blank


class _Logic(NamedTuple):
    word: str
    parts: Sequence["Condition"]

    def holds(self, read: Read) -> Array:
        found = [part.holds(read) for part in self.parts]
        if self.word == "not":
            return ~found[0]
        return np.all(found, axis=0) if self.word == "and" else np.any(found, axis=0)


Condition: TypeAlias = _Test | _Logic


def parse_condition(text: object, columns: Sequence[Column]) -> Condition:
    if not isinstance(text, str):
        raise InputTypeError(f'where takes a text such as "{_EXAMPLE}", got {type(text).__name__}')
    try:
        return _Grammar(text, columns).whole()
    except RecursionError:
        raise InputError("the condition is nested too deeply") from None


def columns_in(text: str, columns: Sequence[Column]) -> list[str]:
    """The names of those that a condition compares."""
    return [
        own.value.column["name"] for own in _Grammar(text, columns).tokens if own.kind == "column"
    ]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _comparable(column: Grouping, read: Read) -> Array:
    """An accent may be stored with its letter or after it."""
    values = column.comparable(read(column.column))
    return np.array(list(map(_composed, values)), object) if values.dtype == object else values


def _is_blank(values: Array) -> Array:
    return np.asarray(values == "" if values.dtype == object else pd.isna(values), bool)


class _Token(NamedTuple):
    kind: str  # "column", "value", "end", or the word or mark itself
    value: Any
    written: str


class _Grammar:
    def __init__(self, text: str, columns: Sequence[Column]) -> None:
        self._text, self._columns = text, {_composed(own["name"]): own for own in (_ID, *columns)}
        self.tokens = [*self._read_tokens(), _Token("end", None, "")][::-1]

    def whole(self) -> Condition:
        condition = self._joined("or")
        self._expect("end", "'and', 'or' or the end")
        return condition

    def _joined(self, word: str) -> Condition:
        parts: list[Condition] = []
        while not parts or self._takes(word):
            parts.append(self._joined("and") if word == "or" else self._single())
        return _Logic(word, parts)

    def _single(self) -> Condition:
        if self._takes("not"):
            return _Logic("not", [self._single()])
        if self._takes("("):
            inner = self._joined("or")
            self._expect(")", "a closing bracket")
            return inner
        left, parts = self._operand(), []
        while sign := self._sign():
            parts.append(self._comparison(left, sign, left := self._operand()))
        if not parts and left.value is True:  # All documents, each of which equals itself.
            return _Test(Grouping(_ID), "==", Grouping(_ID))
        if not parts and not (left.kind == "column" and left.value.type == "boolean"):
            raise self._unexpected("a comparison such as ==, >= or in")
        return _Logic("and", parts) if parts else _Test(left.value, "==", True)

    def _sign(self) -> str | None:
        if self._takes("is"):
            return "!=" if self._takes("not") else "=="
        if self._takes("not"):
            self._expect("in", "'in'")
            return "not in"
        return next((sign for sign in (*_MIRRORED, "in") if self._takes(sign)), None)

    def _operand(self) -> _Token:
        for opening, closing in ("[]", "()"):
            if self._takes(opening):
                items = []
                while not self._takes(closing):
                    items.append(self._expect("value", f"a value or {closing!r}"))
                    if self.tokens[-1].kind != closing:
                        self._expect(",", f"a comma or {closing!r}")
                return _Token("list", items, "a list")
        if self.tokens[-1].kind not in ("column", "value"):
            raise self._unexpected("a column or a value")
        return self.tokens.pop()

    def _comparison(self, left: _Token, sign: str, right: _Token) -> Condition:
        if left.kind == "value" and sign in _MIRRORED:
            left, sign, right = right, _MIRRORED[sign], left
        if left.kind != "column" or (sign not in _MIRRORED and right.kind != "list"):
            raise self._error(
                "compare a column with a value, as in year >= 1980 or party in ['D', 'R']; a "
                "column's name goes bare or between `backticks`"
            )
        if sign in ("!=", "not in"):
            return _Logic("not", [self._comparison(left, "==", right)])
        if sign in _ORDERS and (right.kind == "list" or right.value is None):
            raise self._error(f"{sign} cannot compare with {right.written}")
        if right.kind == "list":
            return _Test(left.value, "in", [self._like(left, own) for own in right.value])
        return _Test(left.value, sign, self._like(left, right))

    def _like(self, column: _Token, other: _Token) -> Any:
        """The value of `other`, if it is of the column's kind."""
        kind, value = column.value.type, other.value
        held, wanted = _KINDS[kind]
        if other.kind == "column":
            fits = _KINDS[value.type][0] == held
        elif kind == "date" and isinstance(value, str):
            fits = (span := date_span(value)) is not None
            value = span and DateSpan(*column.value.widened(*span))
        else:
            types = {"text": (str,), "boolean": (bool,), "date": ()}.get(kind, (int, float))
            fits = value is None or type(value) in types
        if not fits:
            raise self._error(
                f"{column.written} holds {held}, so compare it with {wanted}, not {other.written}"
            )
        return value

    def _takes(self, kind: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].kind == kind else None

    def _expect(self, kind: str, wanted: str) -> _Token:
        if not (token := self._takes(kind)):
            raise self._unexpected(wanted)
        return token

    def _unexpected(self, wanted: str) -> InputError:
        found = f"{self.tokens[-1].written:.60}" or "the end"
        return self._error(f'expected {wanted}, and found {found}; write it as "{_EXAMPLE}"')

    def _error(self, cause: str) -> InputError:
        return InputError(f"cannot select by {self._text!r:.200}: {cause}")

    def _read_tokens(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(_composed(self._text)):
            kind, written = match.lastgroup, match[0]
            name = match["quoted"].replace("``", "`") if kind == "quoted" else written
            if kind == "text":
                text = _ESCAPE.sub(lambda own: ast.literal_eval(f"'{own[0]}'"), written[1:-1])
                yield _Token("value", _composed(text), written)
            elif kind == "number":
                is_whole = written.lstrip("+-").isdecimal() and len(written) < 20
                yield _Token("value", int(written) if is_whole else float(written), written)
            elif kind == "other":
                raise self._error(
                    f"{written:.60} is not understood. Equality is written ==, texts and dates go "
                    "between quotes, and a column's name may go between `backticks`"
                )
            elif {name, without_period(name)} & self._columns.keys() and written not in _WORDS:
                columns = list(self._columns.values())
                yield _Token("column", find_grouping("a name in where", name, columns), written)
            elif written.lower() in _CONSTANTS:
                yield _Token("value", _CONSTANTS[written.lower()], written)
            elif kind == "mark" or written.lower() in _WORDS:
                yield _Token(_WORDS.get(written.lower(), written), None, written)
            else:
                raise self._error(
                    f"the corpus has no column {name!r:.60}; it keeps {list(self._columns)}, from "
                    "the metadata_columns of its ingest. A text goes between quotes, and a name "
                    "with spaces between `backticks`"
                )
