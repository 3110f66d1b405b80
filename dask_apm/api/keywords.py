"""The ``**options`` of public functions, which are declared as fields of dataclasses.

Like the modules that declare them, this imports nothing heavy.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from dask_apm.errors import InputTypeError
from dask_apm.ingest_options import IngestOptions, option_names, takes_options
from dask_apm.options import Options

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The options of `fit` that `explore` takes.
EXPLORE_FIT_OPTIONS = ("max_words", "seed")
_SET_BY_EXPLORE = ("append", "replace", "clean", "preview")
_ONLY_FOR_COUNTS = ("words", "word_column", "count_column", "layer", "rows")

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
