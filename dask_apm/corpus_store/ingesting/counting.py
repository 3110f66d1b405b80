"""The tasks of the first pass for texts: each parses a batch and counts it into scratch files.

Where cleaning has something to learn, parsed batches are first held in scratch files. So a sample
can span even a source that can be read only once.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_apm.corpus_store.column_types import ColumnProfile
from dask_apm.corpus_store.ingesting.advice import CHECKED_CHARACTERS, copy_hashes
from dask_apm.corpus_store.ingesting.kept_columns import read_kept_cells
from dask_apm.corpus_store.ingesting.sample import candidates, documents_in, table_of
from dask_apm.corpus_store.ingesting.stage import get_table, put_table, read_numbers
from dask_apm.errors import InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.mailboxes import without_header
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batch, Layout, NoField, cell_text, is_missing, is_plain, place_of
from dask_apm.reading.values import assembled_text, saved_list
from dask_apm.storage.location import Location
from dask_apm.text.cleaning.mail import THREAD_ARRAY, Threads, threads_in
from dask_apm.text.cleaning.settings import Tally
from dask_apm.text.hashes import fingerprints
from dask_apm.text.passages import Readable, passages
from dask_apm.text.rules import TextRules
from dask_apm.text.tokenizer import Counted, arrow_texts, only_texts
from dask_apm.text.user_tokenizers import token_texts

PREVIEW_CHARACTERS = 200
#: The array of the column that says which row of the source a passage is from.
SOURCE_ARRAY = "source"


class CountingPlan(NamedTuple):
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

    @classmethod
    def of(cls, layout: Layout, request: Request, notes: list[str]) -> "CountingPlan":
        has_text = not layout.is_wide
        is_first_text = has_text and request.earlier is None
        is_unclean = request.boilerplate is None and not request.clean
        return cls(
            layout,
            request.text_rules(notes),
            "id" in layout.fields and request.takes_source_ids,
            request.date_format,
            has_text and request.preview,
            request.split or None,
            finds_threads=is_first_text or (has_text and request.earlier_threads is not None),
            drops_duplicates=has_text and request.duplicates == "drop",
            warns_of_boilerplate=is_first_text and is_unclean,
            warns_of_duplicates=is_first_text and request.duplicates == "keep",
        )


class Findings(NamedTuple):
    """What parsing has shown of some consecutive rows."""

    profiles: list[ColumnProfile]  # of the kept columns
    #: "text", "tokens" or "saved" (for lists that were text), and the first place that has it.
    kinds: Mapping[str, str] = {}
    n_textless: int = 0  # records with no key for the text
    first_textless: str = ""

    def then(self, later: "Findings") -> "Findings":
        return Findings(
            [a + b for a, b in zip(self.profiles, later.profiles, strict=True)],
            _one_kind({**later.kinds, **self.kinds}),
            self.n_textless + later.n_textless,
            self.first_textless or later.first_textless,
        )


class ParsedBatch(NamedTuple):
    documents: list[Any] | Counted  # strings or lists of them, with "" for a missing one
    labels: dict[str, Any]  # Arrow arrays and the like, with each row's origin and number
    findings: Findings

    def place(self, row: int) -> str:
        return place_of(self.labels["origin"][row].as_py(), int(self.labels["number"][row]))


class HeldBatch(NamedTuple):
    documents: Location
    labels: Location
    findings: Findings

    def read(self) -> ParsedBatch:
        labels = get_table(self.labels)
        labels["number"] = np.asarray(labels["number"])
        return ParsedBatch(documents_in(get_table(self.documents)), labels, self.findings)


class CountedBatch(NamedTuple):
    counts: Location  # by the batch's own numbers for its words
    words: Location
    #: With each document's `origin` and `number`, its `row` in the batch and its `passage` of it.
    labels: Location
    n_documents: int
    n_rows: int  # of the source, which may have been split or dropped
    findings: Findings
    tally: Tally
    has_phrases: bool = False  # A column of single words may hold ids.
    fingerprints: Array | None = None
    threads: Threads | None = None
    # The rest is for warnings.
    copy_hashes: Array | None = None
    sample: Location | None = None
    n_characters: int = 0


def hold_batches(batches: Sequence[Batch], folder: Location, plan: CountingPlan) -> list[HeldBatch]:
    held = []
    for batch in batches:
        documents, labels, findings = parse_batch(batch, plan)
        assert isinstance(documents, list)
        files = put_table(folder, table_of(documents)), put_table(folder, labels)
        held.append(HeldBatch(*files, findings))
    return held


def count_batches(
    batches: Sequence[Batch | HeldBatch], folder: Location, plan: CountingPlan
) -> list[CountedBatch]:
    parsed = (b.read() if isinstance(b, HeldBatch) else parse_batch(b, plan) for b in batches)
    return [_count_batch(batch, folder, plan) for batch in parsed]


def parse_batch(batch: Batch, plan: CountingPlan) -> ParsedBatch:
    texts, profiles = read_kept_cells(batch, plan.layout, plan.date_format)
    if plan.has_ids:
        texts["id"] = [cell_text(cell) for cell in batch.cells["id"]]
    if plan.layout.is_mailbox:
        texts[THREAD_ARRAY] = list(batch.cells[THREAD_ARRAY])
    labels = {
        name: arrow_texts(values) for name, values in {**texts, "origin": batch.origins}.items()
    }
    labels["number"] = np.array(batch.numbers)
    if batch.counted is not None:
        return ParsedBatch(batch.counted, labels, Findings(profiles))
    rows = list(zip(*(batch.cells[field] for field in plan.layout.texts), strict=True))
    textless = [
        row
        for row, cells in enumerate(rows)
        if cells[0] is NoField and all(cell is NoField for cell in cells)
    ]
    documents: list[Any] = []
    firsts: dict[str, int] = {}
    read = partial(_document, batch, plan.rules.reads_saved_lists)
    for row, cells in enumerate(rows):
        document, kind = read(row, cells[0]) if len(cells) == 1 else _joined(read, row, cells)
        if document:
            firsts.setdefault(kind, row)
        documents.append(document or "")
    kinds = _one_kind({kind: batch.place(row) for kind, row in firsts.items()})
    first_textless = batch.place(textless[0]) if textless else ""
    return ParsedBatch(documents, labels, Findings(profiles, kinds, len(textless), first_textless))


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
    if (whole := assembled_text(cell)) is not None:
        return whole.strip(), "text"
    if isinstance(cell, Iterable) and not isinstance(cell, Mapping | bytes):
        return token_texts(cell, batch.place(row)), "tokens"
    advice = "; name a field inside it as the text_column, with a dot"
    advice = f"{advice}, after pandas.json_normalize for a DataFrame" * isinstance(cell, Mapping)
    raise InputTypeError(
        f"{batch.place(row)} is neither a string nor a list of tokens: {cell!r:.80}{advice}"
    )


def _joined(
    read: Callable[[int, Any], tuple[Any, str]], row: int, cells: Sequence[Any]
) -> tuple[Any, str]:
    """Each cell is a paragraph. A list beside a text, as of keywords, becomes text too."""
    parts = [(part, kind) for cell in cells for part, kind in [read(row, cell)] if part]
    if parts and all(isinstance(part, list) for part, _ in parts):
        return [token for part, _ in parts for token in part], parts[0][1]
    return "\n\n".join(
        part if isinstance(part, str) else "; ".join(part) for part, _ in parts
    ), "text"


def _one_kind(kinds: dict[str, str]) -> dict[str, str]:
    if "text" in kinds and "tokens" in kinds:
        raise InputTypeError(
            f"{kinds['text']} is text and {kinds['tokens']} is a list of tokens; give all "
            "documents in one way"
        )
    return kinds


def _count_batch(batch: ParsedBatch, folder: Location, plan: CountingPlan) -> CountedBatch:
    documents, labels, findings = batch
    n_rows, tally = len(labels["number"]), plan.rules.new_tally()
    rows, numbers = np.arange(n_rows), np.ones(n_rows, np.int64)
    more: dict[str, Any] = {}
    if isinstance(documents, list):
        are_lists = bool(findings.kinds.keys() - {"text"})
        more["has_phrases"] = are_lists or any(" " in text for text in documents)
        if plan.finds_threads and not plan.layout.is_mailbox and (threads := threads_in(documents)):
            labels, more["threads"] = labels | {THREAD_ARRAY: arrow_texts(threads.texts)}, threads
        quoted = None
        if plan.split:
            documents, quoted, rows, numbers = _split(batch, plan, tally)
            labels = {name: column.take(rows) for name, column in labels.items()}
        rules = plan.rules.after_splitting if plan.split else plan.rules
        counted = rules.count(documents, lambda at: batch.place(rows[at]), tally)
        if plan.warns_of_duplicates:
            more["copy_hashes"] = copy_hashes(counted)
        if plan.warns_of_boilerplate:
            more["n_characters"] = sum(map(len, texts := only_texts(documents)))
            more["sample"] = put_table(folder, candidates(texts, CHECKED_CHARACTERS))
        if plan.layout.is_mailbox:
            documents = list(map(without_header, documents))
            quoted = quoted and list(map(without_header, quoted))
        if plan.drops_duplicates:
            more["fingerprints"] = fingerprints(rules.with_terms(documents))
        if plan.preview:
            shown = _whole if plan.preview == "all" else _preview
            labels = labels | {"preview": arrow_texts(list(map(shown, quoted or documents)))}
    else:
        counted = documents
    files = _put(folder, counted, labels | {"row": rows, "passage": numbers})
    return CountedBatch(*files, rows.size, n_rows, findings, tally, **more)


def _split(
    batch: ParsedBatch, plan: CountingPlan, tally: Tally
) -> tuple[list[Any], list[Any], Array, Array]:
    """The passages to count and to show, the row of each, and its number in that row, from 1."""
    assert isinstance(batch.documents, list)
    assert plan.split
    documents = plan.rules.before_splitting(batch.documents, tally)
    by_row = [
        passages(text, plan.split, batch.place(row)) for row, (text, _) in enumerate(documents)
    ]
    quoted = chain.from_iterable(map(Readable.quoted, documents, by_row))
    sizes = np.array([len(cut) for cut in by_row])
    rows = np.repeat(np.arange(sizes.size), sizes)
    numbers = np.arange(rows.size) - (np.cumsum(sizes) - sizes)[rows] + 1
    return list(chain.from_iterable(by_row)), list(quoted), rows, numbers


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


def keep_only(batch: CountedBatch, is_kept: Array, folder: Location) -> CountedBatch:
    """Without the other documents, and without the words that only they have."""
    if is_kept.all():
        return batch
    kept, words = np.flatnonzero(is_kept), get_table(batch.words)["word"]
    columns, values = (column.take(kept) for column in get_table(batch.counts).values())
    used, columns = np.unique(columns.flatten(), return_inverse=True)
    layout = np.asarray(values.flatten()), columns, np.asarray(values.offsets)
    counted = Counted(sp.csr_array(layout, (kept.size, used.size)), words.take(used))
    labels = {name: column.take(kept) for name, column in get_table(batch.labels).items()}
    counts, words, texts = _put(folder, counted, labels)
    return batch._replace(counts=counts, words=words, labels=texts, n_documents=kept.size)


def renumber(file: Location, numbers: Location, n_words: int) -> sp.csr_array:
    words, counts = get_table(file).values()
    columns = read_numbers(numbers, words.flatten())
    values = np.asarray(counts.flatten(), np.int64) * (columns >= 0)
    parts = values, columns.clip(0), np.array(words.offsets)
    matrix = sp.csr_array(parts, (len(words), max(1, n_words)))
    # Two forms may have become one word, and a form of a stop word has the number -1.
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.resize(len(words), n_words)
    return matrix


def labels_of(
    file: Location, has_ids: bool, has_threads: bool, ids: Array | None, first_source: int | None
) -> dict[str, Array]:
    """`has_ids` says whether the batch's own are used. `ids` are any that the user listed for it.

    For passages, `first_source` is the number of its first row. A row with no id is known by that.
    """
    labels = {
        name: column.to_numpy(zero_copy_only=False) for name, column in get_table(file).items()
    }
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
