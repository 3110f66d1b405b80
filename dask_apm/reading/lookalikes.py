"""Files that are named like plain text, and whose lines plainly have columns or tags.

Where the lines cannot be documents, the file is refused. Otherwise it is read as text, with a
warning that gives the options which would read it right.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence

from dask_apm.reading.columns import ID_NAMES, TEXT_NAMES, Headings
from dask_apm.reading.delimited import SEPARATORS, even_rows, rows_of
from dask_apm.reading.request import Request
from dask_apm.reading.sheets import is_number
from dask_apm.reading.wide import wide_header
from dask_apm.text.stop_lists import stop_list

_TO_A_TABLE = "convert it to CSV or JSON Lines with a column of text"
MARKUP_ADVICE = f"{_TO_A_TABLE}, as with pandas.read_xml or Beautiful Soup"
EXPORT_ADVICE = "export the records as RIS, as Zotero and EndNote can"
#: What there is no reader for: a line that shows it, its name, and what to do.
_UNREADABLE = (
    (
        r"^ *([0-9]+ of [0-9]+ DOCUMENTS?|Dokument [0-9]+ von [0-9]+|Length: [0-9]+ words) *$",
        "pages from Nexis",
        f"download each article as a Word file of its own and give their folder, or {_TO_A_TABLE}, "
        "as R's LexisNexisTools does",
    ),
    # A whole page on each line is a document on each line.
    (
        r"(?i)\A\s*<(\?xml|!doctype|html>|doc>|reuters )(?!.*</(html|doc)>)",
        "SGML, XML or HTML",
        MARKUP_ADVICE,
    ),
    (r"^@[A-Za-z]+\{[^\s,]*,\s*\n\s*[\w-]+\s*=", "BibTeX", EXPORT_ADVICE),
    (r"^%0 \w.*\n%\S ", "EndNote's tagged records", EXPORT_ADVICE),
    (r"\APK\x03\x04", "a Word file", 'give format="word" (--format word), or its own suffix'),
    (r"\A%PDF-", "a PDF", 'give format="pdf" (--format pdf)'),
    (
        r"\AWEBVTT|^[0-9]+\n[0-9:,.]+ --> ",
        "subtitles",
        'give format="subtitles" (--format subtitles)',
    ),
    (r"^PMID: [0-9]+( +\[.*\])?$", "PubMed's abstracts", "save them in the format PubMed"),
)
_FIELD = re.compile(
    r"(?P<code>[A-Z][A-Z0-9]|%\S)(?=[ \t])|[A-Z][A-Z0-9]{2,3}(?= )|\{[A-Za-z ]+\}(?=:)"
    r"|[^\W\d][\w/-]*( \w+)?(?=: |：| ?= )"
)
# With any date before it, as chats, logs and transcripts have it.
_TIME = re.compile(
    r"\W{0,3}((?P<date>([0-9]{1,4}[-/.年月] ?){2}[0-9]{1,4})\D{1,6}[0-9]{1,2}[:.]|[0-9]{1,2}:)"
    r"[0-5][0-9]"
)
_ONLY_TAGS = re.compile(r"\s*(</?[A-Za-z][^<>]*>\s*)+")
_CODE = re.compile(r"\S*[0-9]\S*")
_LEAST_LINES = 3
_IN_TURN = 0.8  # A record may lack some fields.


def unreadable_format(lines: Sequence[str]) -> str | None:
    """What the lines look like, with advice, if they are of a format that is not read."""
    text = "".join(line if len(line) < 2000 else line[:1000] + line[-1000:] for line in lines)
    found = (entry for entry in _UNREADABLE if re.search(entry[0], text, re.MULTILINE))
    return next((f"{name}; {advice}" for _, name, advice in found), None)


def not_documents(lines: Sequence[str], request: Request, *, is_each_one: bool) -> str | None:
    """Why not, and a way on, if most of them begin with a time or a tag.

    Unless `is_each_one`, the file is one document, whose lines may begin as a transcript's or a
    mail's do. Then only times with dates count, and of tags only the codes of a database.
    """
    filled = [line for line in lines if not line.isspace()]
    timed = [time for time in map(_TIME.match, filled) if time and (is_each_one or time["date"])]
    tags = _leading_tags(lines, only_codes=not is_each_one)
    # A message may go on for some lines.
    if len(timed) >= max(_LEAST_LINES, len(filled) / 3):
        cause = f"they begin with times, such as {timed[0][0]!r}, as those of a chat or a log do"
        advice = f"{_TO_A_TABLE} and a row for each message; docs/inputs.md shows how"
        is_sure = bool(timed[0]["date"])
    elif _come_in_turn(tags):
        cause = f"they are tagged fields, such as {_some(tags)}"
        advice = f"{EXPORT_ADVICE}, or {_TO_A_TABLE} and a row for each record"
        is_sure = bool(_leading_tags(lines, only_codes=True))
    else:
        return None
    if table := _table(lines, request):
        return f"{cause}. It looks like {table}"
    # Verses begin as times do, and speakers may take turns as fields do.
    otherwise = '. If each line is a document after all, give format="lines" (--format lines)'
    return f"{cause}; {advice}{'' if is_sure else otherwise}"


def _leading_tags(lines: Sequence[str], *, only_codes: bool) -> list[str]:
    """Those that recur, in their order, if there are several and most lines begin with one."""
    found = [tag[0] for tag in map(_FIELD.match, lines) if tag and (tag["code"] or not only_codes)]
    uses = Counter(found)
    tags = [tag for tag in found if uses[tag] > 1]
    n_filled = sum(not line.isspace() for line in lines)
    return tags if len(set(tags)) >= _LEAST_LINES and 2 * len(tags) > n_filled else []


def _come_in_turn(tags: Sequence[str]) -> bool:
    """Whether each is nearly always followed by the same other, as a record's fields are."""
    turns = Counter(itertools.pairwise(tag for tag, _ in itertools.groupby(tags)))
    usual = {tag: n for (tag, _), n in reversed(turns.most_common())}
    return sum(usual.values()) > _IN_TURN * turns.total()


