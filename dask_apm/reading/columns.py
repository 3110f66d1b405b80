"""Which column of a table holds what."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dask_apm.errors import InputError
from dask_apm.reading.request import METADATA_OPTIONS, TEXT_OPTIONS, Request
from dask_apm.reading.rows import Batches, Layout, Table, array_name, batches

# The first of each wins where it is present. Of the others, there must be only one.
TEXT_NAMES = (
    *("text", "texts", "fulltext", "rawtext", "content", "contents", "body", "document", "doc"),
    *("article", "abstract", "summary", "description", "review", "reviewtext", "comment"),
    *("commenttext", "message", "tweet", "post", "sentence", "paragraph", "speech", "transcript"),
    *("selftext", "tokens"),
)
#: A table with one of each has its text in both. The first name that is present counts.
_TITLE_NAMES = (
    *("title", "articletitle", "documenttitle", "itemtitle", "papertitle", "primarytitle"),
    *("displayname", "titel", "titre", "título", "title题名", "题名", "标题"),
)
_ABSTRACT_NAMES = (
    *("abstract", "abstractnote", "abstracttext", "abstractinvertedindex", "selftext"),
    *("zusammenfassung", "résumé", "resumen", "resumo", "summary摘要", "摘要"),
)
_WHOLE_TEXT_NAMES = (
    *("text", "texts", "fulltext", "rawtext", "content", "contents", "body", "article", "speech"),
    *("transcript", "tokens"),
)
#: These may also name the documents of a table of counts.
TEXT_OR_ID = ("document", "doc")
ID_NAMES = ("id", "docid", "documentid")
#: The heading of the rows' names: none, or what readr or pandas made of that.
ROW_NAMES = ("", "...1", "Unnamed: 0")
WORD_NAMES = ("word", "words", "term", "token", "lemma", "ngram", "feature", "wordid", "termid")
COUNT_NAMES = ("count", "counts", "cnt", "n", "freq", "frequency", "tf", "tfidf", "value")
WIDEST_LONG = 6  # Among more columns of numbers, "word" and "count" are only words.
_DOCUMENT_NAMES = (*TEXT_OR_ID, "docid", "documentid")
_SHOWN = 30  # A survey has some twenty columns before its first question.

PLAIN_LINES = "Plain lines have the format 'lines' (--format lines)"
_ANY_TABLE = ("id_column", "sheet", "column_names", *METADATA_OPTIONS)


class ChosenColumns(NamedTuple):
    layout: Layout
    positions: list[int]  # of each field's column


class Headings:
    """A table's headings. They are matched without regard to case, spaces or underscores."""

    def __init__(self, names: Sequence[Any], where: str) -> None:
        self.names, self.where = [str(name).strip() for name in names], where
        self.keys = [key_of(name) for name in self.names]
        self._by_key = defaultdict[str, list[int]](list)
        for position, key in enumerate(self.keys):
            self._by_key[key].append(position)

    def __str__(self) -> str:
        names = [name for name in self.names if name]
        more = f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)
        return ", ".join(f"{name!r:.40}" for name in names[:_SHOWN]) + more

    def named(self, name: Any, option: str) -> int:
        if not (found := self._called(name)):
            raise InputError(f"{self.where} has no column {name!r} for {option}; it has {self}")
        if len(found) > 1:
            raise InputError(f"{self.where} has {len(found)} columns called {name!r}; rename one")
        return found[0]

    def several(self, given: Any, option: str) -> list[int]:
        """Of a name, a list, or names with commas between them. A heading may hold commas too."""
        parts = [] if self._called(given) else _parts(given)
        found = [position for part in parts for position in self.several(part, option)]
        return list(dict.fromkeys(found)) or [self.named(given, option)]

    def find(self, given: Any, obvious: Sequence[str], option: str) -> int | None:
        if given is not None:
            return None if given is False else self.named(given, option)
        found = self._positions(obvious[:1])
        exact = [position for position in found if self.names[position].lower() == obvious[0]]
        found = exact or found or self._positions(obvious)
        if len(found) > 1:
            rivals = " and ".join(repr(self.names[position]) for position in found)
            raise InputError(
                f"{self.where} has the columns {rivals}; choose with the {option} option"
            )
        return found[0] if found else None

    def has(self, obvious: Sequence[str]) -> bool:
        return bool(self._positions(obvious))

    def title_and_abstract(self) -> list[int]:
        """Their positions, or none unless it has both."""
        firsts = (
            next((at for name in names for at in self._positions([name])), None)
            for names in (_TITLE_NAMES, _ABSTRACT_NAMES)
        )
        found = [position for position in firsts if position is not None]
        return found if len(found) == 2 else []

    def kept(self, request: Request) -> dict[str, int]:
        """The position of each of the `metadata_columns`."""
        names = (n for n in request.metadata if n != request.asked_threads or self._called(n))
        return {name: self.named(name, "metadata_columns") for name in names}

    def all(self) -> dict[str, int]:
        """The position of each. Only the first may lack a name, as where it names the rows."""
        named = {name: self.named(name, "metadata_columns") for name in self.names if name}
        return named if all(self.names[:1]) else {"": 0} | named

    def _called(self, name: Any) -> list[int]:
        name = str(name).strip()
        alike = self._by_key.get(key := key_of(name), []) if name else []
        return [at for at in alike if self.names[at] == name] or (alike if key else [])

    def _positions(self, keys: Sequence[str]) -> list[int]:
        return sorted({at for key in keys if key for at in self._by_key.get(key, ())})


