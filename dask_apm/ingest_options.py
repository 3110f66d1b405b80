"""The options of `ingest`, each declared once. Its docstring says what they mean.

The signatures of `ingest`, `explore` and the methods that take new documents are derived from these
classes, and so are the commands' flags. Nothing heavy is imported, so that ``--help`` is quick.
"""

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, cast

from dask_apm.errors import InputTypeError
from dask_apm.options import Options

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

_Path: TypeAlias = str | os.PathLike[str]
#: The names of words or the ids of documents, or a file with one on each line.
Labels: TypeAlias = Iterable[str | int] | Mapping[int, str] | _Path

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The options of `fit` that `explore` takes.
EXPLORE_FIT_OPTIONS = ("max_words", "seed")
_SET_BY_EXPLORE = ("append", "replace", "clean", "preview", "language")
_ONLY_FOR_COUNTS = ("words", "word_column", "count_column", "layer", "rows")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Which column of a table holds what."""

    text_column: str | int | Iterable[str | int] | None = None
    id_column: str | int | Literal[False] | None = None
    metadata_columns: Iterable[str] | _Path | None = None
    date_format: str | None = None
    word_column: str | int | None = None
    count_column: str | int | None = None


@dataclass(frozen=True, kw_only=True)
class SourceOptions(ColumnOptions):
    """How a source is read. New documents for a model take these too."""

    words: Labels | None = None
    ids: Labels | None = None
    format: str | None = None
    encoding: str = "utf-8"
    path_pattern: str | None = None
    tokenizer: Callable[[str], Iterable[Any]] | None = None
    split: Literal["paragraph"] | int | None = None
    sheet: str | None = None
    column_names: Iterable[str] | None = None
    layer: str | None = None
    rows: Literal["documents", "words"] | None = None
    storage_options: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class CleaningOptions:
    """What is dropped from the text. A corpus stores them, and all later documents follow."""

    language: str | None = None
    stop_words: _Path | Iterable[str] | None = "auto"
    extra_stop_words: _Path | Iterable[str] | None = None
    clean: bool = False
    boilerplate: Literal["drop", "keep"] | _Path | Iterable[str] | None = None
    numbers: Literal["drop", "keep"] | None = None
    phrases: Literal["auto", False] | _Path | Iterable[str] | None = None
    lemmas: str | Literal[False] | None = None
    synonyms: Mapping[str, str] | _Path | None = None
    term_separator: str | None = None
    duplicates: Literal["keep", "drop"] = "keep"


@dataclass(frozen=True, kw_only=True)
class IngestOptions(CleaningOptions, SourceOptions):
    """With what only a corpus that is being stored has a use for."""

    append: bool = False
    replace: bool = False
    overwrite: bool = False
    cluster_column: str | Literal[False] | None = None
    preview: bool | Literal["all"] = True
    client: Any = None
    progress: bool = True


def option_names(options: type) -> tuple[str, ...]:
    return tuple(option.name for option in dataclasses.fields(options))


class _WithOptions(Protocol[P, R]):
    def __call__(self, source: Any, path: _Path, *args: P.args, **options: P.kwargs) -> R: ...


def takes_options(options: Callable[P, Any]) -> Callable[[Callable[..., R]], _WithOptions[P, R]]:
    """Show the fields of `options` in place of ``**options``, to `help` and to type checkers."""

    def decorate(function: Callable[..., R]) -> _WithOptions[P, R]:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        declared = inspect.signature(options).parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *declared])
        return cast("_WithOptions[P, R]", function)

    return decorate


ExploreOptions: Any = dataclasses.make_dataclass(
    "ExploreOptions",
    [
        (option.name, option.type, option.default)
        for option in (*dataclasses.fields(Options), *dataclasses.fields(IngestOptions))
        if option.name in (*EXPLORE_FIT_OPTIONS, *option_names(IngestOptions))
        and option.name not in (*_SET_BY_EXPLORE, *_ONLY_FOR_COUNTS)
    ],
    kw_only=True,
)


def shows_options(options: type) -> Callable[[_Function], _Function]:
    """As `takes_options`, for a function with any other parameters, whose type stays as it is."""

    def decorate(function: _Function) -> _Function:
        takes_options(options)(function)
        return function

    return decorate


def require_known(given: Iterable[str], options: type, taker: str) -> None:
    known = option_names(options)
    if unknown := sorted(set(given) - set(known)):
        raise InputTypeError(f"{unknown[0]} is no option for {taker} {', '.join(known)}")
