"""What the user says about a source."""

import codecs
import dataclasses
import datetime
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from dask_apm.corpus_store.metadata import (
    SOURCE,
    THREAD,
    Column,
    ColumnProfile,
    array_name,
    find_grouping,
    is_derived,
    settle,
    settle_again,
    thread_name,
    without_period,
)
from dask_apm.errors import InputError, InputTypeError
from dask_apm.ingest_options import IngestOptions
from dask_apm.kernels.records import Array
from dask_apm.options import FORMATS, KEEP_OR_DROP, ORIENTATIONS, flag, one_of
from dask_apm.reading.labels import check_length, read_labels
from dask_apm.reading.path_pattern import PathPattern
from dask_apm.reading.values import COUNTED_DATES
from dask_apm.text.cleaning.lemmas import dictionary_version
from dask_apm.text.cleaning.settings import Asked, Cleaning
from dask_apm.text.rules import TextRules
from dask_apm.text.stop_lists import StopLists

TEXT_OPTIONS = (
    *("tokenizer", "stop_words", "extra_stop_words", "split", "duplicates"),
    *("clean", "boilerplate", "numbers", "phrases", "lemmas"),
)
METADATA_OPTIONS = ("metadata_columns", "date_format")
TABLE_OPTIONS = ("text_column", "id_column", "word_column", "count_column", *METADATA_OPTIONS)
_SPECIFIC = ("words", "sheet", "column_names", "layer", "rows", *TEXT_OPTIONS, *TABLE_OPTIONS)


