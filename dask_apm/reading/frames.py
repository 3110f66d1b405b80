"""pandas and Dask DataFrames: of text, long, or with a column for each word."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.engine import row_ranges, task
from dask_apm.errors import InputError
from dask_apm.reading.arrays import dense_step
from dask_apm.reading.columns import (
    ID_NAMES,
    TEXT_NAMES,
    TEXT_OR_ID,
    WIDEST_LONG,
    Headings,
    as_rows,
    choose,
    is_long,
    with_kept,
)
from dask_apm.reading.counts import check_counts
from dask_apm.reading.labels import read_labels
from dask_apm.reading.request import TABLE_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import BATCH_DOCUMENTS, Batch, Batches, Layout, Row, Table, batches
from dask_apm.text.tokenizer import Counted, arrow_texts

_NAME = "the DataFrame"
_ROWS_AT_ONCE = 256


class _Fields(NamedTuple):
    layout: Layout
    positions: list[int]  # Of each field, among the columns and then the levels of the index.
    words: list[int]  # the columns of counts


def from_frame(frame: Any, request: Request) -> Batches:
    request.takes("a DataFrame", *TEXT_OPTIONS, *TABLE_OPTIONS)
    if frame.ndim == 1:  # groupby(["document", "word"]).size() gives counts.
        is_count = frame.dtype.kind in "iuf" and getattr(frame.index, "nlevels", 1) > 1
        frame = frame.to_frame("count" if is_count else "text")
    if isinstance(frame, pd.DataFrame):
        plan = _plan(frame, request)
        parts: Any = ([batch] for batch in _batches(frame, f"{_NAME}'s row", plan))
    else:
        from dask.dataframe.dispatch import make_meta

        plan = _plan(make_meta(frame), request)
        partitions = frame.to_delayed()
        parts = [
            task(partition_batches, partition, number, plan)
            for number, partition in enumerate(partitions)
        ]
    return as_rows(_NAME, plan.layout, parts, request)


def partition_batches(frame: pd.DataFrame, number: int, plan: _Fields) -> list[Batch]:
    return list(_batches(frame, f"{_NAME}'s partition {number}, row", plan))


def _plan(frame: pd.DataFrame, request: Request) -> _Fields:
    n_columns, index = frame.shape[1], frame.index
    levels = ["" if name is None or name in frame.columns else name for name in index.names]
    columns = Headings([*frame.columns, *levels], _NAME)
    if (plan := _wide_plan(frame, columns, request)) is None:
        plan = _Fields(*choose(columns, request, is_typed=True), [])
    # An index of numbers with no name only counts the rows, and one of dates or groups may repeat.
    kinds = "OU" if index.name is None else "OUiu"
    names_rows = (
        index.nlevels == 1
        and index.dtype.kind in kinds
        and index.is_unique
        and n_columns not in plan.positions
    )
    if names_rows and "id" not in plan.layout.fields and request.id_column is None:
        guess = "index" if index.name is None else str(index.name)
        layout = plan.layout._replace(fields=(*plan.layout.fields, "id"), guessed_ids=guess)
        return _Fields(layout, [*plan.positions, n_columns], plan.words)
    return plan


def _wide_plan(frame: pd.DataFrame, columns: Headings, request: Request) -> _Fields | None:
    """Where all is numbers, "text", "word" and "id" are words like any other."""
    options = request.text_column, request.word_column, request.count_column
    if any(option is not None for option in options):
        return None
    kept, n_columns = columns.kept(request), frame.shape[1]
    is_number = [dtype.kind in "biuf" for dtype in frame.dtypes]
    labels = [
        name if n >= n_columns or not is_number[n] else "" for n, name in enumerate(columns.names)
    ]
    among = Headings(labels, _NAME) if request.id_column is None else columns
    id_ = among.find(request.id_column, ID_NAMES, "id_column")
    words = sorted(set(range(n_columns)) - {id_, *kept.values()})
    if not words or not all(is_number[position] for position in words):
        return None
    is_text = [key in TEXT_NAMES and key not in TEXT_OR_ID for key in columns.keys]
    if (len(words) == 1 and is_text[words[0]]) or "text" in columns.keys[n_columns:]:
        return None
    if len(words) <= WIDEST_LONG and is_long(columns, request):
        return None
    for position in words if request.id_column is None and id_ is None else ():
        if _may_be_ids(frame, columns, position):
            raise InputError(
                f"{_NAME}'s column {columns.names[position]!r} may hold ids or the counts of a "
                "word; name it as the id_column, or give id_column=False"
            )
    read_labels(frame.columns[words], f"{_NAME}'s columns")
    guess = columns.names[id_] if id_ is not None and request.id_column is None else None
    return _Fields(*with_kept({} if id_ is None else {"id": id_}, kept, guessed_ids=guess), words)


def _may_be_ids(frame: pd.DataFrame, columns: Headings, position: int) -> bool:
    """Of a Dask DataFrame only the columns are known, so there the first is the one suspect."""
    is_named_so = columns.keys[position] in (*ID_NAMES, *TEXT_OR_ID, "unnamed:0")
    return is_named_so and (len(frame) > 1 or not position) and frame.iloc[:, position].is_unique


def _batches(frame: pd.DataFrame, origin: str, plan: _Fields) -> Iterator[Batch]:
    if not plan.words:
        yield from batches(Table(plan.layout, _rows(frame, origin, plan)))
        return
    table, n_words = frame.iloc[:, plan.words], len(plan.words)
    words = arrow_texts([str(name) for name in table.columns])
    # Sparse columns are slow to slice, and what they hold is small.
    whole = _sparse_matrix(table)
    step = dense_step(n_words) if whole is None else BATCH_DOCUMENTS
    for rows in row_ranges(len(frame), step):
        cut = slice(rows.start, rows.stop)
        block = (
            table.iloc[cut].to_numpy(np.float64, na_value=np.nan) if whole is None else whole[cut]
        )
        entries = sp.coo_array(block)
        check_counts(entries.data, functools.partial(_place, entries, words, origin, rows))
        counted = Counted(entries.tocsr().astype(np.int64), words)
        cells = {
            f: _column(frame, at)[cut].tolist()
            for f, at in zip(plan.layout.fields, plan.positions, strict=True)
        }
        yield Batch([origin] * len(rows), rows, cells, counted)


def _place(entries: sp.coo_array, words: Any, origin: str, rows: range, entry: int) -> str:
    word = words[int(entries.col[entry])].as_py()
    return f"the count of {word!r} in {origin} {rows[entries.row[entry]]}"


def _sparse_matrix(table: pd.DataFrame) -> sp.csr_array | None:
    dtypes = set(table.dtypes)
    if len(dtypes) > 1 or getattr(dtypes.pop(), "fill_value", None) != 0:
        return None
    return sp.csr_array(table.sparse.to_coo())


def _rows(frame: pd.DataFrame, origin: str, plan: _Fields) -> Iterator[Row]:
    step = _ROWS_AT_ONCE * (64 if plan.layout.is_long else 1)
    columns = [_column(frame, position) for position in plan.positions]
    for start in range(0, len(frame), step):
        cells = zip(*(column[start : start + step].tolist() for column in columns), strict=True)
        yield from zip(itertools.repeat(origin), itertools.count(start), cells)


def _column(frame: pd.DataFrame, position: int) -> Any:
    level = position - frame.shape[1]
    return (frame.iloc[:, position] if level < 0 else frame.index.get_level_values(level)).array
