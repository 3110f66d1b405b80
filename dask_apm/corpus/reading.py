"""What the user says about a source, and what every reader makes of it."""

import codecs
import dataclasses
import datetime
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from dask_apm.corpus.labels import Labels, check_length, read_labels
from dask_apm.corpus.store.metadata import Column, Evidence, array_name, settle, settle_again
from dask_apm.corpus.text.rules import TextRules
from dask_apm.engine import Delayed
from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.options import FORMATS, ORIENTATIONS, flag, one_of

TEXT_OPTIONS = ("tokenizer", "stop_words", "extra_stop_words")
METADATA_OPTIONS = ("metadata_columns", "date_format")
TABLE_OPTIONS = ("text_column", "id_column", "word_column", "count_column", *METADATA_OPTIONS)
#: Those that new documents take. Their stop words are the earlier corpus's.
SOURCE_OPTIONS = (
    "ids",
    "format",
    "encoding",
    "tokenizer",
    "sheet",
    "layer",
    "rows",
    *TABLE_OPTIONS,
)
_SPECIFIC = ("words", "sheet", "layer", "rows", *TEXT_OPTIONS, *TABLE_OPTIONS)


class Piece(NamedTuple):
    """Consecutive documents."""

    rows: range
    counts: Delayed  # checked CSR
    labels: Delayed | None = None  # arrays of text by their names in a segment


class Source(NamedTuple):
    shape: tuple[int, int]
    pieces: list[Piece]
    name: str = "counts"
    in_memory: bool = False  # Sending it to a cluster would cost more than storing it from here.
    chunk_bytes: int = 0  # of a dense chunk, which cannot be read in parts
    words: Array | None = None
    labels: Mapping[str, Array] = {}  # as in a piece, for all documents
    metadata: Sequence[Column] = ()
    facts: Mapping[str, Any] = {}  # for the manifest


@dataclass
class Reading:
    """The options of `ingest` that describe the source. They are checked on creation."""

    words: Labels | None = None
    ids: Labels | None = None
    format: str | None = None
    encoding: str = "utf-8"
    text_column: Any = None
    id_column: Any | Literal[False] = None
    metadata_columns: Any = None
    date_format: str | None = None
    word_column: Any = None
    count_column: Any = None
    sheet: str | None = None
    layer: str | None = None
    rows: str | None = None
    tokenizer: Any = None
    stop_words: Any = "auto"
    extra_stop_words: Any = None
    preview: bool = True
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    #: What is stored of an earlier corpus, whose treatment of text this one is to follow.
    earlier: Mapping[str, Any] | None = None
    #: The options that were taken from the corpus that is appended to.
    inherited: tuple[str, ...] = ()
    #: What the user should know of how the source was read.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.preview = flag("preview", self.preview)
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
        if self.metadata_columns is not None:
            given = self.metadata_columns
            is_list = isinstance(given, Iterable) and not isinstance(given, str)
            self.metadata_columns = list(dict.fromkeys(map(str, given if is_list else [given])))
        if self.date_format is not None:
            _check_date_format(self.date_format)

    @property
    def metadata(self) -> list[str]:
        return self.metadata_columns or []

    @cached_property
    def word_list(self) -> Array | None:
        return read_labels(self.words, "words", self.encoding)

    @cached_property
    def id_list(self) -> Array | None:
        return read_labels(self.ids, "ids", self.encoding)

    def inherit(self, manifest: Mapping[str, Any]) -> None:
        """Read as the corpus with this manifest was read, where nothing else is said."""
        headings = [column["heading"] for column in manifest["metadata"]]
        stored = {
            "id_column": manifest["id_column"],
            "metadata_columns": headings,
            "date_format": manifest["date_format"],
        }
        if self.ids is not None:
            del stored["id_column"]
        self.earlier, self.preview = manifest, self.preview and manifest["preview"]
        self.inherited = tuple(name for name in stored if getattr(self, name) is None)
        for name in self.inherited:
            setattr(self, name, stored[name])
        if new := [name for name in self.metadata if name not in headings]:
            raise InputError(
                f"an append cannot add the column {new[0]!r}; the corpus keeps {headings or 'none'}"
            )

    def settle(self, evidence: Sequence[Evidence]) -> list[Column]:
        """`evidence` is for each of the `metadata`, or empty for a source without columns."""
        if not evidence:
            return []
        if self.earlier is None or "metadata" not in self.earlier:
            return settle(self.metadata, evidence, self.date_format, self.notes)
        stored = {column["heading"]: column for column in self.earlier["metadata"]}
        return [
            settle_again(stored[name], found, self.notes) | {"array": array_name(position)}
            for position, (name, found) in enumerate(zip(self.metadata, evidence, strict=True))
        ]

    def text_rules(self) -> TextRules:
        asked = self.tokenizer, self.stop_words, self.extra_stop_words, self.encoding
        if self.earlier is None:
            return TextRules.new(*asked)
        stored = TextRules.restore(self.tokenizer, self.earlier.get("tokenizer"))
        if self._is_given("stop_words") or self._is_given("extra_stop_words"):
            given = TextRules.new(*asked)
            if stored.stop_words not in (given.stop_words, given.token_stop_words):
                raise InputError(
                    "the corpus has other stop words, which an append cannot change; leave out "
                    "the stop_words and extra_stop_words options to use them"
                )
        return stored

    def takes(self, what: str, *allowed: str, refuse: Sequence[str] = ()) -> None:
        """Refuse the options that would have no effect on this kind of source."""
        for own in dataclasses.fields(self):
            is_unfit = own.name in (*_SPECIFIC, *refuse) and own.name not in allowed
            if is_unfit and self._is_given(own.name):
                raise InputError(f"the {own.name} option does not apply to {what}")

    def _is_given(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(Reading, name)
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
    try:
        example = datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC).strftime(form)
        if datetime.datetime.strptime(example, form).year != 2001:
            raise ValueError("it has no year")
    except (TypeError, ValueError, re.error) as error:
        raise InputError(f"date_format must be like '%d/%m/%Y', got {form!r}: {error}") from error


def counted_note(what: str, first: object, count: int) -> str:
    return f"{what} ({first})" + f", and {count - 1:,} more" * (count > 1)
