"""Documents as pairs of a word's id, from 0, and its count: LDA-C files and gensim's corpora."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus_store.ingesting.entries import Entries, from_runs, sort_entries
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import MAX_WORDS, check_counts, first_outside
from dask_apm.reading.entry_files import note_last_line
from dask_apm.reading.request import Request
from dask_apm.reading.rows import BATCH_CHARACTERS, Source
from dask_apm.storage.files import File

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_LDA_C_LINE = re.compile(rf"\s*+([0-9]{{1,18}})((?:[ \t]++-?+[0-9]++:{_NUMBER})*+)\s*+", re.ASCII)


class Bags(NamedTuple):
    first: int  # the row of the first document
    sizes: Array
    pairs: Array
    origin: str
    numbers: Sequence[int]  # of each document, in the origin


class _BagLines(NamedTuple):
    first: int
    origin: str
    lines: dict[int, str]


def from_lda_c(file: File, request: Request, stage: Stage) -> Source:
    return from_bags(_blocks(file, request), _parse_lines, file.path, request, stage)


def from_bags(
    parts: Iterable[tuple[int, Any]],
    parse: Callable[[Any], Bags] | None,
    name: str,
    request: Request,
    stage: Stage,
) -> Source:
    """Each part comes with its number of documents. Without `parse`, it is `Bags` already."""
    n_documents, words = 0, request.word_list

    def counted() -> Iterator[Any]:
        nonlocal n_documents
        for size, part in parts:
            n_documents += size
            yield part

    limit = MAX_WORDS if words is None else words.size
    reason = "the limit is" if words is None else f"the {request.called('words')} allow"
    runs = sort_entries(bag_entries, counted(), stage, parse, limit, reason)
    n_used = max((run.n_words for run in runs), default=0)
    n_words = n_used if words is None else limit
    # These formats do not state their words. A dictionary's ids cannot slip, and a list's can.
    if (
        words is not None
        and n_used < limit
        and request.earlier is None
        and not isinstance(request.words, Mapping)
    ):
        notes.append(
            f"{name} uses only the first {n_used:,} of the {limit:,} {request.called('words')}; "
            f"check that they belong together, and that word 0 is {words[0]!r:.60}"
        )
    return from_runs(runs, (n_documents, n_words), name)


def bag_entries(part: Any, parse: Callable[[Any], Bags] | None, limit: int, reason: str) -> Entries:
    bags = parse(part) if parse else part
    rows, (words, counts) = np.repeat(np.arange(bags.sizes.size), bags.sizes), bags.pairs.T

    def place(entry: int) -> str:
        return f"{bags.origin} {bags.numbers[rows[entry]]}"

    if (bad := first_outside(words, 0, limit - 1)) is not None:
        raise InputError(
            f"{place(bad)}: the word id {words[bad]:.15g} is out of range; "
            f"{reason} 0 to {limit - 1}"
        )
    check_counts(counts, lambda entry: f"{place(entry)}: the count of word {words[entry]:.0f}")
    return Entries(rows + bags.first, words, counts, rows.size)


def _blocks(file: File, request: Request) -> Iterator[tuple[int, _BagLines]]:
    """An empty document is written as 0, so a blank line is none."""
    lines, first, size = {}, 0, 0
    for number, line in enumerate(file.lines(request.encoding, "replace"), 1):
        if not line.isspace():
            lines[number] = line
            note_last_line(line, file, request)
        if (size := size + len(line) + 64) >= BATCH_CHARACTERS:
            yield len(lines), _BagLines(first, f"{file}, line", lines)
            lines, first, size = {}, first + len(lines), 0
    yield len(lines), _BagLines(first, f"{file}, line", lines)


def _parse_lines(block: _BagLines) -> Bags:
    sizes, tables = [], [np.empty(0)]
    for number, line in block.lines.items():
        if not (parts := _LDA_C_LINE.fullmatch(line)):
            raise InputError(
                f"{block.origin} {number} is not LDA-C, such as '2 0:1 7:3'; it ends in "
                f"{line.strip()[-40:]!r}. Is the file truncated?"
            )
        sizes.append(parts[2].count(":"))
        if sizes[-1] != int(parts[1]):
            raise InputError(
                f"{block.origin} {number} promises {parts[1]} words and has {sizes[-1]}. Is the "
                "file truncated?"
            )
        tables.append(np.fromstring(parts[2].replace(":", " "), sep=" "))
    pairs = np.concatenate(tables).reshape(-1, 2)
    return Bags(block.first, np.array(sizes, np.int64), pairs, block.origin, list(block.lines))
