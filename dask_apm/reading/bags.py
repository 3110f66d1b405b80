"""Documents as pairs of a word's id, from 0, and its count: LDA-C files and gensim's corpora."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import (
    MAX_WORDS,
    RUN_ENTRIES,
    Entries,
    Matrix,
    check_counts,
    first_outside,
)
from dask_apm.reading.entry_files import note_last_line
from dask_apm.reading.request import Request
from dask_apm.reading.rows import BATCH_CHARACTERS
from dask_apm.storage.files import File

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_LDA_C_LINE = re.compile(rf"\s*+([0-9]{{1,18}})((?:[ \t]++-?+[0-9]++:{_NUMBER})*+)\s*+", re.ASCII)


class _Bags(NamedTuple):
    first: int  # the row of the first document
    sizes: Array
    pairs: Array
    origin: str
    numbers: Sequence[int]  # of each document, in the origin


def from_lda_c(file: File, request: Request, notes: list[str]) -> Matrix:
    return _from_bags(_lda_c_blocks(file, request.encoding, notes), file.path, request)


def from_gensim(items: Iterable[tuple[int, Any]], name: str, request: Request) -> Matrix:
    """`items` are numbered lists of pairs."""
    request.takes("a gensim corpus", "words")
    return _from_bags(_gensim_blocks(items), name, request)


def _from_bags(blocks: Iterable[Callable[[], _Bags]], name: str, request: Request) -> Matrix:
    words = request.word_list
    limit = MAX_WORDS if words is None else words.size
    reason = "the limit is" if words is None else f"the {request.called('words')} allow"
    return Matrix(name, None, entries=(partial(_entries, bags, limit, reason) for bags in blocks))


def _entries(parse: Callable[[], _Bags], limit: int, reason: str) -> Entries:
    bags = parse()
    rows, (words, counts) = np.repeat(np.arange(bags.sizes.size), bags.sizes), bags.pairs.T

    def place(entry: int) -> str:
        return f"{bags.origin} {bags.numbers[rows[entry]]}"

    if (bad := first_outside(words, 0, limit - 1)) is not None:
        raise InputError(
            f"{place(bad)}: the word id {words[bad]:.15g} is out of range; "
            f"{reason} 0 to {limit - 1}"
        )
    check_counts(counts, lambda entry: f"{place(entry)}: the count of word {words[entry]:.0f}")
    return Entries(rows + bags.first, words, counts, rows.size, bags.first + bags.sizes.size)


def _lda_c_blocks(file: File, encoding: str, notes: list[str]) -> Iterator[Callable[[], _Bags]]:
    """An empty document is written as 0, so a blank line is none."""
    lines, first, size = {}, 0, 0
    for number, line in enumerate(file.lines(encoding, "replace"), 1):
        if not line.isspace():
            lines[number] = line
            note_last_line(line, file, notes)
        if (size := size + len(line) + 64) >= BATCH_CHARACTERS:
            yield partial(_parse_lines, lines, first, f"{file}, line")
            lines, first, size = {}, first + len(lines), 0
    yield partial(_parse_lines, lines, first, f"{file}, line")


def _parse_lines(lines: dict[int, str], first: int, origin: str) -> _Bags:
    sizes, tables = [], [np.empty(0)]
    for number, line in lines.items():
        if not (parts := _LDA_C_LINE.fullmatch(line)):
            raise InputError(
                f"{origin} {number} is not LDA-C, such as '2 0:1 7:3'; it ends in "
                f"{line.strip()[-40:]!r}. Is the file truncated?"
            )
        sizes.append(parts[2].count(":"))
        if sizes[-1] != int(parts[1]):
            raise InputError(
                f"{origin} {number} promises {parts[1]} words and has {sizes[-1]}. Is the "
                "file truncated?"
            )
        tables.append(np.fromstring(parts[2].replace(":", " "), sep=" "))
    pairs = np.concatenate(tables).reshape(-1, 2)
    return _Bags(first, np.array(sizes, np.int64), pairs, origin, list(lines))


def _gensim_blocks(items: Iterable[tuple[int, Any]]) -> Iterator[Callable[[], _Bags]]:
    tables, size = [], 0
    for number, pairs in items:
        try:
            table = np.array(list(pairs) or np.empty((0, 2)))
            if table.ndim != 2 or table.shape[1] != 2 or table.dtype.kind not in "iuf":
                raise ValueError
        except (TypeError, ValueError):
            raise InputTypeError(
                f"document {number} is not a list of (word id, count): {pairs!r:.80}"
            ) from None
        tables.append(table)
        if (size := size + len(table) + 16) >= RUN_ENTRIES:
            yield _joined(tables, number + 1)
            tables, size = [], 0
    if tables:
        yield _joined(tables, number + 1)


def _joined(tables: list[Array], stop: int) -> Callable[[], _Bags]:
    sizes, start = np.array([len(table) for table in tables]), stop - len(tables)
    return partial(_Bags, start, sizes, np.concatenate(tables), "document", range(start, stop))
