"""The first pass for a table with a row for each document: count them, and number the words."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dask_apm.corpus_store.column_types import ColumnProfile, source_column, thread_column
from dask_apm.corpus_store.ingesting import advice
from dask_apm.corpus_store.ingesting.counting import (
    SOURCE_ARRAY,
    CountedBatch,
    CountingPlan,
    Findings,
    HeldBatch,
    count_batches,
    hold_batches,
    keep_only,
    labels_of,
    renumber,
)
from dask_apm.corpus_store.ingesting.kept_columns import settle_columns
from dask_apm.corpus_store.ingesting.sample import Sample
from dask_apm.corpus_store.ingesting.stage import Numbering, Prepared, Stage, get_table
from dask_apm.corpus_store.metadata import THREAD, Column
from dask_apm.engine import task
from dask_apm.errors import EmptyError, InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.columns import TEXT_OR_ID, key_of
from dask_apm.reading.counts import MAX_DOCUMENTS, Matrix, Piece
from dask_apm.reading.labels import check_length
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batches, counted_note, place_of
from dask_apm.storage.location import Location
from dask_apm.text.cleaning.mail import THREAD_ARRAY, Threads, is_threaded
from dask_apm.text.cleaning.settings import dropped_shares
from dask_apm.text.tokenizer import quick_hashes
from dask_apm.text.user_tokenizers import other_function

#: Cleaning learns its rules from a sample of this size.
SAMPLE_CHARACTERS = 8_000_000

OTHER_IDS = (
    "choose another id_column, or number the documents with id_column=False (--no-id-column)"
)


def prepare_documents(rows: Batches, request: Request, notes: list[str], stage: Stage) -> Prepared:
    name, layout, parts, _ = rows
    plan = CountingPlan.of(layout, request, notes)
    if request.earlier is None and plan.rules.cleaning and plan.rules.cleaning.needs_sample:
        parts, plan = _learn(parts, plan, request, stage)
    found = _Collector(plan, name, request, notes, stage.folder)
    stage.run(count_batches, parts, plan, consume=found.consume, unit="documents")
    if not found.n_rows:
        raise EmptyError(f"there are no documents in {name}")
    may_be_ids = request.text_column is None and key_of(",".join(layout.text_columns)) in TEXT_OR_ID
    if may_be_ids and not found.has_phrases:
        raise InputError(
            f"the column {layout.text_columns[0]!r} of {name} looks like ids, not like text; name "
            "the text_column or, for a table of counts, the id_column and any metadata_columns"
        )
    check_length(request.id_list, request.called("ids"), found.n_rows, "rows", name)
    if plan.drops_duplicates:
        found.drop_duplicates()
    if found.ids and (fault := found.ids.duplicate()):
        found.give_up_ids(fault, "make the ids distinct")
    words = found.words.finish()
    if vocabulary := plan.rules.vocabulary(request.earlier_words):
        places, joined = vocabulary.join(words)
        found.words.renumber(places)
        words = np.array(joined, object)
    # New documents may well be empty, but a corpus to fit is not.
    if not words.size and request.earlier is None:
        raise InputError(
            f"there are no words in {name}: every document is empty, or holds only stop words "
            f"and single letters{', or what cleaning drops' * bool(plan.rules.cleaning)}"
        )

    columns = settle_columns(layout, found.findings.profiles, request, notes)
    if plan.split:
        columns.append(source_column(SOURCE_ARRAY))
    if has_threads := found.has_threads(columns):
        columns.append(thread_column(THREAD_ARRAY, request.earlier_threads or THREAD, columns))
    facts, dropped = ({}, {}) if layout.is_wide else _text_facts(found, words, request, notes)
    if plan.has_ids and not found.ids:  # So that appends are numbered too.
        facts["id_column"] = False
    shape, pieces = (found.n_documents, words.size), found.pieces(words.size, has_threads)
    matrix = Matrix(name, shape, pieces, words=words)
    return Prepared(matrix, {}, columns, facts, found.fingerprints, found.n_duplicates, dropped)


def _learn(
    parts: Iterable[Any], plan: CountingPlan, request: Request, stage: Stage
) -> tuple[Iterable[Any], CountingPlan]:
    """Returns the same documents, from scratch files, and the plan with the learnt rules."""
    sample, held = Sample(SAMPLE_CHARACTERS), list[HeldBatch]()

    def consume(results: list[HeldBatch]) -> int:
        n_documents = 0
        for batch in results:
            sample.add(table := get_table(batch.documents))
            n_documents += len(table["hash"])
        held.extend(results)
        return n_documents

    stage.run(hold_batches, parts, plan, consume=consume, unit="documents read")
    rules = plan.rules.learnt(*sample.contents(), request.stop_lists, request.asked)
    return ([batch] for batch in held), plan._replace(rules=rules)


def _text_facts(
    found: "_Collector", words: Array, request: Request, notes: list[str]
) -> tuple[dict[str, Any], dict[str, float]]:
    """For the manifest, and what cleaning dropped. Also notes what to know of the text."""
    plan, findings = found.plan, found.findings
    is_built_in = "text" in findings.kinds and request.tokenizer is None
    notes += advice.only_numbers(words) if is_built_in else []
    notes += advice.unsplit(words, plan.rules, is_text="text" in findings.kinds)
    if "text" in findings.kinds and not plan.rules.has_terms:
        mean_length = found.n_characters / found.n_documents
        notes += advice.has_boilerplate(found.sample, mean_length, plan.rules.stop_words)
        notes += advice.has_copies(np.concatenate(found.copy_hashes), found.n_documents)
    headings, stored = list(plan.layout.text_columns), request.earlier_texts
    if findings.n_textless:
        note = f"kept a record with no {' or '.join(map(repr, headings))} as an empty document"
        notes.append(counted_note(note, findings.first_textless, findings.n_textless))
    if request.text_column is None and 0 < len(headings) < len(stored):
        notes.append(f"the corpus's text came from {stored}, and this from {headings}")
    earlier = (request.earlier or {}).get("tokenizer")
    is_stored = not earlier or request.is_appending
    settings = plan.rules.settings(findings.kinds, found.tally) if is_stored else {}
    dropped = dropped_shares({"tokenizer": settings})
    if request.asked.boilerplate in (None, "drop"):  # Else the user has chosen what is to go.
        notes += advice.much_dropped(dropped, found.n_rows, request.is_appending)
    if other := other_function(earlier or {}, settings):
        notes.append(
            f"the corpus's text was split by the tokenizer {other}, so the same text may count as "
            "other words; pass the same function, or ingest everything anew"
        )
    facts = {
        "tokenizer": earlier or settings,
        "text_column": headings[0] if len(headings) == 1 else headings or None,
        "preview": plan.preview,
        "split": plan.split,
        "n_sources": found.n_rows if plan.split else None,
        "n_duplicates": found.n_duplicates if plan.drops_duplicates else None,
    }
    return facts, dropped


class _Collector:
    """Takes the counted batches in their order."""

    def __init__(
        self, plan: CountingPlan, name: str, request: Request, notes: list[str], folder: Location
    ) -> None:
        self.plan, self._name, self._request = plan, name, request
        self._notes, self._folder = notes, folder
        self.n_rows = self.n_documents = self.n_duplicates = self.n_characters = 0
        self.findings = Findings([ColumnProfile()] * len(plan.layout.metadata))
        self.words, self.has_phrases = Numbering(folder), False
        self.tally, self.fingerprints = plan.rules.new_tally(), np.empty(0, np.uint64)
        self.sample, self.copy_hashes = Sample(advice.CHECKED_CHARACTERS), [np.empty(0, np.uint64)]
        self.ids = _IdCheck() if plan.has_ids else None
        self._accepted: list[CountedBatch] = []
        self._waiting: list[CountedBatch] = []
        self._threads: list[Threads] = []

    def consume(self, batches: list[CountedBatch]) -> int:
        for batch in batches:
            self.n_rows += batch.n_rows
            self.n_characters += batch.n_characters
            self.has_phrases |= batch.has_phrases
            self.findings = self.findings.then(batch.findings)
            self.tally.merge(batch.tally)
            if batch.sample:
                self.sample.add(get_table(batch.sample))
            self.copy_hashes += [] if batch.copy_hashes is None else [batch.copy_hashes]
            self._threads += [batch.threads] if batch.threads else []
            # Which documents are duplicates is found for all at once, and words wait for that.
            keep = self._waiting.append if self.plan.drops_duplicates else self._accept
            keep(batch._replace(tally=self.tally, copy_hashes=None))  # Those take much memory.
        return sum(batch.n_rows for batch in batches)

    def has_threads(self, columns: list[Column]) -> bool:
        """Later documents have the column if the earlier ones have it, whatever they are."""
        request = self._request
        if request.earlier is not None:
            return self.plan.finds_threads
        if self.plan.layout.is_mailbox:
            return True
        is_asked = request.asked_threads not in (None, *(column["heading"] for column in columns))
        return bool(self._threads) and (is_asked or is_threaded(self._threads, self.n_rows))

    def give_up_ids(self, fault: str, remedy: str) -> None:
        """An append cannot do so, since the ids tell it which documents are stored already."""
        heading = self.plan.layout.guessed_ids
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
        prints = np.concatenate([batch.fingerprints for batch in self._waiting])
        # Empty documents all stay. A correction is no duplicate, so the append decides about those.
        is_kept = (prints == 0) | self._request.is_correcting
        is_kept[np.unique(prints, return_index=True)[1]] = True
        start = 0
        for batch in self._waiting:
            rows = slice(start, start := start + batch.n_documents)
            self._accept(keep_only(batch, is_kept[rows], self._folder))
        self.fingerprints, self.n_duplicates = prints[is_kept], prints.size - self.n_documents

    def _accept(self, batch: CountedBatch) -> None:
        self.n_documents += batch.n_documents
        if self.n_documents > MAX_DOCUMENTS:
            raise InputError(f"{self._name} has more documents than the limit of {MAX_DOCUMENTS:,}")
        self._accepted.append(batch)
        self.words.add(get_table(batch.words)["word"])
        if self.ids and (fault := self.ids.add(batch.labels)):
            self.give_up_ids(fault, "give it one")

    def pieces(self, n_words: int, has_threads: bool) -> list[Piece]:
        pieces, start, row, listed = [], 0, 0, self._request.id_list
        n_earlier = (self._request.earlier or {}).get("n_sources") or 0
        for batch, numbers in zip(self._accepted, self.words.files, strict=True):
            ids = None if listed is None else listed[row : row + batch.n_rows]
            first_source = n_earlier + row if self.plan.split else None
            if rows := range(start, start + batch.n_documents):
                counts = task(renumber, batch.counts, numbers, n_words)
                kept = bool(self.ids), has_threads
                labels = task(labels_of, batch.labels, *kept, ids, first_source)
                pieces.append(Piece(rows, counts, labels))
            start, row = rows.stop, row + batch.n_rows
        return pieces


class _IdCheck:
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
        for hashes, file in zip(self._hashes, self._files, strict=True):
            rows = np.flatnonzero(np.isin(hashes, suspects)).tolist()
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
