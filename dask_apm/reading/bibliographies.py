"""Bibliographic exports as tables, whether they come tagged or with their tags for headings.

A record's title and abstract are its text, and every other field that holds something is a column.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from dask_apm.reading.columns import Headings, text_table, unasked_columns
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Row, Table, counted_note, place_of
from dask_apm.storage.files import File
from dask_apm.text.hashes import hash_texts

#: Where it starts, as in ("a.ris, line", 7), and its fields by their tags.
Record: TypeAlias = tuple[str, int, Mapping[str, str]]

_YEAR = re.compile(r"(?<!\d)(\d)[,.\s]?(\d{3})")  # A spreadsheet may have marked its thousands.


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
        self._skips = request.takes_source_ids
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
        unasked = unasked_columns([tag for tag in fields if tag not in used], request)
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


def _first(record: Mapping[str, str], tags: Sequence[str]) -> str:
    return next((record[tag] for tag in tags if record.get(tag)), "")