def _some(tags: Sequence[str]) -> str:
    return str(list(dict.fromkeys(tags))[:3])[1:-1]


def likely_structure(lines: Sequence[str], request: Request, *, is_each_one: bool) -> str | None:
    """What the lines look like, with the options that read them so."""
    filled = [line for line in lines if not line.isspace()]
    if filled and (
        all(map(_is_record, filled)) or re.match(r'\s*\[\s*\{\s*"', "".join(filled[:3]))
    ):
        return 'JSON; give format="jsonl" (--format jsonl) to read it so'
    if len(filled) < 2:
        return None
    if 5 * sum(bool(_ONLY_TAGS.fullmatch(line)) for line in filled) > len(filled):
        return f"SGML, XML or HTML; {MARKUP_ADVICE}"
    tags = _leading_tags(lines, only_codes=False) if is_each_one else []
    tagged = f"lines that begin with names or tags, such as {_some(tags)}; {_TO_A_TABLE}"
    return _table(lines, request) or _spaced(filled) or (tagged if tags else None)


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
    if not (found := even_rows(lines)):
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


def _spaced(lines: Sequence[str]) -> str | None:
    """As MALLET and fastText have them: an id, a label or both, and then the text."""
    rows = [line.split(None, 2) for line in lines]
    if all(row[0].startswith("__label__") for row in rows):
        if any(row[1:] and row[1].startswith("__label__") for row in rows):
            return f"fastText's lines with several labels; {_TO_A_TABLE}"
        return f"lines that start with a label; {_naming([line.split(None, 1) for line in lines])}"
    firsts = {row[0] for row in rows if _CODE.fullmatch(row[0]) and not _TIME.match(row[0])}
    if len(firsts) < max(len(rows), _LEAST_LINES) or min(map(len, rows)) < 3:
        return None
    seconds = {row[1].lower() for row in rows}
    has_labels = len(seconds) <= max(2, len(rows) / 5) and seconds.isdisjoint(stop_list("en"))
    names = ["id", *["label"] * has_labels, "text"]
    return f"lines that start with an id{' and a label' * has_labels}; {_giving(names)}"


def _naming(rows: Sequence[Sequence[str]]) -> str:
    columns = list(zip(*(row for row in rows if len(row) == len(rows[0])), strict=True))
    n_words = [len(re.findall(r"[^\W\d_]{2,}", " ".join(column))) for column in columns]
    names = {n_words.index(max(n_words)): "text"}
    if len(set(columns[0])) == len(rows) and all(map(_CODE.fullmatch, columns[0])):
        names.setdefault(0, "id")
    others = [n for n in range(len(columns)) if n not in names]
    names |= {n: f"column{n + 1}" if others[1:] else "label" for n in others}
    return _giving([names[n] for n in range(len(columns))])


def _giving(names: list[str]) -> str:
    return f"give column_names={json.dumps(names)} (--column-names {','.join(names)})"
