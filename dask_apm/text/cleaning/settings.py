"""What a corpus records of its cleaning.

The options are `Asked` for, and stored as a `Cleaning` with what was learnt and with the `Tally` of
what each rule dropped. The functions at the end tell a user of that.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dask_apm.errors import InputError
from dask_apm.ingest_options import CleaningOptions
from dask_apm.kernels.records import Array
from dask_apm.options import KEEP_OR_DROP, flag, one_of
from dask_apm.storage.files import local_path
from dask_apm.text.cleaning.lemmas import has_lemmas
from dask_apm.text.cleaning.streams import Stream, document_frequencies
from dask_apm.text.stop_lists import given_list, language_codes

#: The stored name of the rules in this folder. A corpus keeps its words, so new rules need another.
METHOD, FIRST_METHOD = "clean-2", "clean-1"
#: The rules that need no list, and what each drops.
_FIXED_RULES = {
    "header": "a mail's header, but for its subject and what else was written",
    "quotation": "the mark >, and the line that says who wrote",
    "signature": "the end of a mail, from two dashes or the sender's name",
    "attachment": "lines of a file in base64 or uuencode",
    "copyright": "a notice that has © or Copyright and a year",
    "handle": "@name, and the RT before it",
    "number": "words with no letter",
}

#: The places among the `Cleaning.entries` of each fixed rule, and of the first listed line.
ENTRY, FIRST_LINE = {rule: n for n, rule in enumerate(_FIXED_RULES)}, len(_FIXED_RULES)

_TYPES = {"rule": str, "text": str, "n_documents": "int64", "share": float}


@dataclass(frozen=True)
class Asked:
    """None where an option is not given. `boilerplate` and `phrases` may be lists."""

    clean: bool
    boilerplate: str | list[str] | None
    numbers: str | None
    phrases: str | list[str] | None
    lemmas: list[str] | None
    synonyms: dict[str, str] | None
    term_separator: str | None

    @classmethod
    def read(
        cls, given: CleaningOptions, synonyms: dict[str, str] | None, encoding: str
    ) -> "Asked":
        phrases = "none" if given.phrases is False else given.phrases
        separator = given.term_separator
        if separator is not None and not (isinstance(separator, str) and separator):
            raise InputError(f"term_separator must be a string such as ';', got {separator!r:.80}")
        return cls(
            flag("clean", given.clean),
            _word_or_list("boilerplate", given.boilerplate, KEEP_OR_DROP, encoding),
            None if given.numbers is None else one_of("numbers", given.numbers, KEEP_OR_DROP),
            _word_or_list("phrases", phrases, ("auto", "none"), encoding),
            _languages(given.lemmas),
            synonyms,
            separator and (separator.strip() or separator),
        )

    def settled(self, languages: Sequence[str]) -> "Cleaning":
        """With the clean values where none is given. Terms are taken as they are listed."""
        is_prose = self.clean and not self.term_separator
        # With its particles, a Korean word is a different one in every sentence.
        usual = [code for code in languages if self.clean or code == "ko"]
        usual = [] if self.term_separator else usual
        return Cleaning(
            self.clean,
            _named(self.boilerplate) or ("drop" if is_prose else "keep"),
            self.numbers or ("drop" if self.clean else "keep"),
            _named(self.phrases) or ("auto" if is_prose else "none"),
            list(filter(has_lemmas, usual)) if self.lemmas is None else self.lemmas,
            synonyms=self.synonyms or {},
            term_separator=self.term_separator,
        )


@dataclass(frozen=True)
class Cleaning:
    """docs/stores.md describes each field."""

    clean: bool = False
    boilerplate: str = "keep"  # or "drop", or "list"
    numbers: str = "keep"
    phrases: str = "none"  # or "auto", or "list"
    lemmas: list[str] = field(default_factory=list)
    method: str = METHOD
    dictionary_version: str | None = None
    function_words: list[str] = field(default_factory=list)
    function_phrases: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    subject_words: list[str] = field(default_factory=list)
    #: What matching needs of those two, in hex, where their words are withheld.
    line_hashes: list[str] = field(default_factory=list)
    subject_hashes: list[str] = field(default_factory=list)
    phrase_names: list[str] = field(default_factory=list)
    phrase_tokens: list[str] = field(default_factory=list)  # joined by tabs
    capitalized: dict[str, str] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)  # joined by tabs
    stopped_lemmas: list[str] = field(default_factory=list)
    negations: dict[str, list[str]] = field(default_factory=dict)
    stop_phrases: list[str] = field(default_factory=list)
    synonyms: dict[str, str] = field(default_factory=dict)
    term_separator: str | None = None
    n_documents: list[int] = field(default_factory=list)  # for each of the `entries`
    n_characters: list[int] = field(default_factory=list)  # that each of them dropped
    n_characters_read: int = 0

    @property
    def keeps_compounds(self) -> bool:
        return self.clean or self.numbers == "drop" or self.phrases != "none"

    @property
    def needs_sample(self) -> bool:
        return self.boilerplate == "drop" or self.phrases == "auto" or bool(self.lemmas)

    @property
    def word_of_form(self) -> dict[str, str]:
        groups = ((word, [word, *forms.split("\t")]) for word, forms in self.forms.items())
        return {form: word for word, forms in groups for form in forms if form}

    @property
    def entries(self) -> list[tuple[str, str]]:
        """The rule and the text of all that is counted while documents are cleaned."""
        lines = [("boilerplate", line) for line in self.lines]
        return [*_FIXED_RULES.items(), *lines, *(("phrase", name) for name in self.phrase_names)]

    def differing(self, asked: Asked, listed: "Cleaning | None") -> str | None:
        """The first option that asks for something else. `listed` holds the lists of `asked`."""
        given: dict[str, Any] = asdict(asked) | {"clean": asked.clean or None}
        for name, entries in (("boilerplate", "lines"), ("phrases", "phrase_names")):
            is_other = getattr(listed, entries, None) != getattr(self, entries)
            if isinstance(given[name], list) and is_other:
                return name
            given[name] = _named(given[name])
        others = (name for name in given if given[name] not in (None, getattr(self, name)))
        return next(others, None)


def _named(given: str | list[str] | None) -> str | None:
    return "list" if isinstance(given, list) else given


def _word_or_list(option: str, given: Any, words: Sequence[str], encoding: str) -> Any:
    if given is None or (isinstance(given, str) and given in words):
        return given
    is_path = isinstance(given, str | os.PathLike)
    if isinstance(given, bool) or (is_path and not local_path(given, option).is_file()):
        raise InputError(
            f"{option} must be {words[0]!r}, {words[1]!r}, a list or a file; got {given!r:.80}"
        )
    return given_list(given, option, encoding)


def _languages(given: Any) -> list[str] | None:
    if given is None or given is False or (isinstance(given, str) and given == "none"):
        return None if given is None else []
    if not isinstance(given, str) or not all(map(has_lemmas, codes := language_codes(given))):
        raise InputError(
            "lemmas must be False, or a language that has a dictionary, such as 'en' or 'fr'; "
            f"got {given!r:.80}"
        )
    return codes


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
        by_phrase = self.n_documents[self._first_phrase :]
        by_phrase += document_frequencies(phrases, rows, by_phrase.size)

    def add_spans(self, chunks: Stream, spans: Sequence[Array]) -> None:
        """`spans` are starts, stops and entries. Where two overlap, the earlier has the text."""
        starts, stops, entries = (column[np.argsort(spans[0], kind="stable")] for column in spans)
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


def cleaning_table(corpus: Mapping[str, Any]) -> pd.DataFrame:
    """From a corpus's manifest, or what a model holds of it. Each rule's commonest come first."""
    settings = stored_cleaning(corpus)
    entries = zip(settings.entries, settings.n_documents, _shares(settings), strict=False)
    rows = [(rule, text or "(withheld)", n, share) for (rule, text), n, share in entries if n]
    if n_duplicates := corpus.get("n_duplicates"):
        rows.insert(0, ("duplicate", "documents that repeat an earlier one", n_duplicates, None))
    rules = list(dict.fromkeys(row[0] for row in rows))
    rows.sort(key=lambda row: (rules.index(row[0]), -row[2]))
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def dropped_shares(corpus: Mapping[str, Any]) -> dict[str, float]:
    """The share of the characters that each rule dropped, the largest first."""
    settings, totals = stored_cleaning(corpus), defaultdict[str, float](float)
    for (rule, _), share in zip(settings.entries, _shares(settings), strict=False):
        totals[rule] += share or 0
    ranked = sorted(totals, key=totals.__getitem__, reverse=True)
    return {rule: totals[rule] for rule in ranked if totals[rule]}


def dropped_note(shares: Mapping[str, float]) -> str:
    rules = ", ".join(f"{rule} {_percent(share)}" for rule, share in shares.items())
    return f"{_percent(sum(shares.values()))} of the text ({rules})"


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.{int(0 < share < 0.095)}%}"


def _shares(settings: Cleaning) -> list[float | None]:
    """None for each entry, where no characters were measured."""
    if not settings.n_characters_read:
        return [None] * len(settings.n_documents)
    return [n_dropped / settings.n_characters_read for n_dropped in settings.n_characters]


def cleaning_options(corpus: Mapping[str, Any]) -> dict[str, str]:
    """Empty if all are off."""
    if (settings := stored_cleaning(corpus)) == Cleaning():
        return {}
    options = {name: getattr(settings, name) for name in ("boilerplate", "numbers", "phrases")}
    options["lemmas"] = ",".join(settings.lemmas) or "none"
    more = {"synonyms": settings.synonyms and "list", "term_separator": settings.term_separator}
    return options | {name: value for name, value in more.items() if value}


def stored_cleaning(corpus: Mapping[str, Any]) -> Cleaning:
    return Cleaning(**(corpus.get("tokenizer") or {}).get("cleaning", {}))
