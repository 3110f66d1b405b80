"""Rows that stand below a header and are no data: a survey's further headings, and totals."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from dask_apm.reading.columns import key_of
from dask_apm.reading.grid import GridRow, filled, pick
from dask_apm.reading.rows import cell_text
from dask_apm.reading.values import NUMBERS, parse

_SURVEY_FIELDS = ("startdate", "recordeddate", "responseid")
_TOTAL = re.compile(
    r"(?i)\s*((grand|sub|overall)[ -]?)?"
    r"(totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt(ergebnis|summe)?|итого|合计|合計)"
    r"( g[eé]n[eé]ral| geral)?\s*:?\s*"
)
_AMOUNT = re.compile(r"\D{0,4}[0-9][-0-9.,:e\s]*+\D{0,4}")  # with any unit


def survey_headings(header: Sequence[Any], below: Sequence[GridRow]) -> list[Sequence[Any]]:
    """Qualtrics follows its header with the questions and, in a CSV file, with import ids."""
    rows = [cells for _, cells in below[:2]]
    for n, cells in enumerate(rows):
        if all(str(cells[at]).lstrip().startswith('{"ImportId"') for at in filled(cells)):
            return rows[: n + 1]
    for heading, cell in zip(header, rows[0] if rows else (), strict=False):
        # Its legacy format heads its own fields V1, V2 and so on.
        own, label = key_of(str(heading)), key_of(str(cell))
        if label in _SURVEY_FIELDS and (own == label or re.fullmatch("v[0-9]+", own)):
            return rows[:1]
    return []


def is_called_total(cells: Sequence[Any]) -> bool:
    """Whether it has that word and then only amounts."""
    label, *others = filled(cells) or [0]
    are_amounts = all(_AMOUNT.fullmatch(cell_text(cells[at])) for at in others)
    return bool(_TOTAL.fullmatch(str(cells[label]))) and are_amounts


def mentions_total(cells: Sequence[Any]) -> bool:
    return any(_TOTAL.fullmatch(word) for cell in cells for word in cell_text(cell).split()[:4])


def sums_up(last: GridRow, rows: Iterable[GridRow], ignored: Collection[int]) -> bool:
    """Whether half its numbers or more are sums of several rows, outside the `ignored` columns."""
    number, cells = last
    columns = [at for at in filled(cells) if at not in ignored and _value(cells[at])]
    totals, n_rows = np.zeros(len(columns)), 0
    for own, row in rows if columns else ():
        if own < number and any(values := [_value(cell) for cell in pick(row, columns)]):
            totals, n_rows = totals + values, n_rows + 1
    is_sum = np.isclose(totals, [_value(cells[at]) for at in columns], rtol=1e-9)
    return n_rows > 1 and bool(is_sum.mean() >= 0.5)


def _value(cell: Any) -> float:
    if cell in ("0", 0, "", None):  # as nearly all are in a table of counts
        return 0
    values = (parse(cell_text(cell), way) for way in NUMBERS)
    return next((value for value in values if value is not None), 0)
