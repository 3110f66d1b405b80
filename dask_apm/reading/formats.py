"""Telling a source's format: by the user's word, by the files' names, or by their first lines."""

import re
from collections.abc import Sequence

from dask_apm.errors import InputError
from dask_apm.options import FORMATS
from dask_apm.reading.bibliographies import TAGS
from dask_apm.reading.columns import Headings, has_wos_tags
from dask_apm.reading.delimited import first_lines
from dask_apm.reading.lookalikes import (
    EXPORT_ADVICE,
    MARKUP_ADVICE,
    likely_structure,
    unreadable_format,
)
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.reading.tagged import tagged_format
from dask_apm.storage.files import File
from dask_apm.storage.location import Location
from dask_apm.storage.versions import read_node

_SUFFIXES = {
    **dict.fromkeys(["", ".txt", ".text", ".md", ".rst"], "text"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".mtx", ".mm"], "mtx"),
    **dict.fromkeys([".ldac", ".lda-c"], "lda-c"),
    **dict.fromkeys([".ciw", ".isi"], "wos"),
    **dict.fromkeys([".nbib", ".medline"], "medline"),
    **{".ris": "ris", ".uci": "uci", ".npz": "npz", ".h5ad": "h5ad"},
}
_PLAIN = ("text", "lines")
_ADVICE = {
    **dict.fromkeys([".xls", ".xlsb", ".ods"], "save it as .xlsx or .csv"),
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "unpack it first"),
    **dict.fromkeys([".pdf", ".doc", ".docx", ".odt", ".rtf"], "extract its text first"),
    **dict.fromkeys([".sgm", ".sgml", ".xml", ".html", ".htm"], MARKUP_ADVICE),
    **dict.fromkeys([".bib", ".bibtex", ".enw"], EXPORT_ADVICE),
    **dict.fromkeys([".rds", ".rdata", ".rda", ".sav", ".dta"], "save its table as .csv"),
}
_UCI_START = re.compile(r"(\s*+[0-9]++[ \t]*+\n){3}\s*+[0-9]++[ \t]++[0-9]++[ \t]++[^\sa-df-z]++\s")
# A first line of nothing but pairs. "2 10:30 11:00" could be text, but is far likelier counts.
_LDA_C_START = re.compile(
    r"[\s0]*+[1-9][0-9]*+([ \t]++[0-9]++:[-+0-9.,eEna]*+)++[ \t]*+(\n|[0-9]*\Z)"
)
_TITLE_LINES = 10  # that may stand above a header
_LOOKED_INTO = 8  # A folder with more files than this is no corpus of counts with its word list.
#: The ends of the names of the three files in a 10x folder.
TEN_X: Sequence[tuple[str, ...]] = (
    ("matrix.mtx",),
    ("features.tsv", "genes.tsv"),
    ("barcodes.tsv",),
)


def zarr_format(location: Location) -> str | None:
    """One of "corpus", "model", "array" and "group", or None for what is no Zarr store."""
    # A web server may answer for a folder too, with a list of its files.
    url, known_suffixes = location.url, {*_SUFFIXES, ".zip"} - {""}
    may_be_list = url.startswith("http") and not (
        "?" in url or _suffix(File(url, 0)) in known_suffixes
    )
    # A file is not probed for a store's metadata, which may be forbidden or get the file again.
    if not may_be_list and location.is_file():
        return None
    node = read_node(location)
    for kind in ("array", "group"):
        if node.get("node_type") == kind or (location / f".z{kind}").exists():
            return node.get("attributes", {}).get("dask_apm", kind)
    return None


def ten_x_files(files: Sequence[File]) -> list[list[File]]:
    any_name = sum(TEN_X, ())
    likely = [file for file in files if file.plain_name.endswith(any_name)]
    return [[file for file in likely if file.plain_name.endswith(names)] for names in TEN_X]


