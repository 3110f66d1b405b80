"""Telling a source's format: by the user's word, by the files' names, or by their first lines."""

import itertools
import re
from collections.abc import Sequence

from dask_apm.errors import InputError
from dask_apm.options import FORMATS
from dask_apm.reading.bibliographies import TAGS
from dask_apm.reading.columns import Headings, has_wos_tags
from dask_apm.reading.delimited import first_lines
from dask_apm.reading.document_files import DOCUMENT_SUFFIXES
from dask_apm.reading.lookalikes import (
    EXPORT_ADVICE,
    MARKUP_ADVICE,
    likely_structure,
    not_documents,
    unreadable_format,
)
from dask_apm.reading.mailboxes import MAIL_START, mails_in
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.reading.tagged import tagged_format
from dask_apm.storage.files import File
from dask_apm.storage.location import Location
from dask_apm.storage.versions import read_node

_PLAIN_SUFFIXES = ("", ".txt", ".text", ".md", ".rst")
_SUFFIXES = {
    **dict.fromkeys([*_PLAIN_SUFFIXES, *DOCUMENT_SUFFIXES], "text"),
    **dict.fromkeys([".mbox", ".mbx", ".eml"], "mbox"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".mtx", ".mm"], "mtx"),
    **dict.fromkeys([".ldac", ".lda-c"], "lda-c"),
    **dict.fromkeys([".ciw", ".isi"], "wos"),
    **dict.fromkeys([".nbib", ".medline"], "medline"),
    **{".dta": "stata", ".sav": "spss", ".zsav": "spss"},
    **{".ris": "ris", ".uci": "uci", ".npz": "npz", ".h5ad": "h5ad"},
}
_PLAIN = ("text", "lines")
_ADVICE = {
    **dict.fromkeys([".xls", ".xlsb", ".ods"], "save it as .xlsx or .csv"),
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "unpack it first"),
    **dict.fromkeys([".doc", ".odt", ".rtf", ".pages"], "save it as .docx"),
    **dict.fromkeys([".pst", ".ost", ".msg"], "export the mail as .mbox or .eml"),
    **dict.fromkeys([".ass", ".ssa"], "convert it to .srt, as ffmpeg can"),
    **dict.fromkeys([".sgm", ".sgml", ".xml", ".html", ".htm"], MARKUP_ADVICE),
    **dict.fromkeys([".bib", ".bibtex", ".enw"], EXPORT_ADVICE),
    **dict.fromkeys([".rds", ".rdata", ".rda", ".por", ".sas7bdat"], "save its table as .csv"),
}
_UCI_START = re.compile(r"(\s*+[0-9]++[ \t]*+\n){3}\s*+[0-9]++[ \t]++[0-9]++[ \t]++[^\sa-df-z]++\s")
# A first line of nothing but pairs. "2 10:30 11:00" could be text, but is far likelier counts.
_LDA_C_START = re.compile(
    r"[\s0]*+[1-9][0-9]*+([ \t]++[0-9]++:[-+0-9.,eEna]*+)++[ \t]*+(\n|[0-9]*\Z)"
)
_NEVER_TEXT = "%PDF-", "PK\x03\x04"  # how a PDF starts, and a zip archive such as a Word file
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
        "?" in url or File(url, 0).suffix in known_suffixes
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
    """The one format of the files, and those among them to read.

    It is "text" for all files that are a document each.
    """
    if request.format is not None:
        kind = "text" if request.format in DOCUMENT_SUFFIXES.values() else request.format
        return kind, files
    matrices, features, barcodes = ten_x_files(files)
    if matrices and (features or barcodes):
        return "10x", files
    kinds: dict[str | None, list[File]] = {}
    # A large bibliography is exported as many files, and a list's mail as one for each month.
    firsts = (_format(file, request, True) for file in files[:_LOOKED_INTO] if _is_plain(file))
    look_inside = len(files) <= _LOOKED_INTO or not {*TAGS, "csv", "mbox"}.isdisjoint(firsts)
    for file in files:
        kinds.setdefault(_format(file, request, look_inside), []).append(file)
    unknown = kinds.pop(None, [])
    if culprits := [file for file in unknown if file.is_named or not kinds]:
        advice = f"give the format option, one of {', '.join(FORMATS)}"
        advice = _ADVICE.get(culprits[0].suffix, advice)
        raise InputError(f"cannot tell the format of {culprits[0]}; {advice}")
    if unknown:
        note = counted_note("skipped a file of no known format", unknown[0], len(unknown))
        notes.append("; to read it, ".join(filter(None, [note, _ADVICE.get(unknown[0].suffix)])))
    texts = kinds.get("text", [])
    starts = (_start(file, request) for file in texts)
    # A month may have only one mail, and a program's folder of mail none.
    if "mbox" in kinds and all(MAIL_START.match(start) or not start for start in starts):
        mail = {file.path for file in kinds["mbox"] + kinds.pop("text", [])}
        kinds["mbox"] = [file for file in files if file.path in mail]
    elif len(kinds) > 1 and _are_codebooks(texts, len(files) - len(unknown) - len(texts)):
        notes.append(counted_note("skipped a document beside the tables", texts[0], len(texts)))
        del kinds["text"]
    if len(kinds) > 1:
        examples = ", ".join(
            f"{group[0]} ({DOCUMENT_SUFFIXES.get(group[0].suffix, kind)})"
            for kind, group in kinds.items()
        )
        patterns = " or ".join(f"'folder/*{group[0].suffix}*'" for group in kinds.values())
        raise InputError(
            f"the files are of several formats: {examples}; name those to read, or give a "
            f"pattern such as {patterns}. A word list goes in the words option, "
            "and a table about the documents in metadata_columns"
        )
    ((found, chosen),) = kinds.items()
    if found != "text" or not (plain := list(filter(_is_plain, chosen))):
        return str(found), chosen
    if (stored := (request.earlier or {}).get("source_format")) in _PLAIN:
        return str(stored) if plain == chosen else "text", chosen
    return _kind_of_text(plain[0], len(chosen) == 1 and plain[0].is_named, request, notes), chosen


