"""A Word file's text: its paragraphs, tables and text boxes, and then its notes.

The file is a zip archive of XML, which the standard library streams. python-docx passes over
tracked insertions, content controls and notes, and mammoth takes ten times as long.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from dask_apm.errors import InputError, TooLargeError

MAX_XML_BYTES = 128_000_000

_PARTS = re.compile(r"word/(document|footnotes|endnotes)[0-9]*\.xml")  # Heads are in others.
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Copies of text for older programs, text that was moved away, pronunciations, and tab stops.
_NO_TEXT = {"Fallback", "moveFrom", "del", "rt", "pPr"}
_OLE = bytes.fromhex("d0cf11e0")  # how an old .doc begins, and an encrypted .docx


def word_text(content: bytes) -> str:
    if content.startswith(_OLE):
        raise InputError("is encrypted, or of Word's old format; save it as a plain .docx")
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = [part for part in archive.infolist() if _PARTS.fullmatch(part.filename)]
        if sum(part.file_size for part in parts) > MAX_XML_BYTES:
            raise TooLargeError(f"{MAX_XML_BYTES:,} bytes of XML")
        parts.sort(key=lambda part: part.filename)
        found = [paragraph for part in parts for paragraph in _paragraphs(archive.open(part))]
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, RuntimeError):
        parts = []
    if not parts:
        raise InputError("is damaged, or is no Word file")
    if not (text := "\n\n".join(filter(None, map(str.strip, found)))):
        raise InputError("has no text")
    return text


def _paragraphs(part: IO[bytes]) -> Iterator[str]:
    unfinished, n_hiding = [list[str]()], 0  # A text box has paragraphs inside a paragraph.
    for event, element in ElementTree.iterparse(part, ("start", "end")):
        name = element.tag.rpartition("}")[2]
        if name in _NO_TEXT:
            n_hiding += 1 if event == "start" else -1
        elif n_hiding:
            continue
        elif event == "start":
            unfinished += [[]] if name == "p" else []
        elif name == "p":
            yield "".join(unfinished.pop())
            element.clear()
        elif name == "t" or name in _CHARACTERS:
            unfinished[-1].append(_CHARACTERS.get(name) or element.text or "")
