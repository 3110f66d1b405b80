"""A batch whose cells have been read as documents, and holding it until the rules are learnt.

Holding every batch in a scratch file lets a sample span even a source that can be read only once.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus.rules import TextRules, token_texts
from dask_apm.corpus.staging.rows import (
    Batch,
    Layout,
    NoField,
    cell_text,
    is_missing,
    is_plain,
    place_of,
)
from dask_apm.corpus.staging.sample import documents_in, table_of
from dask_apm.corpus.staging.stage import get_table, put_table
from dask_apm.corpus.store.metadata import Evidence
from dask_apm.corpus.text.saved_lists import saved_list
from dask_apm.corpus.text.tokenizer import Counted, arrow_texts
from dask_apm.errors import InputTypeError
from dask_apm.storage.location import Location


class Recipe(NamedTuple):
    layout: Layout
    rules: TextRules
    has_ids: bool
    date_format: str | None
    preview: bool | str
    split: str | int | None
    finds_threads: bool
    drops_duplicates: bool
    warns_of_boilerplate: bool
    warns_of_duplicates: bool


class Gathered(NamedTuple):
    documents: list[Any] | Counted  # strings or lists of them, with "" for a missing one
    labels: dict[str, Any]  # Arrow arrays and the like, with each row's origin and number
    evidence: list[Evidence]
    #: "text", "tokens" or "saved" (for lists that were text), and the first place that has it.
    kinds: dict[str, str]
    lacking: list[str]  # the places of records with no key for the text

    def place(self, row: int) -> str:
        return place_of(self.labels["origin"][row].as_py(), int(self.labels["number"][row]))


class HeldBatch(NamedTuple):
    documents: Location
    labels: Location
    evidence: list[Evidence]
    kinds: dict[str, str]
    lacking: list[str]

    def read(self) -> Gathered:
        labels = get_table(self.labels)
        labels["number"] = np.asarray(labels["number"])
        documents = documents_in(get_table(self.documents))
        return Gathered(documents, labels, self.evidence, self.kinds, self.lacking)


def hold_batches(batches: Sequence[Batch], folder: Location, recipe: Recipe) -> list[HeldBatch]:
    held = []
    for batch in batches:
        documents, labels, evidence, kinds, lacking = gather(batch, recipe)
        assert isinstance(documents, list)
        files = put_table(folder, table_of(documents)), put_table(folder, labels)
        held.append(HeldBatch(*files, evidence, kinds, lacking))
    return held


def gather(batch: Batch, recipe: Recipe) -> Gathered:
    texts, evidence = batch.metadata(recipe.layout, recipe.date_format)
    if recipe.has_ids:
        texts["id"] = [cell_text(cell) for cell in batch.cells["id"]]
    labels = {name: arrow_texts(own) for name, own in {**texts, "origin": batch.origins}.items()}
    labels["number"] = np.array(batch.numbers)
    if batch.counted is not None:
        return Gathered(batch.counted, labels, evidence, {}, [])
    rows = list(zip(*(batch.cells[field] for field in recipe.layout.texts), strict=True))
    lacking = [
        batch.place(row)
        for row, cells in enumerate(rows)
        if cells[0] is NoField and all(cell is NoField for cell in cells)
    ]
    documents: list[Any] = []
    firsts: dict[str, int] = {}
    read = partial(_document, batch, recipe.rules.reads_saved_lists)
    for row, cells in enumerate(rows):
        document, kind = read(row, cells[0]) if len(cells) == 1 else _joined(read, row, cells)
        if document:
            firsts.setdefault(kind, row)
        documents.append(document or "")
    kinds = one_kind({kind: batch.place(row) for kind, row in firsts.items()})
    return Gathered(documents, labels, evidence, kinds, lacking)


def _document(batch: Batch, reads_saved_lists: bool, row: int, cell: Any) -> tuple[Any, str]:
    """What a cell holds, and its kind."""
    if isinstance(cell, str):
        text = cell.strip()
        tokens = saved_list(text) if reads_saved_lists else None
        return (text, "text") if tokens is None else (tokens, "saved")
    if cell is NoField:
        return "", "text"
    if is_missing(cell) or is_plain(cell):
        return cell_text(cell), "text"
    if isinstance(cell, Iterable) and not isinstance(cell, Mapping | bytes):
        return token_texts(cell, batch.place(row)), "tokens"
    raise InputTypeError(
        f"{batch.place(row)} is neither a string nor a list of tokens: {cell!r:.80}"
    )


def _joined(
    read: Callable[[int, Any], tuple[Any, str]], row: int, cells: Sequence[Any]
) -> tuple[Any, str]:
    """Each cell is a paragraph. A list beside a text, as of keywords, becomes text too."""
    parts = [(part, kind) for cell in cells for part, kind in [read(row, cell)] if part]
    if parts and all(isinstance(part, list) for part, _ in parts):
        return [token for part, _ in parts for token in part], parts[0][1]
    return "\n\n".join(own if isinstance(own, str) else "; ".join(own) for own, _ in parts), "text"


def one_kind(kinds: dict[str, str]) -> dict[str, str]:
    if "text" in kinds and "tokens" in kinds:
        raise InputTypeError(
            f"{kinds['text']} is text and {kinds['tokens']} is a list of tokens; give all "
            "documents in one way"
        )
    return kinds
