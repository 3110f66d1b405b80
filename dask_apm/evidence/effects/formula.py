"""Reading a formula such as ``party + bs(year, df=4)``.

formulaic evaluates terms as Python. So it sees no name or text of the user's, only aliases for
them, among numbers, signs and the few functions that are listed here.
"""

import ast
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize

from dask_apm.corpus.store.conditions import DateSpan
from dask_apm.corpus.store.grouping import Grouping, find_grouping
from dask_apm.corpus.store.metadata import Column
from dask_apm.corpus.store.values import date_span
from dask_apm.errors import InputError, InputTypeError

_BASES = ("bs", "cr", "poly")
_LEARNING = (*_BASES, "center", "scale", "C")
_FUNCTIONS = (*_LEARNING, "I", "log", "log2", "log10", "exp", "sqrt")
_KEYWORDS = ("df", "degree", "knots", "base")
_MOST_DEGREES, _LONGEST = 50, 1000
_EXAMPLE = "party + bs(year, df=4)"
_NAME = r"[^\W\d][\w.]*+"
_TOKEN = regex.compile(
    r"""(?P<text>'[^']*'|"[^"]*")"""
    r"|`(?P<quoted>(?:[^`]|``)++)`"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))"
    rf"|(?P<function>{_NAME})\s*(?=\()|(?P<keyword>{_NAME})(?=\s*=(?!=))|(?P<name>{_NAME})"
    r"|(?P<mark>[=!<>]=|[-+*/%^:<>=()\[\],&|~])|(?P<space>\s+)|(?P<other>\S+)"
)
_ALIAS = re.compile(r"_(\d+)_")
_NODES = (
    *(ast.Call, ast.keyword, ast.Name, ast.Load, ast.Constant, ast.List),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop),
)
#: A date counts in years, so that its slope is per year, like that of ``date.year``.
_EPOCH, _EPOCH_YEAR, _YEAR = np.datetime64("1970", "us"), 1970, np.timedelta64(31_556_952, "s")


def in_years(dates: Any) -> Any:
    return (dates - _EPOCH) / _YEAR + _EPOCH_YEAR


def as_dates(years: Any) -> Any:
    return _EPOCH + (years - _EPOCH_YEAR) * _YEAR.astype("m8[us]")


def is_date(grouping: Grouping) -> bool:
    return grouping.column["type"] == "date" and grouping.period is None


