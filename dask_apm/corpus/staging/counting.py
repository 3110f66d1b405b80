"""The tasks that count a batch of documents into scratch files, and that read them back."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus.cleaning.tally import Tally
from dask_apm.corpus.staging.advice import Clues, clues_in, copy_hashes
from dask_apm.corpus.staging.gathered import Gathered, HeldBatch, Recipe, gather
from dask_apm.corpus.staging.rows import Batch
from dask_apm.corpus.staging.stage import get_table, put_table, read_numbers
from dask_apm.corpus.staging.threads import THREAD_ARRAY, Threads, threads_in
from dask_apm.corpus.store.metadata import Evidence
from dask_apm.corpus.text.fingerprints import fingerprints
from dask_apm.corpus.text.passages import passages
from dask_apm.corpus.text.tokenizer import Counted, arrow_texts
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location

PREVIEW_CHARACTERS = 200
#: The array of the column that says which row of the source a passage is from.
SOURCE_ARRAY = "source"


class Staged(NamedTuple):
    counts: Location  # by the batch's own numbers for its words
    words: Location
    #: With each document's `origin` and `number`, its `row` in the batch and its `passage` of it.
    labels: Location
    n_documents: int
    n_rows: int  # of the source, which may have been split or dropped
    kinds: dict[str, str]
    lacking: list[str]
    evidence: list[Evidence]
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
