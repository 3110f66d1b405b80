"""Conditions on kept columns, such as ``party == 'D' and year >= 1980``.

They are written as for pandas' `query`. Python's parser gives their structure, and none is ever run
as code. Unlike in pandas, a day, month, quarter or year stands for that whole period, in UTC.
"""

import ast
import operator
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import regex

from dask_apm.corpus_store.metadata import Column, Grouping, find_grouping, without_period
from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.values import date_span

_ID: Column = {"name": "id", "array": "id", "type": "text"}
# Python would not take every column's name, so columns and values are found before it parses.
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
#: The operator of each comparison, with the column on its left and with the column on its right.
_OPERATORS: dict[type, tuple[Any, Any]] = {
    **dict.fromkeys([ast.Eq, ast.Is], (operator.eq, operator.eq)),
    **dict.fromkeys([ast.NotEq, ast.IsNot], (operator.ne, operator.ne)),
    ast.In: (operator.eq, None),
    ast.NotIn: (operator.ne, None),
    ast.Lt: (operator.lt, operator.gt),
    ast.LtE: (operator.le, operator.ge),
    ast.Gt: (operator.gt, operator.lt),
    ast.GtE: (operator.ge, operator.le),
}
_KINDS = {
    "text": ("text", "a text in quotes"),
    **dict.fromkeys(["integer", "real"], ("numbers", "a number without quotes")),
    "boolean": ("truth values", "True or False"),
    "date": ("dates", "a date in quotes, such as '2020-01-31', '2020-01' or '2020'"),
}
_EXAMPLE = "\"party == 'D' and year >= 1980\""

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


class _Predicate(NamedTuple):
    column: Grouping
    operator: Callable[[Any, Any], Any]
    other: Any  # a column, a value of the column's kind, None, or a list of those values

    def holds(self, read: Read) -> Array:
        """A blank is neither below nor above any value, and equals only None."""
        values = _comparable(self.column, read)
        is_blank, other = _is_blank(values), self.other
        if isinstance(other, list):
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
        found = np.asarray(self.operator(values, other), bool)
        return found if self.operator is operator.eq else found & ~is_blank


class _Logic(NamedTuple):
    word: type  # ast.And, ast.Or or ast.Not
    parts: Sequence["Condition"]

    def holds(self, read: Read) -> Array:
        found = [part.holds(read) for part in self.parts]
        if self.word is ast.Not:
            return ~found[0]
        return np.all(found, axis=0) if self.word is ast.And else np.any(found, axis=0)


Condition: TypeAlias = _Predicate | _Logic


class _Token(NamedTuple):
    written: str
    value: Any = None  # a `Grouping` for a column, or a list of tokens
    python: str = ""  # how Python spells a word or a mark; empty for a column or a value


def parse_condition(text: object, columns: Sequence[Column]) -> Condition:
    if not isinstance(text, str):
        raise InputTypeError(f"where takes a text such as {_EXAMPLE}, got {type(text).__name__}")
    try:
        tokens = _tokens(text, columns)
        # A column or a value is a name that gives its place among the tokens.
        source = " ".join(token.python or f"_{place}" for place, token in enumerate(tokens))
        source = regex.sub(r"in \( (_\d+) \)", r"in [\1]", source)  # To Python, ('D') is no list.
        return _condition(ast.parse(source, mode="eval").body, tokens)
    except SyntaxError as error:
        cause = f"{error.msg.partition('.')[0]}; join comparisons by and, or and not: {_EXAMPLE}"
    except (RecursionError, MemoryError):  # The parser raises either.
        cause = "it is nested too deeply"
    except InputError as error:
        cause = str(error)
    raise InputError(f"cannot select by {text!r:.200}: {cause}")


def columns_in(text: str, columns: Sequence[Column]) -> list[str]:
    """The names of those that a condition compares."""
    values = [token.value for token in _tokens(text, columns)]
    return [value.column["name"] for value in values if isinstance(value, Grouping)]


def _tokens(text: str, columns: Sequence[Column]) -> list[_Token]:
    named = {_composed(column["name"]): column for column in (_ID, *columns)}
    return [_token(match, named) for match in _TOKEN.finditer(_composed(text))]


