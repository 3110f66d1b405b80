"""Python iterables and Dask bags: of texts, lists of tokens, records, or gensim's pairs."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.engine import Runner, task
from dask_apm.errors import InputError, InputTypeError
from dask_apm.reading.bags import from_gensim
from dask_apm.reading.columns import as_rows, from_table
from dask_apm.reading.counts import Matrix
from dask_apm.reading.records import Item, is_empty, item_rows, plan_items, take_head
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batch, Batches, Layout, Table, batches
from dask_apm.reading.values import saved_list

_NAME, _ORIGIN = "the source", "document"

#: A quarter of a tile, which one thread would work through alone in any case.
SMALL_DOCUMENTS = 1024
_MOST_PEEKED = 1 << 20  # characters or tokens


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
        is_paths = bool(source) and isinstance(source[0], os.PathLike)
        return source, len(source) <= SMALL_DOCUMENTS and not is_paths
    is_held = sp.issparse(source) or isinstance(source, np.ndarray | pd.DataFrame | pd.Series)
    return source, is_held and bool(source.shape) and source.shape[0] <= SMALL_DOCUMENTS
