"""Finding the user's files, and opening them."""

import bz2
import contextlib
import glob
import gzip
import io
import itertools
import lzma
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import fsspec
import pyarrow as pa

from dask_apm.errors import Error, InputError, NoFilesError, NotFoundError
from dask_apm.storage.location import Location, PathLike

MAX_CHARACTERS = 128_000_000  # of a document, a line or a row
READ_CHARACTERS = 1 << 16

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda raw: pa.input_stream(raw, "zstd"),
}
_UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
)
# What systems and editors leave among a folder's files.
_CLUTTER = re.compile(r"(^|/)(\.(?!\.?/)|~\$|__MACOSX/|(_SUCCESS|_(common_)?metadata|Thumbs\.db)$)")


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

    @contextlib.contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """As it is stored."""
        try:
            with self.opener(self.path) as raw:
                yield raw
        except _UNREADABLE as error:
            raise _unreadable(self.path, error) from error

    @contextlib.contextmanager
    def content(self) -> Iterator[IO[bytes]]:
        """Without its compression."""
        decompress = _DECOMPRESSORS.get(self.path.rpartition(".")[2].lower())
        with self.binary() as raw:
            yield decompress(raw) if decompress else raw

    @contextlib.contextmanager
    def text(self, encoding: str | None, errors: str = "strict") -> Iterator[IO[str]]:
        """`encoding` is None where the user has no such option, and must use UTF-8."""
        try:
            with self.content() as stream:
                yield io.TextIOWrapper(stream, encoding or "utf-8-sig", errors)
        except UnicodeError as error:
            advice = "name its encoding with the encoding option, such as cp1252, latin-1 or utf-16"
            raise InputError(
                f"{self} is not {(encoding or 'utf-8').removesuffix('-sig').upper()} text "
                f"({_undecoded(error)}); {advice if encoding else 'save it as UTF-8'}"
            ) from error

    def lines(self, encoding: str | None, errors: str = "strict") -> Iterator[str]:
        with self.text(encoding, errors) as stream:
            for number in itertools.count(1):
                if not (line := stream.readline(READ_CHARACTERS)):
                    return
                if line[-1] != "\n":
                    line = read_on(line, stream.readline, f"{self}, line {number}", "\n")
                yield line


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


def find_files(paths: Sequence[PathLike], options: dict[str, Any] | None) -> list[File]:
    """The files that paths, folders, zip archives and glob patterns stand for, in that order."""
    found = [_expand(path, options) for path in paths]
    if empty := [path for path, own in zip(paths, found, strict=True) if not own[2]]:
        error = NoFilesError if len(empty) == len(paths) else NotFoundError
        raise error(f"found no files at {empty[0]!s:.300}{_text_advice(empty[0])}")
    # Paths that are given together name their files from the folder that holds them all.
    root = posixpath.commonpath([folder for _, folder, _, _ in found])
    files = []
    for filesystem, _, names, is_named in found:
        is_local = "file" in filesystem.protocol
        opener = open_local if is_local else filesystem.open
        for name in names:
            shown = name if is_local else filesystem.unstrip_protocol(name)
            file = File(
                shown, len(shown) - len(name.removeprefix(root).lstrip("/")), opener, is_named
            )
            files += _members(file, len(paths) > 1 or not is_named) if _is_zip(name) else [file]
    return files


def _expand(path: PathLike, options: dict[str, Any] | None) -> tuple[Any, str, list[str], bool]:
    location = Location.of(path, options)
    with location.trying_to("read"):
        return _list(path, location)


def _list(path: PathLike, location: Location) -> tuple[Any, str, list[str], bool]:
    # Not the location's own path: where a link leads, a file may have another suffix or none.
    url = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    if location.is_local:  # fsspec takes "::" in a name for a chain of protocols.
        filesystem, place = fsspec.filesystem("file"), os.path.abspath(url).replace(os.sep, "/")
    else:
        filesystem, place = fsspec.url_to_fs(url, **location.options)
    if filesystem.isfile(place):
        return filesystem, posixpath.dirname(place), [place], True
    walk = _walk if location.is_local else filesystem.find
    if filesystem.isdir(place):
        folder, names = place, walk(place)
    elif filesystem.exists(place):
        raise InputError(f"{path} is neither a file nor a folder; save a pipe's output first")
    elif glob.has_magic(place):
        folder = place
        while not filesystem.isdir(folder) and glob.has_magic(folder):
            folder = posixpath.dirname(folder)
        pattern = glob.escape(folder) + place.removeprefix(folder)
        matches = (
            glob.glob(pattern, recursive=True) if location.is_local else filesystem.glob(place)
        )
        names = {
            name.replace(os.sep, "/")
            for match in matches
            for name in (walk(match) if filesystem.isdir(match) else [match])
        }
    else:
        raise NotFoundError(f"{path!s:.300} does not exist{_text_advice(path)}")
    return filesystem, folder, _tidy(names, folder), False


def _text_advice(path: PathLike) -> str:
    return "; a string is a path, and a text goes in a list" * (" " in str(path))


def _walk(folder: str) -> list[str]:
    """fsspec would pass over links to folders, and folders that cannot be read."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    walk = os.walk(folder, onerror=refuse, followlinks=True)
    return [f"{parent}/{name}".replace(os.sep, "/") for parent, _, names in walk for name in names]


def _tidy(names: Collection[str], folder: str) -> list[str]:
    """Without clutter or Zarr stores, and with part 2 before part 10."""
    groups = {name.removesuffix("zarr.json") for name in names if name.endswith("/zarr.json")}
    stores = tuple(g for g in groups if f"{posixpath.dirname(g[:-1])}/" not in groups)
    kept = (
        name
        for name in names
        if not (_CLUTTER.search(name.removeprefix(folder)) or name.startswith(stores))
    )
    return sorted(kept, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(24), name), name))


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _members(file: File, in_company: bool) -> list[File]:
    try:
        archive = zipfile.ZipFile(file.opener(file.path))  # Open for as long as a member is held.
    except _UNREADABLE as error:
        raise _unreadable(file.path, error) from error
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{file} needs a password; unpack it first")
    names = _tidy([member.filename for member in archive.infolist() if not member.is_dir()], "")
    if not names:
        raise NotFoundError(f"found no files in {file}")
    members = {f"{file}/{name.removeprefix('./')}": name for name in names}
    start = file.start if in_company else len(file.path) + 1
    is_named = file.is_named and len(names) == 1

    def open_member(path: str) -> IO[bytes]:
        return archive.open(members[path])

    return [File(path, start, open_member, is_named) for path in members]


def _unreadable(path: str, error: Exception) -> Exception:
    if isinstance(error, Error):  # of a store that is written meanwhile
        return type(error)(*error.args)
    return InputError(f"cannot read {path}: {error}")


def _undecoded(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    return f"{error.reason} in {error.object[max(0, error.start - 20) : error.end + 20]!r}"
