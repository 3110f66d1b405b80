"""Bibliographic exports as tables: Web of Science, RIS and MEDLINE.

A record's title and abstract are its text, and every other field that holds something is a column.

rispy and Biopython read the tagged fields. They are given one record at a time, since they tell no
line, rispy holds a whole file, and it passes over a record that lacks its first or its last tag.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import rispy
from Bio import Medline

from dask_apm.errors import InputError
from dask_apm.reading.columns import Headings, text_table
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table, counted_note, place_of
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long
from dask_apm.text.hashes import hash_texts

#: Where it starts, as in ("a.ris, line", 7), and its fields by their tags.
Record: TypeAlias = tuple[str, int, Mapping[str, str]]

_YEAR = re.compile(r"(?<!\d)(\d)[,.\s]?(\d{3})")  # A spreadsheet may have marked its thousands.

# The other fields of Web of Science go on to the next line where they are too long for one.
_AN_ITEM_A_LINE = {*rispy.config.WOK_LIST_TYPE_TAGS, "BE", "C1", "ED"} - {"RI"}


class Tags(NamedTuple):
    """A format's tags for what every record has. Of several, the first that is filled counts."""

    title: tuple[str, ...]
    abstract: tuple[str, ...]
    year: tuple[str, ...]
    id: str
    identity: tuple[str, ...]  # what tells a record from another with its title


TAGS = {
    "wos": Tags(("TI",), ("AB",), ("PY", "EA"), "UT", ("UT", "DI")),
    "ris": Tags(
        ("TI", "T1", "CT", "BT"), ("AB", "N2"), ("PY", "Y1", "DA"), "ID", ("DO", "AN", "UR", "ID")
    ),
    "medline": Tags(("TI", "BTI"), ("AB", "OAB"), ("DP",), "PMID", ("PMID",)),
}
_TEXTS = ("title", "abstract")


class Bibliography:
    """Creating it reads all the files, since a field may first come in the last record.

    Unless the request names the columns to keep, it keeps all that hold something.
    """

    def __init__(
        self,
        files: Sequence[File],
        records: Callable[[File, list[str]], Iterable[Record]],
        tags: Tags,
        request: Request,
        notes: list[str],
    ) -> None:
        self._records, self._tags = records, tags
        self._skips = request.id_column is not False and request.ids is None
        self._first_places: dict[int, int] = {}  # by hashes, of each id with its title
        #: Where records have no ids: by each one's place, a hash of what it is known by instead.
        self.identities: dict[tuple[str, int], int] = {}
        fields: dict[str, bool] = dict.fromkeys([*_TEXTS, "year"], False)
        for file in files:
            for _, _, record in self._completed(file, notes):
                fields |= {tag: fields.get(tag) or bool(value) for tag, value in record.items()}
        unfilled = {tag for tag, is_filled in fields.items() if not is_filled}
        # An append finds nothing under a tag that only the earlier records have.
        names = [*fields, *(name for name in request.metadata if request.is_appending)]
        columns = Headings(list(dict.fromkeys(names)), str(files[0]))

        id_ = columns.find(request.id_column or None, (), "id_column")
        used = {*_TEXTS, *tags.title[:2], *tags.abstract, *unfilled}
        if request.id_column is None and fields.get(tags.id):
            id_ = columns.names.index(tags.id)
            used.add(tags.id)
        stored = [name for name in request.earlier_texts if name in fields]
        texts = columns.several(request.text_column or stored or _TEXTS, "text_column")
        unasked = _unasked([tag for tag in fields if tag not in used], request)
        request = replace(request, metadata_columns=[*request.metadata, *unasked])
        if "abstract" in unfilled and "title" not in unfilled and request.text_column is None:
            notes.append(
                f"no record of {files[0]} has an abstract, so the text is only the titles; export "
                "the full records to have more"
            )

        layout, positions = text_table(columns, texts, id_, request, is_typed=False)
        self._layout = layout._replace(unasked=unasked)
        self._keys = [columns.names[position] for position in positions]

    def read(self, file: File, _request: Request, notes: list[str]) -> Table:
        return Table(self._layout, self._rows(file, notes))

    def _rows(self, file: File, notes: list[str]) -> Iterator[Row]:
        repeats, blanks = [], []
        for origin, number, record in self._completed(file, notes):
            # The exports of searches overlap. RIS's ids may only count the records of one file.
            key = _first(record, self._tags.identity), record["title"]
            place = hash((origin, number))
            if (
                all(key)
                and self._skips
                and self._first_places.setdefault(hash(key), place) != place
            ):
                repeats.append(place_of(origin, number))
                continue
            known_by = key[0] or record["abstract"]
            if known_by and key[1] and self._skips and "id" not in self._layout.fields:
                self.identities[origin, number] = int(hash_texts([f"{known_by}\0{key[1]}"])[0])
            if not any(map(record.get, self._layout.text_columns)):
                blanks.append(place_of(origin, number))
            yield origin, number, [record.get(name) for name in self._keys]
        if blanks:
            texts = " or ".join(self._layout.text_columns)
            note = f"kept a record with no {texts} as an empty document"
            notes.append(counted_note(note, blanks[0], len(blanks)))
        if repeats:
            note = "skipped a record with the title and the DOI or id of an earlier one"
            notes.append(counted_note(note, repeats[0], len(repeats)))

    def _completed(self, file: File, notes: list[str]) -> Iterator[Record]:
        """With the fields that have one name in all formats."""
        title, abstract, year, *_ = self._tags
        for origin, number, record in self._records(file, notes):
            found = _YEAR.search(" ".join(record.get(tag, "") for tag in year))
            texts = {"title": _first(record, title), "abstract": _first(record, abstract)}
            yield (
                origin,
                number,
                {**record, **texts, "year": str(int(found[1] + found[2])) if found else ""},
            )


