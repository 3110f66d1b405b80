"""What the page shows of the kept columns: groups, and prevalence over time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dask_apm.corpus_store.clusters import Clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import (
    FEW_VALUES,
    Column,
    holds_years,
    is_derived,
    read_values,
)
from dask_apm.engine import Runner
from dask_apm.errors import InputError
from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.evidence.contrast.tables import run_contrast
from dask_apm.evidence.effects.estimates import prevalence_by_group
from dask_apm.kernels.records import Array
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import rounded
from dask_apm.report.pictures import short_label
from dask_apm.report.results import contrast_warnings
from dask_apm.topics.store import StoredModel

_MOST_COLUMNS = 8
_MOST_COMPARED = 24  # groups, of all columns; each may cost a pass over the corpus
_LISTED = 10
_LONGEST_GROUP = 60

_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_MOST_PERIODS = 80
_LEAST_DOCUMENTS = 10  # in a period, on average


def page_groups(
    model: StoredModel,
    dated: Column | None,
    clustering: Clustering | None,
    asked: object,
    corpus: StoredCorpus | None,
    runner: Runner,
) -> Iterator[dict[str, Any]]:
    """The columns of the timeline and the clusters are left out. `asked` is the cluster option."""
    kept, n_shown, n_compared = model.manifest["metadata"], 0, 0
    cluster = clustering and clustering.name
    for column in kept:
        is_cluster = column["name"] == cluster or is_derived(column)
        if column is dated or is_cluster or n_shown == _MOST_COLUMNS:
            continue
        found = prevalence_by_group(model, column["name"], clustering, FEW_VALUES, runner)
        if not found:
            continue
        n_shown, contrast = n_shown + 1, None
        if corpus and n_compared + len(found.labels) > _MOST_COMPARED:
            contrast = _untested("only the first columns are compared here; use dask-apm contrast")
        elif corpus:
            n_compared += len(found.labels)
            contrast = _contrast(model, corpus, column["name"], asked, runner)
        margins = map(rounded, found.margin.T)
        yield {
            "column": printable(column["name"]),
            "cluster": cluster and printable(cluster),
            "is_by_text": bool(clustering and clustering.grouping.column.get("is_source")),
            "names": [_name(label) for label in found.labels],
            "n_documents": found.n_documents.tolist(),
            "prevalence": [rounded(estimates) for estimates in found.estimate.T],
            # JSON has no NaN.
            "margin": [[None if np.isnan(half) else half for half in row] for row in margins],
            "contrast": contrast,
        }


def _name(group: object) -> str:
    is_whole = isinstance(group, float) and group.is_integer()
    return short_label(f"{group:.0f}" if is_whole else group, _LONGEST_GROUP)


def _contrast(
    model: StoredModel, corpus: StoredCorpus, by: str, cluster: object, runner: Runner
) -> dict[str, Any]:
    """For each group, the clearest of the edges and words that it has more than the rest."""
    try:
        edges, words, facts = run_contrast(model, corpus, by, None, cluster, runner, None)
    except InputError as error:  # The corpus need not be the fitted one.
        return _untested(f"the groups cannot be compared here: {error}")
    edges, words = (table[table.q_value < MAX_Q] for table in (edges, words))
    groups = []
    for group in facts["groups"]:
        links, used = (table[table.group == group["group"]] for table in (edges, words))
        sides = {"more": links.z_score > 0, "less": links.z_score < 0}
        if len(facts["groups"]) == 2:  # What one links less, the other links more.
            del sides["less"]
        groups.append(
            {
                "name": _name(group["group"]),
                "links": {side: _pairs(links[rows]) for side, rows in sides.items()},
                "words": list(map(printable, used.word[used.z_score > 0][:_LISTED])),
            }
        )
    notes = contrast_warnings(facts)
    return {"groups": groups, "notes": list(map(printable, notes))}


def _untested(reason: str) -> dict[str, Any]:
    return {"groups": [], "notes": [printable(reason)]}


def _pairs(edges: pd.DataFrame) -> dict[str, Any]:
    first = edges[:_LISTED]
    factors = rounded(np.exp(first.inside - first.outside).to_numpy())
    pairs = zip(map(printable, first.word), map(printable, first.neighbor), factors, strict=True)
    return {"n": len(edges), "pairs": list(pairs)}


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


def page_timeline(model: StoredModel, column: Column) -> dict[str, Any] | None:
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
        "column": column["name"],
        "unit": unit,
        "n_undated": n_filled - n_dated,
        "time": starts.astype("M8[ms]").astype(int).tolist(),
        "period": [name.replace("T", " ") for name in names.tolist()],
        "n_documents": sums.n.astype(int).tolist(),
        "prevalence": [rounded(sums[topic] / sums.n) for topic in model.topics],
    }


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
