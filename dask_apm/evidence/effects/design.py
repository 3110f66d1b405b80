"""From a user's formula to a sparse design matrix, with knots and levels from all the documents.

formulaic evaluates terms as Python. So it sees no name or text of the user's, only aliases for
them, among numbers, signs and the few functions that are listed here.
"""

import ast
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import regex
import scipy.sparse as sp
from formulaic import Formula, ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

from dask_apm.corpus_store.conditions import DateSpan
from dask_apm.corpus_store.metadata import Column, Grouping, find_grouping, holds_years
from dask_apm.errors import InputError, InputTypeError
from dask_apm.reading.values import date_span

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

_MOST_TERMS = 500
# A variable, alone or in a B-spline. The other curves have a mean of 0 already.
_PLAIN_OR_SPLINE = re.compile(r"(_\d+_)|bs\((_\d+_)(?:,.*)?\)")
# The errors of pandas and numpy for a text that is used as a number.
_MISUSED_TEXT = re.compile("Categorical|dtype category|string to float|'str'|input types")


def _in_years(dates: Any) -> Any:
    return (dates - _EPOCH) / _YEAR + _EPOCH_YEAR


def as_dates(years: Any) -> Any:
    return _EPOCH + (years - _EPOCH_YEAR) * _YEAR.astype("m8[us]")


def is_date(grouping: Grouping) -> bool:
    return grouping.column["type"] == "date" and grouping.period is None


