"""From the rows of any table to a source."""

from collections.abc import Iterable
from typing import Any

from dask_apm.corpus_store.ingesting.documents import from_documents
from dask_apm.corpus_store.ingesting.entries import from_long
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.reading.columns import TEXT_OR_ID, key_of
from dask_apm.reading.request import METADATA_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import Layout, Source, Table, batches

_ANY_TABLE = ("id_column", "sheet", "column_names", *METADATA_OPTIONS)


def from_table(table: Table, name: str, reading: Request, stage: Stage) -> Source:
    return from_parts(([batch] for batch in batches(table)), table.layout, name, reading, stage)


def from_parts(
    parts: Iterable[Any], layout: Layout, name: str, reading: Request, stage: Stage
) -> Source:
    """Each part is a list of batches, or a task that gives one."""
    if layout.is_long:
        own = "word_column", "count_column"
        reading.takes("a long table of counts", *own, *_ANY_TABLE, refuse=["ids"])
        return from_long(parts, layout, name, reading, stage)
    if "text" in layout.fields:
        reading.takes("text", "text_column", *TEXT_OPTIONS, *_ANY_TABLE)
    else:
        reading.takes("a table with a column for each word", "rows", *_ANY_TABLE)
    is_guess = reading.text_column is None and key_of(",".join(layout.text_columns)) in TEXT_OR_ID
    return from_documents(parts, layout, name, reading, stage, may_be_ids=is_guess)
