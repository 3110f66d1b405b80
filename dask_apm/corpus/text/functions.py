"""Telling a user's tokenizer from another, though no code is stored and lambdas share a name."""

import contextlib
import dis
import functools
import inspect
import json
import re
import zlib
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST")


def describe_function(function: Any) -> dict[str, Any]:
    """Its name, and a checksum of the names and constants that it uses.

    Bytecode would tell more, but it changes with every release of Python.
    """
    name = getattr(function, "__qualname__", type(function).__qualname__)
    parts = json.dumps(sorted(set(_parts(function))))
    return {"function": name, "function_checksum": zlib.crc32(parts.encode())}


def other_function(stored: dict[str, Any], given: dict[str, Any]) -> str | None:
    """What differs between two descriptions, if both are there."""
    if "function" not in stored or "function" not in given:
        return None
    if stored["function"] != given["function"]:
        return f"{stored['function']}, and this by {given['function']}"
    if len({own.get("function_checksum") for own in (stored, given)} - {None}) > 1:
        return f"{stored['function']}, and this by another function of that name"
    return None


def _parts(function: Any) -> Iterator[str]:
    if isinstance(function, functools.partial):
        yield describe_function(function.func)["function"]
        yield from _parts(function.func)
        yield from _values(*function.args, *function.keywords.values())
    elif inspect.isfunction(function):
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        yield from _code_parts(function.__code__)
        yield from _values(*defaults, *_outer_values(function))
    else:  # Such as the method `findall` of a pattern.
        yield from _values(getattr(function, "__self__", None))


def _outer_values(function: FunctionType) -> Iterator[Any]:
    """Of a module's variables, which may change for any reason, only constants and patterns."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
    for name in function.__code__.co_names:
        if isinstance(value := function.__globals__.get(name), re.Pattern) or name.isupper():
            yield value


def _code_parts(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _code_parts(step.argval)
        elif step.opname in _CONSTANTS:
            yield from _values(step.argval)


def _values(*values: Any) -> Iterator[str]:
    """Only those that are written the same way in every process."""
    for value in values:
        if isinstance(value, re.Pattern):
            yield str(value.pattern)
        elif isinstance(value, str | int | float):
            yield repr(value)