def key_of(name: str) -> str:
    """A byte-order mark stays in the first heading of a table that the user has read."""
    return re.sub(r"[\s_.\ufeff-]", "", name).casefold()


def possible_names(given: Any) -> list[str]:
    """All the headings that `Headings.several` could take it for."""
    return [str(given), *(name for part in _parts(given) for name in possible_names(part))]


def dotted_names(request: Request) -> list[str]:
    """The nested fields, such as data.selftext, that the options name. None is taken unasked."""
    given = request.text_column, request.id_column, request.word_column, request.count_column
    names = [name for option in given if option for name in possible_names(option)]
    names += [*request.metadata, *request.wanted, *request.earlier_texts]
    return [name for name in dict.fromkeys(names) if "." in name]


def _parts(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if "," in given and part.strip()]
    return list(given) if isinstance(given, Iterable) else []


def is_long(columns: Headings, request: Request) -> bool:
    if request.word_column is not None or request.count_column is not None:
        return True
    is_text = request.text_column is not None or columns.has(TEXT_NAMES[:1])
    return not is_text and columns.has(WORD_NAMES) and columns.has(COUNT_NAMES)


def is_bibliography(columns: Headings, request: Request) -> bool:
    """Whether it is a table of Web of Science, and no one column is meant for its text."""
    if request.keeps_all:
        return False
    if request.text_column is not None:
        is_one = key_of(str(request.text_column)) in columns.keys
        return has_wos_tags(columns) and not is_one
    earlier = [key_of(name) for name in request.earlier_texts]
    meant = [*earlier * (len(earlier) == 1), "text", "abstract", "tokens"]
    return has_wos_tags(columns) and not columns.has(meant)


def has_wos_tags(columns: Headings) -> bool:
    others = {"ab", "au", "pt", "py", "so", "ut"}
    return "ti" in columns.keys and len(others.intersection(columns.keys)) > 1


def choose(columns: Headings, request: Request, *, is_typed: bool) -> ChosenColumns:
    """Without `is_typed`, the headings are a row of cells that may prove to be data."""
    if request.keeps_all:  # Its first column stands in for the text that a table must have.
        return with_kept({"text": 0}, columns.all(), is_typed=is_typed)
    if is_long(columns, request):
        return with_kept(_long_fields(columns, request), columns.kept(request), is_typed=is_typed)
    obvious: Sequence[str] = ID_NAMES
    if has_wos_tags(columns):  # There ID holds keywords.
        obvious = ["ut"] * is_bibliography(columns, request)
    id_ = columns.find(request.id_column, obvious, "id_column")
    texts = _texts(columns, id_, request, is_typed)
    return text_table(columns, texts, id_, request, is_typed=is_typed)


def text_table(
    columns: Headings, texts: Sequence[int], id_: int | None, request: Request, *, is_typed: bool
) -> ChosenColumns:
    """With its text and its ids at these positions, and the kept columns after them."""
    fields = {f"text_{n}" if n else "text": position for n, position in enumerate(texts)}
    fields |= {} if id_ is None else {"id": id_}
    kept = columns.kept(request) | {
        name: columns.named(name, "metadata_columns")
        for name in request.wanted
        if name not in request.path_columns and columns.has([key_of(name)])
    }
    taken = {*fields.values(), *kept.values()}
    return with_kept(
        fields,
        kept,
        is_typed=is_typed,
        text_columns=tuple(columns.names[at] for at in texts),
        guessed_ids=columns.names[id_] if id_ is not None and request.id_column is None else None,
        others=tuple(name for at, name in enumerate(columns.names) if name and at not in taken),
    )


