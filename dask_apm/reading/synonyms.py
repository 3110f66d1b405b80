"""The `synonyms` option: a mapping, or a file of two columns such as VOSviewer's thesaurus."""

import csv
import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from dask_apm.errors import InputError, InputTypeError
from dask_apm.storage.files import local_path, read_lines
from dask_apm.text.tokenizer import fold

_HEADING_ROWS = 10  # A title may stand above it.
_HEADINGS = (
    {"label", "word", "term", "keyword", "from", "old", "original", "variant", "synonym"},
    {"replace by", "replace with", "replacement", "to", "new", "synonym", "preferred", "canonical"},
)


def read_synonyms(given: Any, encoding: str) -> dict[str, str] | None:
    """Each entry with what it is counted as in the end, which is empty for one to drop."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return _resolved(_pairs_in(given, encoding))
    if not isinstance(given, Mapping | pd.Series):
        raise InputTypeError(
            f"synonyms must be a file, or a dict like {{'corn': 'maize'}}; got {given!r:.80}"
        )
    pairs = [(entry, "" if pd.isna(target) is True else target) for entry, target in given.items()]
    for pair in pairs:
        if not all(isinstance(side, str) for side in pair):
            raise InputTypeError(
                f"synonyms must give one string for each, as {{'corn': 'maize'}}; got {pair!r:.80}"
            )
    return _resolved(pairs)


def _pairs_in(path: Any, encoding: str) -> list[tuple[str, str]]:
    """Those under known headings, or else those of a file that has only the two columns."""
    lines = read_lines(local_path(path, "synonyms"), "synonyms", encoding)
    tables = {
        mark: list(csv.reader(lines.values(), delimiter=mark, skipinitialspace=True))
        for mark in "\t;,"
    }
    for rows in tables.values():
        for number, row in enumerate(rows[:_HEADING_ROWS]):
            cells = [_key(cell).replace("_", " ") for cell in row]
            left, right = (
                [n for n, cell in enumerate(cells) if cell in names] for names in _HEADINGS
            )
            if left and right and left[0] != right[-1]:
                filled = (row + [""] * len(cells) for row in rows[number + 1 :])
                return [(row[left[0]], row[right[-1]]) for row in filled if row[left[0]]]
    # A name may hold a comma, so the first mark that parts any line is the one.
    if not (
        rows := next((rows for rows in tables.values() if max(map(len, rows), default=0) > 1), [])
    ):
        raise InputError(f"synonyms in {path} must be two columns, parted by tabs or commas")
    for number, row in zip(lines, rows, strict=False):
        if any(row[2:]) or (any(row) and not row[0]):
            raise InputError(
                f"line {number} of {path} must be a word and what it is replaced by; with more "
                "columns, head those two 'label' and 'replace by'"
            )
    return [(row[0], "".join(row[1:])) for row in rows if any(row)]


def _resolved(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """One that is replaced by another entry follows that on."""
    spellings, targets = dict[str, str](), dict[str, str]()
    for entry, target in pairs:
        if not any(letter.isalnum() for letter in entry):
            raise InputError(f"synonyms must replace words, and {entry!r} has no letter or digit")
        spellings[key := _key(entry)] = " ".join(entry.split())
        if _key(earlier := targets.setdefault(key, target)) != _key(target):
            raise InputError(f"synonyms replace {entry!r} by {earlier!r} and by {target!r}")
    resolved = {}
    for key, entry in spellings.items():
        chain = [key]
        while (following := _key(targets[chain[-1]])) in targets and following != chain[-1]:
            if following in chain:
                raise InputError(f"synonyms go round in a circle: {', '.join(map(repr, chain))}")
            chain.append(following)
        resolved[entry] = " ".join(targets[chain[-1]].split())
    return dict(sorted(resolved.items()))


def _key(entry: str) -> str:
    return " ".join(fold(entry).split())
