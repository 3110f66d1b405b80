"""Records that a web service has wrapped in an object, as in {"count": 2, "results": [...]}.

Such an object is a page, and a file may hold several. But a record may hold a list too, as a post
does its comments. So a list is taken unasked only where the objects are plainly no documents.
"""

import itertools
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.columns import ID_NAMES, TEXT_NAMES, Headings, key_of, possible_names
from dask_apm.reading.iterables import HEAD_ITEMS, Item, field_of
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note

#: So many of a file's first values show whether they are pages.
FIRST_PAGES = 8
_DEEPEST = 4  # objects around a list
_STATUS_NAMES = ("message", "description", "summary", "comment")  # A page may have these too.

_Object = dict[str, Any]


def find_records(
    values: Sequence[Any], where: str, request: Request, notes: list[str], *, is_alone: bool
) -> tuple[str | None, Request]:
    """The dotted name of the list of documents, if they are in one, and the request for them.

    The name is empty where the object itself stands for the list. It `is_alone` if it is all that
    the source holds.
    """
    if not (pages := [value for value in values if isinstance(value, dict)]):
        return None, request
    if len(pages) == 1 and (_is_keyed(pages[0]) or (is_alone and _columns(pages[0]))):
        return "", request
    asked = possible_names(request.text_column) if request.text_column is not None else []
    asked = [name for name in asked if "," not in name and name[:1] != "["] or asked
    if path := next(filter(None, (_list_in(pages, name) for name in asked)), None):
        return path, replace(request, text_column=[n.removeprefix(f"{path}.") for n in asked])

    paths = dict.fromkeys(path for page in pages for path in _lists(page, _DEEPEST))
    lists = {path: _first_records(pages, path) for path in paths}
    fields = {path: _text_field(records, asked, request) for path, records in lists.items()}
    texts = {path: f"{path}.{field}" for path, field in fields.items() if field}
    outer = _text_field(pages, asked, request)
    if not any(lists.values()):
        is_bare = not (outer or pages[1:] or _prose(pages[0]))
        if paths and is_bare and not any(list(_records(pages[0], path)) for path in paths):
            raise EmptyError(f"there are no documents in {where}")  # as on a last page
        return None, request
    if (outer and asked) or _are_documents(pages, outer, is_alone=is_alone):
        if is_alone and texts and not asked:
            inner = _choosing(next(iter(texts.values())))
            notes.append(f"{where} was taken for one document; {inner} reads its list")
        return None, request

    largest = max(lists, key=lambda path: _size(lists[path]))
    if not texts:  # The reader of records will ask which field it is.
        is_all = len(pages) == 1 and 2 * _size(list(_records(pages[0], largest))) > _size(pages)
        return largest if is_all and not outer and len(lists[largest]) > 1 else None, request
    depth = min(path.count(".") for path in texts)
    path, *rivals = (path for path in texts if path.count(".") == depth)
    is_sure = asked or largest in texts or fields[path] in ("text", *request.earlier_texts)
    if rivals or not is_sure:
        listed = str(list(dict.fromkeys([path, *rivals, largest])))[1:-1]
        raise InputError(
            f"{where} has the lists {listed}; name the one with the documents and the field with "
            f"their text, as in {_choosing(texts[path])}"
        )
    if others := [other for other in texts if other != path]:
        notes.append(f"read the list {path!r} of {where}, and skipped {others}")
    if outer and any(" " in str(page.get(outer)) for page in pages):  # It is more than "OK".
        notes.append(f"read the list {path!r} of {where}; {_choosing(outer)} takes its objects")
    return path, request


def unwrapped(pages: Iterable[Item], path: str, origin: str, notes: list[str]) -> Iterator[Item]:
    """The records of all the pages, numbered from 1."""
    numbers, lacking = itertools.count(1), []
    for number, page in pages:
        if not path and (columns := _columns(page)):
            rows = zip(*columns.values(), strict=True)
            page = [dict(zip(columns, row, strict=True)) for row in rows]
        outermost = path if isinstance(page, dict) and path in page else path.partition(".")[0]
        if path and not (isinstance(page, dict) and field_of(page, outermost, None) is not None):
            lacking.append(number)  # as where a service answered with an error
        else:
            yield from ((next(numbers), record) for record in _records(page, path))
    if lacking:
        note = f"skipped a value without the list {path!r}"
        notes.append(counted_note(note, f"{origin} {lacking[0]}", len(lacking)))


