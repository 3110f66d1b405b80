"""What one ingest is asked: the options, checked, and what an earlier corpus adds to them."""

import codecs
import dataclasses
import datetime
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, cast

import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.ingest_options import CleaningOptions, ColumnOptions, IngestOptions, option_names
from dask_apm.kernels.records import Array
from dask_apm.options import FORMATS, KEEP_OR_DROP, ORIENTATIONS, flag, one_of
from dask_apm.reading.labels import check_length, read_labels
from dask_apm.reading.path_pattern import PathPattern
from dask_apm.reading.synonyms import read_synonyms
from dask_apm.reading.values import COUNTED_DATES
from dask_apm.storage.location import names_local, on_disk
from dask_apm.text.cleaning.lemmas import dictionary_version
from dask_apm.text.cleaning.settings import Asked, Cleaning
from dask_apm.text.rules import TextRules
from dask_apm.text.stop_lists import StopLists

TEXT_OPTIONS = (*option_names(CleaningOptions), "tokenizer", "split")
TABLE_OPTIONS = option_names(ColumnOptions)
METADATA_OPTIONS = ("metadata_columns", "date_format")
# Each of these applies to some kinds of source only.
_SPECIFIC = ("words", "sheet", "column_names", "layer", "rows", *TEXT_OPTIONS, *TABLE_OPTIONS)


class UnfitOptionError(InputError):
    """An option that has no use for the kind of source."""

    option = ""


@dataclass(frozen=True, kw_only=True)
class Request(IngestOptions):
    """The options are checked on creation. Files that they name are read once, on first use."""

    #: What is stored of an earlier corpus, whose treatment of text this one is to follow.
    earlier: Mapping[str, Any] | None = None
    #: Gives its words, which new forms of them are to join.
    earlier_words: Callable[[], Iterable[str]] = tuple
    #: The name of that corpus's column of threads, if it has one.
    earlier_threads: str | None = None
    #: Gives the id and the thread of each of its mails, which later replies are to join.
    earlier_mail: Callable[[], Iterable[tuple[str, str]]] = tuple
    #: The headings of the columns that it keeps by default, as of a bibliography or of mail.
    earlier_unasked: tuple[str, ...] = ()
    #: The options that were taken from it, and not given by the user.
    inherited: tuple[str, ...] = ()
    #: The one of `metadata_columns` that means the threads of mail if the source lacks it.
    asked_threads: str | None = None
    #: The headings of columns to keep if a table of texts has them.
    wanted: tuple[str, ...] = ()
    #: The DataFrame or the file that `metadata_columns` gave in place of headings.
    covariates: Any = None
    #: Whether the source is such a table, which has no text and all of whose columns are kept.
    keeps_all: bool = False

    def __post_init__(self) -> None:
        if (table := covariates_in(self.metadata_columns)) is not None:
            object.__setattr__(self, "covariates", table)
            object.__setattr__(self, "metadata_columns", None)
        for name, normalise in _NORMALISERS.items():
            object.__setattr__(self, name, normalise(getattr(self, name)))
        for name in ("append", "overwrite", "replace", "progress"):
            flag(name, getattr(self, name))
        if self.append and self.overwrite:
            raise InputError("give the append option or the overwrite option, not both")
        if self.replace and not self.append:
            raise InputError(
                "the replace option corrects stored documents, and needs the append option; to "
                "replace the whole corpus, use the overwrite option"
            )
        if not (self.cluster_column is False or isinstance(self.cluster_column, str | None)):
            raise InputTypeError(
                f"cluster_column must be a column's name or False, got {self.cluster_column!r:.80}"
            )
        one_of("duplicates", self.duplicates, KEEP_OR_DROP)
        for name, choices in (("format", FORMATS), ("rows", ORIENTATIONS)):
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), choices)
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputTypeError(f"tokenizer must be a function, got {self.tokenizer!r:.80}")
        if self.term_separator is not None and (self.tokenizer or self.split):
            raise InputError("the term_separator option goes with neither tokenizer nor split")
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if twice := [name for name in self.path_columns if name in self.metadata]:
            raise InputError(f"the column {twice[0]!r} is in path_pattern and in metadata_columns")

    @property
    def metadata(self) -> list[str]:
        return list(cast("list[str] | None", self.metadata_columns) or ())

    @property
    def earlier_texts(self) -> list[str]:
        """The headings that the earlier corpus had its text under."""
        stored = (self.earlier or {}).get("text_column") or []
        return [stored] if isinstance(stored, str) else list(stored)

    @property
    def takes_source_ids(self) -> bool:
        """Otherwise the user has listed the ids, or wants the documents numbered."""
        return self.ids is None and self.id_column is not False

    @property
    def is_appending(self) -> bool:
        """Else `earlier` is None, or what a model knows of its corpus."""
        return self.earlier is not None and "metadata" in self.earlier

    @property
    def is_correcting(self) -> bool:
        return self.replace and self.is_appending

    @property
    def path_columns(self) -> list[str]:
        return [] if self.path_pattern is None else PathPattern(self.path_pattern).columns

    @cached_property
    def asked(self) -> Asked:
        return Asked.read(self, read_synonyms(self.synonyms, self.encoding), self.encoding)

    @cached_property
    def stop_lists(self) -> StopLists:
        return StopLists.read(self.language, self.stop_words, self.extra_stop_words, self.encoding)

    @cached_property
    def word_list(self) -> Array | None:
        return read_labels(self.words, "words", self.encoding)

    @cached_property
    def id_list(self) -> Array | None:
        return read_labels(self.ids, "ids", self.encoding)

    def inheriting(self, **options: Any) -> "Request":
        """With these options too, but for those that the user has given."""
        taken = {name: value for name, value in options.items() if not self.is_given(name)}
        return dataclasses.replace(self, **taken, inherited=(*self.inherited, *taken))

    def with_earlier_split(self) -> "Request":
        """For a model's new documents: cut texts as its own were cut, unless told otherwise."""
        return self.inheriting(split=(self.earlier or {}).get("split"))

    def with_earlier_duplicates(self) -> "Request":
        """Drop duplicates if the earlier corpus did."""
        has_dropped = (self.earlier or {}).get("n_duplicates") is not None
        return self.inheriting(duplicates="drop" if has_dropped else "keep")

    def text_rules(self, notes: list[str]) -> TextRules:
        if self.earlier is None:
            return TextRules.new(self.tokenizer, self.stop_lists, self.asked)
        stored = TextRules.restore(self.tokenizer, self.earlier.get("tokenizer"))
        is_given = any(map(self.is_given, ("language", "stop_words", "extra_stop_words")))
        if is_given and not stored.has_stop_lists(self.stop_lists):
            raise InputError(
                "the corpus has other stop words, which an append cannot change; leave out the "
                "language, stop_words and extra_stop_words options to use them"
            )
        cleaning = stored.cleaning or Cleaning()
        if option := cleaning.differing(self.asked, stored.with_lists(self.asked).cleaning):
            raise InputError(
                f"the corpus was stored with another value of the {option} option, which an append "
                "cannot change; leave it out to use the stored rules, or ingest everything anew"
            )
        dictionary, *_ = (cleaning.dictionary_version or "").split(",")
        if cleaning.lemmas and dictionary != dictionary_version():
            notes.append(
                f"the corpus's lemmas came from {dictionary}, and "
                f"here are {dictionary_version()}, so some forms may now count as other words"
            )
        return stored

    @cached_property
    def drops_boilerplate(self) -> bool:
        return (self.text_rules([]).cleaning or Cleaning()).boilerplate != "keep"

    def takes(self, what: str, *allowed: str, refuse: Sequence[str] = ()) -> None:
        """Refuse the options that would have no effect on this kind of source."""
        self.refuses(what, *(name for name in _SPECIFIC if name not in allowed), *refuse)

    def refuses(self, what: str, *names: str) -> None:
        if given := next(filter(self.is_given, names), None):
            unless = ", unless it is a DataFrame or a table's file that exists"
            unless *= given == "metadata_columns"
            error = UnfitOptionError(f"the {given} option does not apply to {what}{unless}")
            error.option = given
            raise error

    def is_given(self, name: str) -> bool:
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