def find_format(
    files: Sequence[File], request: Request, notes: list[str]
) -> tuple[str, Sequence[File]]:
    """The one format of the files, and those among them to read."""
    if request.format is not None:
        return request.format, files
    matrices, features, barcodes = ten_x_files(files)
    if matrices and (features or barcodes):
        return "10x", files
    kinds: dict[str | None, list[File]] = {}
    # A large bibliography is exported as many files.
    look_inside = len(files) <= _LOOKED_INTO or any(
        _format(file, request, True) in TAGS for file in files[:_LOOKED_INTO]
    )
    for file in files:
        kinds.setdefault(_format(file, request, look_inside), []).append(file)
    unknown = kinds.pop(None, [])
    if culprits := [file for file in unknown if file.is_named or not kinds]:
        advice = f"give the format option, one of {', '.join(FORMATS)}"
        advice = _ADVICE.get(_suffix(culprits[0]), advice)
        raise InputError(f"cannot tell the format of {culprits[0]}; {advice}")
    if len(kinds) > 1:
        examples = ", ".join(f"{group[0]} ({kind})" for kind, group in kinds.items())
        raise InputError(
            f"the files are of several formats: {examples}; name those to read, or give a "
            "pattern such as 'folder/*.txt'. A word list goes in the words option"
        )
    if unknown:
        note = "skipped a file of no known format"
        notes.append(counted_note(note, unknown[0], len(unknown)))
    ((kind, chosen),) = kinds.items()
    if kind == "text" and (stored := (request.earlier or {}).get("source_format")) in _PLAIN:
        return str(stored), chosen
    return _kind_of_text(chosen, request, notes) if kind == "text" else str(kind), chosen


def _format(file: File, request: Request, look_inside: bool) -> str | None:
    kind = _SUFFIXES.get(suffix := _suffix(file))
    if not look_inside or not (kind == "text" or suffix == ".dat"):
        return kind
    with file.text(request.encoding, "replace") as stream:
        start = stream.read(1 << 12).removeprefix("\ufeff")
    if start.startswith("%%MatrixMarket"):
        return "mtx"
    if _UCI_START.match(f"{start}\n") or file.plain_name.startswith("docword."):
        return "uci"
    if export := tagged_format(start):
        return export
    rows = (re.split("[\t,;]", line.replace('"', "")) for line in start.splitlines()[:_TITLE_LINES])
    of_tags = (
        cells
        for cells in rows
        if 2 * sum(len(cell.strip()) == 2 for cell in cells) > len(cells) > 3
    )
    if any(has_wos_tags(Headings(cells, "")) for cells in of_tags):
        return "wos"
    return "lda-c" if _LDA_C_START.match(start) else kind


def _suffix(file: File) -> str:
    stem, _, suffix = file.plain_name.replace(".parquet.gzip", ".parquet").rpartition(".")
    return f".{suffix}" if stem and not suffix.isdigit() else ""  # as in business.001


def _kind_of_text(files: Sequence[File], request: Request, notes: list[str]) -> str:
    is_one_file = len(files) == 1 and files[0].is_named
    has_names = request.column_names and (is_one_file or "column_names" not in request.inherited)
    if has_names or (is_one_file and request.text_column is not None):
        return "csv"
    # A file that is to be split is a speech or a book, and no list of documents.
    kind = "lines" if is_one_file and request.split is None else "text"
    lines = first_lines(files[0], request.encoding, "replace")
    so = f'format="{kind}" (--format {kind}) reads it as plain text'
    if (looks := unreadable_format(lines)) and is_one_file:
        raise InputError(f"{files[0]} looks like {looks}. Or {so}")
    if looks := looks or likely_structure(lines, request, are_documents=kind == "lines"):
        unit = f"each line of {files[0]}" if kind == "lines" else f"all of {files[0]}"
        notes.append(
            f"{unit} was taken for a text, but the file looks like {looks}. Or {so} without "
            "this warning"
        )
    return kind