def unasked_columns(fields: Sequence[str], request: Request) -> tuple[str, ...]:
    """Of the `fields` that a format keeps by default: all of them, unless the user has chosen.

    An append keeps those that the corpus has.
    """
    if request.earlier is not None:
        fields = [name for name in fields if name in request.earlier_unasked]
    elif request.is_given("metadata_columns"):
        return ()
    return tuple(name for name in fields if name not in request.metadata + request.path_columns)


def with_kept(fields: dict[str, int], kept: dict[str, int], **layout: Any) -> ChosenColumns:
    """From the positions of the `fields` and of the `kept` headings, and the rest of a layout."""
    fields = fields | {array_name(n): position for n, position in enumerate(kept.values())}
    return ChosenColumns(Layout(tuple(fields), kept=tuple(kept), **layout), list(fields.values()))


def _texts(columns: Headings, id_: int | None, request: Request, is_typed: bool) -> list[int]:
    if request.text_column is not None:
        return columns.several(request.text_column, "text_column")
    if earlier := [name for name in request.earlier_texts if columns.has([key_of(name)])]:
        return columns.several(earlier, "text_column")
    if is_bibliography(columns, request):
        return [columns.keys.index(tag) for tag in ("ti", "ab") if tag in columns.keys]
    taken = {id_, *columns.kept(request).values()}
    free = Headings(
        ["" if n in taken else name for n, name in enumerate(columns.names)], columns.where
    )
    if (both := free.title_and_abstract()) and not free.has(_WHOLE_TEXT_NAMES):
        return both
    among = free if free.has(TEXT_NAMES) and not columns.has(TEXT_NAMES[:1]) else columns
    if (text := among.find(None, TEXT_NAMES, "text_column")) is not None:
        return [text]
    others = [position for position, name in enumerate(free.names) if name]
    # Beside an only column there may be pandas' index, or nothing after a last separator.
    is_alone = sum(map(bool, columns.names)) == 1 and len(columns.names) <= 2
    if len(others) == 1 and (is_typed or id_ is not None or is_alone):
        return others
    advice = (
        f". Is its header missing? Then give column_names. {PLAIN_LINES}, and a table of counts "
        "needs its other columns named as id_column or metadata_columns"
    ) * (not is_typed)
    raise InputError(
        f"cannot tell which column of {columns.where} holds the text; choose with the "
        f"text_column option among {columns}{advice}"
    )


def _long_fields(columns: Headings, request: Request) -> dict[str, int]:
    document_names = _DOCUMENT_NAMES if columns.has(_DOCUMENT_NAMES) else ID_NAMES
    texts = [name for name in TEXT_NAMES if name not in _DOCUMENT_NAMES]
    is_told = request.word_column is not None or request.count_column is not None
    kept = set(columns.kept(request).values())
    if not is_told and any(key in texts and n not in kept for n, key in enumerate(columns.keys)):
        raise InputError(
            f"{columns.where} may hold text, or a count of a word in each row; give the "
            f"text_column option or the word_column option among {columns}"
        )
    fields = {}
    for field, obvious in (("word", WORD_NAMES), ("count", COUNT_NAMES), ("id", document_names)):
        option = f"{field}_column"
        if (position := columns.find(getattr(request, option), obvious, option)) is None:
            raise InputError(
                f"{columns.where} looks like a table of document, word and count; choose its "
                f"{option} among {columns}, or the text_column if it holds text"
            )
        fields[field] = position
    return fields


def as_rows(name: str, layout: Layout, parts: Iterable[Any], request: Request) -> Batches:
    """Refuses the options that have no use for a table with this layout."""
    if layout.is_long:
        named = "word_column", "count_column"
        request.takes("a long table of counts", *named, *_ANY_TABLE, refuse=["ids"])
    elif layout.is_wide:
        request.takes("a table with a column for each word", "rows", *_ANY_TABLE)
    else:
        request.takes("text", "text_column", *TEXT_OPTIONS, *_ANY_TABLE)
    return Batches(name, layout, parts)


def from_table(table: Table, name: str, request: Request) -> Batches:
    return as_rows(name, table.layout, ([batch] for batch in batches(table)), request)
