"""The tasks that count a batch of documents into scratch files, and that read them back.

Holding every batch in a scratch file lets a sample span even a source that can be read only once.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus_store.ingesting.advice import Clues, clues_in, copy_hashes
from dask_apm.corpus_store.ingesting.sample import documents_in, table_of
from dask_apm.corpus_store.ingesting.stage import get_table, put_table, read_numbers
from dask_apm.corpus_store.metadata import ColumnProfile
from dask_apm.errors import InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.rows import Batch, Layout, NoField, cell_text, is_missing, is_plain, place_of
from dask_apm.reading.values import saved_list
from dask_apm.storage.location import Location
from dask_apm.text.cleaning.mail import THREAD_ARRAY, Threads, threads_in
from dask_apm.text.cleaning.settings import Tally
from dask_apm.text.hashes import fingerprints
from dask_apm.text.passages import passages
from dask_apm.text.rules import TextRules, token_texts
from dask_apm.text.tokenizer import Counted, arrow_texts

PREVIEW_CHARACTERS = 200
#: The array of the column that says which row of the source a passage is from.
SOURCE_ARRAY = "source"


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
    evidence: list[ColumnProfile]
    #: "text", "tokens" or "saved" (for lists that were text), and the first place that has it.
    kinds: dict[str, str]
    lacking: list[str]  # the places of records with no key for the text

    def place(self, row: int) -> str:
        return place_of(self.labels["origin"][row].as_py(), int(self.labels["number"][row]))


class HeldBatch(NamedTuple):
    documents: Location
    labels: Location
    evidence: list[ColumnProfile]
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


class Staged(NamedTuple):
    counts: Location  # by the batch's own numbers for its words
    words: Location
    #: With each document's `origin` and `number`, its `row` in the batch and its `passage` of it.
    labels: Location
    n_documents: int
    n_rows: int  # of the source, which may have been split or dropped
    kinds: dict[str, str]
    lacking: list[str]
    evidence: list[ColumnProfile]
    has_phrases: bool
    tally: Tally
    fingerprints: Array | None
    copy_hashes: Array | None
    clues: Clues | None
    threads: Threads | None


def count_batches(
    batches: Sequence[Batch | HeldBatch], folder: Location, recipe: Recipe
) -> list[Staged]:
    each = (own.read() if isinstance(own, HeldBatch) else gather(own, recipe) for own in batches)
    return [_count_batch(gathered, folder, recipe) for gathered in each]


def _count_batch(gathered: Gathered, folder: Location, recipe: Recipe) -> Staged:
    documents, labels, evidence, kinds, lacking = gathered
    n_rows, tally = len(labels["number"]), recipe.rules.new_tally()
    rows, numbers = np.arange(n_rows), np.ones(n_rows, np.int64)
    has_phrases, prints, copies, clues, threads = False, None, None, None, None
    if isinstance(documents, list):
        has_phrases = bool(kinds.keys() - {"text"}) or any(" " in own for own in documents)
        if recipe.finds_threads and (threads := threads_in(documents)):
            labels = labels | {THREAD_ARRAY: arrow_texts(threads.texts)}
        if recipe.split:
            documents, rows, numbers = _split(gathered, recipe, tally)
            labels = {name: own.take(rows) for name, own in labels.items()}
        rules = recipe.rules.after_splitting if recipe.split else recipe.rules
        counted = rules.count(documents, lambda at: gathered.place(rows[at]), tally)
        copies = copy_hashes(counted) if recipe.warns_of_duplicates else None
        clues = clues_in(documents, folder) if recipe.warns_of_boilerplate else None
        prints = fingerprints(documents) if recipe.drops_duplicates else None
        if recipe.preview:
            shown = _whole if recipe.preview == "all" else _preview
            labels = labels | {"preview": arrow_texts(list(map(shown, documents)))}
    else:
        counted = documents
    files = _put(folder, counted, labels | {"row": rows, "passage": numbers})
    return Staged(
        *files,
        rows.size,
        n_rows,
        kinds,
        lacking,
        evidence,
        has_phrases,
        tally,
        prints,
        copies,
        clues,
        threads,
    )


def _split(gathered: Gathered, recipe: Recipe, tally: Tally) -> tuple[list[Any], Array, Array]:
    """The passages, the row of each, and its number in that row, from 1."""
    assert isinstance(gathered.documents, list)
    assert recipe.split
    documents = recipe.rules.before_splitting(gathered.documents, tally)
    each = [passages(own, recipe.split, gathered.place(row)) for row, own in enumerate(documents)]
    sizes = np.array([len(own) for own in each])
    rows = np.repeat(np.arange(sizes.size), sizes)
    numbers = np.arange(rows.size) - (np.cumsum(sizes) - sizes)[rows] + 1
    return [passage for own in each for passage in own], rows, numbers


def _put(
    folder: Location, counted: Counted, labels: dict[str, Any]
) -> tuple[Location, Location, Location]:
    counts = counted.counts
    by_document = {
        "words": pa.LargeListArray.from_arrays(counts.indptr, counts.indices.astype(np.uint32)),
        "counts": pa.LargeListArray.from_arrays(counts.indptr, counts.data.astype(np.uint32)),
    }
    words = {"word": counted.words}
    return put_table(folder, by_document), put_table(folder, words), put_table(folder, labels)


def only(staged: Staged, is_kept: Array, folder: Location) -> Staged:
    """Without the other documents, and without the words that only they have."""
    if is_kept.all():
        return staged
    kept, words = np.flatnonzero(is_kept), get_table(staged.words)["word"]
    columns, values = (own.take(kept) for own in get_table(staged.counts).values())
    used, columns = np.unique(columns.flatten(), return_inverse=True)
    layout = np.asarray(values.flatten()), columns, np.asarray(values.offsets)
    counted = Counted(sp.csr_array(layout, (kept.size, used.size)), words.take(used))
    labels = {name: own.take(kept) for name, own in get_table(staged.labels).items()}
    counts, words, texts = _put(folder, counted, labels)
    return staged._replace(counts=counts, words=words, labels=texts, n_documents=kept.size)


def _whole(document: str | list[str]) -> str:
    return unicodedata.normalize(
        "NFC", document if isinstance(document, str) else " ".join(document)
    )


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


def labels_of(
    file: Location, has_ids: bool, has_threads: bool, ids: Array | None, first_source: int | None
) -> dict[str, Array]:
    """`has_ids` says whether the batch's own are used. `ids` are any that the user listed for it.

    For passages, `first_source` is the number of its first row. A row with no id is known by that.
    """
    labels = {name: own.to_numpy(zero_copy_only=False) for name, own in get_table(file).items()}
    _, _, rows, numbers = (labels.pop(name) for name in ("origin", "number", "row", "passage"))
    if not has_ids:
        labels.pop("id", None)
    threads = labels.pop(THREAD_ARRAY, None)
    if has_threads:
        labels[THREAD_ARRAY] = np.full(rows.size, "", object) if threads is None else threads
    if ids is not None:
        labels["id"] = ids[rows]
    if first_source is not None:
        sources = labels.get("id", first_source + rows)
        labels[SOURCE_ARRAY] = np.array(list(map(str, sources)), object)
        if "id" in labels:
            labels["id"] = np.array(list(map("{}#{}".format, sources, numbers)), object)
    return labels


def without_duplicates(batches: Sequence[Staged], folder: Location) -> Iterator[Staged]:
    """Empty documents all stay."""
    prints = np.concatenate([staged.fingerprints for staged in batches])
    is_kept = prints == 0
    is_kept[np.unique(prints, return_index=True)[1]] = True
    start = 0
    for staged in batches:
        own = slice(start, start := start + staged.n_documents)
        yield only(staged, is_kept[own], folder)._replace(fingerprints=prints[own][is_kept[own]])