@dataclass(kw_only=True)
class Request(IngestOptions):
    """The options of `ingest` that describe the source. They are checked on creation."""

    #: What is stored of an earlier corpus, whose treatment of text this one is to follow.
    earlier: Mapping[str, Any] | None = None
    #: The name of that corpus's column of threads, if it has one.
    earlier_threads: str | None = None
    #: The one of `metadata_columns` that means the threads of mail if the source lacks it.
    asked_threads: str | None = None
    #: The options that were taken from the corpus that is appended to.
    inherited: tuple[str, ...] = ()
    #: Those of the `metadata_columns` that are kept only because the source is a bibliography.
    unasked: tuple[str, ...] = ()
    #: The headings of columns to keep if a table of texts has them.
    wanted: tuple[str, ...] = ()
    #: What the user should know of how the source was read.
    notes: list[str] = field(default_factory=list)
    #: How many documents were dropped for repeating an earlier one.
    n_duplicates: int = 0
    #: The share of the text that each rule of cleaning dropped.
    dropped: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, options: IngestOptions) -> "Request":
        return cls(**vars(options))

    def __post_init__(self) -> None:
        for name in ("append", "overwrite", "progress"):
            flag(name, getattr(self, name))
        if self.append and self.overwrite:
            raise InputError("give the append option or the overwrite option, not both")
        if flag("replace", self.replace) and not self.append:
            raise InputError(
                "the replace option corrects stored documents, and needs the append option; to "
                "replace the whole corpus, use the overwrite option"
            )
        if self.preview not in (True, False, "all"):
            raise InputError(f"preview must be True or False, or 'all', got {self.preview!r}")
        self.preview = "all" if self.preview == "all" else bool(self.preview)
        self.split, self.replace = _checked_split(self.split), flag("replace", self.replace)
        if not (self.cluster_column is False or isinstance(self.cluster_column, str | None)):
            raise InputTypeError(
                f"cluster_column must be a column's name or False, got {self.cluster_column!r:.80}"
            )
        one_of("duplicates", self.duplicates, KEEP_OR_DROP)
        for name, choices in (("format", FORMATS), ("rows", ORIENTATIONS)):
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), choices)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
            if codecs.lookup(self.encoding).name == "utf-8":
                self.encoding = "utf-8-sig"  # A byte-order mark is no part of the text.
        except (LookupError, TypeError) as error:
            raise InputError(f"encoding is {self.encoding!r}, which is no text encoding") from error
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputTypeError(f"tokenizer must be a function, got {self.tokenizer!r:.80}")
        if isinstance(texts := self.text_column, Iterable) and not isinstance(texts, str | tuple):
            texts = list(texts)  # A tuple may be one heading of a DataFrame.
            self.text_column = texts[0] if len(texts) == 1 else texts
        if self.metadata_columns is not None:
            given = self.metadata_columns
            is_list = isinstance(given, Iterable) and not isinstance(given, str)
            self.metadata_columns = list(dict.fromkeys(map(str, given if is_list else [given])))
        if (names := self.column_names) is not None:
            if not isinstance(names, Iterable) or not (names := _names(names)):
                raise InputError(f"column_names must list the headings, got {self.column_names!r}")
            self.column_names = names
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if twice := [name for name in self.path_columns if name in self.metadata]:
            raise InputError(f"the column {twice[0]!r} is in path_pattern and in metadata_columns")

    @property
    def metadata(self) -> list[str]:
        return list(self.metadata_columns or ())

    @property
    def earlier_texts(self) -> list[str]:
        """The headings that the earlier corpus had its text under."""
        stored = (self.earlier or {}).get("text_column") or []
        return [stored] if isinstance(stored, str) else list(stored)

    @property
    def is_appending(self) -> bool:
        """Else `earlier` is None, or what a model knows of its corpus."""
        return self.earlier is not None and "metadata" in self.earlier

    @property
    def is_correcting(self) -> bool:
        return self.replace and self.is_appending

    @property
    def path_columns(self) -> list[str]:
        return _columns_of(self.path_pattern)

    @cached_property
    def asked(self) -> Asked:
        given = self.clean, self.boilerplate, self.numbers, self.phrases, self.lemmas
        return Asked.read(*given, self.encoding)

    @cached_property
    def stop_lists(self) -> StopLists:
        return StopLists.read(self.stop_words, self.extra_stop_words, self.encoding)

    @cached_property
    def word_list(self) -> Array | None:
        return read_labels(self.words, "words", self.encoding)

    @cached_property
    def id_list(self) -> Array | None:
        return read_labels(self.ids, "ids", self.encoding)

    def inherit(self, manifest: Mapping[str, Any]) -> None:
        """Read as the corpus with this manifest was read, where nothing else is said."""
        headings = _by_heading(manifest)
        asked = [name for name, column in headings.items() if not column.get("is_unasked")]
        in_paths = {*self.path_columns, *_columns_of(manifest["path_pattern"])}
        stored = {
            **{
                name: manifest[name]
                for name in ("id_column", "date_format", "split", "path_pattern", "column_names")
            },
            "metadata_columns": [name for name in asked if name not in in_paths],
            "duplicates": _duplicates_of(manifest),
        }
        if self.ids is not None:
            del stored["id_column"]
        if in_paths & set(self.metadata):  # They now come in the table itself.
            del stored["path_pattern"]
        for name, own in (("split", self.split), ("preview", self.preview == "all" and "all")):
            if own and own != manifest[name]:
                raise InputError(
                    f"the corpus was stored with {name}={manifest[name]!r}, which an append cannot "
                    f"change; leave out the {name} option"
                )
        self.earlier, self.preview = manifest, self.preview and manifest["preview"]
        self.earlier_threads = thread_name(manifest["metadata"])
        self.inherited = tuple(name for name in stored if not self._is_given(name))
        for name in self.inherited:
            setattr(self, name, stored[name])
        if new := [name for name in self.metadata + self.path_columns if name not in headings]:
            raise InputError(
                f"an append cannot add the column {new[0]!r}; the corpus keeps "
                f"{list(headings) or 'none'}"
            )

    def with_earlier_split(self) -> "Request":
        """For a model's new documents: cut texts as its own were cut, unless told otherwise."""
        if self.split is None and (split := (self.earlier or {}).get("split")):
            return dataclasses.replace(self, split=split, inherited=(*self.inherited, "split"))
        return self

    def with_earlier_duplicates(self) -> "Request":
        """For a re-fit: drop duplicates if the model's corpus did."""
        duplicates, inherited = _duplicates_of(self.earlier or {}), (*self.inherited, "duplicates")
        return dataclasses.replace(self, duplicates=duplicates, inherited=inherited)

    def keep_cluster_column(self) -> None:
        """For a new corpus, which keeps the column whether or not `metadata_columns` has it."""
        if not isinstance(self.cluster_column, str):
            return
        known = [*self.metadata, *self.path_columns, *[SOURCE] * bool(self.split)]
        if self.cluster_column not in known and without_period(self.cluster_column) not in known:
            self.inherited += ("metadata_columns",) * (self.metadata_columns is None)
            self.metadata_columns = [*self.metadata, without_period(self.cluster_column)]
            if self.cluster_column.rstrip("_") == THREAD:
                self.asked_threads = self.cluster_column

    def keep_wanted(self, has: Callable[[str], bool]) -> None:
        """The first table decides, so that all the files of a source have the same columns."""
        known = self.metadata + self.path_columns
        if found := [
            name for name in dict.fromkeys(self.wanted) if has(name) and name not in known
        ]:
            self.metadata_columns = [*self.metadata, *found]
        self.wanted = ()

    def cluster_name(self, columns: Sequence[Column]) -> str | None:
        """What to store as the clusters of documents that keep these columns.

        By default it is that of the `earlier` corpus, or else a mail's thread or a passage's text.
        """
        if (given := self.cluster_column) is False:
            return None
        names = {own["heading"]: own["name"] for own in reversed(columns)}
        if given is not None:
            stem = given if given in names else without_period(given)
            name = names.get(stem, stem) + given.removeprefix(stem)
            return find_grouping("cluster_column", name, columns).name
        earlier, kept = (self.earlier or {}).get("cluster_column"), [own["name"] for own in columns]
        # Both are None for a new corpus. For a later one, the threads may have another name.
        if earlier == self.earlier_threads and (threads := thread_name(columns)):
            return threads
        if self.is_appending or (earlier and {earlier, without_period(earlier)} & set(kept)):
            return earlier
        return SOURCE if self.split and SOURCE in kept else None

    def keep_unasked(self, fields: Sequence[str]) -> None:
        """All of them, unless the user has chosen. An append keeps those that the corpus has."""
        if self.earlier is not None and self.is_appending:
            stored = _by_heading(self.earlier)
            fields = [name for name in fields if stored.get(name, {}).get("is_unasked")]
        elif self.earlier is not None or self._is_given("metadata_columns"):
            return
        self.unasked = tuple(n for n in fields if n not in self.metadata + self.path_columns)
        self.metadata_columns = [*self.metadata, *self.unasked]

    def settle(self, evidence: Sequence[ColumnProfile]) -> list[Column]:
        """`evidence` is for each of the `metadata` and `path_columns`, or empty if none came."""
        names = self.metadata + self.path_columns
        if not evidence:
            return []
        if self.asked_threads and len(evidence) < len(names):
            names.remove(self.asked_threads)
        if self.earlier is None or not self.is_appending:
            found, is_split = dict(zip(names, evidence, strict=True)), bool(self.split)
            return settle(found, self.date_format, self.unasked, self.notes, is_split=is_split)
        stored = _by_heading(self.earlier)
        return [
            settle_again(stored[name], own, self.notes) | {"array": array_name(position)}
            for position, (name, own) in enumerate(zip(names, evidence, strict=True))
        ]

    def text_rules(self, notes: list[str]) -> TextRules:
        if self.earlier is None:
            return TextRules.new(self.tokenizer, self.stop_lists, self.asked)
        stored = TextRules.restore(self.tokenizer, self.earlier.get("tokenizer"))
        if self._is_given("stop_words") or self._is_given("extra_stop_words"):
            given = stored.stopping(self.stop_lists)
            if stored.stop_words not in (given.stop_words, given.token_stop_words):
                raise InputError(
                    "the corpus has other stop words, which an append cannot change; leave out "
                    "the stop_words and extra_stop_words options to use them"
                )
        cleaning = stored.cleaning or Cleaning()
        if option := cleaning.differing(self.asked, stored.with_lists(self.asked).cleaning):
            raise InputError(
                f"the corpus was stored with another value of the {option} option, which an append "
                "cannot change; leave it out to use the stored rules, or ingest everything anew"
            )
        if cleaning.lemmas and cleaning.dictionary_version != dictionary_version():
            notes.append(
                f"the corpus's lemmas came from {cleaning.dictionary_version}, and "
                f"here are {dictionary_version()}, so some forms may now count as other words"
            )
        return stored

    def takes(self, what: str, *allowed: str, refuse: Sequence[str] = ()) -> None:
        """Refuse the options that would have no effect on this kind of source."""
        for own in dataclasses.fields(self):
            is_unfit = own.name in (*_SPECIFIC, *refuse) and own.name not in allowed
            if is_unfit and self._is_given(own.name):
                raise InputError(f"the {own.name} option does not apply to {what}")

    def without_paths(self, what: str) -> None:
        """For a source with no path for each document. An append leaves those columns blank."""
        if self._is_given("path_pattern"):
            raise InputError(f"the path_pattern option does not apply to {what}")
        self.path_pattern = None

    def _is_given(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(Request, name)
        is_default = value is default or (isinstance(value, str) and value == default)
        return not is_default and name not in self.inherited

    def check_shape(self, shape: tuple[int, int], of: str) -> None:
        check_length(self.word_list, self.called("words"), shape[1], "columns", of)
        check_length(self.id_list, self.called("ids"), shape[0], "rows", of)

    def called(self, name: str) -> str:
        """``words`` or ``ids``, with the file that they came from."""
        given = getattr(self, name)
        return f"{name} in {given}" if isinstance(given, str | os.PathLike) else name

    def words_are_rows(self, shape: tuple[int, int], of: str) -> bool:
        """Whether a matrix that may lie either way is words × documents."""
        if self.rows is not None:
            return self.rows == "words"
        for name, labels in (("words", self.word_list), ("ids", self.id_list)):
            if labels is not None and labels.size not in shape:
                raise InputError(
                    f"got {labels.size:,} {self.called(name)} for {of}, which has {shape[0]:,} "
                    f"rows and {shape[1]:,} columns"
                )
            if labels is not None and shape[0] != shape[1]:
                return (labels.size == shape[0]) == (name == "words")
        words = ", or the words option" * (shape[0] != shape[1])
        raise InputError(
            f"cannot tell whether the {shape[0]:,} rows or the {shape[1]:,} columns of {of} are "
            f"its documents; give the rows option, 'documents' or 'words'{words}"
        )


def _names(given: Iterable[Any]) -> list[str]:
    return [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]


def _columns_of(path_pattern: str | None) -> list[str]:
    return [] if path_pattern is None else PathPattern(path_pattern).columns


def _duplicates_of(corpus: Mapping[str, Any]) -> Literal["keep", "drop"]:
    return "keep" if corpus.get("n_duplicates") is None else "drop"


def _by_heading(manifest: Mapping[str, Any]) -> dict[str, Column]:
    """The kept columns that came from the source."""
    return {own["heading"]: own for own in manifest["metadata"] if not is_derived(own)}


def _checked_split(split: Any) -> Any:
    if split is None or split is False or (isinstance(split, str) and split == "paragraph"):
        return split
    if isinstance(split, bool) or not isinstance(split, Integral) or int(split) < 1:
        raise InputError(f"split must be 'paragraph' or a number of words, got {split!r:.80}")
    return int(split)


def _check_date_format(form: Any) -> None:
    if isinstance(form, str) and form in COUNTED_DATES:
        return
    try:
        example = datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC).strftime(form)
        if datetime.datetime.strptime(example, form).year != 2001:
            raise ValueError("it has no year")
    except (TypeError, ValueError, re.error) as error:
        raise InputError(
            f"date_format must be like '%d/%m/%Y', or one of {', '.join(COUNTED_DATES)}; got "
            f"{form!r}: {error}"
        ) from error


def counted_note(what: str, first: object, count: int) -> str:
    return f"{what} ({first})" + f", and {count - 1:,} more" * (count > 1)