def _are_documents(objects: Sequence[_Object], text: str | None, *, is_alone: bool) -> bool:
    """`text` is their field with the name of a text. Pages differ only in numbers and cursors."""
    if text and key_of(text) not in _STATUS_NAMES:
        return True
    has_ids = Headings(list(objects[0]), "").has(ID_NAMES)
    if len(objects) == 1:
        return bool(text and has_ids and not is_alone)
    return has_ids or len({tuple(_prose(one)) for one in objects}) > 1


def _records(value: Any, path: str) -> Iterator[Any]:
    """The items of the lists at a dotted name, which may lead through other lists."""
    if isinstance(value, list):
        yield from (found for item in value for found in _records(item, path)) if path else value
    elif path and isinstance(value, dict):
        outer, _, inner = (path, "", "") if path in value else path.partition(".")
        yield from _records(field_of(value, outer, None), inner)
    elif _is_keyed(value):
        if all(map(str.isdigit, rows := next(iter(value.values())))):  # as pandas writes a table
            yield from ({name: cells.get(row) for name, cells in value.items()} for row in rows)
        else:
            yield from ({"id": key} | record for key, record in value.items())


def _is_keyed(value: Any) -> bool:
    """Whether it is an object that stands for a list, with a record under each id."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    records = list(itertools.islice(value.values(), HEAD_ITEMS))
    if not all(isinstance(record, dict) and record for record in records):
        return False
    has_ids = any(map(str.isdigit, "".join([*itertools.islice(value, 8), *records[0]])))
    return has_ids and 2 * len(records[0].keys() & records[1].keys()) > len(records[0])


def _columns(value: _Object) -> dict[str, list[Any]]:
    """Where it is a table with a list for each column: those as long as a list of sentences."""
    lists = {key: cells for key, cells in value.items() if isinstance(cells, list) and cells}
    if isinstance(value.get("text"), str) or any(dict in map(type, v) for v in lists.values()):
        return {}
    for cells in lists.values():
        if (
            2 * sum(isinstance(cell, str) and cell.count(" ") > 1 for cell in cells)
            > len(cells)
            > 1
        ):
            return {key: others for key, others in lists.items() if len(others) == len(cells)}
    return {}


def _first_records(pages: Sequence[_Object], path: str) -> list[_Object]:
    records = (record for page in pages for record in _records(page, path))
    return [record for record in itertools.islice(records, HEAD_ITEMS) if isinstance(record, dict)]


def _list_in(pages: Sequence[_Object], name: str) -> str | None:
    """The last list of records on the way to a field."""
    starts = [name[:at] for at, mark in enumerate(name) if mark == "."]
    return next((path for path in reversed(starts) if _first_records(pages, path)), None)


def _lists(value: _Object, depth: int) -> Iterator[str]:
    for key, inner in value.items():
        if isinstance(inner, list) or _is_keyed(inner):
            yield key
        elif isinstance(inner, dict) and depth > 1:
            yield from (f"{key}.{path}" for path in _lists(inner, depth - 1))


def _text_field(records: Sequence[_Object], asked: Sequence[str], request: Request) -> str | None:
    """The one that is asked for. Without any, the earlier corpus's or one with a text's name."""
    if asked:
        found = (n for n in asked if any(field_of(one, n, None) is not None for one in records))
        return next(found, None)
    columns = Headings(list(dict.fromkeys(key for record in records for key in record)), "")
    names = [*request.earlier_texts, *(columns.names[at] for at in columns.title_and_abstract())]
    named = (name for name in columns.names if key_of(name) in TEXT_NAMES)
    names += sorted(named, key=lambda name: key_of(name) in _STATUS_NAMES)

    def holds_text(cell: Any) -> bool:
        return isinstance(cell, str) or (isinstance(cell, list) and str in map(type, cell))

    return next((n for n in names if any(holds_text(field_of(r, n, None)) for r in records)), None)


def _prose(value: _Object) -> list[str]:
    """Its strings that are words, and no numbers, dates, cursors or statuses."""
    texts = (v for key, v in value.items() if isinstance(v, str) and key not in _STATUS_NAMES)
    return [text for text in texts if text.count(" ") > 1 or not text.isascii()]


def _size(values: Any) -> int:
    """The characters of all the strings in it."""
    size, waiting = 0, [values]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        size += len(value) if isinstance(value, str) else 0
    return size


def _choosing(name: str) -> str:
    return f'text_column="{name}" (--text-column {shlex.quote(name)})'
