"""Documents that come one by one: texts, lists of tokens, or records with named fields."""

import decimal
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from dask_apm.corpus.files import File
from dask_apm.corpus.readers.columns import Headings, choose, key_of
from dask_apm.corpus.reading import TABLE_OPTIONS, TEXT_OPTIONS, Reading
from dask_apm.corpus.staging.rows import BATCH_CHARACTERS, Layout, NoField, Row, Table, is_missing
from dask_apm.errors import EmptyError, InputError, InputTypeError

#: Its number, and itself.
Item: TypeAlias = tuple[int, Any]

_HEAD_ITEMS = 1000
_DECODER = json.JSONDecoder(parse_float=decimal.Decimal, strict=False)  # The id 1.10 is not 1.1.


def read_json_lines(file: File, reading: Reading) -> Table:
    items = _json_items(file, reading.encoding)
    head = take_head(items)
    layout, keys = plan_items([item for _, item in head], file.path, reading)
    return Table(layout, item_rows(itertools.chain(head, items), layout, keys, f"{file}, line"))


def take_head(items: Iterator[Item]) -> list[Item]:
    """Enough to show what the items are, and which fields they have."""
    head, size, is_known = [], 0, False
    for number, item in items:
        head.append((number, list(item) if isinstance(item, Iterator) else item))
        cells = item.values() if isinstance(item, Mapping) else [item]
        size += sum(len(cell) for cell in cells if isinstance(cell, str | list))
        is_known = is_known or not is_empty(head[-1][1])
        if is_known and (len(head) >= _HEAD_ITEMS or size >= BATCH_CHARACTERS):
            break
    return head


def is_empty(item: Any) -> bool:
    return is_missing(item) or (hasattr(item, "__len__") and not len(item))


def plan_items(
    head: Sequence[Any], where: str, reading: Reading
) -> tuple[Layout, list[Any] | None]:
    """The layout and, for records, the key of each field."""
    if not head:
        raise EmptyError(f"there are no documents in {where}")
    if not isinstance(next(itertools.filterfalse(is_empty, head), None), Mapping):
        reading.takes(f"{where}, whose documents have no columns", *TEXT_OPTIONS)
        return Layout(("text",)), None
    records = [item for item in head if isinstance(item, Mapping)]
    fullest = max(records, key=len)
    keys = list(fullest)
    known = {key_of(str(key)) for key in keys}
    others = {key_of(str(key)): key for record in records for key in record}
    keys += [key for folded, key in others.items() if folded not in known]
    reading.takes(where, *TEXT_OPTIONS, *TABLE_OPTIONS)
    start = f"the start of {where}" if len(head) >= _HEAD_ITEMS else where
    layout, positions = choose(Headings(keys, start), reading, is_typed=True)
    return layout, [keys[position] for position in positions]


def item_rows(
    items: Iterable[Item], layout: Layout, keys: Sequence[Any] | None, origin: str
) -> Iterator[Row]:
    defaults = [NoField if field in layout.texts else None for field in layout.fields]
    fields = list(zip(keys or (), defaults, strict=False))
    for number, item in items:
        if keys is None:
            yield origin, number, (list(item) if isinstance(item, Iterator) else item,)
        elif isinstance(item, dict | Mapping) or is_missing(item):
            item = item if isinstance(item, dict | Mapping) else {}
            yield origin, number, [_field(item, key, default) for key, default in fields]
        else:
            raise InputTypeError(f"{origin} {number} is not a record like the first: {item!r:.80}")


def _field(record: Mapping[Any, Any], key: Any, default: Any) -> Any:
    if key in record:
        return record[key]
    wanted = key_of(str(key))
    return next((value for own, value in record.items() if key_of(str(own)) == wanted), default)


def _json_items(file: File, encoding: str) -> Iterator[Item]:
    for number, line in enumerate(file.lines(encoding), 1):
        if line.isspace():
            continue
        if line[:1] == "[" and (number == 1 and file.plain_name.endswith(".json")):
            raise _is_one_array(file)
        try:
            item = _DECODER.decode(line.removeprefix("\ufeff"))  # Joined files keep their marks.
        except (ValueError, RecursionError, decimal.DecimalException) as error:
            if number == 1 and line[:1] == "[":
                raise _is_one_array(file) from error
            cause = getattr(error, "msg", "a value is too large").removesuffix(" at")
            raise InputError(
                f"{file}, line {number} is not JSON ({cause}): {line[:60].strip()!r}; JSON Lines "
                "has one whole value on each line. Is the file truncated?"
            ) from error
        if isinstance(item, list) and item and isinstance(item[0], dict):
            raise _is_one_array(file)
        yield number, item


def _is_one_array(file: File) -> InputError:
    return InputError(
        f"{file} holds a JSON array, not one value on each line; convert it with jq -c '.[]', "
        "or load it with json.load and pass the list"
    )
