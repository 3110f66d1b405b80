"""Documents that come one by one, as from an iterable or a Dask bag: texts, tokens or records.

The fields of nested records have dotted names, such as data.selftext.
"""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.engine import Runner, task
from dask_apm.errors import EmptyError, InputError, InputTypeError
from dask_apm.reading.columns import Headings, as_rows, choose, dotted_names, from_table, key_of
from dask_apm.reading.count_files import from_gensim
from dask_apm.reading.counts import Matrix
from dask_apm.reading.finding import paths_in
from dask_apm.reading.request import TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import (
    BATCH_CHARACTERS,
    Batch,
    Batches,
    Layout,
    NoField,
    Row,
    Table,
    batches,
    is_missing,
)
from dask_apm.reading.values import saved_list

_NAME, _ORIGIN = "the source", "document"

#: A quarter of a tile, which one thread would work through alone in any case.
SMALL_DOCUMENTS = 1024
_MOST_PEEKED = 1 << 20  # characters or tokens

#: Its number, and itself.
Item: TypeAlias = tuple[int, Any]

#: So many items show which fields a source has.
HEAD_ITEMS = 1000

_LISTED_DEPTH, _MOST_LISTED = 3, 12


def from_iterable(source: Iterable[Any], request: Request) -> Batches | Matrix:
    items: Iterator[Item] = enumerate(source)
    head = take_head(items)
    sample, items = [item for _, item in head], itertools.chain(head, items)
    if _holds_pairs(sample):
        return from_gensim(items, _NAME, request)
    layout, keys = plan_items(sample, _NAME, request)
    return from_table(Table(layout, item_rows(items, layout, keys, _ORIGIN)), _NAME, request)


def plain_documents(source: Any) -> list[Any] | None:
    """Those of a short list of texts or of lists of tokens, if they need no more reading."""
    if not isinstance(source, list | tuple) or not 0 < len(source) <= SMALL_DOCUMENTS:
        return None
    if all(type(item) is str for item in source):
        texts = [item.strip() for item in source]
        is_plain = not any(saved_list(text) is not None or _names_a_file(text) for text in texts)
        return texts if is_plain else None
    are_lists = all(type(item) is list for item in source)
    return list(source) if are_lists and set(map(type, itertools.chain(*source))) == {str} else None


def from_bag(bag: Any, request: Request, runner: Runner) -> Batches | Matrix:
    partitions, sample = bag.to_delayed(), []
    for partition in partitions:
        sample += runner.compute([task(first_items, partition)])[0]
        if not all(map(is_empty, sample)):
            break
    if _holds_pairs(sample):  # Their rows can be numbered only one partition after another.
        lists = (runner.compute([task(list, partition)])[0] for partition in partitions)
        return from_gensim(enumerate(itertools.chain.from_iterable(lists)), _NAME, request)
    layout, keys = plan_items(sample, "the bag", request)
    parts = [
        task(bag_batches, part, number, layout, keys) for number, part in enumerate(partitions)
    ]
    return as_rows("the bag", layout, parts, request)


def first_items(partition: Iterable[Any]) -> list[Any]:
    return [item for _, item in take_head(enumerate(partition))]


def bag_batches(
    partition: Iterable[Any], number: int, layout: Layout, keys: list[Any] | None
) -> list[Batch]:
    rows = item_rows(enumerate(partition), layout, keys, f"the bag's partition {number}, item")
    return list(batches(Table(layout, rows)))


def _holds_pairs(sample: Sequence[Any]) -> bool:
    """Whether these are gensim's documents. Refuses what would be misread as text."""
    filled = list(itertools.filterfalse(is_empty, sample))
    if filled and all(isinstance(item, str) and _names_a_file(item) for item in filled):
        raise InputError(
            f"the strings, such as {filled[0]!r}, are names of files and would be taken for the "
            "text itself; give them as pathlib.Path objects, or give their folder or a pattern"
        )
    if not filled or not isinstance(filled[0], list | tuple | np.ndarray):
        return False
    if isinstance(filled[0][0], Number):
        raise InputTypeError(
            "the documents are lists of numbers; give a matrix of counts as a numpy array, or "
            "give the tokens as strings"
        )
    return isinstance(filled[0][0], list | tuple | np.ndarray)


def _names_a_file(text: str) -> bool:
    return len(text) < 1000 and any(mark in text for mark in "./\\") and os.path.isfile(text)


def small_or_not(source: Any) -> tuple[Any, bool]:
    """The same documents, and whether they are few and in memory already."""
    if isinstance(source, Iterator):
        head, size = [], 0
        for item in source:
            head.append(item)
            size += len(item) if isinstance(item, Sized) else 0
            if len(head) > SMALL_DOCUMENTS or size > _MOST_PEEKED:
                return itertools.chain(head, source), False
        source = head
    if isinstance(source, list | tuple):
        return source, len(source) <= SMALL_DOCUMENTS and not paths_in(source)
    is_held = sp.issparse(source) or isinstance(source, np.ndarray | pd.DataFrame | pd.Series)
    return source, is_held and bool(source.shape) and source.shape[0] <= SMALL_DOCUMENTS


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
    head: Sequence[Any], where: str, request: Request, *, is_json: bool = False
) -> tuple[Layout, list[Any] | None]:
    """The layout and, for records, the key of each field.

    In a file that `is_json`, a dotted name may also lead into a list of records.
    """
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
        and any(field_of(record, name, NoField) is not NoField for record in records)
    ]
    request.takes(where, *TEXT_OPTIONS, *TABLE_OPTIONS)
    start = f"the start of {where}" if len(head) >= HEAD_ITEMS else where
    try:
        layout, positions = choose(Headings(keys, start), request, is_typed=True)
    except InputError as error:
        raise InputError(f"{error}{_nested_advice(records, is_json)}") from None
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
                [item[k] if k in item else field_of(item, k, default) for k, default in fields],
            )
        else:
            raise InputTypeError(f"{origin} {number} is not a record like the first: {item!r:.80}")


def field_of(record: Mapping[Any, Any], key: Any, default: Any) -> Any:
    """By its key, by one that differs as headings may, or by its dotted name."""
    if key in record:
        return record[key]
    name = str(key)
    outer, dot, inner = name.partition(".")
    if dot and isinstance(below := field_of(record, outer, None), Mapping):
        return field_of(below, inner, default)
    wanted = key_of(name)
    return next((value for other, value in record.items() if key_of(str(other)) == wanted), default)


def _nested_advice(records: Sequence[Mapping[Any, Any]], in_lists: bool) -> str:
    """For the end of a message that lists the columns. Those with the most words come first."""
    sizes = Counter[str]()
    for record in records[:_MOST_LISTED]:
        for name, text in _texts_in(record, _LISTED_DEPTH, in_lists):
            sizes[name] += text.count(" ") if "." in name else -1
    listed = [name for name, n_spaces in sizes.most_common(_MOST_LISTED) if n_spaces >= 0]
    return f". Nested fields have dotted names, such as {str(listed)[1:-1]}" * bool(listed)


def _texts_in(record: Mapping[Any, Any], depth: int, in_lists: bool) -> Iterator[tuple[str, str]]:
    """Each with its dotted name."""
    for key, value in record.items():
        if in_lists and isinstance(value, list) and value and isinstance(value[0], Mapping):
            value = value[0]
        if isinstance(value, str) and value:
            yield str(key), value
        elif isinstance(value, Mapping) and depth > 1:
            yield from ((f"{key}.{n}", text) for n, text in _texts_in(value, depth - 1, in_lists))