class SafeFormula:
    """`terms` is written in aliases, which stand for `variables`, `literals` and levels."""

    def __init__(self, text: object, columns: Sequence[Column]) -> None:
        if not isinstance(text, str):
            raise InputTypeError(f'formula must be a text such as "{_EXAMPLE}", got {text!r:.80}')
        self.text, self._columns = text, columns
        self.variables: dict[str, Grouping] = {}
        self.literals: dict[str, str | float | DateSpan] = {}
        self._aliases: dict[tuple[str, str], str] = {}
        self._labels: list[str] = []
        self._after_date = self._after_comparison = False
        if len(text) > _LONGEST:
            raise self.error(f"it is longer than {_LONGEST:,} characters")
        right = unicodedata.normalize("NFC", text).strip().removeprefix("~")
        if re.match(r"(`[^`]*`|[\w\s.+])+~", right):
            raise self.error("the topics are its left-hand side, so give only what follows ~")
        try:
            self.terms = self._parse(_TOKEN.sub(self._translate, right))
        except (FormulaicError, SyntaxError, RecursionError):
            raise self.error(f'it is not well formed; write it as "{_EXAMPLE}"') from None
        used = {name[0] for factor in self.factors for name in _ALIAS.finditer(factor)}
        self.variables = {name: own for name, own in self.variables.items() if name in used}
        if not self.variables:
            raise self.error(f'it names no column; write it as "{_EXAMPLE}"')

    @property
    def factors(self) -> list[str]:
        """Those that are not constants."""
        found = (factor.expr for term in self.terms for factor in term.factors)
        return [factor for factor in dict.fromkeys(found) if _ALIAS.search(factor)]

    def alias(self, label: str, kind: str = "level") -> str:
        if (kind, label) not in self._aliases:
            self._aliases[kind, label] = f"_{len(self._labels)}_"
            self._labels.append(label)
        return self._aliases[kind, label]

    def label(self, aliased: str) -> str:
        """In the user's words."""
        labels = self._labels
        return _ALIAS.sub(lambda m: labels[int(m[1])] if int(m[1]) < len(labels) else "", aliased)

    def error(self, cause: str) -> InputError:
        return InputError(f"cannot use the formula {self.text!r:.200}: {cause}")

    def _translate(self, match: Any) -> str:
        kind, written = match.lastgroup, match[match.lastgroup]
        if kind == "text":
            return self._literal(written)
        if kind in ("name", "function") and written in ("and", "or", "not"):
            raise self.error("join comparisons with & or |, as in I((year > 1960) & (year < 1970))")
        if kind == "quoted" or (kind == "name" and written not in ("True", "False")):
            name = written.replace("``", "`")
            grouping = find_grouping("a name in the formula", name, self._columns)
            self.variables[alias := self.alias(name, "column")] = grouping
            self._after_date = is_date(grouping)
            return alias
        if kind == "function" and written not in _FUNCTIONS:
            raise self.error(f"{written!r:.60} is none of its functions: {', '.join(_FUNCTIONS)}")
        if kind == "keyword" and written not in _KEYWORDS:
            options = ", ".join(_KEYWORDS)
            raise self.error(f"{written!r:.60} is none of its options: {options}. Equality is ==")
        if kind == "other":
            raise self.error(
                f"{written!r:.60} is not understood; a column's name may go between `backticks`"
            )
        if kind == "space":
            return " "
        self._after_comparison = written in ("<", "<=", ">", ">=", "==", "!=")
        return written

    def _literal(self, written: str) -> str:
        """A date is a period in a comparison, and elsewhere, as for a knot, its first moment."""
        text = written[1:-1]
        if not self._after_date:
            self.literals[alias := self.alias(written, "text")] = self.alias(text)
            return alias
        if (span := date_span(text)) is None:
            raise self.error(f"{text!r:.60} is no date such as '2020-01-31' or '2020-01'")
        start, stop = (float(in_years(own)) for own in span)
        alias = self.alias(written, "period" if self._after_comparison else "date")
        period = DateSpan(start, max(stop, np.nextafter(start, np.inf)))
        self.literals[alias] = period if self._after_comparison else start
        return alias

    def _parse(self, aliased: str) -> Any:
        for token in tokenize(aliased):
            kind = token.kind.value if token.kind else ""
            signs = token.token if kind == "operator" else ""
            if "**" in signs or "^" in signs:  # The library would read year**2 as plain year.
                raise self.error("write a power as I(year**2), and an interaction as party * year")
            if set(signs) - set("+-*/:"):
                raise self.error("terms are joined by +, -, *, / or :, and the rest goes in I(...)")
            if kind == "python":
                self._check(ast.parse(token.token, mode="eval").body)
        return Formula(aliased)

    def _check(self, factor: ast.expr) -> None:
        nodes = list(ast.walk(factor))
        for node in nodes:
            if not self._is_allowed(node):
                raise self.error(f"{self.label(ast.unparse(node))!r:.80} is not allowed")
        calls = [(ast.unparse(own.func), own) for own in nodes if isinstance(own, ast.Call)]
        for name, call in calls:  # numpy would write its result into a second one.
            if name not in _LEARNING and len(call.args) + len(call.keywords) > 1:
                raise self.error(f"{name} takes one argument")
        for call in (call for name, call in calls if name in _BASES):
            sizes = call.args[1:] + [own.value for own in call.keywords if own.arg != "knots"]
            if not all(ast.unparse(own) in map(str, range(1, _MOST_DEGREES + 1)) for own in sizes):
                raise self.error(f"df and degree must be whole numbers from 1 to {_MOST_DEGREES}")
        # formulaic would remember what only one of the two has learnt, and the plot would be wrong.
        learning = [ast.unparse(call) for name, call in calls if name in _LEARNING]
        if len(set(learning)) < len(learning):
            raise self.error(f"{self.label(ast.unparse(factor))!r:.80} repeats a call; use a power")

    def _is_allowed(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in _FUNCTIONS and self._has_column(node)
        if isinstance(node, ast.BinOp):  # Python would try to work out 9**9**9 or [1] * 9999999999.
            inside = {type(own) for own in ast.walk(node)}
            is_small = not inside & {ast.Pow, ast.LShift, ast.Name}
            return ast.List not in inside and (is_small or self._has_column(node))
        return isinstance(node, _NODES)

    def _has_column(self, node: ast.AST) -> bool:
        return any(isinstance(own, ast.Name) and own.id in self.variables for own in ast.walk(node))
