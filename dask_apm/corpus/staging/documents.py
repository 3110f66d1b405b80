"""Tables with a row for each document: count their words, then number the words."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_apm.corpus.counts import MAX_DOCUMENTS
from dask_apm.corpus.metadata import Evidence, settle
from dask_apm.corpus.reading import Piece, Reading, Source
from dask_apm.corpus.splitting import Splitting, token_texts
from dask_apm.corpus.staging.rows import Batch, Layout, cell_text, is_missing, is_plain, place_of
from dask_apm.corpus.staging.stage import Numbering, Stage, get_table, put, put_table
from dask_apm.corpus.tokenizer import Counted, arrow_texts
from dask_apm.engine.runner import task
from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location

PREVIEW_CHARACTERS = 200

_OTHER_IDS = (
    "choose another id_column, or number the documents with id_column=False (--no-id-column)"
)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]{6}"
_SENTENCE = r"(\S+\s+){3}\S"


class _Recipe(NamedTuple):
    layout: Layout
    splitting: Splitting
    has_ids: bool
    preview: bool
    date_format: str | None


class _Staged(NamedTuple):
    counts: Location  # by the batch's own numbers for its words
    words: Location
    labels: Location
    n_documents: int
    kinds: dict[str, str]  # "text" or "tokens", and the first place that has it
    evidence: list[Evidence]
    has_phrases: bool


def from_documents(
    parts: Iterable[Any],
    layout: Layout,
    name: str,
    reading: Reading,
    stage: Stage,
    *,
    may_be_ids: bool,
) -> Source:
    """Each part is a list of batches, or a task that gives one.

    With `may_be_ids`, only the values can tell whether the column of the text is one.
    """
    has_text = "text" in layout.fields
    has_ids = "id" in layout.fields and reading.ids is None and reading.id_column is not False
    recipe = _Recipe(
        layout, reading.splitting(), has_ids, reading.preview and has_text, reading.date_format
    )
    words, evidence = Numbering(), [Evidence()] * len(layout.metadata)
    done: list[tuple[range, _Staged]] = []
    numbers: list[Location] = []
    kinds: dict[str, str] = {}
    hashes: list[Array] = []

    def keep_numbers(own: Array) -> None:
        numbers.append(put(stage.folder, own.tobytes()))

    def consume(results: list[_Staged]) -> int:
        for staged in results:
            start = done[-1][0].stop if done else 0
            if (stop := start + staged.n_documents) > MAX_DOCUMENTS:
                raise InputError(f"{name} has more documents than the limit of {MAX_DOCUMENTS:,}")
            done.append((range(start, stop), staged))
            words.add(get_table(staged.words)["word"], keep_numbers)
            evidence[:] = [a + b for a, b in zip(evidence, staged.evidence, strict=True)]
            kinds.update(_one_kind(staged.kinds | kinds))
            if has_ids:
                hashes.append(_hashes(get_table(staged.labels, "id")["id"]))
        return sum(staged.n_documents for staged in results)

    stage.run(count_batches, parts, recipe, consume=consume, unit="documents")
    if not done:
        raise InputError(f"there are no documents in {name}")
    if may_be_ids and not any(staged.has_phrases for _, staged in done):
        raise InputError(
            f"the column {layout.text_column!r} of {name} looks like ids, not like text; name the "
            "text_column or, for a table of counts, the id_column"
        )
    _check_ids(hashes, [staged.labels for _, staged in done])
    names, facts = words.finish(), {}
    # New documents may well be empty, but a corpus to fit is not.
    if not names.size and reading.earlier is None:
        raise InputError(
            f"there are no words in {name}: every document is empty, or holds only stop words "
            "and single letters"
        )
    if has_text:
        settings = recipe.splitting.settings(of_text="text" in kinds)
        facts = {
            "tokenizer": settings,
            "text_column": layout.text_column,
            "preview": recipe.preview,
        }
        _note_unsplit(
            names, reading.notes, is_built_in="text" in kinds and reading.tokenizer is None
        )
    pieces = [
        Piece(rows, task(renumber, staged.counts, own, names.size), task(labels_of, staged))
        for (rows, staged), own in zip(done, numbers, strict=True)
    ]
    columns = settle(reading.metadata, evidence, reading.notes)
    shape = done[-1][0].stop, names.size
    return Source(shape, pieces, name, words=names, metadata=columns, facts=facts)


def count_batches(batches: Sequence[Batch], folder: Location, recipe: _Recipe) -> list[_Staged]:
    return [_count_batch(batch, folder, recipe) for batch in batches]


def _count_batch(batch: Batch, folder: Location, recipe: _Recipe) -> _Staged:
    labels, evidence = batch.metadata(recipe.layout, recipe.date_format)
    if recipe.has_ids:
        labels["id"] = batch.names("id", f"give it one, {_OTHER_IDS}")
    counted, kinds, has_phrases = batch.counted, dict[str, str](), False
    if counted is None:
        documents, kinds = _documents(batch)
        has_phrases = "tokens" in kinds or any(" " in document for document in documents)
        counted = _count(documents, "tokens" in kinds, recipe.splitting, batch)
        if recipe.preview:
            labels["preview"] = list(map(_preview, documents))
    counts = counted.counts
    texts = {name: arrow_texts(own) for name, own in {**labels, "origin": batch.origins}.items()}
    by_document = {
        "words": pa.LargeListArray.from_arrays(counts.indptr, counts.indices.astype(np.uint32)),
        "counts": pa.LargeListArray.from_arrays(counts.indptr, counts.data.astype(np.uint32)),
    }
    return _Staged(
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
    return documents, _one_kind({kind: batch.place(row) for kind, row in firsts.items()})


def _count(documents: list[Any], as_tokens: bool, splitting: Splitting, batch: Batch) -> Counted:
    if as_tokens:
        return splitting.count_tokens(documents)
    return splitting.count_texts(documents, batch.place)


def _one_kind(kinds: dict[str, str]) -> dict[str, str]:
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
    columns = np.frombuffer(numbers.read(), np.int64)[np.asarray(words.flatten())]
    parts = np.array(counts.flatten(), np.int64), columns, np.array(words.offsets)
    return sp.csr_array(parts, (len(words), n_words)).sorted_indices()


def labels_of(staged: _Staged) -> dict[str, Array]:
    table = get_table(staged.labels)
    del table["origin"], table["number"]
    return {name: texts.to_numpy(zero_copy_only=False) for name, texts in table.items()}


def _hashes(ids: Any) -> Array:
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)


def _check_ids(hashes: list[Array], files: Sequence[Location]) -> None:
    """Only a hash of each id is held. Those that recur are looked up."""
    if not hashes:
        return
    ordered = np.concatenate(hashes)
    ordered.sort()
    suspects = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    seen: dict[str, str] = {}
    for own, file in zip(hashes, files, strict=True):
        if (rows := np.flatnonzero(np.isin(own, suspects))).size:
            table = get_table(file, "id", "origin", "number")
            cells = (table[name].take(rows).to_pylist() for name in ("id", "origin", "number"))
            for name, origin, number in zip(*cells, strict=True):
                if name in seen:
                    raise InputError(
                        f"the id {name!r:.80} is a duplicate: it is at {seen[name]} and at "
                        f"{place_of(origin, number)}; make the ids distinct, {_OTHER_IDS}"
                    )
                seen[name] = place_of(origin, number)


def _note_unsplit(words: Array, notes: list[str], *, is_built_in: bool) -> None:
    sample = arrow_texts(words[:: 1 + words.size // 10_000].tolist())
    if is_built_in and pc.all(pc.utf8_is_digit(sample)).as_py():
        notes.append(
            "the text holds nothing but numbers; a file of counts needs the format option, and a "
            "DataFrame of counts its other columns named as id_column or metadata_columns"
        )
    found = sample.filter(pc.match_substring_regex(sample, _UNSPACED if is_built_in else _SENTENCE))
    if len(found) > len(sample) / 5:
        advice = "a list or tuple is taken for the tokens of one document"
        if is_built_in:
            advice = "for text without spaces pass a tokenizer, such as jieba.lcut for Chinese"
        notes.append(f"whole phrases such as {found[0].as_py()!r:.60} count as one word; {advice}")
