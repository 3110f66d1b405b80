"""A CSV file or a workbook's sheet whose header has been found."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dask_apm.reading.bibliographies import Record
from dask_apm.reading.columns import Headings
from dask_apm.reading.grid import GridRow, data_rows, is_blank, pick
from dask_apm.reading.header import Header
from dask_apm.reading.margins import is_called_total, mentions_total, sums_up, survey_headings
from dask_apm.reading.request import counted_note
from dask_apm.reading.rows import Layout, Table, cell_text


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
            texts = ("" if own == "NA" else own for own in map(cell_text, pick(cells, tags)))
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
            is_called_so = (is_empty or not following) and is_called_total(cells)
            # Somebody may have written "Total", and it may be a word of a table of counts.
            needs_sum = not following and (is_empty != is_called_so or layout.is_wide)
            is_sum = needs_sum and sums_up(row, self._below_the_header([]), numbering)
            if is_called_so and (is_empty or is_sum):
                totals.append(number)
                continue
            if is_sum or (is_empty and not following and mentions_total(cells)):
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
        further = survey_headings(header.cells, header.below)
        return data_rows(self.records(), (header.number, header.cells), further, self.origin, notes)
