"""Counts that come as single entries: UCI, Matrix Market, 10x, LDA-C and gensim.

scipy's reader of entries holds the whole file, and stops at the first character that it does
not expect: it takes 2.5, "2,5" and 2e3 in an integer file all for 2. numpy's refuses or is right.
"""

import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.io

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.reading.counts import (
    MAX_DOCUMENTS,
    MAX_WORDS,
    RUN_ENTRIES,
    Entries,
    Matrix,
    check_counts,
    check_header,
    first_outside,
)
from dask_apm.reading.formats import TEN_X, ten_x_files
from dask_apm.reading.labels import check_length, distinct_labels
from dask_apm.reading.request import Request
from dask_apm.reading.rows import BATCH_CHARACTERS
from dask_apm.storage.files import File

_ENTRY_LINE = re.compile(r"^[^\S\n]*+[^%\s]", re.MULTILINE)
_LONGEST_LINE = 1 << 16

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_LDA_C_LINE = re.compile(rf"\s*+([0-9]{{1,18}})((?:[ \t]++-?+[0-9]++:{_NUMBER})*+)\s*+", re.ASCII)


class _Form(NamedTuple):
    """What a header says of the entries, which number their rows and columns from 1."""

    path: str
    n_header_lines: int
    shape: tuple[int, int]
    n_entries: int
    width: int = 3  # 2 where every count is 1; 1 for all cells, column after column
    is_symmetric: bool = False  # Only the lower triangle is written.
    words_are_rows: bool = False
    axes: tuple[str, str] = ("row", "column")


class _NumberLines(NamedTuple):
    line: int  # the number of its first
    entry: int  # how many came before it, where their places depend on that
    text: str


def from_uci(file: File, request: Request, notes: list[str]) -> Matrix:
    lines = enumerate(file.lines(request.encoding, "replace"), 1)
    head = list(itertools.islice(((n, line) for n, line in lines if not line.isspace()), 3))
    if len(head) < 3 or not all(re.fullmatch(r"\s*[0-9]{1,30}\s*", line) for _, line in head):
        raise InputError(
            f"cannot read {file} as a UCI bag of words: its first three lines must be the "
            "numbers of documents, words and entries"
        )
    n_documents, n_words, n_entries = (int(line) for _, line in head)
    form = _Form(
        file.path, head[2][0], (n_documents, n_words), n_entries, axes=("document", "word")
    )
    return _from_entries(file, form, request, notes)


def from_matrix_market(file: File, request: Request, notes: list[str]) -> Matrix:
    form = _header(file, request.encoding)
    if max(form.shape) > MAX_DOCUMENTS or not min(form.shape):  # Whichever way it lies.
        check_header((max(form.shape), min(form.shape)), form.n_entries, file.path)
    words_are_rows = not form.is_symmetric and request.words_are_rows(form.shape, file.path)
    return _from_entries(file, form._replace(words_are_rows=words_are_rows), request, notes)


def from_ten_x(files: Sequence[File], request: Request, notes: list[str]) -> Matrix:
    """Cells are the documents, and the symbols of genes the words."""
    parts = ten_x_files(files)
    for found, wanted in zip(parts, TEN_X, strict=True):
        if len(found) != 1:
            has = " and ".join(map(str, found[:2])) or "none"
            raise InputError(f"a 10x folder has one {' or '.join(wanted)}, and this has {has}")
    (matrix,), (features,), (barcodes,) = parts
    genes, cells = (_rows(file, request.encoding) for file in (features, barcodes))
    symbols = {line: row[:2][-1] for line, row in genes.items()}
    uses = Counter(symbols.values())  # A few symbols belong to several genes.
    names = {line: s if uses[s] == 1 else f"{s} ({genes[line][0]})" for line, s in symbols.items()}
    words = distinct_labels(names, "words", f"{features}, lines")
    ids = distinct_labels({n: row[0] for n, row in cells.items()}, "ids", f"{barcodes}, lines")

    form = _header(matrix, request.encoding)._replace(words_are_rows=True)
    check_length(words, f"features in {features}", form.shape[0], "rows", matrix.path)
    check_length(ids, f"barcodes in {barcodes}", form.shape[1], "columns", matrix.path)
    return _from_entries(matrix, form, request, notes)._replace(words=words, ids=ids)


def _rows(file: File, encoding: str) -> dict[int, list[str]]:
    lines = enumerate(file.lines(encoding), 1)
    return {number: line.strip().split("\t") for number, line in lines if not line.isspace()}


def _header(file: File, encoding: str) -> _Form:
    banner, sizes, number = "", "", 0
    for number, line in enumerate(file.lines(encoding, "replace"), 1):
        if number == 1:
            banner = line
        elif line.lstrip()[:1] not in ("", "%"):
            sizes = line
            break
    try:
        header = io.BytesIO(f"{banner[:200].strip()}\n{sizes[:200].strip()}\n".encode())
        n_rows, n_columns, n_entries, layout, field, symmetry = scipy.io.mminfo(header)
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {file} as Matrix Market: {error}") from error
    is_symmetric = symmetry == "symmetric" and n_rows == n_columns
    if field == "complex" or not (symmetry == "general" or is_symmetric):
        raise InputError(f"{file}: a {field} {symmetry} matrix of this shape cannot hold counts")
    width = 1 if layout == "array" else 2 if field == "pattern" else 3
    if width == 1:
        n_entries = n_rows * (n_rows + 1) // 2 if is_symmetric else n_rows * n_columns
    return _Form(file.path, number, (n_rows, n_columns), n_entries, width, is_symmetric)


