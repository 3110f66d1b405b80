"""Documents that come one by one: texts, lists of tokens, or records with named fields.

The fields of nested records have dotted names, such as data.selftext.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from dask_apm.errors import EmptyError, InputError, InputTypeError
from dask_apm.reading.columns import Headings, choose, dotted_names, key_of
from dask_apm.reading.request import TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import BATCH_CHARACTERS, Layout, NoField, Row, is_missing

#: Its number, and itself.
Item: TypeAlias = tuple[int, Any]

#: So many items show which fields a source has.
HEAD_ITEMS = 1000

_LISTED_DEPTH, _MOST_LISTED = 3, 12


def take_head(items: Iterator[Item]) -> list[Item]:
    """Enough to show what the items are, and which fields they have."""
    head, size, is_known = [], 0, False
    for number, item in items:
        head.append((number, list(item) if isinstance(item, Iterator) else item))
        cells = item.values() if isinstance(item, Mapping) else [item]
        size += sum(len(cell) for cell in cells if isinstance(cell, str | list))
        is_known = is_known or not is_empty(head[-1][1])
        if is_known and (len(head) >= HEAD_ITEMS or size >= BATCH_CHARACTERS):
            break
    return head


def is_empty(item: Any) -> bool:
    return is_missing(item) or (hasattr(item, "__len__") and not len(item))


def plan_items(
    head: Sequence[Any], where: str, request: Request
) -> tuple[Layout, list[Any] | None]:
    """The layout and, for records, the key of each field."""
    if not head:
        raise EmptyError(f"there are no documents in {where}")
    if not isinstance(next(itertools.filterfalse(is_empty, head), None), Mapping):
        request.takes(f"{where}, whose documents have no columns", *TEXT_OPTIONS)
        return Layout(("text",)), None
    records = [item for item in head if isinstance(item, Mapping)]
    fullest = max(records, key=len)
    keys = list(fullest)
    known = {key_of(str(key)) for key in keys}
    others = {key_of(str(key)): key for record in records for key in record}
    keys += [key for folded, key in others.items() if folded not in known]
    keys += [
        name
        for name in dotted_names(request)
        if key_of(name) not in others
        and any(_field(record, name, NoField) is not NoField for record in records)
    ]
    request.takes(where, *TEXT_OPTIONS, *TABLE_OPTIONS)
    start = f"the start of {where}" if len(head) >= HEAD_ITEMS else where
    try:
        layout, positions = choose(Headings(keys, start), request, is_typed=True)
    except InputError as error:
        raise InputError(f"{error}{_nested_advice(records)}") from None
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
            yield (
                origin,
                number,
                [item[k] if k in item else _field(item, k, default) for k, default in fields],
            )
        else:
            raise InputTypeError(f"{origin} {number} is not a record like the first: {item!r:.80}")


def _field(record: Mapping[Any, Any], key: Any, default: Any) -> Any:
    """By its key, by one that differs as headings may, or by its dotted name."""
    if key in record:
        return record[key]
    name = str(key)
    outer, dot, inner = name.partition(".")
    if dot and isinstance(below := _field(record, outer, None), Mapping):
        return _field(below, inner, default)
    wanted = key_of(name)
    return next((value for other, value in record.items() if key_of(str(other)) == wanted), default)


def _nested_advice(records: Iterable[Mapping[Any, Any]]) -> str:
    """For the end of a message that lists the columns."""
    names = (name for record in records for name in _names(record, _LISTED_DEPTH) if "." in name)
    listed = list(dict.fromkeys(itertools.islice(names, 100 * _MOST_LISTED)))[:_MOST_LISTED]
    return f". Nested fields have dotted names, such as {str(listed)[1:-1]}" * bool(listed)


def _names(record: Mapping[Any, Any], depth: int) -> Iterator[str]:
    """Of the fields that hold text."""
    for key, value in record.items():
        if isinstance(value, str) and value:
            yield str(key)
        elif isinstance(value, Mapping) and depth > 1:
            yield from (f"{key}.{name}" for name in _names(value, depth - 1))
