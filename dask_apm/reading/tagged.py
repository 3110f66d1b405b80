"""Exports with a tag at the start of each field: Web of Science, RIS and MEDLINE.

rispy and Biopython read the fields. They are given one record at a time, since they tell no line,
rispy holds a whole file, and it passes over a record that lacks its first or its last tag.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import rispy
from Bio import Medline

from dask_apm.errors import InputError
from dask_apm.reading.bibliographies import TAGS, Record
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long

# The other fields of Web of Science go on to the next line where they are too long for one.
_AN_ITEM_A_LINE = {*rispy.config.WOK_LIST_TYPE_TAGS, "BE", "C1", "ED"} - {"RI"}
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
    return {tag: _joined(parts, tag in _AN_ITEM_A_LINE) for tag, parts in fields.items()}


def _ris_fields(lines: list[str]) -> Mapping[str, str]:
    fields = _by_rispy(_RisParser, lines)
    return {tag: _joined(parts, tag not in _PROSE) for tag, parts in fields.items()}


def _medline_fields(lines: list[str]) -> Mapping[str, str]:
    # Biopython would make a tag of any line's first four characters.
    lines = [line if _MEDLINE_TAG.match(line) else f"      {line.lstrip()}" for line in lines]
    return {tag: _joined(parts, tag not in _PROSE) for tag, parts in Medline.read(lines).items()}


def _joined(parts: str | list[str], are_items: bool) -> str:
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
