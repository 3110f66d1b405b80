"""What the page shows of the topics' prevalence over time."""

import itertools
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dask_apm.corpus_store.clusters import Clustering
from dask_apm.corpus_store.metadata import Column, Grouping, holds_years, read_values
from dask_apm.engine import Runner
from dask_apm.errors import InputError
from dask_apm.evidence.effects.estimates import prevalence_by_group
from dask_apm.kernels.records import Array
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import rounded
from dask_apm.topics.store import StoredModel

_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_MOST_PERIODS = 80
_LEAST_DOCUMENTS = 10  # in a period, on average
# A period of a few clusters, such as a year with one speech, shares an interval with its neighbors.
_LEAST_CLUSTERS = 5


def choose_column(model: StoredModel, name: str | None) -> Column | None:
    """By default the first with dates, or else one of years."""
    kept = model.manifest["metadata"]
    dates = [column for column in kept if column["type"] == "date"]
    numbers = [column for column in kept if column["type"] in ("integer", "real")]
    if name is None:
        # A bibliography's own dates say when a record was entered or exported. It has years too.
        asked = [column for column in dates if not column.get("is_unasked")]
        named_first = sorted(numbers, key=lambda column: column["name"].lower() != "year")
        years = (column for column in named_first if _holds_years(model, column))
        of_mail = [column for column in dates if column["name"] == "date"]
        return next(itertools.chain(asked, years, of_mail), None)
    for column in dates + numbers:
        if column["name"] == name:
            return column
    usable = ", ".join(repr(column["name"]) for column in dates + numbers) or "none"
    raise InputError(
        f"date_column is {name!r:.80}, and the model keeps no such column of dates or years; it "
        f"has {usable}. Columns are kept by the metadata_columns option of ingest"
    )


def _holds_years(model: StoredModel, column: Column) -> bool:
    values = read_values(model.by_document(column["array"], 0), column)
    return holds_years(column["name"], pd.Series(values))


def page_timeline(
    model: StoredModel, column: Column, clustering: Clustering | None, runner: Runner
) -> dict[str, Any] | None:
    """The mean weights by the shortest period that gives a readable line."""
    by_hour, n_filled = pd.DataFrame(), 0
    for tile in range(len(model.manifest["tile_sizes"])):
        hours = _hours(read_values(model.by_document(column["array"], tile), column))
        is_filled = model.by_document("length", tile) > 0  # The others' weights say nothing.
        dated, n_filled = is_filled & ~np.isnat(hours), n_filled + int(is_filled.sum())
        table = pd.DataFrame(model.by_document("weights", tile)[dated], hours[dated].astype(int))
        by_hour = pd.concat([by_hour, table.assign(n=1)]).groupby(level=0).sum()
    n_dated, hours = int(by_hour.n.sum()), by_hour.index.to_numpy(int).astype("M8[h]")
    choices = []
    for unit, code in _UNITS.items():
        sums = by_hour.groupby(_starts(hours, code).astype(int)).sum()
        if len(sums) > 1:
            choices.append((unit, sums))
        if len(sums) <= min(_MOST_PERIODS, n_dated / _LEAST_DOCUMENTS):
            break
    if not choices:
        return None
    # Of the units that give the same periods, the longest names them best.
    unit, sums = choices[-1]
    for longer, code in _UNITS.items():
        if (_starts(hours, code).astype(int) == _starts(hours, _UNITS[unit]).astype(int)).all():
            unit = longer
    starts = sums.index.to_numpy(int).astype("M8[h]")
    names = np.datetime_as_string(starts, {"h": "m", "W": "D"}.get(_UNITS[unit], _UNITS[unit]))  # type: ignore[call-overload]
    return {
        "column": printable(column["name"]),
        "unit": unit,
        "n_undated": n_filled - n_dated,
        "time": starts.astype("M8[ms]").astype(int).tolist(),
        "period": [name.replace("T", " ") for name in names.tolist()],
        "n_documents": sums.n.astype(int).tolist(),
        "prevalence": [rounded(sums[topic] / sums.n) for topic in model.topics],
        **_intervals(model, column, clustering, starts, runner),
    }


def _intervals(
    model: StoredModel, column: Column, clustering: Clustering | None, starts: Array, runner: Runner
) -> dict[str, Any]:
    """They are of spans of the periods with these `starts`, and each span is named by its first."""
    regroup = partial(_spans, starts)
    found = prevalence_by_group(model, Grouping(column), clustering, _MOST_PERIODS, runner, regroup)
    if not found:
        return {"spans": None}
    ends = {"low": list(map(rounded, found.low.T)), "high": list(map(rounded, found.high.T))}
    return {"spans": list(map(int, found.labels)), **ends}


def _spans(starts: Array, values: pd.Series, clusters: Array) -> pd.Series:
    hours = _hours(values.to_numpy())
    periods = pd.Series(np.searchsorted(starts, hours, "right") - 1).where(~np.isnat(hours))
    usual = pd.Series(clusters).groupby(periods).nunique().median()
    width = np.ceil(max(_LEAST_CLUSTERS / usual, starts.size / _MOST_PERIODS))
    width = min(width, starts.size // 2)
    return (
        np.minimum(periods // width, starts.size // width - 1) * width
    )  # The last takes the rest.


def _hours(values: Array) -> Array:
    """Numbers are years, and those that cannot be count as missing."""
    if values.dtype.kind == "M":
        return values.astype("M8[h]")
    is_year = (values >= 1) & (values < 10_000)
    years = (np.where(is_year, values, 0).astype(int) - 1970).astype("M8[Y]")
    return np.where(is_year, years, np.datetime64("NaT", "Y")).astype("M8[h]")


def _starts(hours: Array, code: str) -> Array:
    shift = np.timedelta64(3 * (code == "W"), "D")  # numpy's weeks begin on Thursdays.
    return ((hours + shift).astype(f"M8[{code}]") - shift).astype("M8[h]")
