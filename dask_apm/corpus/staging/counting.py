"""The tasks that count a batch of documents into scratch files, and that read them back."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus.staging.ids import OTHER_IDS
from dask_apm.corpus.staging.rows import Batch, Layout, cell_text, is_missing, is_plain
from dask_apm.corpus.staging.stage import get_table, put_table, read_numbers
from dask_apm.corpus.store.metadata import Evidence
from dask_apm.corpus.text.rules import TextRules, token_texts
from dask_apm.corpus.text.tokenizer import Counted, arrow_texts
from dask_apm.errors import InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location

PREVIEW_CHARACTERS = 200


class Recipe(NamedTuple):
    layout: Layout
    rules: TextRules
    has_ids: bool
    preview: bool
    date_format: str | None


class Staged(NamedTuple):
    counts: Location  # by the batch's own numbers for its words
    words: Location
    labels: Location
    n_documents: int
    kinds: dict[str, str]  # "text" or "tokens", and the first place that has it
    evidence: list[Evidence]
    has_phrases: bool


def count_batches(batches: Sequence[Batch], folder: Location, recipe: Recipe) -> list[Staged]:
    return [_count_batch(batch, folder, recipe) for batch in batches]


def _count_batch(batch: Batch, folder: Location, recipe: Recipe) -> Staged:
    labels, evidence = batch.metadata(recipe.layout, recipe.date_format)
    if recipe.has_ids:
        labels["id"] = batch.names("id", f"give it one, {OTHER_IDS}")
    counted, kinds, has_phrases = batch.counted, dict[str, str](), False
    if counted is None:
        documents, kinds = _documents(batch)
        has_phrases = "tokens" in kinds or any(" " in document for document in documents)
        counted = _count(documents, "tokens" in kinds, recipe.rules, batch)
        if recipe.preview:
            labels["preview"] = list(map(_preview, documents))
    counts = counted.counts
    texts = {name: arrow_texts(own) for name, own in {**labels, "origin": batch.origins}.items()}
    by_document = {
        "words": pa.LargeListArray.from_arrays(counts.indptr, counts.indices.astype(np.uint32)),
        "counts": pa.LargeListArray.from_arrays(counts.indptr, counts.data.astype(np.uint32)),
    }
    return Staged(
        put_table(folder, by_document),
        put_table(folder, {"word": counted.words}),
        put_table(folder, {**texts, "number": np.array(batch.numbers)}),
        len(batch.numbers),
        kinds,
        evidence,
        has_phrases,
    )


def _documents(batch: Batch) -> tuple[list[Any], dict[str, str]]:
    """Strings or lists of them, with "" for a missing one."""
    documents: list[Any] = []
    firsts: dict[str, int] = {}
    for row, cell in enumerate(batch.cells["text"]):
        if isinstance(cell, str):
            document: Any = cell.strip()
        elif is_missing(cell) or is_plain(cell):
            document = cell_text(cell)
        elif isinstance(cell, Iterable) and not isinstance(cell, Mapping | bytes):
            document = token_texts(cell, batch.place(row))
        else:
            raise InputTypeError(
                f"{batch.place(row)} is neither a string nor a list of tokens: {cell!r:.80}"
            )
        if document:
            firsts.setdefault("text" if isinstance(document, str) else "tokens", row)
        documents.append(document or "")
    return documents, one_kind({kind: batch.place(row) for kind, row in firsts.items()})


def _count(documents: list[Any], as_tokens: bool, rules: TextRules, batch: Batch) -> Counted:
    if as_tokens:
        return rules.count_tokens(documents)
    return rules.count_texts(documents, batch.place)


def one_kind(kinds: dict[str, str]) -> dict[str, str]:
    if len(kinds) > 1:
        raise InputTypeError(
            f"{kinds['text']} is text and {kinds['tokens']} is a list of tokens; give all "
            "documents in one way"
        )
    return kinds


def _preview(document: str | list[str]) -> str:
    if not isinstance(document, str):
        document = " ".join(document[:PREVIEW_CHARACTERS])
    start = document[: PREVIEW_CHARACTERS + 1]
    if start.isascii() or unicodedata.is_normalized("NFC", start):
        return start[:PREVIEW_CHARACTERS]
    # Enough, even if every accent stands apart from its letter.
    return unicodedata.normalize("NFC", document[: 4 * PREVIEW_CHARACTERS])[:PREVIEW_CHARACTERS]


def renumber(file: Location, numbers: Location, n_words: int) -> sp.csr_array:
    words, counts = get_table(file).values()
    columns = read_numbers(numbers, words.flatten())
    parts = np.array(counts.flatten(), np.int64), columns, np.array(words.offsets)
    return sp.csr_array(parts, (len(words), n_words)).sorted_indices()


def labels_of(staged: Staged) -> dict[str, Array]:
    table = get_table(staged.labels)
    del table["origin"], table["number"]
    return {name: texts.to_numpy(zero_copy_only=False) for name, texts in table.items()}
