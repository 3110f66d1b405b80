"""A batch whose cells have been read as documents, and holding it until the rules are learnt.

Holding every batch in a scratch file lets a sample span even a source that can be read only once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus.rules import TextRules, token_texts
from dask_apm.corpus.staging.ids import OTHER_IDS
from dask_apm.corpus.staging.rows import Batch, Layout, cell_text, is_missing, is_plain, place_of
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
    drops_duplicates: bool
    warns_of_boilerplate: bool
    warns_of_duplicates: bool


class Gathered(NamedTuple):
    documents: list[Any] | Counted  # strings or lists of them, with "" for a missing one
    labels: dict[str, Any]  # Arrow arrays and the like, with each row's origin and number
    evidence: list[Evidence]
    #: "text", "tokens" or "saved" (for lists that were text), and the first place that has it.
    kinds: dict[str, str]

    def place(self, row: int) -> str:
        return place_of(self.labels["origin"][row].as_py(), int(self.labels["number"][row]))


class HeldBatch(NamedTuple):
    documents: Location
    labels: Location
    evidence: list[Evidence]
    kinds: dict[str, str]

    def read(self) -> Gathered:
        labels = get_table(self.labels)
        labels["number"] = np.asarray(labels["number"])
        return Gathered(documents_in(get_table(self.documents)), labels, self.evidence, self.kinds)


def hold_batches(batches: Sequence[Batch], folder: Location, recipe: Recipe) -> list[HeldBatch]:
    held = []
    for batch in batches:
        documents, labels, evidence, kinds = gather(batch, recipe)
        assert isinstance(documents, list)
        files = put_table(folder, table_of(documents)), put_table(folder, labels)
        held.append(HeldBatch(*files, evidence, kinds))
    return held


def gather(batch: Batch, recipe: Recipe) -> Gathered:
    texts, evidence = batch.metadata(recipe.layout, recipe.date_format)
    if recipe.has_ids:
        texts["id"] = batch.names("id", f"give it one, {OTHER_IDS}")
    labels = {name: arrow_texts(own) for name, own in {**texts, "origin": batch.origins}.items()}
    labels["number"] = np.array(batch.numbers)
    if batch.counted is not None:
        return Gathered(batch.counted, labels, evidence, {})
    documents, kinds = _documents(batch, recipe.rules.reads_saved_lists)
    return Gathered(documents, labels, evidence, kinds)


def _documents(batch: Batch, reads_saved_lists: bool) -> tuple[list[Any], dict[str, str]]:
    documents: list[Any] = []
    firsts: dict[str, int] = {}
    for row, cell in enumerate(batch.cells["text"]):
        kind = "text"
        if isinstance(cell, str):
            document: Any = cell.strip()
            if reads_saved_lists and (tokens := saved_list(document)) is not None:
                document, kind = tokens, "saved"
        elif is_missing(cell) or is_plain(cell):
            document = cell_text(cell)
        elif isinstance(cell, Iterable) and not isinstance(cell, Mapping | bytes):
            document, kind = token_texts(cell, batch.place(row)), "tokens"
        else:
            raise InputTypeError(
                f"{batch.place(row)} is neither a string nor a list of tokens: {cell!r:.80}"
            )
        if document:
            firsts.setdefault(kind, row)
        documents.append(document or "")
    return documents, one_kind({kind: batch.place(row) for kind, row in firsts.items()})


def one_kind(kinds: dict[str, str]) -> dict[str, str]:
    if "text" in kinds and "tokens" in kinds:
        raise InputTypeError(
            f"{kinds['text']} is text and {kinds['tokens']} is a list of tokens; give all "
            "documents in one way"
        )
    return kinds
