"""Files that are a document each: plain text, PDF, Word and subtitles, also in one folder."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from dask_apm.errors import InputError
from dask_apm.reading.extraction.processes import extracted
from dask_apm.reading.extraction.worker import Extracted
from dask_apm.reading.receipts import Receipts
from dask_apm.reading.request import Request
from dask_apm.reading.rows import counted_note
from dask_apm.storage.files import READ_CHARACTERS, File, read_on

#: The formats of such files beside "text", by their suffixes.
DOCUMENT_SUFFIXES = {
    ".pdf": "pdf",
    **dict.fromkeys([".docx", ".docm"], "word"),
    **dict.fromkeys([".srt", ".vtt", ".sbv"], "subtitles"),
}
_PACKED = ("pdf", "word")
_MOST_NAMED = 50


def read_documents(
    files: Sequence[File], request: Request, notes: list[str], receipts: Receipts | None
) -> Iterator[tuple[File, str]]:
    """The new ones with their texts. A file without any is skipped, unless the user named it."""
    kinds = ((file, _kind(file, request)) for file in files)
    # A packed file is known by its bytes, which spares extracting it again.
    chosen, ahead = itertools.tee(
        (file, kind)
        for file, kind in kinds
        if not (receipts and kind in _PACKED) or receipts.is_new_document(file)
    )
    packed = (pair for pair in ahead if pair[1] in _PACKED)
    faults, n_read = defaultdict[tuple[bool, str], list[File]](list), 0
    answers = extracted(packed, drops_heads=request.drops_boilerplate)
    with contextlib.closing(answers):
        for file, kind in chosen:
            text, remark, _ = (
                next(answers) if kind in _PACKED else _read(file, kind, request, notes)
            )
            if text is None and file.is_named:
                raise InputError(f"{file} {remark}")
            if remark:
                faults[text is None, remark].append(file)
            if text is None:
                if receipts:
                    receipts.withdraw(file)
                continue
            n_read += 1
            if not receipts or kind in _PACKED or receipts.is_new_document(file, text):
                yield file, text
    found = [_named(*fault, culprits) for fault, culprits in faults.items()]
    if found and not (n_read or (receipts and receipts.skipped)):
        raise InputError(f"no file could be read: {'. Also '.join(found)}")
    notes += found


def _kind(file: File, request: Request) -> str:
    by_name = DOCUMENT_SUFFIXES.get(file.suffix, "text")
    # A packed file is never plain text, whatever else is in its folder.
    return by_name if request.format is None or by_name in _PACKED else request.format


def _named(is_skipped: bool, remark: str, files: Sequence[File]) -> str:
    names = ", ".join(map(str, files[:_MOST_NAMED]))
    names += f" and {len(files) - _MOST_NAMED:,} more" * (len(files) > _MOST_NAMED)
    which = "each of which" if files[1:] else "which"
    return f"{'skipped' if is_skipped else 'read part of'} {names}, {which} {remark}"


def _read(file: File, kind: str, request: Request, notes: list[str]) -> Extracted:
    with file.text(request.encoding) as stream:
        if len(text := stream.read(READ_CHARACTERS)) == READ_CHARACTERS:
            place = f"{file}, which is one document unless the format is 'lines',"
            text = read_on(text, stream.read, place)
    file.require_text(text[:READ_CHARACTERS], request.encoding)
    return _spoken(text, file, notes) if kind == "subtitles" else Extracted(text)


def _spoken(text: str, file: File, notes: list[str]) -> Extracted:
    """The lines of subtitles, without their times, styles and speakers' tags."""
    import webvtt

    text = text.replace("\ufeff", "").lstrip()
    form = "vtt" if text.startswith("WEBVTT") else "srt" if "-->" in text else "sbv"
    try:
        captions = webvtt.from_buffer(text.split("\n"), format=form)
    except webvtt.WebVTTError:
        return Extracted(None, "is damaged, or holds no subtitles")
    if lost := [issue.line for issue in captions.parse_issues if len(issue.lines) > 2]:
        notes.append(
            counted_note("skipped a damaged caption", f"{file}, line {lost[0]}", len(lost))
        )
    lines = (line.strip() for caption in captions.captions for line in caption.text.split("\n"))
    # Captions that roll up the screen show each line again in the next ones.
    spoken = "\n".join(line for line, _ in itertools.groupby(filter(None, lines)))
    return Extracted(spoken) if spoken else Extracted(None, "has no text")