def _unasked(fields: Sequence[str], request: Request) -> tuple[str, ...]:
    """All of them, unless the user has chosen. An append keeps those that the corpus has."""
    if request.earlier is not None:
        fields = [name for name in fields if name in request.earlier_unasked]
    elif request.is_given("metadata_columns"):
        return ()
    return tuple(name for name in fields if name not in request.metadata + request.path_columns)


def _first(record: Mapping[str, str], tags: Sequence[str]) -> str:
    return next((record[tag] for tag in tags if record.get(tag)), "")


_PROSE = {*TAGS["ris"].title, *TAGS["ris"].abstract, "OAB", "BTI"}
_FIRST_LINES = 12
_TYPESET = str.maketrans("\u00a0–—", " --")  # what a word processor makes of a tag's end
_RIS_TAG = re.compile(r"([A-Z][A-Z0-9]{1,5})( {1,3}|\t)-(?=\s|$)")
_MEDLINE_TAG = re.compile(r"[A-Z][A-Z0-9 ]{3} ?-")


class _RisParser(rispy.RisParser):
    """Programs write longer tags, such as PMID, and other gaps than two spaces."""

    gap = "  "

    def parse_line(self, line: str) -> tuple[str | None, str]:
        match = _RIS_TAG.match(line)
        if match and match[1] == self.START_TAG:
            self.gap = match[2]
        # A line of an abstract may begin with "UK - ".
        if match and (match[2] != " " or self.gap == " "):
            return match[1], line[match.end() :].strip()
        return None, line.strip()


def _by_rispy(parser: Any, lines: list[str]) -> dict[str, list[str]]:
    """Each field as the list of its lines. By default rispy would keep only a tag's first use."""
    used = (tag for line in lines for tag in (line[:2], *line.split(None, 1)[:1]))
    tags: dict[str | None, str] = {None: parser.START_TAG} | {tag: tag for tag in used}
    reader = parser(mapping=tags, list_tags=tags, delimiter_tags_mapping={})
    return reader.parse_lines(iter(lines))[0]


def _wos_fields(lines: list[str]) -> Mapping[str, str]:
    fields = _by_rispy(rispy.WokParser, lines)
    return {tag: _joined_field(parts, tag in _AN_ITEM_A_LINE) for tag, parts in fields.items()}


def _ris_fields(lines: list[str]) -> Mapping[str, str]:
    fields = _by_rispy(_RisParser, lines)
    return {tag: _joined_field(parts, tag not in _PROSE) for tag, parts in fields.items()}


