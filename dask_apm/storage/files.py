"""Opening the user's files."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from dask_apm.errors import Error, InputError, NotFoundError
from dask_apm.storage.location import PathLike, names_local, on_disk, without_secrets

MAX_CHARACTERS = 128_000_000  # of a document, a line or a row
MAX_UNPACKED = 500_000_000  # bytes of what is held whole
READ_CHARACTERS = 1 << 16
_R_LINE = re.compile(r'("(?P<row>[0-9]*)"[,; \t])?"(?P<word>([^"]|["\\]")+)"')

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda raw: pa.input_stream(raw, "zstd"),
}
# Not latin-1, which accepts any bytes and has no curly quotes, dashes or euro sign.
_USUAL_ENCODINGS = (
    "give the encoding option, which is for all the files. It is utf-16 for what Excel, Notepad or "
    'PowerShell saved as "Unicode" (utf-16-le where that finds no BOM), and mac-roman for '
    "Western text from an old Mac. Otherwise go "
    "by the language: cp1252 for English and Western European, cp1250 for Central European, cp1251 "
    "for Russian and other Cyrillic, cp1253 for Greek, cp1254 for Turkish, cp1255 for Hebrew, "
    "cp1256 for Arabic and Persian, cp1257 for Baltic, cp874 for Thai, gb18030 for simplified "
    "Chinese, cp950 for traditional Chinese, cp932 for Japanese and cp949 for Korean"
)
UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
)


def open_local(path: str) -> IO[bytes]:
    return open(path, "rb", 1 << 13)


@dataclass(slots=True)
class File:
    """Light, since a folder may hold millions."""

    path: str  # as messages give it
    start: int  # of its name inside its folder
    opener: Callable[[str], IO[bytes]] = open_local  # takes the path
    is_named: bool = True  # by the user, and not found in a folder or by a pattern

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return self.path[self.start :]

    @property
    def plain_name(self) -> str:
        """In lower case, without its folders or the suffix of its compression."""
        name = self.path.rpartition("/")[2].lower()
        stem, _, suffix = name.rpartition(".")
        return stem if stem and suffix in _DECOMPRESSORS else name

    @property
    def suffix(self) -> str:
        """That of its format, such as .csv. A number, as in business.001, is none."""
        stem, _, suffix = self.plain_name.replace(".parquet.gzip", ".parquet").rpartition(".")
        return f".{suffix}" if stem and not suffix.isdigit() else ""

    @property
    def is_compressed(self) -> bool:
        return self.path.rpartition(".")[2].lower() in _DECOMPRESSORS

    @contextlib.contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """As it is stored."""
        try:
            with self.opener(self.path) as raw:
                yield raw
        except UNREADABLE as error:
            raise unreadable(self.path, error) from error

    @contextlib.contextmanager
    def content(self) -> Iterator[IO[bytes]]:
        """Without its compression."""
        decompress = _DECOMPRESSORS.get(self.path.rpartition(".")[2].lower())
        with self.binary() as raw:
            yield decompress(raw) if decompress else raw

    @contextlib.contextmanager
    def text(self, encoding: str | None, errors: str = "strict") -> Iterator[IO[str]]:
        """`encoding` is None where the user has no such option, and must use UTF-8."""
        is_legacy = encoding and not codecs.lookup(encoding).name.startswith("utf")
        if is_legacy and errors == "strict" and self._starts_in_utf8():
            raise InputError(
                f"{self} is UTF-8, which the encoding option {encoding!r} would garble; save all "
                "the files as UTF-8, and leave the option out"
            )
        try:
            with self.content() as stream:
                yield io.TextIOWrapper(stream, encoding or "utf-8-sig", errors)
        except UnicodeError as error:
            raise undecodable(self, encoding, _undecoded(error)) from error

    def _starts_in_utf8(self) -> bool:
        """With more than ASCII. Other encodings hardly ever fit its pattern of bytes."""
        with self.content() as stream:
            start = stream.read(READ_CHARACTERS)
        text = start.decode(errors="replace").removesuffix("\ufffd")  # It may end in mid-letter.
        return not text.isascii() and "\ufffd" not in text

    def lines(self, encoding: str | None, errors: str = "strict") -> Iterator[str]:
        """Without the byte-order marks that stay at their starts where files were joined."""
        with self.text(encoding, errors) as stream:
            for number in itertools.count(1):
                if not (line := stream.readline(READ_CHARACTERS)):
                    return
                if line[-1] != "\n":
                    line = read_on(line, stream.readline, f"{self}, line {number}", "\n")
                if number == 1 and errors == "strict":
                    self.require_text(line, encoding)
                yield line.removeprefix("\ufeff") or "\n"

    def require_text(self, start: str, encoding: str | None) -> None:
        """An encoding of single bytes takes any file, also one in UTF-16."""
        if 5 * start.count("\0") > len(start):
            raise undecodable(self, encoding, f"it has null characters, as in {start[:8]!r}")


def read_on(start: str, read: Callable[[int], str], place: str, end: str | None = None) -> str:
    """Up to `end`, or the end of the file. Pieces are not joined until they are known to fit."""
    pieces, size = [start], len(start)
    while pieces[-1][-1:] != end and (piece := read(READ_CHARACTERS)):
        pieces.append(piece)
        if (size := size + len(piece)) - (piece[-1] == end) > MAX_CHARACTERS:
            pieces.clear()  # The error would keep them.
            raise too_long(place)
    return "".join(pieces)


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than the limit of {MAX_CHARACTERS:,} characters; split it into "
        "shorter documents"
    )


def too_large(file: File, limit: str, remedy: str = "split it, or leave it out") -> InputError:
    return InputError(f"{file} unpacks to more than the limit of {limit}; {remedy}")


def unreadable(path: str, error: Exception) -> Exception:
    if isinstance(error, Error):  # of a store that is written meanwhile
        return type(error)(*error.args)
    return InputError(f"cannot read {path}: {without_secrets(str(error), {})}")


def undecodable(file: File, encoding: str | None, cause: str) -> InputError:
    name = (encoding or "utf-8").removesuffix("-sig").upper()
    advice = f", or {_USUAL_ENCODINGS}" if encoding else ""
    return InputError(f"{file} is not {name} text ({cause}); save it as UTF-8{advice}")


def _undecoded(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    return f"{error.reason} in {error.object[max(0, error.start - 20) : error.end + 20]!r}"


def local_path(given: PathLike, name: str) -> Path:
    if not names_local(os.fspath(given)):  # It is not shown, since it may hold a secret.
        raise InputError(f"the file of {name} must be given as a local path, not as a URL")
    return Path(on_disk(given))


def read_lines(path: Path, name: str, encoding: str | None = None) -> dict[int, str]:
    """The lines that are not blank, stripped, by their numbers."""
    lines = enumerate(_file(path, name).lines(encoding), 1)
    return {number: line.strip() for number, line in lines if line.strip()}


def read_word_list(path: Path, name: str, encoding: str | None = None) -> dict[int, str]:
    """As `read_lines`. If R wrote them, without their quotes, row names and heading."""
    lines = read_lines(path, name, encoding)
    matches = {number: _R_LINE.fullmatch(line) for number, line in lines.items()}
    found = {number: match for number, match in matches.items() if match}
    if len(found) < len(lines) or not lines:
        return lines
    first, last = found[min(found)], found[max(found)]
    # "x" is the heading that R gives a vector.
    if not first["row"] and (last["row"] or first["word"] == "x"):
        del found[min(found)]
    return {n: re.sub(r'["\\]"', '"', match["word"]) for n, match in found.items()}


def read_text(path: Path, name: str) -> str:
    return "".join(_file(path, name).lines(None))


def _file(path: Path, name: str) -> File:
    if not path.exists():
        raise NotFoundError(f"the file of {name}, {path}, does not exist")
    return File(str(path), 0)
