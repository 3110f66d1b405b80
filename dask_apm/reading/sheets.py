"""The rows of data in a CSV file or a workbook's sheet whose header has been found.

People's tables hold more than data: a title, blank rows, a survey's further headings, and totals.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_apm.reading.bibliographies import Record
from dask_apm.reading.columns import Headings, key_of
from dask_apm.reading.header import GridRow, Header, filled, is_blank, pick
from dask_apm.reading.rows import Layout, Table, cell_text, counted_note
from dask_apm.reading.values import NUMBERS, parse

_SURVEY_FIELDS = ("startdate", "recordeddate", "responseid")
_TOTAL = re.compile(
    r"(?i)\s*((grand|sub|overall)[ -]?)?"
    r"(totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt(ergebnis|summe)?|итого|合计|合計)"
    r"( g[eé]n[eé]ral| geral)?\s*:?\s*"
)
_AMOUNT = re.compile(r"\D{0,4}[0-9][-0-9.,:e\s]*+\D{0,4}")  # with any unit


class Sheet(NamedTuple):
    header: Header
    records: Callable[[], Iterable[GridRow]]  # all of them, read anew at each call
    origin: str  # as in "a.csv, line"

    @property
    def layout(self) -> Layout:
        return self.header.chosen().layout

    @property
    def headings(self) -> Headings:
        return Headings([cell_text(cell) for cell in self.header.cells], self.origin)

    def table(self, notes: list[str]) -> Table:
        layout, positions = self.header.chosen()
        rows = ((self.origin, n, pick(cells, positions)) for n, cells in self.rows(notes))
        return Table(layout, rows)

    def fields(self, notes: list[str]) -> Iterator[Record]:
        """Each row of a bibliography. bibliometrix writes NA for a field that a record lacks."""
        names = enumerate(self.headings.names)
        tags = {at: name.upper() if len(name) == 2 else name for at, name in names if name}
        for number, cells in self.rows(notes):
            texts = ("" if text == "NA" else text for text in map(cell_text, pick(cells, tags)))
            yield self.origin, number, dict(zip(tags.values(), texts, strict=True))

    def rows(self, notes: list[str]) -> Iterator[GridRow]:
        """Those of data. What is passed over goes in `notes`."""
        layout, positions = self.header.chosen()
        texts = positions[: 1 if layout.is_long else len(layout.texts)]
        # Rows that are numbered 1, 2 and 3 add up by chance.
        numbering = {0, *(at for f, at in zip(layout.fields, positions, strict=True) if f == "id")}
        totals, rows = [], self._below_the_header(notes)
        following = next(rows, None)
        while row := following:
            (number, cells), following = row, next(rows, None)
            is_empty = bool(texts) and is_blank(pick(cells, texts))
            is_called_so = (is_empty or not following) and _is_called_total(cells)
            # Somebody may have written "Total", and it may be a word of a table of counts.
            needs_sum = not following and (is_empty != is_called_so or layout.is_wide)
            is_sum = needs_sum and _sums_up(row, self._below_the_header([]), numbering)
            if is_called_so and (is_empty or is_sum):
                totals.append(number)
                continue
            if is_sum or (is_empty and not following and _mentions_total(cells)):
                notes.append(
                    f"kept the last row as a document ({self.origin} {number}), though it seems to "
                    "hold the totals of the others; if so, delete it"
                )
            yield row
        if totals:
            first = f"{self.origin} {totals[0]}"
            notes.append(counted_note("skipped a row of totals", first, len(totals)))

    def _below_the_header(self, notes: list[str]) -> Iterator[GridRow]:
        header = self.header
        further = _survey_headings(header.cells, header.below)
        return _data_rows(
            self.records(), (header.number, header.cells), further, self.origin, notes
        )


def _survey_headings(header: Sequence[Any], below: Sequence[GridRow]) -> list[Sequence[Any]]:
    """Qualtrics follows its header with the questions and, in a CSV file, with import ids."""
    rows = [cells for _, cells in below[:2]]
    for n, cells in enumerate(rows):
        if all(str(cells[at]).lstrip().startswith('{"ImportId"') for at in filled(cells)):
            return rows[: n + 1]
    for heading, cell in zip(header, rows[0] if rows else (), strict=False):
        # Its legacy format heads its own fields V1, V2 and so on.
        key, label = key_of(str(heading)), key_of(str(cell))
        if label in _SURVEY_FIELDS and (key == label or re.fullmatch("v[0-9]+", key)):
            return rows[:1]
    return []


def _is_called_total(cells: Sequence[Any]) -> bool:
    """Whether it has that word and then only amounts."""
    label, *others = filled(cells) or [0]
    are_amounts = all(_AMOUNT.fullmatch(cell_text(cells[at])) for at in others)
    return bool(_TOTAL.fullmatch(str(cells[label]))) and are_amounts


def _mentions_total(cells: Sequence[Any]) -> bool:
    return any(_TOTAL.fullmatch(word) for cell in cells for word in cell_text(cell).split()[:4])


def _sums_up(last: GridRow, rows: Iterable[GridRow], ignored: Collection[int]) -> bool:
    """Whether half its numbers or more are sums of several rows, outside the `ignored` columns."""
    number, cells = last
    columns = [at for at in filled(cells) if at not in ignored and _value(cells[at])]
    totals, n_rows = np.zeros(len(columns)), 0
    for earlier, row in rows if columns else ():
        if earlier < number and any(values := [_value(cell) for cell in pick(row, columns)]):
            totals, n_rows = totals + values, n_rows + 1
    is_sum = np.isclose(totals, [_value(cells[at]) for at in columns], rtol=1e-9)
    return n_rows > 1 and bool(is_sum.mean() >= 0.5)


def _value(cell: Any) -> float:
    if cell in ("0", 0, "", None):  # as nearly all are in a table of counts
        return 0
    values = (parse(cell_text(cell), way) for way in NUMBERS)
    return next((value for value in values if value is not None), 0)


def _data_rows(
    records: Iterable[GridRow],
    header: GridRow,
    further: Sequence[Sequence[Any]],
    origin: str,
    notes: list[str],
) -> Iterator[GridRow]:
    """Those below the header and its `further` rows. What is passed over goes in `notes`."""
    start, headings = header
    is_narrow = len(filled(headings)) == 1
    skipped: dict[str, tuple[int, int]] = {}

    def skip(what: str, number: int, n_rows: int = 1) -> None:
        count, first = skipped.get(what, (0, number))
        skipped[what] = count + n_rows, first

    n_blank = first_blank = 0
    for number, cells in records:
        if is_blank(cells) and (cells != [""] or number < start or not is_narrow):
            n_blank, first_blank = n_blank + 1, first_blank if n_blank else number
            continue
        if number < start:
            skip("above the header", number)
        elif number > start:
            if n_blank:
                skip("with nothing in it", first_blank, n_blank)
            if cells == headings and not is_narrow:  # as where files are joined
                skip("that repeats the header", number)
            elif cells not in further:
                yield number, cells
        n_blank = 0
    for what, (count, first) in skipped.items():
        notes.append(counted_note(f"skipped a row {what}", f"{origin} {first}", count))
