"""Dotted names, such as data.selftext, for the fields of nested records."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dask_apm.reading.columns import key_of, possible_names
from dask_apm.reading.request import Request

_LISTED_DEPTH, _MOST_LISTED = 3, 12


def dotted_names(reading: Request) -> list[str]:
    """Those that the options give. A nested field is never taken unasked."""
    given = reading.text_column, reading.id_column, reading.word_column, reading.count_column
    names = [name for own in given if own for name in possible_names(own)]
    names += [*reading.metadata, *reading.wanted, *reading.earlier_texts]
    return [name for name in dict.fromkeys(names) if "." in name]


def field_of(record: Mapping[Any, Any], key: Any, default: Any) -> Any:
    """By its key, by one that differs as headings may, or by its dotted name."""
    if key in record:
        return record[key]
    name = str(key)
    outer, dot, inner = name.partition(".")
    if dot and isinstance(below := field_of(record, outer, None), Mapping):
        return field_of(below, inner, default)
    wanted = key_of(name)
    return next((value for own, value in record.items() if key_of(str(own)) == wanted), default)


def nested_advice(records: Iterable[Mapping[Any, Any]]) -> str:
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
