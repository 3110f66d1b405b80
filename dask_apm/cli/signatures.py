"""The options of the public functions, with their types, defaults and meanings.

They are read from the source, since importing a function would load Dask and numba, and make
``--help`` take seconds.
"""

import ast
import builtins
import collections
import functools
import inspect
import re
from pathlib import Path
from typing import Any, NamedTuple

from dask_apm import api, ingest_options, options
from dask_apm.api import keywords

# What a signature's names stand for. Any other is a type that a command line gives as text.
_NAMES = collections.ChainMap(
    *map(vars, (options, ingest_options, keywords, builtins)), collections.defaultdict(lambda: Any)
)


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    meaning: str
    is_named: bool  # in the signature, and not one of its ``**options``


def options_of(function: str) -> dict[str, Option]:
    """Those of a name such as "fit" or "Model.report": all its parameters that have a default."""
    definition = _definition(function)
    arguments = definition.args
    defaults = [
        *zip(arguments.args[-len(arguments.defaults) :], arguments.defaults, strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    found = [
        (argument.arg, _value(argument.annotation), _value(default), True)
        for argument, default in defaults
        if default
    ]
    for decorator in definition.decorator_list:  # Its argument declares the ``**options``.
        fields = inspect.signature(_value(decorator.args[0])).parameters.values()
        found += [(field.name, field.annotation, field.default, False) for field in fields]
    return {
        name: Option(name, annotation, default, _meaning(function, name), is_named)
        for name, annotation, default, is_named in found
    }


def _meaning(function: str, name: str) -> str:
    """An option that a docstring leaves out is as for `ingest`."""
    entry = _entries(function).get(name, "" if function == "ingest" else "As for `ingest`.")
    other = re.fullmatch(r"As for `([\w.]+)`\.", entry)
    return _meaning(other[1], name) if other else entry


@functools.cache
def _entries(function: str) -> dict[str, str]:
    """The numpydoc section Parameters, by name."""
    docstring = ast.get_docstring(_definition(function)) or ""
    section = docstring.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    return {
        name: " ".join(text.split())
        for names, text in re.findall(r"^(\S.*)((?:\n .*)+)", section, re.MULTILINE)
        for name in names.split(", ")
    }


def _definition(function: str) -> Any:
    path = function.split(".")
    node: Any = _module(api.HOMES[path[0]])
    for name in path:
        node = next(child for child in node.body if getattr(child, "name", None) == name)
    return node


@functools.cache
def _module(name: str) -> ast.Module:
    return ast.parse(Path(api.__file__).with_name(f"{name}.py").read_bytes())


def _value(expression: Any) -> Any:
    return eval(compile(ast.Expression(expression), "<signature>", "eval"), {}, _NAMES)