def _medline_fields(lines: list[str]) -> Mapping[str, str]:
    # Biopython would make a tag of any line's first four characters.
    lines = [line if _MEDLINE_TAG.match(line) else f"      {line.lstrip()}" for line in lines]
    return {
        tag: _joined_field(parts, tag not in _PROSE) for tag, parts in Medline.read(lines).items()
    }


def _joined_field(parts: str | list[str], are_items: bool) -> str:
    return (
        parts if isinstance(parts, str) else ("; " if are_items else " ").join(filter(None, parts))
    )


class _Dialect(NamedTuple):
    name: str
    start: re.Pattern[str]  # a record's first line
    end: re.Pattern[str] | None  # its last, unless it only ends where the next one starts
    tag: re.Pattern[str]  # a field's first line
    fields: Callable[[list[str]], Mapping[str, str]]


_DIALECTS = {
    "wos": _Dialect(
        "Web of Science",
        re.compile(r"PT [A-Z]"),
        re.compile(r"ER\s*$"),
        re.compile(r"[A-Z][A-Z0-9]( |$)"),
        _wos_fields,
    ),
    "ris": _Dialect(
        "RIS",
        re.compile(r"TY( {1,3}|\t)-(\s|$)"),
        re.compile(r"ER( {1,3}|\t)-\s*$"),
        _RIS_TAG,
        _ris_fields,
    ),
    # ERIC writes this format too, with no PMID.
    "medline": _Dialect(
        "MEDLINE", re.compile(r"PMID-|OWN - ERIC"), None, _MEDLINE_TAG, _medline_fields
    ),
}


def tagged_format(start: str) -> str | None:
    """Of a file that starts so. A few lines may stand above the first record."""
    lines = [line for line in start.translate(_TYPESET).splitlines() if line.strip()]
    for kind, dialect in _DIALECTS.items():
        for first, second in itertools.pairwise(lines[:_FIRST_LINES]):
            # "PT J" is a journal's article, and "PT Barnum" is prose.
            is_sure = kind != "wos" or len(first.strip()) == 4 or lines[0].startswith("FN ")
            if dialect.start.match(first) and dialect.tag.match(second) and is_sure:
                return kind
    return None


def read_tagged(kind: str, encoding: str, file: File, notes: list[str]) -> Iterator[Record]:
    dialect, origin, is_empty = _DIALECTS[kind], f"{file}, line", True
    for number, lines in _cut(file, encoding, dialect):
        is_empty = False
        yield origin, number, dialect.fields(lines)
    if is_empty:
        notes.append(f"{file} has no record of {dialect.name}")


def _cut(file: File, encoding: str, dialect: _Dialect) -> Iterator[tuple[int, list[str]]]:
    """The number of each record's first line, and its lines that are not blank."""
    first, size, record = 0, 0, list[str]()
    for number, line in enumerate(file.lines(encoding), 1):
        if not (line := line.rstrip()):
            continue
        if not line.isascii() and (tag := dialect.tag.match(line.translate(_TYPESET))):
            line = tag[0] + line[tag.end() :]
        if dialect.start.match(line):
            if record and dialect.end:
                break
            yield from [(first, record)] if record else ()
            first, size, record = number, 0, []
        elif _lacks_a_start(line, record, dialect):
            raise InputError(
                f"{file}, line {number} belongs to a record of {dialect.name} that lacks its first "
                f"line: {line[:60]!r}"
            )
        elif not record:
            continue  # such as the name of the database, or the record's number
        record.append(line)
        if (size := size + len(line)) > MAX_CHARACTERS:
            raise too_long(f"{file}: the record at line {first}")
        if dialect.end and dialect.end.match(line):
            yield first, record
            record = []
    if record and dialect.end:
        raise InputError(
            f"{file}: the record at line {first} does not end with the tag ER; is it truncated?"
        )
    yield from [(first, record)] if record else ()


def _lacks_a_start(line: str, record: list[str], dialect: _Dialect) -> bool:
    if dialect.end:
        return not record and bool(dialect.end.match(line))
    is_title = line.startswith("TI  -")
    return is_title and (not record or any(earlier.startswith("TI  -") for earlier in record))