def _token(match: Any, columns: dict[str, Column]) -> _Token:
    kind, written = match.lastgroup, match[0]
    name = match["quoted"].replace("``", "`") if kind == "quoted" else written
    if kind == "text":
        text = _ESCAPE.sub(lambda escape: ast.literal_eval(f"'{escape[0]}'"), written[1:-1])
        return _Token(written, _composed(text))
    if kind == "number":
        is_whole = written.lstrip("+-").isdecimal() and len(written) < 20
        return _Token(written, int(written) if is_whole else float(written))
    if kind == "other":
        raise InputError(
            f"{written:.60} is not understood. Equality is written ==, texts and dates go between "
            "quotes, and a column's name may go between `backticks`"
        )
    if {name, without_period(name)} & columns.keys() and written not in _WORDS:
        return _Token(written, find_grouping("a name in where", name, list(columns.values())))
    if written.lower() in _CONSTANTS:
        return _Token(written, _CONSTANTS[written.lower()])
    if kind == "mark" or written.lower() in _WORDS:
        return _Token(written, python=_WORDS.get(written.lower(), written))
    raise InputError(
        f"the corpus has no column {name!r:.60}; it keeps {list(columns)}, from the "
        "metadata_columns of its ingest. A text goes between quotes, and a name with spaces "
        "between `backticks`"
    )


def _condition(node: ast.expr, tokens: list[_Token]) -> Condition:
    if isinstance(node, ast.BoolOp | ast.UnaryOp):
        parts = node.values if isinstance(node, ast.BoolOp) else [node.operand]
        return _Logic(type(node.op), [_condition(part, tokens) for part in parts])
    if isinstance(node, ast.Compare):
        sides = [_operand(side, tokens) for side in (node.left, *node.comparators)]
        return _Logic(ast.And, list(map(_comparison, sides, node.ops, sides[1:])))
    written, value, _ = _operand(node, tokens)
    if value is True:  # All documents, each of which equals itself.
        return _Predicate(Grouping(_ID), operator.eq, Grouping(_ID))
    if isinstance(value, Grouping) and value.type == "boolean":
        return _Predicate(value, operator.eq, True)
    raise InputError(f"expected a comparison such as ==, >= or in after {written:.60}")


def _operand(node: ast.expr, tokens: list[_Token]) -> _Token:
    if isinstance(node, ast.Name):
        return tokens[int(node.id[1:])]
    if isinstance(node, ast.List | ast.Tuple):
        items = [_operand(item, tokens) for item in node.elts]
        if not any(isinstance(item.value, Grouping | list) for item in items):
            return _Token("a list", items)
    raise InputError(f"expected a column, a value or a list of values, as in {_EXAMPLE}")


def _comparison(left: _Token, sign: ast.cmpop, right: _Token) -> Condition:
    compare, mirrored = _OPERATORS[type(sign)]
    if mirrored and not isinstance(left.value, Grouping | list):
        left, compare, right = right, mirrored, left
    is_list = isinstance(right.value, list)
    if not (isinstance(left.value, Grouping) and (mirrored or is_list)):
        raise InputError(
            "compare a column with a value, as in year >= 1980 or party in ['D', 'R']; a column's "
            "name goes bare or between `backticks`"
        )
    if compare not in (operator.eq, operator.ne) and (is_list or right.value is None):
        raise InputError(f"<, <=, > and >= cannot compare with {right.written}")
    other = [_value(item, left) for item in right.value] if is_list else _value(right, left)
    if compare is operator.ne:  # So that a blank differs from every value.
        return _Logic(ast.Not, [_Predicate(left.value, operator.eq, other)])
    return _Predicate(left.value, compare, other)


def _value(token: _Token, column: _Token) -> Any:
    """The token's, if it is of the column's kind."""
    kind, value = column.value.type, token.value
    held, wanted = _KINDS[kind]
    if isinstance(value, Grouping):
        fits = _KINDS[value.type][0] == held
    elif kind == "date" and isinstance(value, str):
        fits = (span := date_span(value)) is not None
        value = span and DateSpan(*column.value.widened(*span))
    else:
        types = {"text": (str,), "boolean": (bool,), "date": ()}.get(kind, (int, float))
        fits = value is None or type(value) in types
    if not fits:
        raise InputError(
            f"{column.written} holds {held}, so compare it with {wanted}, not {token.written}"
        )
    return value


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _comparable(column: Grouping, read: Read) -> Array:
    """An accent may be stored with its letter or after it."""
    values = column.comparable(read(column.column))
    return np.array(list(map(_composed, values)), object) if values.dtype == object else values


def _is_blank(values: Array) -> Array:
    return np.asarray(values == "" if values.dtype == object else pd.isna(values), bool)
