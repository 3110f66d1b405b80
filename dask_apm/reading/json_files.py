"""JSON files: a value on each line, or one array, which is streamed."""

import collections
import decimal
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import ijson

from dask_apm.errors import InputError
from dask_apm.reading.columns import TEXT_NAMES, Headings
from dask_apm.reading.records import Item, item_rows, plan_items, take_head
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Table
from dask_apm.storage.files import MAX_CHARACTERS, READ_CHARACTERS, File, too_long

MAX_DEPTH = 100  # of the arrays and objects in a JSON array, itself included

_DECODER = json.JSONDecoder(parse_float=decimal.Decimal, strict=False)  # The id 1.10 is not 1.1.
# A line of JSON Lines may be a list of tokens, but does not start like this.
_ARRAY_START = re.compile(r"\s*\[[ \t]*[{\n]")
# Python writes a gap as NaN, which JSON lacks. A quote that ends a key cannot be inside a string.
_NAN = re.compile(r'(?<=[^\\\s:,\[{]":)\s*(NaN|-?Infinity)(?=\s*([,}]|\Z))')
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def read_json(file: File, request: Request) -> Table:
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
    """ijson is fed line by line, since it cannot say where a fault is."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line, number, depth, size, item = 1, 1, 0, 0, ijson.ObjectBuilder()
    is_closed, has_records, rest = False, False, ""

    def place() -> str:
        return f"{file}, line {line}, item {number}"

    with file.text(encoding) as stream:
        # A long line's parts grow, since ijson goes over an unfinished string again with each.
        while text := rest + stream.readline(READ_CHARACTERS + size // 32):
            piece, rest = _mended(text)
            if (size := size + len(piece)) > MAX_CHARACTERS + READ_CHARACTERS:
                raise too_long(place())
            fault = _fault_in(piece, parser)
            for event, value in events:
                # Arrays of records may follow each other, as where pages were joined.
                if is_closed and not (depth or (has_records and event == "start_array")):
                    raise InputError(
                        f"{place()}: more follows the JSON array; if each line is a document, give "
                        "the format 'jsonl'"
                    )
                outer, depth = depth, depth + _STEPS.get(event, 0)
                if depth > MAX_DEPTH:
                    raise InputError(f"{place()} is nested deeper than the limit of {MAX_DEPTH}")
                if not (outer and depth):
                    is_closed = is_closed or not depth
                    continue
                item.event(event, value)
                if depth == 1:
                    has_records = event == "end_map"
                    yield number, item.value
                    number, size, item = number + 1, 0, ijson.ObjectBuilder()
            events.clear()
            if fault:
                raise InputError(f"{place()} is not JSON ({fault})")
            line += piece.endswith("\n")
    if depth:
        line -= piece.endswith("\n")
        raise InputError(f"{place()}: the file ends before the JSON array does; is it truncated?")


def _mended(text: str) -> tuple[str, str]:
    """With null for NaN. Of part of a line, what follows the last comma is left for the next."""
    end = len(text) if text[-1] == "\n" else text.rfind(",") + 1 or len(text)
    has_gaps = "NaN" in text or "Infinity" in text
    return _NAN.sub("null", text[:end]) if has_gaps else text[:end], text[end:]


def _fault_in(piece: str, parser: Any) -> str:
    try:
        parser.send(piece.encode())
    except UnicodeDecodeError:
        return "a string holds an escape for half of a character, such as \\udc00"
    except (ijson.JSONError, ValueError, decimal.DecimalException) as error:
        return " ".join(str(error).partition("(right here)")[0].split())[:200]
    return ""


def _line_items(file: File, encoding: str) -> Iterator[Item]:
    for number, line in enumerate(file.lines(encoding), 1):
        if line.isspace():
            continue
        try:
            item = _DECODER.decode(line.removeprefix("\ufeff"))  # Joined files keep their marks.
        except (ValueError, RecursionError, decimal.DecimalException) as error:
            if number == 1 and line.strip("\ufeff \t\n") == "{":
                advice = "or put each object on one line with jq -c"
                raise InputError(f"{_wrapped(file, 'KEY')}, {advice}") from error
            cause = getattr(error, "msg", "a value is too large").removesuffix(" at")
            raise InputError(
                f"{file}, line {number} is not JSON ({cause}): {line[:60].strip()!r}; JSON Lines "
                "has one whole value on each line. Is the file truncated?"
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