def _from_entries(file: File, form: _Form, request: Request, notes: list[str]) -> Matrix:
    shape = form.shape[::-1] if form.words_are_rows else form.shape
    check_header(shape, form.n_entries, file.path)
    blocks = _entry_lines(file, form, request.encoding, notes)
    entries = (partial(_parse_block, block, form) for block in blocks)
    return Matrix(file.path, shape, entries=entries, n_entries=form.n_entries)


def note_last_line(text: str, file: File, notes: list[str]) -> None:
    # A cut after a point is harmless.
    if text[-1] != "\n" and re.search(r"[\s:][0-9]+\Z", text[-40:]):
        notes.append(
            f"{file} does not end with a line break; if it was cut off, its last count is wrong"
        )


def _entry_lines(
    file: File, form: _Form, encoding: str, notes: list[str]
) -> Iterator[_NumberLines]:
    with file.text(encoding, "replace") as stream:
        for _ in range(form.n_header_lines):
            stream.readline()
        line, entry = form.n_header_lines + 1, 0
        while text := stream.read(2 * BATCH_CHARACTERS):
            text += (rest := stream.readline(_LONGEST_LINE))
            n_lines = text.count("\n")
            if len(rest) == _LONGEST_LINE:
                raise InputError(
                    f"cannot read {file}: line {line + n_lines} is too long for an entry"
                )
            note_last_line(text, file, notes)
            yield _NumberLines(line, entry, text)
            line += n_lines
            entry += len(_ENTRY_LINE.findall(text)) if form.width == 1 else 0


def _parse_block(block: _NumberLines, form: _Form) -> Entries:
    table = _table(block, form)

    def line_of(entry: int) -> str:
        start = next(itertools.islice(_ENTRY_LINE.finditer(block.text), entry, None)).start()
        return f"{form.path}, line {block.line + block.text.count(chr(10), 0, start)}"

    if form.width == 1:
        places = _cell_places(block.entry + np.arange(len(table)), form)
    else:
        places = table[:, 0], table[:, 1]
    for numbers, size, axis in zip(places, form.shape, form.axes, strict=True):
        if (bad := first_outside(numbers, 1, size)) is not None:
            raise InputError(
                f"{line_of(bad)}: {axis} {numbers[bad]:.15g} is out of range; the header gives "
                f"{axis}s 1 to {size}"
            )
    rows, columns = (numbers.astype(np.int64) - 1 for numbers in places)
    counts = np.ones(len(table)) if form.width == 2 else table[:, -1]
    check_counts(
        counts,
        lambda entry: (
            f"{line_of(entry)}: the count at {form.axes[0]} {rows[entry] + 1}, {form.axes[1]} "
            f"{columns[entry] + 1} (numbered from 1)"
        ),
    )
    if form.is_symmetric:
        if (above := np.flatnonzero(rows < columns)).size:
            raise InputError(
                f"{line_of(int(above[0]))}: a symmetric matrix lists no entry above its diagonal"
            )
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        counts = np.append(counts, counts[off])
    documents, words = (columns, rows) if form.words_are_rows else (rows, columns)
    kept = counts > 0
    return Entries(documents[kept], words[kept], counts[kept], len(table))


def _cell_places(cells: Array, form: _Form) -> tuple[Array, Array]:
    n_rows = form.shape[0]
    if not form.is_symmetric:
        return cells % n_rows + 1, cells // n_rows + 1
    starts = np.append(0, np.cumsum(np.arange(n_rows, 0, -1)))
    columns = np.searchsorted(starts, cells, "right")
    return cells - starts[columns - 1] + columns, columns


def _table(block: _NumberLines, form: _Form) -> Array:
    if (table := _numbers(block.text, form.width)) is not None:
        return table
    # numpy's errors count entries, not lines, so the first bad line is found by halving.
    lines, number = block.text.split("\n"), block.line
    while len(lines) > 1:
        half = len(lines) // 2
        if _numbers("\n".join(lines[:half]), form.width) is None:
            lines = lines[:half]
        else:
            lines, number = lines[half:], number + half
    raise InputError(
        f"cannot read {form.path}: line {number} is not {form.width} numbers: "
        f"{lines[0].strip()[:80]!r}"
    )


def _numbers(text: str, width: int) -> Array | None:
    if not _ENTRY_LINE.search(text):
        return np.empty((0, width))
    try:
        table = np.loadtxt(io.StringIO(text), comments="%", ndmin=2)
    except ValueError:
        return None
    return table if table.shape[1] == width else None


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
