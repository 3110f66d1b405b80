"""Exports with a tag at the start of each field: Web of Science, RIS and MEDLINE.

The three differ only in their tags, and in what a line without one means. rispy and Biopython take
such a line for another item, and so cut a keyword that was wrapped.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from dask_apm.errors import InputError
from dask_apm.reading.bibliographies import TAGS, Record
from dask_apm.storage.files import MAX_CHARACTERS, File, too_long

_PROSE = {tag for tags in TAGS.values() for tag in (*tags.title, *tags.abstract)}
_FIRST_LINES = 12
_TYPESET = str.maketrans("\u00a0–—", " --")  # what a word processor makes of a tag's end


class _Dialect(NamedTuple):
    name: str
    start: re.Pattern[str]  # a record's first line
    end: re.Pattern[str] | None  # its last, unless it only ends where the next one starts
    tag: re.Pattern[str]  # a field's first line: its name, and the gap after it
    lists: Collection[str] = ()  # Their further lines are items. Those of other fields are wrapped.


_DIALECTS = {
    "wos": _Dialect(
        "Web of Science",
        re.compile(r"PT[ \t][A-Z]"),
        re.compile(r"ER\s*$"),
        re.compile(r"([A-Z][A-Z0-9])([ \t]|$)"),
        {"AF", "AU", "BA", "BE", "BF", "C1", "CA", "CR", "ED", "GP"},
    ),
    "ris": _Dialect(
        "RIS",
        re.compile(r"TY( {1,3}|\t)-(\s|$)"),
        re.compile(r"ER( {1,3}|\t)-\s*$"),
        re.compile(r"([A-Z][A-Z0-9]{1,5})( {1,3}|\t)-(?=\s|$)"),
        {"A1", "A2", "A3", "A4", "AD", "AU", "KW", "L1", "N1", "UR"},
    ),
    # ERIC writes this format too, with no PMID.
    "medline": _Dialect(
        "MEDLINE",
        re.compile(r"PMID-|OWN - ERIC"),
        None,
        re.compile(r"(?=.{4} ?-)([A-Z][A-Z0-9]{0,3}) *()-"),
    ),
}


def tagged_format(start: str) -> str | None:
    """Of a file that starts so. A few lines may stand above the first record."""
    lines = [line for line in start.translate(_TYPESET).splitlines() if line.strip()]
    for kind, dialect in _DIALECTS.items():
        for first, second in itertools.pairwise(lines[:_FIRST_LINES]):
            # "PT J" is a journal's article, and "PT Barnum" is prose.
            is_sure = kind != "wos" or len(first.strip()) == 4 or is_wos_file(lines[0])
            if dialect.start.match(first) and dialect.tag.match(second) and is_sure:
                return kind
    return None


def is_wos_file(first_line: str) -> bool:
    return first_line.startswith(("FN ", "FN\t"))


def read_tagged(kind: str, encoding: str, file: File, notes: list[str]) -> Iterator[Record]:
    dialect, origin, is_empty = _DIALECTS[kind], f"{file}, line", True
    for number, lines in _cut(file, encoding, dialect):
        is_empty = False
        yield origin, number, _fields(lines, dialect)
    if is_empty:
        notes.append(f"{file} has no record of {dialect.name}")


def _fields(lines: list[str], dialect: _Dialect) -> Mapping[str, str]:
    """With semicolons between the items of each."""
    pieces, name, gap = defaultdict[str, list[str]](list), "", None
    for line in lines[:-1] if dialect.end else lines:
        tag = dialect.tag.match(line)
        # Where tags have a wider gap, a line that begins with "UK - " or "UK " is prose.
        if tag and (tag[2] != " " or gap in (None, " ")):
            name, line, gap = tag[1], line[tag.end() :], gap or tag[2]
            is_item = name not in _PROSE
        else:
            is_item = name in dialect.lists
        pieces[name] += ["; " if is_item else " ", line.strip()] if line.strip() else []
    return {name: "".join(parts[1:]) for name, parts in pieces.items()}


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
