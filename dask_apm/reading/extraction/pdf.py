"""A PDF's text, in paragraphs.

PDFium gives the lines in the order in which they were written, and where each stands. A PDF marks
neither paragraphs nor running heads, so those are told from the places of the lines.
"""

import itertools
import operator
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from dask_apm.errors import InputError

_BROKEN = "\ufffe"  # what PDFium makes of a hyphen at the end of a line, and of that line break
_LINE = re.compile(rf"[^\s{_BROKEN}][^\r\n{_BROKEN}]*(?<!\s){_BROKEN}?")
_SENTENCE_END = re.compile(r"""[.!?:…。！？؟।]["'”’»)\]」]*$|[^\W\d][.!?][0-9]{1,3}$""")
# In Chinese and Japanese, a space comes only from the end of a line or from spread letters.
_FALSE_SPACE = re.compile(r" (?<=[\u3000-\u9fff\uff00-\uffef] )(?=[\u3000-\u9fff\uff00-\uffef])")
_NO_LETTER = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_BACKWARDS = re.compile(r"\b\u0629")  # This letter only ever ends a word.
_NUMBERS = re.compile(r"\b[ivx]+\b|[\W\d_]+")

_CAPTION = 60  # characters, which a scanner may stamp on a picture of a page
_MARGIN, _MOST_HEADS = 0.2, 3  # of a page's height, and lines at each end of it
_USUAL_LEADING = 1.2  # from one line to the next, in heights of a line


class _Line(NamedTuple):
    text: str
    left: float
    width: float
    bottom: float  # above the foot of the page
    height: float


_NO_LINE = _Line("nothing", 0, 0, -1e6, 1)


class _Page(NamedTuple):
    lines: list[_Line]
    height: float
    is_scan: bool


def pdf_text(content: bytes, *, drops_heads: bool) -> tuple[str, str]:
    """Also returns what the user should know of it, if anything."""
    # PDFium would give the pages that are left of a file that was cut off.
    if b"%PDF-" in content[:1024] and b"%%EOF" not in content[-(1 << 16) :]:
        raise InputError("is cut off")
    try:
        with pypdfium2.PdfDocument(content) as document:
            pages = list(map(_read_page, document))
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY)
        cause = "is encrypted; save a copy without its password"
        raise InputError(cause if is_locked else "is damaged, or is no PDF") from None
    text, n_unknown = _NO_LETTER.subn("", "\n\n".join(_paragraphs(pages, drops_heads)))
    n_scans, remedy = sum(page.is_scan for page in pages), "run OCR on it, as with ocrmypdf"
    if n_scans == len(pages) or not (text or n_unknown):
        raise InputError(f"is scanned, or has no text; {remedy}")
    if 3 * n_unknown > len(text):
        raise InputError(f"has fonts that do not say which letters they show; {remedy} --force-ocr")
    remark = ""
    if 10 * n_scans > len(pages):  # A cover is often a picture.
        remark = f"has scanned pages, whose text is lost; {remedy} --skip-text"
    elif "\u0629" in text and 3 * len(_BACKWARDS.findall(text)) > text.count("\u0629"):
        remark = f"gives Arabic words backwards or in pieces; {remedy} --force-ocr"
    return _FALSE_SPACE.sub("", text), remark


def _read_page(page: Any) -> _Page:
    left, foot, right, top = page.get_bbox()
    letters, box, lines = page.get_textpage(), pdfium.FS_RECTF(), []
    raw, text = letters.raw, letters.get_text_range(errors="replace")

    # PDFium counts in UTF-16, where an emoji takes two places, and leaves some characters out.
    is_aligned, shift = _n_units(text) == letters.count_chars(), 0

    def box_of(at: int) -> tuple[float, float, float, float]:
        index = at if is_aligned else pdfium.FPDFText_GetCharIndexFromTextIndex(raw, at)
        pdfium.FPDFText_GetLooseCharBox(raw, index, box)
        return box.top - box.bottom, box.bottom, box.left, box.right

    for match in _LINE.finditer(text):
        line, start = match[0], match.start() + shift
        shift += 0 if line.isascii() else _n_units(line) - len(line)
        usual = first = box_of(start)
        last = box_of(end := match.end() + shift - 1)
        if abs(first[0] - last[0]) > 1:  # One of them is a bullet or a footnote's mark.
            middle = (start + end) // 2 + (line[(len(line) - 1) // 2] == " ")
            usual = sorted([first, box_of(middle), last])[1]
        begin = min(first[2], last[2])
        width = max(first[3], last[3]) - begin
        lines.append(_Line(line, begin, width, usual[1] - foot, usual[0] or 1))
    pictures = page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]) if len(text) < _CAPTION else ()
    bounds = (picture.get_bounds() for picture in pictures)
    covered = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in bounds)
    page.close()
    return _Page(lines, top - foot, covered > (right - left) * (top - foot) / 2)


