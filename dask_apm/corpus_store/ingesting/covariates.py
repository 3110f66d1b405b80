"""A table of columns that comes beside the documents, as stm has its covariates beside the counts.

Its rows are matched with the documents by their ids where both have them, and else by their order.
"""

from typing import Any

import numpy as np
import pandas as pd

from dask_apm.corpus_store.ingesting.counting import SOURCE_ARRAY
from dask_apm.corpus_store.ingesting.kept_columns import by_heading, read_kept_cells, settle_columns
from dask_apm.corpus_store.ingesting.stage import Prepared
from dask_apm.corpus_store.metadata import is_derived
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.columns import ID_NAMES, ROW_NAMES, TEXT_OR_ID, key_of
from dask_apm.reading.covariates import Covariates
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batch, Layout, array_name, cell_text


def with_covariates(
    prepared: Prepared,
    table: Covariates,
    request: Request,
    notes: list[str],
    runner: Runner,
    are_files: bool,
) -> Prepared:
    """`are_files` says that each document is one, so that their order means nothing."""
    name, cells, labels = table.name, table.columns, dict(prepared.labels)
    texts = {heading: list(map(cell_text, column)) for heading, column in cells.items()}
    staged = _staged(prepared, runner)
    sources, ids = staged.get(SOURCE_ARRAY), labels.get("id", staged.get("id"))
    ids = sources if ids is not None and sources is not None else ids  # those of passages' texts
    if ids is None and (are_files or prepared.n_duplicates):
        which = "files" if are_files else "documents without their duplicates"
        raise InputError(f"the rows of {name} can be matched with {which} only if those have ids")
    key = None if ids is None or not table.numbers else _key(texts, ids, name, are_files=are_files)
    if key is not None:
        rows = pd.Index(texts[key]).get_indexer(ids)
    else:
        rows = _in_order(prepared, table, sources)
    if ids is None and sources is None and request.id_column is not False:
        named = (heading for heading in texts if key_of(heading) in ID_NAMES)
        if key := next((h for h in named if len({"", *texts[h]}) > rows.size), None):
            labels["id"] = np.array(texts[key], object)

    own_columns = [column for column in prepared.metadata if not is_derived(column)]
    headings = [heading for heading in cells if heading not in (key, *ROW_NAMES)]
    if twice := [column["heading"] for column in own_columns if column["heading"] in headings]:
        raise InputError(f"the column {twice[0]!r} is in {name} and in the source; rename one")
    if request.is_appending:
        stored = by_heading(request.earlier or {})
        if new := [heading for heading in headings if heading not in stored]:
            notes.append(f"left out the columns {new} of {name}, since an append cannot add any")
        headings = [heading for heading in headings if heading in stored]
    fields = tuple(array_name(len(own_columns) + n) for n in range(len(headings)))
    kept = Layout(fields, table.is_typed, kept=tuple(headings))
    chosen = {f: [cells[h][row] for row in rows] for f, h in zip(fields, headings, strict=True)}
    places = [table.origin] * rows.size, [table.numbers[row] for row in rows]
    values, profiles = read_kept_cells(Batch(*places, dict(chosen)), kept, request.date_format)
    columns = settle_columns(kept, profiles, request, notes)
    columns = [column | {"array": field} for column, field in zip(columns, fields, strict=True)]
    labels |= {field: np.array(column, object) for field, column in values.items()}
    derived = [column for column in prepared.metadata if is_derived(column)]
    return prepared._replace(labels=labels, metadata=[*own_columns, *columns, *derived])


def _in_order(prepared: Prepared, table: Covariates, sources: Array | None) -> Array:
    """The row of each document, where no ids tell it. `sources` are the texts of passages."""
    n_sources = prepared.facts.get("n_sources") or prepared.matrix.pieces[-1].rows.stop
    if prepared.n_duplicates:
        raise InputError(f"{table.name} needs the documents' ids, since duplicates were dropped")
    if n_sources != (n_rows := len(table.numbers)):
        raise InputError(
            f"{table.name} has {n_rows:,} rows for the {n_sources:,} documents of "
            f"{prepared.matrix.name}; it needs a row for each in their order, unless both have ids"
        )
    return np.arange(n_rows) if sources is None else pd.factorize(sources)[0]


def _staged(prepared: Prepared, runner: Runner) -> dict[str, Array]:
    """Any ids and sources that the first pass has left in scratch files."""
    labels = (piece.labels for piece in prepared.matrix.pieces if piece.labels is not None)
    parts = runner.compute(tasks_over(identifying_labels, labels))
    first = parts[0] if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) for name in first}


def identifying_labels(labels: dict[str, Array]) -> dict[str, Array]:
    return {name: labels[name] for name in ("id", SOURCE_ARRAY) if name in labels}


def _key(texts: dict[str, list[str]], ids: Any, name: str, *, are_files: bool) -> str | None:
    """The heading of the column that has the documents' ids, if one does or should."""
    wanted = set(ids)
    named = [heading for heading in texts if key_of(heading) in ID_NAMES]
    # Any column of small numbers may happen to hold 1, 2, 3.
    are_numbers = all(id_.isdecimal() and int(id_) <= len(wanted) for id_ in wanted)
    others = [h for h in texts if not are_numbers or h in ROW_NAMES or key_of(h) in TEXT_OR_ID]
    n_found = {heading: len(wanted.intersection(texts[heading])) for heading in [*named, *others]}
    key = max(n_found, key=n_found.__getitem__, default=None)
    is_meant = key in named or (not are_numbers and 2 * n_found.get(key or "", 0) > len(wanted))
    if key is None or not (is_meant or are_files or n_found[key] == len(wanted)):
        return None
    if n_found[key] < len(wanted):
        absent = pd.Index(ids).difference(texts[key], sort=False)[0]
        raise InputError(
            f"{name} has no row for the document {absent!r:.80}; it needs a column with the "
            f"documents' ids, and the likeliest, {key!r}, has such as {texts[key][0]!r:.80}"
        )
    if (twice := pd.Index(texts[key])).has_duplicates:
        raise InputError(f"{name} has two rows for {twice[twice.duplicated()][0]!r:.80}; keep one")
    return key
