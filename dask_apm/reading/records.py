"""Documents that come one by one: texts, lists of tokens, or records with named fields."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from dask_apm.errors import EmptyError, InputError, InputTypeError
from dask_apm.reading.columns import Headings, choose, key_of
from dask_apm.reading.nested import dotted_names, field_of, nested_advice
from dask_apm.reading.request import TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import BATCH_CHARACTERS, Layout, NoField, Row, is_missing

#: Its number, and itself.
Item: TypeAlias = tuple[int, Any]

_HEAD_ITEMS = 1000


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
    head: Sequence[Any], where: str, reading: Request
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
    keys += [
        name
        for name in dotted_names(reading)
        if key_of(name) not in others
        and any(field_of(record, name, NoField) is not NoField for record in records)
    ]
    reading.takes(where, *TEXT_OPTIONS, *TABLE_OPTIONS)
    start = f"the start of {where}" if len(head) >= _HEAD_ITEMS else where
    try:
        layout, positions = choose(Headings(keys, start), reading, is_typed=True)
    except InputError as error:
        raise InputError(f"{error}{nested_advice(records)}") from None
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
                [item[k] if k in item else field_of(item, k, own) for k, own in fields],
            )
        else:
            raise InputTypeError(f"{origin} {number} is not a record like the first: {item!r:.80}")
