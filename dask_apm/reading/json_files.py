"""JSON files: a value on each line, or one array, which is streamed."""

import collections
import decimal
import itertools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.columns import TEXT_NAMES, Headings
from dask_apm.reading.iterables import Item, item_rows, plan_items, take_head
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Table
from dask_apm.storage.files import MAX_CHARACTERS, READ_CHARACTERS, File, too_long

MAX_DEPTH = 100  # of the arrays and objects in a JSON array, itself included

_DECODER = json.JSONDecoder(parse_float=decimal.Decimal, strict=False)  # The id 1.10 is not 1.1.
# Python writes a gap as NaN or Infinity, which JSON itself lacks.
_ARRAY_DECODER = json.JSONDecoder(
    parse_float=decimal.Decimal, strict=False, parse_constant=lambda _: None
)
# A line of JSON Lines may be a list of tokens, but does not start like this.
_ARRAY_START = re.compile(r"\s*\[[ \t]*[{\n]")
# What stands before the first item of an array, before the others, and after the last.
_OPENING, _COMMA = re.compile(r"\s*+\[\s*+"), re.compile(r"\s*+,\s*+")
_CLOSING = re.compile(r"(\A\s*+\[)?\s*+\](\s*+\[\s*+\])*+\s*+")
# Arrays of records may follow each other, as where the pages of a web service were joined.
_AFTER_A_RECORD = re.compile(rf"{_COMMA.pattern}|{_CLOSING.pattern}{_OPENING.pattern}")
# Only a mark that follows shows that a value, or a fault, is not merely cut off.
_MARK = re.compile(r"[,}]|\](?![\s\[\]]*+\Z)")


def read_json(file: File, request: Request, notes: list[str]) -> Table:
    if is_array := _is_array(file, request):
        if _seems_cut_off(file):  # To find the place before any word is counted.
            collections.deque(_array_items(file, request.encoding), maxlen=0)
        items, origin = _array_items(file, request.encoding), f"{file}, item"
    else:
        items, origin = _line_items(file, request.encoding), f"{file}, line"
    head = take_head(items)
    inner = _inner_records(head[0][1]) if len(head) == 1 and not is_array else None
    try:
        layout, keys = plan_items([item for _, item in head], file.path, request)
    except InputError as error:
        if inner:
            raise InputError(f"{error}. {_wrapped(file, inner[0])}") from None
        raise
    if inner and Headings(list(inner[1]), "").has(TEXT_NAMES):
        notes.append(_wrapped(file, inner[0]))
    return Table(layout, item_rows(itertools.chain(head, items), layout, keys, origin))


def _is_array(file: File, request: Request) -> bool:
    with file.text(request.encoding) as stream:
        start = stream.read(READ_CHARACTERS)
    is_named_so = (request.format or file.plain_name).endswith("json")
    return bool(_ARRAY_START.match(start)) or (is_named_so and start.lstrip()[:1] == "[")


def _seems_cut_off(file: File) -> bool:
    """Where its last bytes can be seen without reading it all."""
    if file.is_compressed or not os.path.isfile(file.path):
        return False
    with file.binary() as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 64))
        return not stream.read().rstrip(b"\0 \t\r\n").endswith(b"]")


def _array_items(file: File, encoding: str) -> Iterator[Item]:
    """They are decoded one at a time, from a buffer that grows until it holds a whole one."""
    text, start, n_lines, number, before, is_all_read = "", 0, 0, 1, _OPENING, False

    def place(position: int) -> str:
        line = n_lines + text.count("\n", 0, min(position, len(text.rstrip()))) + 1
        return f"{file}, line {line}, item {number}"

    with file.text(encoding) as stream:
        while not (is_all_read and _CLOSING.fullmatch(text, start)):
            if found := _next_item(text, start, before, is_all_read, place):
                item, start = found
                yield number, item
                number, before = number + 1, _AFTER_A_RECORD if isinstance(item, dict) else _COMMA
            elif is_all_read:
                cause = "the file ends before the JSON array does; is it truncated?"
                raise InputError(f"{place(len(text))}: {cause}")
            elif (size := len(text) - start) > MAX_CHARACTERS:
                raise too_long(place(start))
            else:
                more = stream.read(READ_CHARACTERS + min(size, MAX_CHARACTERS - size))
                n_lines, is_all_read = n_lines + text.count("\n", 0, start), not more
                text, start = text[start:] + more, 0


def _next_item(
    text: str, start: int, before: re.Pattern[str], is_all_read: bool, place: Callable[[int], str]
) -> tuple[Any, int] | None:
    """The item that follows the pattern `before`, and its end. None if the text stops short."""
    if not (gap := before.match(text, start)):
        if (closing := _CLOSING.match(text, start)) and text[closing.end() :].strip("[ \n"):
            raise InputError(
                f"{place(closing.end())}: more follows the JSON array; if each line is a document, "
                "give the format 'jsonl'"
            )
        if closing or not (rest := text[start:].lstrip()):
            return None
        raise InputError(f"{place(len(text) - len(rest))} is not JSON (a comma is missing)")
    try:
        item, end = _ARRAY_DECODER.raw_decode(text, gap.end())
        n_brackets = text.count("[", gap.end(), end) + text.count("{", gap.end(), end)
        if n_brackets >= MAX_DEPTH and _depth(item) >= MAX_DEPTH:
            raise RecursionError
    except RecursionError:
        too_deep = f"is nested deeper than the limit of {MAX_DEPTH}"
        raise InputError(f"{place(gap.end())} {too_deep}") from None
    except (ValueError, decimal.DecimalException) as error:
        position, cause = getattr(error, "pos", gap.end()), _cause(error)
        is_whole = _MARK.search(text, position) or (is_all_read and text.startswith("]", position))
        if cause.startswith("Unterminated") or not is_whole:
            return None
        raise InputError(f"{place(position)} is not JSON ({cause})") from error
    return (item, end) if is_all_read or _MARK.search(text, end) else None


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(value, dict | list) else 0


def _cause(error: Exception) -> str:
    return getattr(error, "msg", "a value is too large").removesuffix(" at")


def _line_items(file: File, encoding: str) -> Iterator[Item]:
    for number, line in enumerate(file.lines(encoding), 1):
        if line.isspace():
            continue
        try:
            item = _DECODER.decode(line)
        except (ValueError, RecursionError, decimal.DecimalException) as error:
            if number == 1 and line.strip() == "{":
                advice = "or put each object on one line with jq -c"
                raise InputError(f"{_wrapped(file, 'KEY')}, {advice}") from error
            raise InputError(
                f"{file}, line {number} is not JSON ({_cause(error)}): {line[:60].strip()!r}; JSON "
                "Lines has one whole value on each line. Is the file truncated?"
            ) from error
        yield number, item


def _inner_records(value: Any, depth: int = 3) -> tuple[str, Mapping[str, Any]] | None:
    """Of a list of several records inside an object: its dotted name, and its first record."""
    for key, inner in value.items() if depth and isinstance(value, Mapping) else ():
        if isinstance(inner, list) and len(inner) > 1 and isinstance(inner[0], Mapping):
            return key, inner[0]
        if below := _inner_records(inner, depth - 1):
            return f"{key}.{below[0]}", below[1]
    return None


def _wrapped(file: File, path: str) -> str:
    return (
        f"{file} is a JSON object, not an array or JSON Lines; if the documents are a list inside "
        f"it, take them out first, as with jq {shlex.quote(f'.{path}')}"
    )
