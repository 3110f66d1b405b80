"""A command's parser, which turns the options of a public function into flags.

A flag has its option's name, type and default. Its help is the option's entry in the docstring,
less the sentences that begin with "In Python". An option that may be False also gets a flag
``--no-…``, whose help is the sentence that begins with "False".

Signatures and docstrings are read from the source, since importing a function would load Dask and
numba, and make ``--help`` take seconds.
"""

import argparse
import ast
import builtins
import collections
import contextlib
import functools
import inspect
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin

from dask_apm import api, ingest_options, options
from dask_apm.ingest_options import CleaningOptions, ColumnOptions, SourceOptions, option_names

# What a signature's names stand for. Any other is a type that a command line gives as text.
_NAMES = collections.ChainMap(
    *map(vars, (options, ingest_options, builtins)),
    collections.defaultdict(lambda: Any),
)

# No text can stand for a function or a client, and the commands add the last flag themselves.
_NOT_DERIVED = ("tokenizer", "client", "storage_options")
_GROUPS = {"tables": ColumnOptions, "reading": SourceOptions, "cleaning": CleaningOptions}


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


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when another flag is added.
        super().__init__(allow_abbrev=False, **settings)
        self.given: dict[str, Any] = {}
        self.register("action", None, _OneValue)
        self.groups = {title: self.add_argument_group(title) for title in _GROUPS}

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")

    @property
    def flags(self) -> set[str]:
        return {flag for action in self._actions for flag in action.option_strings}

    def positional(self, name: str, metavar: str, meaning: str, **settings: Any) -> None:
        self.add_argument(name, metavar=metavar, help=meaning, **settings)

    def derive(self, function: str, only: Collection[str] | None = None, **settings: Any) -> None:
        """Flags for the options of a public function, but for those that the command has already.

        Of its ``**options``, only those that are given are passed on. `settings` go to argparse,
        and prevail over what is derived.
        """
        taken = {action.dest for action in self._actions}
        for name, option in (declared := options_of(function)).items():
            if name not in (*taken, *_NOT_DERIVED) and (only is None or name in only):
                group = self._group_of(option)
                if name == "cluster":
                    group = group.add_mutually_exclusive_group()
                for flag, derived in _flags(option, declared, settings):
                    group.add_argument(flag, dest=name, **derived)

    def _group_of(self, option: Option) -> Any:
        titles = (title for title, kind in _GROUPS.items() if option.name in option_names(kind))
        return self if option.is_named else next(map(self.groups.get, titles), self)


