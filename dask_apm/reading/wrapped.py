"""Records that a web service has wrapped in an object, as in {"count": 2, "results": [...]}.

Such an object is a page. A file may hold several, and a record may itself hold a list, as a post
does its comments. So a list is taken unasked only where the object is plainly no document.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.columns import TEXT_NAMES, Headings, key_of, possible_names
from dask_apm.reading.iterables import HEAD_ITEMS, Item, field_of
from dask_apm.reading.request import Request
from dask_apm.storage.files import File

#: So many of a file's first values show whether they are pages.
FIRST_PAGES = 8
_DEEPEST = 4  # objects around a list


def find_records(
    pages: Sequence[Any], file: File, request: Request, notes: list[str]
) -> tuple[str | None, Request]:
    """The dotted name of the list of documents, if they are in one, and the request for them.

    The name is empty where the object itself stands for the list.
    """
    where = file.path
    if not (pages := [page for page in pages if isinstance(page, dict)]):
        return None, request
    if len(pages) == 1 and _is_keyed(pages[0]):
        return "", request
    asked = possible_names(request.text_column) if request.text_column is not None else []
    asked = [name for name in asked if "," not in name and name[:1] != "["] or asked
    if path := next(filter(None, (_list_in(pages, name) for name in asked)), None):
        names = [name.removeprefix(f"{path}.") for name in asked]
        return path, replace(request, text_column=names)
    paths = dict.fromkeys(path for page in pages for path in _lists(page, _DEEPEST))
    lists = {path: _first_records(pages, path) for path in paths}
    wanted = asked or request.earlier_texts
    own_text = _text_field(pages, wanted, bool(asked))
    has_items = any(True for page in pages for path in paths for _ in records_in(page, path))
    if paths and not (has_items or own_text or pages[1:] or _prose(pages[0])):  # a last page
        raise EmptyError(f"there are no documents in {where}")
    if not any(lists.values()) or len({tuple(_prose(page)) for page in pages}) > 1:
        return None, request
    texts = {
        path: text for path in lists if (text := _text_field(lists[path], wanted, bool(asked)))
    }
    largest = max(lists, key=lambda path: _size(lists[path]))
    if not texts:
        is_all = not own_text and len(pages) == 1 and len(lists[largest]) > 1
        is_all &= 2 * _size(list(records_in(pages[0], largest))) > _size(pages)
        return largest if is_all else None, request
    depth = min(path.count(".") for path in texts)
    path, *rivals = (path for path in texts if path.count(".") == depth)
    if own_text:
        # In a folder of posts, each is longer than most of its comments.
        outer = 0 if file.is_named else _size(field_of(pages[0], own_text, "")) * len(lists[path])
        if asked or outer > _size([field_of(record, texts[path], "") for record in lists[path]]):
            inner = _choosing(f"{path}.{texts[path]}")
            notes += [f"{where} was taken for one document; {inner} reads its list"] * (
                not pages[1:]
            )
            return None, request
        notes += [
            f"read the list {path!r} of {where}; {_choosing(own_text)} takes the object itself"
        ] * bool(re.search(r"\s", str(field_of(pages[0], own_text, ""))))  # Not for "OK".
    if rivals or not (wanted or largest in texts or key_of(texts[path]) == "text"):
        listed = str(list(dict.fromkeys([path, *rivals, largest])))[1:-1]
        raise InputError(
            f"{where} has the lists {listed}; name the one with the documents and "
            f"the field with their text, as in {_choosing(f'{path}.{texts[path]}')}"
        )
    if others := [other for other in texts if other != path]:
        notes.append(f"read the list {path!r} of {where}, and skipped {others}")
    return path, request


def unwrapped(pages: Iterable[Item], path: str, where: str) -> Iterator[Item]:
    """The records of all the pages, numbered from 1."""
    numbers = itertools.count(1)
    for number, page in pages:
        if not isinstance(page, dict):
            raise InputError(f"{where} {number} is no object with the list {path!r}: {page!r:.80}")
        yield from ((next(numbers), record) for record in records_in(page, path))


def records_in(value: Any, path: str) -> Iterator[Any]:
    """The items of the lists at a dotted name, which may lead through other lists."""
    if isinstance(value, list):
        yield from (found for item in value for found in records_in(item, path)) if path else value
    elif not path and _is_keyed(value):
        if all(map(str.isdigit, rows := next(iter(value.values())))):  # as pandas writes a table
            yield from ({name: cells.get(row) for name, cells in value.items()} for row in rows)
        else:
            yield from ({"id": key} | record for key, record in value.items())
    elif path and isinstance(value, dict):
        outer, _, inner = (path, "", "") if path in value else path.partition(".")
        yield from records_in(field_of(value, outer, None), inner)


def _is_keyed(value: Any) -> bool:
    """Whether it is an object that stands for a list, with a record under each id."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    records = list(itertools.islice(value.values(), HEAD_ITEMS))
    if not all(isinstance(record, dict) and record for record in records):
        return False
    has_ids = any(
        mark.isdigit() for key in (*itertools.islice(value, 8), *records[0]) for mark in key
    )
    return has_ids and 2 * len(records[0].keys() & records[1].keys()) > len(records[0])


def _first_records(pages: Sequence[Any], path: str) -> list[dict[str, Any]]:
    records = (record for page in pages for record in records_in(page, path))
    return [record for record in itertools.islice(records, HEAD_ITEMS) if isinstance(record, dict)]


def _list_in(pages: Sequence[Any], name: str) -> str | None:
    """The last list of records on the way to a field."""
    starts = [name[:at] for at, mark in enumerate(name) if mark == "."]
    return next((path for path in reversed(starts) if _first_records(pages, path)), None)


def _lists(value: dict[str, Any], depth: int) -> Iterator[str]:
    for key, inner in value.items():
        if isinstance(inner, list) or _is_keyed(inner):
            yield key
        elif isinstance(inner, dict) and depth > 1:
            yield from (f"{key}.{path}" for path in _lists(inner, depth - 1))


def _text_field(
    records: Sequence[dict[str, Any]], wanted: Sequence[str], is_told: bool
) -> str | None:
    """One of the `wanted`, or else, unless the user has told those, one with a text's name."""
    for name in wanted:
        if any(field_of(record, name, None) is not None for record in records):
            return name
    keys = dict.fromkeys(k for record in records for k, v in record.items() if isinstance(v, str))
    columns = Headings(list(dict.fromkeys(key for record in records for key in record)), "")
    named = [columns.names[at] for at in columns.title_and_abstract()]
    named += [key for key in keys if key_of(key) in TEXT_NAMES]
    return next(iter(named), None) if not is_told else None


def _prose(page: dict[str, Any]) -> list[str]:
    """What a document has of its own. Pages differ only in numbers, dates and cursors."""
    texts = ((key, value) for key, value in page.items() if isinstance(value, str))
    return [value for key, value in texts if value.count(" ") > 1 or key_of(key) in TEXT_NAMES]


def _size(values: Any) -> int:
    """The characters of all the strings in it."""
    size, waiting = 0, [values]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        size += len(value) if isinstance(value, str) else 0
    return size


def _choosing(name: str) -> str:
    return f'text_column="{name}" (--text-column {name})'
