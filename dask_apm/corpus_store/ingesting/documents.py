"""Tables with a row for each document: count their words, then number the words."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dask_apm.corpus_store.ingesting import advice, counting
from dask_apm.corpus_store.ingesting.counting import (
    HeldBatch,
    Recipe,
    Staged,
    hold_batches,
    one_kind,
    without_duplicates,
)
from dask_apm.corpus_store.ingesting.sample import Sample
from dask_apm.corpus_store.ingesting.stage import Numbering, Stage, get_table
from dask_apm.corpus_store.metadata import (
    THREAD,
    Column,
    ColumnProfile,
    source_column,
    thread_column,
)
from dask_apm.engine import task
from dask_apm.errors import EmptyError, InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import MAX_DOCUMENTS
from dask_apm.reading.labels import check_length
from dask_apm.reading.request import Request, counted_note
from dask_apm.reading.rows import Layout, Piece, Source, place_of
from dask_apm.storage.location import Location
from dask_apm.text.cleaning.mail import THREAD_ARRAY, Threads, is_threaded
from dask_apm.text.cleaning.settings import dropped_shares
from dask_apm.text.rules import other_function
from dask_apm.text.tokenizer import quick_hashes

_SAMPLE_CHARACTERS = 8_000_000

OTHER_IDS = (
    "choose another id_column, or number the documents with id_column=False (--no-id-column)"
)


def from_documents(
    parts: Iterable[Any],
    layout: Layout,
    name: str,
    request: Request,
    stage: Stage,
    *,
    may_be_ids: bool,
) -> Source:
    """Each part is a list of batches, or a task that gives one.

    With `may_be_ids`, only the values can tell whether the column of the text is one.
    """
    has_text = "text" in layout.fields
    is_first_text = has_text and request.earlier is None
    recipe = Recipe(
        layout,
        request.text_rules(notes),
        "id" in layout.fields and request.ids is None and request.id_column is not False,
        request.date_format,
        has_text and request.preview,
        request.split or None,
        finds_threads=is_first_text or (has_text and request.earlier_threads is not None),
        drops_duplicates=has_text and request.duplicates == "drop",
        warns_of_boilerplate=is_first_text and request.boilerplate is None and not request.clean,
        warns_of_duplicates=is_first_text and request.duplicates == "keep",
    )
    if request.earlier is None and recipe.rules.cleaning and recipe.rules.cleaning.needs_sample:
        parts, recipe = _learn(parts, recipe, request, stage)
    found = _Collector(recipe, name, request, stage)
    stage.run(counting.count_batches, parts, recipe, consume=found.consume, unit="documents")
    if not found.n_rows:
        raise EmptyError(f"there are no documents in {name}")
    if may_be_ids and not found.has_phrases:
        raise InputError(
            f"the column {layout.text_columns[0]!r} of {name} looks like ids, not like text; name "
            "the text_column or, for a table of counts, the id_column"
        )
    check_length(request.id_list, request.called("ids"), found.n_rows, "rows", name)
    if recipe.drops_duplicates:
        found.drop_duplicates()
    if found.ids and (fault := found.ids.duplicate()):
        found.give_up_ids(fault, "make the ids distinct")
    words = found.words.finish()
    # New documents may well be empty, but a corpus to fit is not.
    if not words.size and request.earlier is None:
        raise InputError(
            f"there are no words in {name}: every document is empty, or holds only stop words "
            f"and single letters{', or what cleaning drops' * bool(recipe.rules.cleaning)}"
        )
    columns = request.settle(found.evidence)
    if recipe.split:
        columns.append(source_column(counting.SOURCE_ARRAY))
    if has_threads := found.has_threads(columns):
        columns.append(thread_column(THREAD_ARRAY, request.earlier_threads or THREAD, columns))
    facts = _text_facts(found, words, request) if has_text else {}
    if recipe.has_ids and not found.ids:  # So that appends are numbered too.
        facts["id_column"] = False
    return Source(
        (found.n_documents, words.size),
        found.pieces(words.size, has_threads),
        name,
        words=words,
        metadata=columns,
        facts=facts,
        has_listed_ids=True,
        fingerprints=found.fingerprints,
    )


def _learn(
    parts: Iterable[Any], recipe: Recipe, request: Request, stage: Stage
) -> tuple[Iterable[Any], Recipe]:
    """Returns the same documents, from scratch files, and the recipe with the learnt rules."""
    sample, held = Sample(_SAMPLE_CHARACTERS), list[HeldBatch]()

    def consume(results: list[HeldBatch]) -> int:
        n_documents = 0
        for own in results:
            sample.add(table := get_table(own.documents))
            n_documents += len(table["hash"])
        held.extend(results)
        return n_documents

    stage.run(hold_batches, parts, recipe, consume=consume, unit="documents read")
    rules = recipe.rules.learnt(*sample.contents(), request.asked)
    return ([own] for own in held), recipe._replace(rules=rules)


def _text_facts(found: "_Collector", words: Array, request: Request) -> dict[str, Any]:
    """For the manifest. Also notes what the user should know of the text."""
    recipe, is_text = found.recipe, "text" in found.kinds
    is_built_in = is_text and request.tokenizer is None
    notes += advice.only_numbers(words) if is_built_in else []
    notes += advice.unsplit(words, is_built_in=is_built_in)
    if is_text:
        notes += found.examiner.boilerplate(found.n_documents, recipe.rules.stop_words)
        notes += found.examiner.duplicates(found.n_documents)
    headings, stored = list(recipe.layout.text_columns), request.earlier_texts
    if found.n_lacking:
        note = f"kept a record with no {' or '.join(map(repr, headings))} as an empty document"
        notes.append(counted_note(note, found.first_lacking, found.n_lacking))
    if request.text_column is None and 0 < len(headings) < len(stored):
        notes.append(f"the corpus's text came from {stored}, and this from {headings}")
    earlier = (request.earlier or {}).get("tokenizer")
    is_stored = not earlier or request.is_appending
    settings = recipe.rules.settings(found.kinds, found.tally) if is_stored else {}
    request.dropped = dropped_shares({"tokenizer": settings})
    if request.asked.boilerplate in (None, "drop"):  # Else the user has chosen what is to go.
        notes += advice.much_dropped(request.dropped, found.n_rows, request.is_appending)
    if other := other_function(earlier or {}, settings):
        notes.append(
            f"the corpus's text was split by the tokenizer {other}, so the same text may count as "
            "other words; pass the same function, or ingest everything anew"
        )
    return {
        "tokenizer": earlier or settings,
        "text_column": headings[0] if len(headings) == 1 else headings or None,
        "preview": recipe.preview,
        "split": recipe.split,
        "n_sources": found.n_rows if recipe.split else None,
        "n_duplicates": request.n_duplicates if recipe.drops_duplicates else None,
    }


class _Collector:
    """Takes the counted batches in their order."""

    def __init__(self, recipe: Recipe, name: str, request: Request, stage: Stage) -> None:
        self.recipe, self._name, self._request, self._folder = recipe, name, request, stage.folder
        self.n_lacking, self.first_lacking = 0, ""
        self.n_rows, self.n_documents, self.has_phrases = 0, 0, False
        self.evidence = [ColumnProfile()] * len(recipe.layout.metadata)
        self.words, self.examiner = Numbering(stage.folder), advice.Examiner()
        self.tally, self.fingerprints = recipe.rules.new_tally(), np.empty(0, np.uint64)
        self.kinds: dict[str, str] = {}
        self.batches: list[Staged] = []
        self.ids = IdCheck() if recipe.has_ids else None
        self._waiting: list[Staged] = []
        self._threads: list[Threads] = []

    def consume(self, results: list[Staged]) -> int:
        for staged in results:
            self.n_rows += staged.n_rows
            self.has_phrases |= staged.has_phrases
            self.evidence = [a + b for a, b in zip(self.evidence, staged.evidence, strict=True)]
            self.kinds = one_kind(staged.kinds | self.kinds)
            if staged.lacking:
                self.first_lacking = self.first_lacking or staged.lacking[0]
                self.n_lacking += len(staged.lacking)
            self.tally.merge(staged.tally)
            self.examiner.add(staged.copy_hashes, staged.clues)
            self._threads += [staged.threads] if staged.threads else []
            # Which documents are duplicates is found for all at once, and words wait for that.
            keep = self._waiting.append if self.recipe.drops_duplicates else self._accept
            keep(staged._replace(lacking=[], tally=self.tally, copy_hashes=None, clues=None))
        return sum(staged.n_rows for staged in results)

    def has_threads(self, columns: list[Column]) -> bool:
        """Later documents have the column if the earlier ones have it, whatever they are."""
        request = self._request
        if request.earlier is not None:
            return self.recipe.finds_threads
        is_asked = request.asked_threads not in (None, *(own["heading"] for own in columns))
        return bool(self._threads) and (is_asked or is_threaded(self._threads, self.n_rows))

    def give_up_ids(self, fault: str, remedy: str) -> None:
        """An append cannot do so, since the ids tell it which documents are stored already."""
        heading = self.recipe.layout.guessed_ids
        if self._request.is_correcting:
            raise InputError(
                f"{fault}; {remedy}. Files that correct one another are appended one at a time, "
                "the oldest first"
            )
        if heading is None or self._request.is_appending:
            raise InputError(f"{fault}; {remedy}, {OTHER_IDS}")
        self.ids = None
        self._notes.append(
            f"the documents are numbered, since the column {heading!r} cannot give their ids: "
            f"{fault}. Choose another id_column, or keep this one among the metadata_columns"
        )

    def drop_duplicates(self) -> None:
        """A correction is never one, so where there may be some, the append looks for them."""
        waiting, is_left = self._waiting, self._request.is_correcting
        for staged in waiting if is_left else without_duplicates(waiting, self._folder):
            self._accept(staged)
        self.fingerprints = np.concatenate([staged.fingerprints for staged in self.batches])
        n_read = sum(own.n_documents for own in self._waiting)
        self._request.n_duplicates = n_read - self.n_documents

    def _accept(self, staged: Staged) -> None:
        self.n_documents += staged.n_documents
        if self.n_documents > MAX_DOCUMENTS:
            raise InputError(f"{self._name} has more documents than the limit of {MAX_DOCUMENTS:,}")
        self.batches.append(staged)
        self.words.add(get_table(staged.words)["word"])
        if self.ids and (fault := self.ids.add(staged.labels)):
            self.give_up_ids(fault, "give it one")

    def pieces(self, n_words: int, has_threads: bool) -> list[Piece]:
        pieces, start, row, listed = [], 0, 0, self._request.id_list
        n_earlier = (self._request.earlier or {}).get("n_sources") or 0
        for staged, numbers in zip(self.batches, self.words.files, strict=True):
            ids = None if listed is None else listed[row : row + staged.n_rows]
            first_source = n_earlier + row if self.recipe.split else None
            if rows := range(start, start + staged.n_documents):
                counts = task(counting.renumber, staged.counts, numbers, n_words)
                kept = bool(self.ids), has_threads
                labels = task(counting.labels_of, staged.labels, *kept, ids, first_source)
                pieces.append(Piece(rows, counts, labels))
            start, row = rows.stop, row + staged.n_rows
        return pieces


class IdCheck:
    """Only a hash of each id is held. Those that recur are looked up."""

    def __init__(self) -> None:
        self._files: list[Location] = []
        self._hashes: list[Array] = []

    def add(self, labels: Location) -> str | None:
        """Takes a batch, and says so if it lacks an id."""
        ids, passages = get_table(labels, "id", "passage").values()
        self._files.append(labels)
        self._hashes.append(quick_hashes(ids) + np.asarray(passages, np.uint64))
        if (row := pc.index(ids, "").as_py()) < 0:
            return None
        return f"{_described(labels, [row])[0][1]} has no id"

    def duplicate(self) -> str | None:
        """Says so if the batches have an id twice."""
        ordered = np.concatenate(self._hashes)
        ordered.sort()
        suspects = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        seen: dict[str, str] = {}
        for own, file in zip(self._hashes, self._files, strict=True):
            rows = np.flatnonzero(np.isin(own, suspects)).tolist()
            for name, place in _described(file, rows) if rows else ():
                if name in seen:
                    return (
                        f"the id {name!r:.80} is a duplicate: it is at {seen[name]} and at {place}"
                    )
                seen[name] = place
        return None


def _described(file: Location, rows: Sequence[int]) -> list[tuple[str, str]]:
    """The id and the place of each."""
    columns = get_table(file, "id", "origin", "number").values()
    cells = zip(*(column.take(rows).to_pylist() for column in columns), strict=True)
    return [(name, place_of(origin, number)) for name, origin, number in cells]