def _quoted(text: str, columns: Sequence[Column]) -> str:
    """With backticks around the names of columns that are words with spaces between them."""
    names = (unicodedata.normalize("NFC", column["name"]) for column in columns)
    spaced = [name for name in names if re.fullmatch(r"\w+(?: +\w+)+", name)]
    pattern = r"""'[^']*'|"[^"]*"|`[^`]*`|(?<![\w.])(\L<names>(?:\.\w+)?)(?!\w)"""
    if not spaced:
        return text
    return str(regex.sub(pattern, lambda m: f"`{m[1]}`" if m[1] else m[0], text, names=spaced))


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
            self.terms = self._parse(_TOKEN.sub(self._translate, _quoted(right, columns)))
        except (FormulaicError, SyntaxError, RecursionError):
            raise self.error(f'it is not well formed; write it as "{_EXAMPLE}"') from None
        used = {name[0] for factor in self.factors for name in _ALIAS.finditer(factor)}
        self.variables = {name: self.variables[name] for name in self.variables if name in used}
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
            grouping = self._find(name)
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

    def _find(self, name: str) -> Grouping:
        try:
            return find_grouping("a name in the formula", name, self._columns)
        except InputError as error:
            wholes = (column["name"] for column in self._columns)
            if whole := next((w for w in wholes if w != name and name in re.split(r"\W", w)), None):
                raise self.error(f"write the column {whole!r:.80} between `backticks`") from error
            raise

    def _literal(self, written: str) -> str:
        """A date is a period in a comparison, and elsewhere, as for a knot, its first moment."""
        text = written[1:-1]
        if not self._after_date:
            self.literals[alias := self.alias(written, "text")] = self.alias(text)
            return alias
        if (span := date_span(text)) is None:
            raise self.error(f"{text!r:.60} is no date such as '2020-01-31' or '2020-01'")
        start, stop = (float(_in_years(moment)) for moment in span)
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
        calls = [(ast.unparse(node.func), node) for node in nodes if isinstance(node, ast.Call)]
        for name, call in calls:  # numpy would write its result into a second one.
            if name not in _LEARNING and len(call.args) + len(call.keywords) > 1:
                raise self.error(f"{name} takes one argument")
        for call in (call for name, call in calls if name in _BASES):
            keywords = [keyword.value for keyword in call.keywords if keyword.arg != "knots"]
            sizes = set(map(ast.unparse, call.args[1:] + keywords))
            if not sizes <= set(map(str, range(1, _MOST_DEGREES + 1))):
                raise self.error(f"df and degree must be whole numbers from 1 to {_MOST_DEGREES}")
        # formulaic would remember what only one of the two has learnt, and the plot would be wrong.
        learning = [ast.unparse(call) for name, call in calls if name in _LEARNING]
        if len(set(learning)) < len(learning):
            raise self.error(f"{self.label(ast.unparse(factor))!r:.80} repeats a call; use a power")

    def _is_allowed(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in _FUNCTIONS and self._has_column(node)
        if isinstance(node, ast.BinOp):  # Python would try to work out 9**9**9 or [1] * 9999999999.
            inside = {type(part) for part in ast.walk(node)}
            is_small = not inside & {ast.Pow, ast.LShift, ast.Name}
            return ast.List not in inside and (is_small or self._has_column(node))
        return isinstance(node, _NODES)

    def _has_column(self, node: ast.AST) -> bool:
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        return any(name in self.variables for name in names)


class DesignMatrix:
    def __init__(self, formula: SafeFormula, values: pd.DataFrame) -> None:
        """`values` has a column for each of the formula's variables, and no blank."""
        self.formula = formula
        self.frame = pd.DataFrame({name: self._coded(name, values[name]) for name in values})
        self._context = formula.literals | {
            "C": stateful_transform(self._categories),
            "bs": stateful_transform(_b_spline),
            "cr": stateful_transform(_natural_spline),
            "sqrt": np.sqrt,
            "from_mean": TRANSFORMS["center"],
        }
        #: For each category, the name of its first level.
        self.categories: dict[str, str] = {}
        #: The mean of each date or year that is counted from there.
        self.centers: dict[str, str | float] = {}
        widths = {factor: self._count_columns(factor) for factor in formula.factors}
        n_terms = sum(math.prod(widths.get(f.expr, 1) for f in t.factors) for t in formula.terms)
        if n_terms > _MOST_TERMS:
            raise formula.error(f"it has about {n_terms:,} terms, and the most is {_MOST_TERMS}")
        centered = {time: f"from_mean({time})" for time in self._interacting_times()}
        terms = (":".join(centered.get(f.expr, f.expr) for f in t.factors) for t in formula.terms)
        written = Formula(" + ".join(["0", *terms])) if centered else formula.terms
        self.matrix, self._spec = self._build(written, self.frame)
        self.terms = list(self._spec.column_names)
        for plain, wrapped in centered.items():
            self.terms = [name.replace(wrapped, plain) for name in self.terms]
        self.terms = list(map(formula.label, self.terms))

    def _interacting_times(self) -> list[str]:
        """The factors that are a date or a year in an interaction. It also fills in `centers`.

        Counted from zero, they would make a group's own term its difference in the year 0.
        """
        formula, found = self.formula, []
        for factor in {f.expr: 0 for t in formula.terms if len(t.factors) > 1 for f in t.factors}:
            match = _PLAIN_OR_SPLINE.fullmatch(factor)
            if not (variable := match and (match[1] or match[2])) or variable not in self.frame:
                continue
            grouping, values = formula.variables[variable], self.frame[variable]
            if is_date(grouping):
                self.centers[grouping.name] = str(as_dates(values.mean()).astype("M8[D]"))
            elif values.dtype == float and (grouping.period or holds_years(grouping.name, values)):
                self.centers[grouping.name] = round(float(values.mean()), 1)
            found += [factor] * (grouping.name in self.centers)
        return found

    def rows_for(self, frame: pd.DataFrame) -> sp.csr_array:
        """Of other documents, whose values are coded as this design's own."""
        return self._build(self._spec, frame)[0]

    def _coded(self, variable: str, values: pd.Series) -> Any:
        if is_date(self.formula.variables[variable]):
            return _in_years(values.to_numpy())
        if pd.api.types.is_numeric_dtype(values):  # A power of whole numbers could overflow.
            return values.to_numpy(bool if values.dtype == bool else float)
        return pd.Categorical(values).rename_categories(self.formula.alias)

    def level_name(self, level: Any) -> str:
        if isinstance(level, str):
            return self.formula.label(level)
        return f"{level:.15g}" if isinstance(level, float) else str(level)

    def _categories(self, values: Any, base: Any = None, _state: Any = None) -> pd.Series:
        """``C``. Its levels are aliases too, since formulaic drops one that starts with ``__``."""
        if not _state:
            levels = list(pd.Categorical(values).categories)
            if len(levels) == 1:
                raise ValueError(f"every document has the value {self.level_name(levels[0])!r}")
            if len(levels) > min(_MOST_TERMS, len(values) / 2):
                raise ValueError(
                    f"it has {len(levels):,} values in {len(values):,} documents, which is too "
                    "many for a category; use a coarser column, or give this one as the cluster"
                )
            if base is not None and base not in levels:
                raise ValueError(f"no document has the value {self.level_name(base)!r}")
            _state["levels"] = sorted(levels, key=lambda level: level != base)
        names = [self.formula.alias(self.level_name(level)) for level in _state["levels"]]
        codes = pd.Index(_state["levels"]).get_indexer(np.asarray(values))
        return pd.Series(pd.Categorical.from_codes(codes, names))

    def _count_columns(self, factor: str) -> int:
        """Each factor is first built alone, so that an error can name it."""
        name = self.formula.label(factor)
        is_text = factor in self.frame and self.frame[factor].dtype == "category"
        alone = f"0 + C({factor})" if is_text else f"0 + {factor}"
        matrix, spec = self._build(alone, self.frame, f"in {name!r:.80}, ")
        if not np.isfinite(matrix.data).all():
            raise self.formula.error(f"{name!r:.80} is infinite or undefined for some documents")
        if is_text or factor.startswith("C("):
            first = spec.column_names[0].rpartition("[")[2].removesuffix("]")
            self.categories[name] = self.formula.label(first)
        return int(matrix.shape[1])

    def _build(self, terms: Any, frame: pd.DataFrame, place: str = "") -> tuple[sp.csr_array, Any]:
        try:
            with np.errstate(all="ignore"):
                spec: Any = ModelSpec.from_spec(terms, output="sparse", na_action="ignore")
                built = spec.get_model_matrix(frame, context=self._context)
                return sp.csr_array(built.__wrapped__, dtype=float), built.model_spec
        except (FormulaicError, AttributeError, TypeError, ValueError) as error:
            cause = self.formula.label(str(error.__cause__ or error))
            if _MISUSED_TEXT.search(cause):
                cause = "a text is used as a number; it can only be a category, or meet == and !="
            raise self.formula.error(f"{place}{cause:.300}") from None


def _b_spline(
    values: Any, df: Any = None, knots: Any = None, degree: int = 3, _state: Any = None
) -> Any:
    """``bs``, which would give a wrong basis for knots that are out of order."""
    return TRANSFORMS["bs"](values, df, knots and sorted(knots), degree, _state=_state)


def _natural_spline(values: Any, df: Any = None, knots: Any = None, _state: Any = None) -> Any:
    """``cr``, centered, since its columns would otherwise add up to the intercept."""
    return TRANSFORMS["cr"](np.asarray(values), df, knots, constraints="center", _state=_state)