def _n_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _running_heads(pages: Sequence[_Page]) -> list[set[_Line]]:
    """Those of each page: its outermost lines, if other pages have their words at that height."""
    ends = [list(_ends(page)) for page in pages]
    # A page that is there twice says nothing of its heads.
    distinct = dict(zip((tuple(page.lines) for page in pages), ends, strict=True)).values()
    marks = ({_mark(line) for end in both for line in end[:-1]} for both in distinct)
    uses = Counter(itertools.chain.from_iterable(marks))

    def heads_at(end: list[_Line]) -> list[_Line]:
        found = list(itertools.takewhile(lambda line: uses[_mark(line)] > 1, end[:-1]))
        # The body, too, may begin alike on some pages, or have rows that differ only in numbers.
        while found:
            line, inner = found[-1], end[len(found)]
            is_apart = abs(line.bottom - inner.bottom) > 2 * line.height
            is_row = _mark(line)[0] == _mark(inner)[0]
            if not is_row and (is_apart or 2 * uses[_mark(line)] > len(pages)):
                break
            found.pop()
        return found

    heads = [{line for end in both for line in heads_at(end)} for both in ends]
    # A head that names the section may be on one page only, at the height of the other heads.
    heights = Counter(height for found in heads for height in {round(h.bottom) for h in found})
    for found, both in zip(heads, ends, strict=True):
        outermost = (end[0] for end in both if end[1:])
        found.update(line for line in outermost if 3 * heights[round(line.bottom)] > 2 * len(pages))
    has_body = sum(map(len, heads)) < sum(len(page.lines) for page in pages)
    return heads if has_body else [set() for _ in pages]


def _ends(page: _Page) -> Iterator[list[_Line]]:
    """The lines in its top margin, and in its bottom one: from the edge inwards, and one more."""
    upwards = sorted(page.lines, key=operator.attrgetter("bottom"))
    for lines, edge in (upwards[::-1], page.height), (upwards, 0):
        outer = [
            one for one in lines[:_MOST_HEADS] if abs(one.bottom - edge) < _MARGIN * page.height
        ]
        yield [*outer, (lines[len(outer) :] or [_NO_LINE])[0]]


def _mark(line: _Line) -> tuple[str, int]:
    return _NUMBERS.sub("", line.text), round(line.bottom)


def _paragraphs(pages: Sequence[_Page], drops_heads: bool) -> Iterator[str]:
    """One may go on over a page's end. Heads that are kept then follow it."""
    lines, heads_after = list[_Line](), dict[int, list[str]]()
    for page, heads in zip(pages, _running_heads(pages), strict=True):
        lines += [line for line in page.lines if line not in heads]
        kept = [line.text.replace(_BROKEN, "-") for line in page.lines if line in heads]
        heads_after.setdefault(len(lines) - 1, []).extend([] if drops_heads else kept)
    ends_sentence = [bool(_SENTENCE_END.search(line.text[-8:])) for line in lines]
    # Within a sentence, the next line is surely of the same paragraph.
    steps = [
        step
        for (line, below), is_end in zip(itertools.pairwise(lines), ends_sentence, strict=False)
        if not (is_end or below.text[0].isupper())
        and 0.5 < (step := (line.bottom - below.bottom) / line.height) < 3
    ]
    leading = statistics.median_low(steps or [_USUAL_LEADING])
    pieces, waiting = list[str](), heads_after.get(-1, [])
    for n, line in enumerate(lines):
        waiting += heads_after.get(n, ())
        if n + 1 == len(lines) or _is_last(lines, n, ends_sentence[n], leading):
            yield from ["".join([*pieces, line.text.replace(_BROKEN, "-")]), *waiting]
            pieces, waiting = [], []
        else:
            pieces.append(_leading_into(line.text, lines[n + 1].text))


def _is_last(lines: Sequence[_Line], n: int, ends_sentence: bool, leading: float) -> bool:
    """Whether line `n` is the last of its paragraph."""
    line, following = lines[n], lines[n + 1]
    height, step = max(line.height, following.height), line.bottom - following.bottom
    is_beside = abs(step) < height / 2 and following.left > line.left  # as a raised figure is
    if line.text[-1] == _BROKEN or is_beside:
        return False
    if step > 1.2 * leading * height:
        return True
    full = max(other.width for other in lines[max(0, n - 2) : n + 3])
    is_short, starts_column = line.width < full / 2, step < height / 2
    if following.text[0].islower():
        return is_short and starts_column
    if is_short or min(line.height, following.height) < 0.75 * height:  # It may be a heading.
        return True
    first_word = following.text.partition(" ")[0][:20]
    has_room = full - line.width > following.width * (len(first_word) + 3) / len(following.text)
    if not ends_sentence:
        return has_room and line.text[-1] in ",;"  # as in a list
    return starts_column or has_room or following.left - line.left > height / 2


def _leading_into(text: str, following: str) -> str:
    """With what joins it to the next line. Anglo-Saxon keeps a hyphen that falls there."""
    if text[-1] == _BROKEN:
        return text[:-1] + "-" * (not following[0].islower() and not text[-3:].isupper())
    return f"{text} "
