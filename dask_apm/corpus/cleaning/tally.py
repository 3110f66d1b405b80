"""How much each rule of cleaning has found and dropped."""

from collections.abc import Sequence

import numpy as np

from dask_apm.corpus.cleaning.settings import FIXED_RULES, Cleaning
from dask_apm.corpus.cleaning.streams import Stream, document_frequencies
from dask_apm.kernels.records import Array

#: The places among the `Cleaning.entries` of each fixed rule, and of the first listed line.
ENTRY, FIRST_LINE = {rule: n for n, rule in enumerate(FIXED_RULES)}, len(FIXED_RULES)


class Tally:
    """For each of the settings' `entries`: the documents that had it, and the characters lost."""

    def __init__(self, settings: Cleaning) -> None:
        self._first_phrase = FIRST_LINE + len(settings.lines)
        size = self._first_phrase + len(settings.phrase_names)
        self.n_documents, self.n_characters = np.zeros((2, size), np.int64)
        #: Of all that reached the tokenizer, where handles and numbers go.
        self.n_passed = 0

    @property
    def n_read(self) -> int:
        """The characters of the text without its markup."""
        late = self.n_characters[[ENTRY["handle"], ENTRY["number"]]]
        return self.n_passed + int(self.n_characters.sum() - late.sum())

    def merge(self, other: "Tally") -> None:
        self.n_documents += other.n_documents
        self.n_characters += other.n_characters
        self.n_passed += other.n_passed

    def add(self, rule: str, rows: Array, n_characters: int) -> None:
        self.n_documents[ENTRY[rule]] += np.count_nonzero(np.bincount(rows))
        self.n_characters[ENTRY[rule]] += n_characters

    def add_places(self, rule: str, stream: Stream, is_dropped: Array) -> None:
        if (at := np.flatnonzero(is_dropped)).size:
            self.add(rule, stream.rows(at), stream.sizes()[stream.ids[at]].sum())

    def add_phrases(self, phrases: Array, rows: Array) -> None:
        own = self.n_documents[self._first_phrase :]
        own += document_frequencies(phrases, rows, own.size)

    def add_spans(self, chunks: Stream, spans: Sequence[Array]) -> None:
        """`spans` are starts, stops and entries. Where two overlap, the earlier has the text."""
        starts, stops, entries = (own[np.argsort(spans[0], kind="stable")] for own in spans)
        if not starts.size:
            return
        reached = np.maximum.accumulate(stops)
        before = np.append(0, np.cumsum(chunks.sizes()[chunks.ids]))
        sizes = before[reached] - before[np.maximum(starts, np.append(0, reached[:-1]))]
        np.add.at(self.n_characters, entries, sizes)
        # A reply's subject is part of a header, whose document has been counted.
        at = entries != ENTRY["header"]
        rows, size = chunks.rows(starts[at]), self.n_documents.size
        self.n_documents += document_frequencies(entries[at], rows, size)
