"""The columns that an ingest keeps beside the documents, and the one that holds their clusters."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dask_apm.corpus_store.column_types import (
    CameAs,
    ColumnProfile,
    profile_column,
    settle,
    settle_again,
)
from dask_apm.corpus_store.metadata import (
    SOURCE,
    THREAD,
    Column,
    find_grouping,
    is_derived,
    thread_name,
    without_period,
)
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batch, Layout, array_name, cell_text


def with_cluster_column_kept(request: Request) -> Request:
    """A new corpus keeps that column whether or not `metadata_columns` names it."""
    if not isinstance(name := request.cluster_column, str):
        return request
    known = [*request.metadata, *request.path_columns, *[SOURCE] * bool(request.split)]
    if name in known or without_period(name) in known:
        return request
    return replace(
        request,
        metadata_columns=[*request.metadata, without_period(name)],
        inherited=request.inherited + ("metadata_columns",) * (request.metadata_columns is None),
        asked_threads=name if name.rstrip("_") == THREAD else None,
    )


def read_kept_cells(
    batch: Batch, layout: Layout, date_format: str | None
) -> tuple[dict[str, list[str]], list[ColumnProfile]]:
    """The kept columns as the texts that are stored, and what each shows of its type."""
    texts, profiles = {}, []
    for field in layout.metadata:
        cells = batch.cells[field]
        texts[field] = [unicodedata.normalize("NFC", cell_text(cell)) for cell in cells]
        came_as: CameAs = "cells"
        if layout.is_typed and field not in layout.from_path:
            came_as = "strings" if any(isinstance(c, str) and c for c in cells) else "values"
        profiles.append(profile_column(texts[field], batch.place, date_format, came_as))
    return texts, profiles


def settle_columns(
    layout: Layout, profiles: Sequence[ColumnProfile], request: Request, notes: list[str]
) -> list[Column]:
    """Their names and types for the manifest, from the profiles of all their values."""
    found = dict(zip(layout.kept, profiles, strict=True))
    if not found:
        return []
    if request.earlier is None or not request.is_appending:
        is_split = bool(request.split)
        return settle(found, request.date_format, layout.unasked, notes, is_split=is_split)
    stored = by_heading(request.earlier)
    return [
        settle_again(stored[heading], profile, notes) | {"array": array_name(position)}
        for position, (heading, profile) in enumerate(found.items())
    ]


def by_heading(manifest: Mapping[str, Any]) -> dict[str, Column]:
    """The kept columns that came from the source."""
    return {column["heading"]: column for column in manifest["metadata"] if not is_derived(column)}


def cluster_name(columns: Sequence[Column], request: Request) -> str | None:
    """What to store as the clusters of documents that keep these columns.

    By default it is that of the earlier corpus, or else a mail's thread or a passage's text.
    """
    if (given := request.cluster_column) is False:
        return None
    if given is not None:
        names = {column["heading"]: column["name"] for column in reversed(columns)}
        stem = given if given in names else without_period(given)
        name = names.get(stem, stem) + given.removeprefix(stem)
        return find_grouping("cluster_column", name, columns).name
    earlier = (request.earlier or {}).get("cluster_column")
    kept = {column["name"] for column in columns}
    # Both are None for a new corpus. For a later one, the threads may have another name.
    if earlier == request.earlier_threads and (threads := thread_name(columns)):
        return threads
    if request.is_appending or (earlier and {earlier, without_period(earlier)} & kept):
        return earlier
    return SOURCE if request.split and SOURCE in kept else None