def _is_plain(file: File) -> bool:
    return file.suffix in _PLAIN_SUFFIXES


def _start(file: File, request: Request) -> str:
    with file.text(request.encoding, "replace") as stream:
        return stream.read(1 << 12).removeprefix("\ufeff")


def _are_codebooks(documents: Sequence[File], n_tables: int) -> bool:
    """Where each has a file beside it, that more likely describes it."""
    are_few = 0 < len(documents) < max(2, n_tables)
    return are_few and not any(file.is_named or _is_plain(file) for file in documents)


def _format(file: File, request: Request, look_inside: bool) -> str | None:
    kind = _SUFFIXES.get(file.suffix)
    if not look_inside or not (_is_plain(file) or file.suffix == ".dat"):
        return kind
    if (start := _start(file, request)).startswith("%%MatrixMarket"):
        return "mtx"
    if _UCI_START.match(f"{start}\n") or file.plain_name.startswith("docword."):
        return "uci"
    if export := tagged_format(start):
        return export
    if MAIL_START.match(start) and _is_mailbox(file, request):
        return "mbox"
    for line in start.splitlines()[:_TITLE_LINES]:
        if len(cells := re.split("[\t,;]", line.replace('"', ""))) < 2:
            continue
        are_tags = 2 * sum(len(cell.strip()) == 2 for cell in cells) > len(cells) > 3
        if are_tags and has_wos_tags(Headings(cells, "")):
            return "wos"
        # A sentence, too, may list "title, abstract, keywords".
        if not re.search("[,;] ", line) and Headings(cells, "").title_and_abstract():
            return "csv"
    return "lda-c" if _LDA_C_START.match(start) else kind


def _is_mailbox(file: File, request: Request) -> bool:
    """Of one that starts a mail. In a folder of single mails, each stays a text with its name."""
    if (request.earlier or {}).get("source_format") in _PLAIN:
        return False
    return file.is_named or len(list(itertools.islice(mails_in(file), 2))) > 1


def _kind_of_text(first: File, is_alone: bool, request: Request, notes: list[str]) -> str:
    has_names = request.column_names and (is_alone or "column_names" not in request.inherited)
    if has_names or (is_alone and request.text_column is not None):
        return "csv"
    # A file that is to be split is a speech or a book, and no list of documents.
    kind = "lines" if is_alone and request.split is None else "text"
    lines = first_lines(first, request.encoding, "replace")
    if (looks := unreadable_format(lines)) and (is_alone or lines[0].startswith(_NEVER_TEXT)):
        raise InputError(f"{first} looks like {looks}")
    if not looks and (cause := not_documents(lines, request, is_each_one=kind == "lines")):
        raise InputError(f"the lines of {first} are not documents: {cause}")
    if looks := looks or likely_structure(lines, request, is_each_one=kind == "lines"):
        unit = f"each line of {first}" if kind == "lines" else f"all of {first}"
        notes.append(
            f"{unit} was taken for a text, but the file looks like {looks}. If it is plain text "
            f'after all, format="{kind}" (--format {kind}) silences this warning'
        )
    return kind
