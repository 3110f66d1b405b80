"""Matrix Market files, and the folders in which 10x Genomics' software writes one."""

import io
from collections import Counter
from collections.abc import Sequence

import scipy.io

from dask_apm.corpus_store.ingesting.entries import check_header
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.errors import InputError
from dask_apm.reading.counts import MAX_DOCUMENTS
from dask_apm.reading.labels import check_length, distinct_labels
from dask_apm.reading.numbers import Form, from_numbers
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Source
from dask_apm.storage.files import File

_TEN_X: Sequence[tuple[str, ...]] = (
    ("matrix.mtx",),
    ("features.tsv", "genes.tsv"),
    ("barcodes.tsv",),
)


def from_matrix_market(file: File, reading: Request, stage: Stage) -> Source:
    form = _header(file, reading.encoding)
    if max(form.shape) > MAX_DOCUMENTS or not min(form.shape):  # Whichever way it lies.
        check_header((max(form.shape), min(form.shape)), form.n_entries, file.path)
    words_are_rows = not form.is_symmetric and reading.words_are_rows(form.shape, file.path)
    return from_numbers(file, form._replace(words_are_rows=words_are_rows), reading, stage)


def is_ten_x(files: Sequence[File]) -> bool:
    matrices, features, barcodes = _ten_x_files(files)
    return bool(matrices and (features or barcodes))


def _ten_x_files(files: Sequence[File]) -> list[list[File]]:
    any_name = sum(_TEN_X, ())
    likely = [file for file in files if file.plain_name.endswith(any_name)]
    return [[file for file in likely if file.plain_name.endswith(names)] for names in _TEN_X]


def from_ten_x(files: Sequence[File], reading: Request, stage: Stage) -> Source:
    """Cells are the documents, and the symbols of genes the words."""
    parts = _ten_x_files(files)
    for found, wanted in zip(parts, _TEN_X, strict=True):
        if len(found) != 1:
            has = " and ".join(map(str, found[:2])) or "none"
            raise InputError(f"a 10x folder has one {' or '.join(wanted)}, and this has {has}")
    (matrix,), (features,), (barcodes,) = parts
    genes, cells = (_rows(file, reading.encoding) for file in (features, barcodes))
    symbols = {line: row[:2][-1] for line, row in genes.items()}
    uses = Counter(symbols.values())  # A few symbols belong to several genes.
    names = {line: s if uses[s] == 1 else f"{s} ({genes[line][0]})" for line, s in symbols.items()}
    words = distinct_labels(names, "words", f"{features}, lines")
    ids = distinct_labels({n: row[0] for n, row in cells.items()}, "ids", f"{barcodes}, lines")

    form = _header(matrix, reading.encoding)._replace(words_are_rows=True)
    check_length(words, f"features in {features}", form.shape[0], "rows", matrix.path)
    check_length(ids, f"barcodes in {barcodes}", form.shape[1], "columns", matrix.path)
    return from_numbers(matrix, form, reading, stage)._replace(words=words, labels={"id": ids})


def _rows(file: File, encoding: str) -> dict[int, list[str]]:
    lines = enumerate(file.lines(encoding), 1)
    return {number: line.strip().split("\t") for number, line in lines if not line.isspace()}


def _header(file: File, encoding: str) -> Form:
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
    return Form(file.path, number, (n_rows, n_columns), n_entries, width, is_symmetric)