def _preview(given: Any) -> bool | str:
    if given not in (True, False, "all"):
        raise InputError(f"preview must be True or False, or 'all', got {given!r}")
    return "all" if given == "all" else bool(given)


def _split(given: Any) -> str | int | None:
    if given is None or given is False or (isinstance(given, str) and given == "paragraph"):
        return given
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 1:
        raise InputError(f"split must be 'paragraph' or a number of words, got {given!r:.80}")
    return int(given)


def _encoding(given: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), given)
        # A byte-order mark is no part of the text.
        return "utf-8-sig" if codecs.lookup(given).name == "utf-8" else given
    except (LookupError, TypeError) as error:
        raise InputError(f"encoding is {given!r}, which is no text encoding") from error


def _text_column(given: Any) -> Any:
    """One heading, or a list of several. A tuple may be one heading of a DataFrame."""
    if not isinstance(given, Iterable) or isinstance(given, str | tuple):
        return given
    headings = list(given)
    return headings[0] if len(headings) == 1 else headings


def covariates_in(given: Any) -> Any:
    """The table, if `metadata_columns` is one. source.txt is a heading unless it is a file."""
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    if isinstance(given, str):
        is_file = not names_local(given) or ("." in given and os.path.isfile(on_disk(given)))
        return given if is_file else None
    if hasattr(given, "to_pandas"):
        return given.to_pandas()
    return given if isinstance(given, pd.DataFrame | os.PathLike) else None


def _metadata_columns(given: Any) -> list[str] | None:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    return None if given is None else list(dict.fromkeys(map(str, given if is_list else [given])))


def _column_names(given: Any) -> list[str] | None:
    if given is None:
        return None
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, Iterable) or not (headings := [str(name).strip() for name in names]):
        raise InputError(f"column_names must list the headings, got {given!r}")
    return headings


#: Options that may be given in several forms, each with what checks it and brings it to one.
_NORMALISERS: dict[str, Callable[[Any], Any]] = {
    "preview": _preview,
    "split": _split,
    "encoding": _encoding,
    "text_column": _text_column,
    "metadata_columns": _metadata_columns,
    "column_names": _column_names,
}
