"""A table of effects as text."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dask_apm.report.escapes import printable
from dask_apm.report.text import format_topic

_WIDTH = 100
_HEADINGS = ("term", "estimate", "std. error", "95% low", "95% high", "p-value")


def format_effects(table: pd.DataFrame, names: Sequence[str]) -> str:
    rows = [_cells(row) for row in table.itertuples()]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        numbers = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
        return "  ".join(["", cells[0].ljust(widths[0]), *numbers])

    blocks = {j: [format_topic(j, name), line(_HEADINGS)] for j, name in enumerate(names)}
    for topic, cells in zip(table.topic, rows, strict=True):
        blocks[topic].append(line(cells))
    heading = textwrap.fill(printable(_heading(table)), _WIDTH)
    return "\n\n".join([heading, *map("\n".join, blocks.values())])


def _heading(table: pd.DataFrame) -> str:
    facts, errors = table.attrs, "robust"
    if facts["cluster"] is not None:
        errors = f"clustered by {facts['cluster']} ({facts['n_clusters']:,} clusters)"
    where = "" if facts["where"] is None else f" where {facts['where']}"
    sentences = [
        f"Each topic's prevalence is regressed on {facts['formula']}, in {facts['n_documents']:,} "
        f"documents{where}. Estimates are in percentage points, and errors are {errors}.",
        *(f"The baseline of {name} is {first}." for name, first in facts["baselines"].items()),
        *(
            f"Groups are compared at the mean of {name}, {mean}, or on a spline by their mean gap."
            for name, mean in facts["centers"].items()
        ),
    ]
    if table.std_error.isna().any():
        unit = "cluster" if facts["cluster"] else "document"
        sentences.append(f"A term that rests on a single {unit} has no interval.")
    if re.search(r"\b(bs|cr|poly)\s*\(", facts["formula"]):
        sentences.append("A curve's terms say little one by one; --plot draws the curve.")
    return " ".join(sentences)


def _cells(row: Any) -> list[str]:
    # As many decimals as the error warrants, which for a slope may be many.
    error = 100 * row.std_error
    decimals = max(2, 1 - math.floor(math.log10(error))) if error > 0 else 2
    form = f".{decimals}f" if decimals < 8 else ".2e"
    values = row.estimate, row.std_error, row.low, row.high
    numbers = (format(100 * own, form).replace("nan", "-") for own in values)
    p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}".replace("nan", "-")
    return [printable(row.term), *numbers, p_value]
