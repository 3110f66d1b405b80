"""JSON files: a value on each line, one array, which is streamed, or objects over many lines."""

import collections
import decimal
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from dask_apm.errors import InputError
from dask_apm.reading.iterables import Item, item_rows, plan_items, take_head
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Table
from dask_apm.reading.wrapped import FIRST_PAGES, find_records, unwrapped
from dask_apm.storage.files import MAX_CHARACTERS, READ_CHARACTERS, File, read_on, too_long

MAX_DEPTH = 100  # of the arrays and objects in a JSON array, itself included

_DECODER = json.JSONDecoder(parse_float=decimal.Decimal, strict=False)  # The id 1.10 is not 1.1.
# Python writes a gap as NaN or Infinity, which JSON itself lacks.
_ARRAY_DECODER = json.JSONDecoder(
    parse_float=decimal.Decimal, strict=False, parse_constant=lambda _: None
)
_NOT_JSON = ValueError, RecursionError, decimal.DecimalException
_NO_SPACE = re.compile(r"[^\s\ufeff]")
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
    first = list(itertools.islice(items, FIRST_PAGES))
    is_alone = file.is_named and len(first) == 1 and not is_array
    values = [item for _, item in first]
    path, request = find_records(values, file.path, request, notes, is_alone=is_alone)
    items, where = itertools.chain(first, items), file.path
    if path is not None:
        where = f"the list {path!r} of {file}" if path else where
        items, origin = unwrapped(items, path, origin, notes), f"{where}, record"
    head = take_head(items)
    layout, keys = plan_items([item for _, item in head], where, request, is_json=True)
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
            advice = 'if each line is a document, give format="jsonl" (--format jsonl)'
            if text[:start].rstrip()[-1:] == "}" or "\n" in text[: closing.end()].strip():
                advice = "put what follows in a file of its own"
            raise InputError(f"{place(closing.end())}: more follows the JSON array; {advice}")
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
    is_first = True
    for number, line in enumerate(file.lines(encoding), 1):
        if line.isspace():
            continue
        try:
            item = _DECODER.decode(line)
        except _NOT_JSON as error:
            if is_first and line.lstrip()[:1] == "{" and getattr(error, "pos", 0) == len(line):
                yield from _objects(file, encoding)
                return
            raise InputError(
                f"{file}, line {number} is not JSON ({_cause(error)}): {line[:60].strip()!r}; JSON "
                "Lines has one whole value on each line. Is the file truncated?"
            ) from error
        is_first = False
        yield number, item


def _objects(file: File, encoding: str) -> Iterator[Item]:
    """Those that take several lines each, with the number of their first. They are read whole."""
    with file.text(encoding) as stream:
        text = read_on("", stream.read, f"{file}, which is neither a JSON array nor JSON Lines,")
    number, start, end = 1, 0, 0
    while following := _NO_SPACE.search(text, end):
        number, start = number + text.count("\n", start, following.start()), following.start()
        try:
            item, end = _DECODER.raw_decode(text, start)
        except _NOT_JSON as error:
            line = getattr(error, "lineno", number)
            cause = f"({_cause(error)}). Is the file truncated?"
            raise InputError(f"{file}, line {line} is not JSON {cause}") from error
        yield number, item
