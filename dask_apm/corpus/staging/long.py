"""Long tables, whose rows each give a document, a word and a count."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dask_apm.corpus.counts import MAX_DOCUMENTS
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.source import Source
from dask_apm.corpus.staging.entries import Entries, from_runs, sort_entries
from dask_apm.corpus.staging.rows import Batch, Layout, read_counts
from dask_apm.corpus.staging.stage import Numbering, Stage, get_table, put_table, read_numbers
from dask_apm.corpus.store.metadata import Evidence
from dask_apm.errors import EmptyError, InputError
from dask_apm.storage.location import Location


class _StagedRows(NamedTuple):
    file: Location
    n_rows: int
    evidence: list[Evidence]


def from_long(
    parts: Iterable[Any], layout: Layout, name: str, reading: Reading, stage: Stage
) -> Source:
    """Each part is a list of batches, or a task that gives one."""
    documents, words = Numbering(stage.folder, "documents", MAX_DOCUMENTS), Numbering(stage.folder)
    evidence = [Evidence()] * len(layout.metadata)
    kept: dict[str, dict[str, str]] = {field: {} for field in layout.metadata}
    done: list[Location] = []

    def consume(results: list[_StagedRows]) -> int:
        for staged in results:
            done.append(staged.file)
            table = get_table(staged.file)
            documents.add(table["id"].dictionary)
            words.add(table["word"].dictionary)
            evidence[:] = [a + b for a, b in zip(evidence, staged.evidence, strict=True)]
            for column, (field, values) in zip(reading.metadata, kept.items(), strict=False):
                _keep(values, table["id"], table[field], f"{name}: the column {column!r}")
        return sum(staged.n_rows for staged in results)

    stage.run(check_batches, parts, layout, reading.date_format, consume=consume, unit="rows")
    if not done:
        raise EmptyError(f"there are no documents in {name}")
    ids, names = documents.finish(), words.finish()
    runs = sort_entries(
        numbered_entries, zip(done, documents.files, words.files, strict=True), stage
    )
    labels = {field: np.array(list(values.values()), object) for field, values in kept.items()}
    return from_runs(runs, (ids.size, names.size), name)._replace(
        words=names, labels={"id": ids, **labels}, metadata=reading.settle(evidence)
    )


def check_batches(
    batches: Sequence[Batch], folder: Location, layout: Layout, date_format: str | None
) -> list[_StagedRows]:
    results = []
    for batch in batches:
        advice = "pandas reads 'null' and 'NA' as missing unless keep_default_na=False"
        advice = advice if layout.is_typed else "every row needs a document, a word and a count"
        texts, evidence = batch.metadata(layout, date_format)
        words = [unicodedata.normalize("NFC", word) for word in batch.names("word", advice)]
        names = {"id": batch.names("id", advice), "word": words}
        coded = {field: pa.array(own).dictionary_encode() for field, own in names.items()}
        counts = read_counts(batch.cells["count"], batch.place)
        file = put_table(folder, {**texts, **coded, "count": counts})
        results.append(_StagedRows(file, len(words), evidence))
    return results


def numbered_entries(files: tuple[Location, Location, Location]) -> Entries:
    table = get_table(files[0], "id", "word", "count")
    rows = read_numbers(files[1], table["id"].indices)
    columns = read_numbers(files[2], table["word"].indices)
    return Entries(rows, columns, np.asarray(table["count"]), rows.size)


def _keep(values: dict[str, str], ids: pa.Array, texts: pa.Array, column: str) -> None:
    """A document's value may stand on all its rows, or on some."""
    for name, text in dict.fromkeys(zip(ids.to_pylist(), texts.to_pylist(), strict=True)):
        values[name] = values.get(name) or text
        if text and text != values[name]:
            raise InputError(f"{column} has {values[name]!r} and {text!r} for document {name!r}")