def _flags(
    option: Option, names: Collection[str], settings: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    flag, kinds = option.name.replace("_", "-"), list(_alternatives(option.annotation))
    default = settings.get("default", option.default if option.is_named else argparse.SUPPRESS)
    meaning, negation = _help(option.meaning, names)
    if kinds == [bool, type(None)]:
        meaning += f" --no-{flag} {negation[:1].lower()}{negation[1:]}"
        yield f"--{flag}", {"action": argparse.BooleanOptionalAction, "help": meaning}
        return
    if kinds != [bool]:
        if not isinstance(option.default, bool | None) and "default" not in settings:
            meaning += f" Default: {option.default}."
        derived = _reading(option.name, kinds) | _SPELLINGS.get(option.name, {})
        derived = {"help": meaning, "default": default} | derived | settings
        if derived.get("choices"):
            del derived["metavar"]
        yield f"--{flag}", derived
    elif not option.default:
        yield f"--{flag}", {"action": "store_true", "help": meaning, "default": default}
    if option.default is True or any(kind is False for kind in kinds):
        yield f"--no-{flag}", {"action": "store_false", "help": negation, "default": default}


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types in a union, with a Literal's values in its place."""
    if get_origin(annotation) in (Union, UnionType, Literal):
        for part in get_args(annotation):
            yield from _alternatives(part)
    else:
        yield annotation


def _reading(name: str, kinds: list[Any]) -> dict[str, Any]:
    """How the text after a flag is read. A word that is no number is left for Python to judge."""
    words = [kind for kind in kinds if isinstance(kind, str)]
    metavar = name.rpartition("_")[2].upper()
    if str in kinds or Any in kinds:
        return {"metavar": "FILE" if os.PathLike[str] in kinds and not words else metavar}
    if int in kinds:
        return {"type": _whole_or_word if words else int, "metavar": "|".join([*words, "N"])}
    if float in kinds:
        return {"type": number_or_word if words else float, "metavar": "|".join([*words, "X"])}
    return {"metavar": metavar} | ({"choices": words} if words else {})


def _help(meaning: str, names: Collection[str]) -> tuple[str, str]:
    """For a flag, and for its negation. The options of these `names` are called by their flags."""
    for name in names:
        meaning = re.sub(f"(?<!`)`{name}`", f"--{name.replace('_', '-')}", meaning)
    sentences = re.split(r"(?<=\.) (?=[A-Z\"])", meaning.replace("`", "").replace("%", "%%"))
    kept = [text for text in sentences if not text.startswith(("In Python", "False "))]
    negation = "".join(text[6:] for text in sentences if text.startswith("False "))
    return " ".join(kept), negation[:1].upper() + negation[1:]


class _OneValue(argparse.Action):
    """Of two values for one flag, either could be the one that was meant."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        if option_string and parser.given.setdefault(self.dest, value) != value:
            # Without the values, which may be secrets.
            parser.error(f"{option_string} is given more than once, with different values")
        setattr(namespace, self.dest, value)


class AllConditions(argparse.Action):
    """Each must hold. If only the last counted, a removal would take more than was meant."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, value if earlier is None else f"({earlier}) and ({value})")


class _NamedLists(argparse.Action):
    """Gathers ``name=a,b`` into a dict, in the order given."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        earlier, (name, sign, items) = getattr(namespace, self.dest) or {}, value.partition("=")
        if not sign:
            parser.error(f"{option_string} takes {self.metavar}, got {value!r:.80}")
        if name in earlier:
            items = f"{earlier[name]},{items}"
        setattr(namespace, self.dest, earlier | {name: items})


def json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    # Without the text, which may hold a secret.
    raise argparse.ArgumentTypeError('must be a JSON object, such as {"anon": true}')


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def whole_numbers(text: str) -> list[int | str]:
    """Commas serve as well as spaces."""
    return [_whole_or_word(part) for part in _names(text) if part]


def _whole_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _max_words(text: str) -> int | str | None:
    return None if text.lower() in ("all", "none") else _whole_or_word(text)


def _preview(text: str) -> bool | str:
    if text not in ("start", "all"):
        raise argparse.ArgumentTypeError(f"must be start or all, got {text!r}")
    return text == "start" or text


#: What the type of an option does not say about its flag, in any command.
_SPELLINGS: dict[str, dict[str, Any]] = {
    "model": {"choices": options.MODELS},
    "variant": {"choices": options.VARIANTS},
    "format": {"choices": options.FORMATS},
    "sign": {"choices": options.SIGNS},
    "table": {"choices": options.TABLES},
    "by": {"choices": options.WORD_RANKINGS},
    "where": {"action": AllConditions, "metavar": "CONDITION"},
    "max_words": {"type": _max_words, "metavar": "all|N"},
    "preview": {"type": _preview, "choices": None, "metavar": "{start,all}"},
    "seed_words": {"action": _NamedLists, "metavar": "NAME=WORD,WORD"},
    "text_column": {"action": "append", "metavar": "NAMES"},
    "metadata_columns": {"action": "extend", "type": _names, "metavar": "NAME,NAME"},
    **{name: {"metavar": "LIST"} for name in ("stop_words", "boilerplate", "phrases")},
    **{name: {"metavar": "CODE"} for name in ("language", "lemmas")},
    "synonyms": {"metavar": "FILE"},
    "term_separator": {"metavar": "MARK"},
    "init": {"metavar": "COLUMN|MODEL"},
    "plot": {"metavar": "FILE"},
    "memory": {"metavar": "SIZE"},
}
