"""Telling a source's format: by the user's word, by the files' names, or by their first lines.

A file that is named like plain text, and whose lines plainly have columns or tags, is still read as
text. It gets a warning with the options that would read it right.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence

from dask_apm.errors import InputError
from dask_apm.options import FORMATS
from dask_apm.reading.bibliographies import TAGS, tagged_format
from dask_apm.reading.columns import ID_NAMES, TEXT_NAMES, Headings, has_wos_tags
from dask_apm.reading.delimited import SEPARATORS, first_lines, rows_of
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.reading.sheets import is_blank, is_number
from dask_apm.reading.wide import wide_header
from dask_apm.storage.files import File
from dask_apm.storage.location import Location
from dask_apm.storage.versions import read_node
from dask_apm.text.stop_lists import stop_list

_TO_A_TABLE = "convert it to CSV or JSON Lines with a column of text"
_MARKUP_ADVICE = f"{_TO_A_TABLE}, as with pandas.read_xml or Beautiful Soup"
_EXPORT_ADVICE = "export the records as RIS, as Zotero and EndNote can"

#: What there is no reader for: a line that shows it, its name, and what to do.
_UNREADABLE = (
    (
        r"^ *([0-9]+ of [0-9]+ DOCUMENTS?|Dokument [0-9]+ von [0-9]+|Length: [0-9]+ words) *$",
        "pages from Nexis",
        f"{_TO_A_TABLE}, as R's LexisNexisTools does",
    ),
    # A whole page on each line is a document on each line.
    (
        r"(?i)\A\s*<(\?xml|!doctype|html>|doc>|reuters )(?!.*</(html|doc)>)",
        "SGML, XML or HTML",
        _MARKUP_ADVICE,
    ),
    (r"^@[A-Za-z]+\{[^\s,]*,\s*\n\s*[\w-]+\s*=", "BibTeX", _EXPORT_ADVICE),
    (r"^%0 \w.*\n%\S ", "EndNote's tagged records", _EXPORT_ADVICE),
    (r"^PMID: [0-9]+( +\[.*\])?$", "PubMed's abstracts", "save them in the format PubMed"),
)
_FIELD = re.compile(r"([A-Z][A-Z0-9]{1,3}(?= )|%\S(?= )|[^\W\d][\w/-]*( \w+)?(?=: | ?= ))")
_ONLY_TAGS = re.compile(r"\s*(</?[A-Za-z][^<>]*>\s*)+")
_CODE = re.compile(r"\S*[0-9]\S*")
_LEAST_LINES = 3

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
    **dict.fromkeys([".sgm", ".sgml", ".xml", ".html", ".htm"], _MARKUP_ADVICE),
    **dict.fromkeys([".bib", ".bibtex", ".enw"], _EXPORT_ADVICE),
    **dict.fromkeys([".rds", ".rdata", ".rda", ".sav", ".dta"], "save its table as .csv"),
}
_UCI_START = re.compile(r"(\s*+[0-9]++[ \t]*+\n){3}\s*+[0-9]++[ \t]++[0-9]++[ \t]++[^\sa-df-z]++\s")
# A first line of nothing but pairs. "2 10:30 11:00" could be text, but is far likelier counts.
_LDA_C_START = re.compile(
    r"[\s0]*+[1-9][0-9]*+([ \t]++[0-9]++:[-+0-9.,eEna]*+)++[ \t]*+(\n|[0-9]*\Z)"
)
_TITLE_LINES = 10  # that may stand above a header
_LOOKED_INTO = 8  # A folder with more files than this is no corpus of counts with its word list.
_QUOTED_CELL = re.compile(r'"[^"]*+"')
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
        start = stream.read(1 << 12)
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
    if (looks := _unreadable_format(lines)) and is_one_file:
        raise InputError(f"{files[0]} looks like {looks}. Or {so}")
    if looks := looks or _likely_structure(lines, request, are_documents=kind == "lines"):
        unit = f"each line of {files[0]}" if kind == "lines" else f"all of {files[0]}"
        notes.append(
            f"{unit} was taken for a text, but the file looks like {looks}. Or {so} without "
            "this warning"
        )
    return kind


def _unreadable_format(lines: Sequence[str]) -> str | None:
    """What the lines look like, with advice, if they are of a format that is not read."""
    text = "".join(line if len(line) < 2000 else line[:1000] + line[-1000:] for line in lines)
    found = (entry for entry in _UNREADABLE if re.search(entry[0], text, re.MULTILINE))
    return next((f"{name}; {advice}" for _, name, advice in found), None)


def _likely_structure(lines: Sequence[str], request: Request, *, are_documents: bool) -> str | None:
    """What the lines look like, with the options that read them so.

    Unless they `are_documents`, lines may start with a speaker's name or a mail's header.
    """
    filled = [line for line in lines if not line.isspace()]
    if filled and (
        all(map(_is_record, filled)) or re.match(r'\s*\[\s*\{\s*"', "".join(filled[:3]))
    ):
        return 'JSON; give format="jsonl" (--format jsonl) to read it so'
    if len(filled) < 2:
        return None
    if 5 * sum(bool(_ONLY_TAGS.fullmatch(line)) for line in filled) > len(filled):
        return f"SGML, XML or HTML; {_MARKUP_ADVICE}"
    return _table(lines, request) or _spaced(filled) or (_tags(filled) if are_documents else None)


def _is_record(line: str) -> bool:
    try:
        return line.lstrip()[:1] == "{" and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False


def _table(lines: Sequence[str], request: Request) -> str | None:
    as_csv = 'give format="csv" (--format csv) to read it so'
    if any(wide_header(rows_of(lines, mark), "", request) for mark in (*SEPARATORS, " ")):
        return f"a table of counts; {as_csv}"
    if re.fullmatch(r'"\w+"( "\w+")+\s*', lines[0]):
        return "a table from R's write.table; save it with write.csv"
    if not (found := _even_rows(lines)):
        is_list = re.fullmatch(r"\w+([,;] \w+)+\s*", lines[0])
        has_header = is_list and Headings(re.split("[,;]", lines[0]), "").has(TEXT_NAMES[:1])
        return f"a table with a header; {as_csv}" if has_header else None
    mark, rows = found
    columns = [column for column in zip(*rows, strict=True) if any(map(str.strip, column))]
    what, top = f"a table with {len(rows[0])} columns parted by {SEPARATORS[mark]}", rows[0]
    if len(columns) < 2:  # Lines that are indented, or end in a tab.
        return None
    # Lists of tokens may happen to be as long as each other, and hold a word like "text".
    has_text = any(" " in cell.strip() for column in columns for cell in column)
    headings, is_brief = Headings(top, ""), all(len(cell.split()) < 3 for cell in top)
    if is_brief and headings.has((*TEXT_NAMES, *ID_NAMES)) and (has_text or headings.has(ID_NAMES)):
        return f"{what}; {as_csv}"
    if not has_text or (mark != "\t" and len(rows) < _LEAST_LINES):
        return None
    if is_brief and not any(map(is_number, top)):
        return f"{what}; if it has a header, {as_csv}, and otherwise {_naming(rows)}"
    return f"{what}; {_naming(rows)}"


def _even_rows(lines: Sequence[str]) -> tuple[str, list[Sequence[str]]] | None:
    """A mark under which nearly all rows are as wide as each other, and those rows."""
    bare = _QUOTED_CELL.sub("", "".join(lines))
    for mark in "\t|;,":
        rows = [cells for _, cells in rows_of(lines, mark) if not is_blank(cells)]
        if mark == "\t" and len(rows) < sum(not line.isspace() for line in lines):
            rows = [line.rstrip("\n").split(mark) for line in lines if not line.isspace()]
        widths = Counter(map(len, rows)).most_common(1)
        is_prose = mark in ",;" and 2 * bare.count(f"{mark} ") > bare.count(mark)
        if widths and widths[0][0] > 1 and widths[0][1] >= 0.9 * len(rows) and not is_prose:
            return mark, [cells for cells in rows if len(cells) == widths[0][0]]
    return None


def _spaced(lines: Sequence[str]) -> str | None:
    """As MALLET and fastText have them: an id, a label or both, and then the text."""
    rows = [line.split(None, 2) for line in lines]
    if all(row[0].startswith("__label__") for row in rows):
        if any(row[1:] and row[1].startswith("__label__") for row in rows):
            return f"fastText's lines with several labels; {_TO_A_TABLE}"
        return f"lines that start with a label; {_naming([line.split(None, 1) for line in lines])}"
    firsts = {row[0] for row in rows if _CODE.fullmatch(row[0])}
    if len(firsts) < max(len(rows), _LEAST_LINES) or min(map(len, rows)) < 3:
        return None
    seconds = {row[1].lower() for row in rows}
    has_labels = len(seconds) <= max(2, len(rows) / 5) and seconds.isdisjoint(stop_list("en"))
    names = ["id", *["label"] * has_labels, "text"]
    return f"lines that start with an id{' and a label' * has_labels}; {_giving(names)}"


def _tags(lines: Sequence[str]) -> str | None:
    uses = Counter(match[0] for line in lines if (match := _FIELD.match(line)))
    tags = [tag for tag, n in uses.items() if n > 1]
    if len(tags) >= 3 and 2 * sum(uses[tag] for tag in tags) > len(lines):
        return f"records with tagged fields, such as {str(tags[:3])[1:-1]}; {_TO_A_TABLE}"
    return None


def _naming(rows: Sequence[Sequence[str]]) -> str:
    columns = list(zip(*(row for row in rows if len(row) == len(rows[0])), strict=True))
    n_spaces = [" ".join(column).count(" ") for column in columns]
    names = {n_spaces.index(max(n_spaces)): "text"}
    if len(set(columns[0])) == len(rows) and all(map(_CODE.fullmatch, columns[0])):
        names.setdefault(0, "id")
    others = [n for n in range(len(columns)) if n not in names]
    names |= {n: f"column{n + 1}" if others[1:] else "label" for n in others}
    return _giving([names[n] for n in range(len(columns))])


def _giving(names: list[str]) -> str:
    return f"give column_names={json.dumps(names)} (--column-names {','.join(names)})"
