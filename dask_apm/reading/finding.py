"""The files that a source's paths stand for."""

import functools
import glob
import os
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import IO, Any

import fsspec

from dask_apm.errors import InputError, NoFilesError, NotFoundError
from dask_apm.storage.files import UNREADABLE, File, open_local, unreadable
from dask_apm.storage.location import Location, PathLike, on_disk, without_query

# What systems and editors leave among a folder's files, and what Spark, Hadoop and mailers do.
_CLUTTER = re.compile(
    r"(^|/)(\.(?!\.?/)|~\$|__MACOSX/|_temporary/"
    r"|[^/]*\.msf$|(_SUCCESS|_(common_)?metadata|_(committed|started)_\w+|Thumbs\.db|table_of_contents)$)"
)
_NO_PARQUET_DATA = re.compile(r"(^|/)_[^/=]*(/|$)")  # A partition may be _year=2020.


def paths_in(source: Any) -> Sequence[PathLike]:
    """There are none in a source that holds the documents themselves."""
    if isinstance(source, str | os.PathLike):
        return [source]
    is_list = isinstance(source, list | tuple)
    return source if is_list and source and isinstance(source[0], os.PathLike) else []


def find_files(paths: Sequence[PathLike], options: dict[str, Any] | None) -> list[File]:
    """The files that paths, folders, zip archives and glob patterns stand for, in that order."""
    found = [_expand(path, options) for path in paths]
    if empty := [path for path, listing in zip(paths, found, strict=True) if not listing[2]]:
        error = NoFilesError if len(empty) == len(paths) else NotFoundError
        raise error(f"found no files at {empty[0]!s:.300}{_text_advice(empty[0])}")
    # Paths that are given together name their files from the folder that holds them all.
    folders = defaultdict(list)
    for filesystem, folder, _, _ in found:
        folders[filesystem.protocol].append(folder)
    roots = {protocol: posixpath.commonpath(places) for protocol, places in folders.items()}
    files = []
    for filesystem, _, names, is_named in found:
        is_local, root = "file" in filesystem.protocol, roots[filesystem.protocol]
        for name in names:
            opener, bare = open_local if is_local else filesystem.open, without_query(name)
            if bare != name:
                opener = functools.partial(_open_with_query, filesystem, name)
            shown = name if is_local else filesystem.unstrip_protocol(bare)
            start = len(shown) - len(bare.removeprefix(root).lstrip("/"))
            file = File(shown, start, opener, is_named)
            files += _members(file, len(paths) > 1 or not is_named) if _is_zip(bare) else [file]
    return files


def _open_with_query(filesystem: Any, url: str, _shown: str) -> IO[bytes]:
    return filesystem.open(url)


def _expand(path: PathLike, options: dict[str, Any] | None) -> tuple[Any, str, list[str], bool]:
    location = Location.of(path, options)
    with location.trying_to("read"):
        return _list(path, location)


def _list(path: PathLike, location: Location) -> tuple[Any, str, list[str], bool]:
    # Not the location's own path: where a link leads, a file may have another suffix or none.
    url = on_disk(path)
    if location.is_local:  # fsspec takes "::" in a name for a chain of protocols.
        filesystem, place = fsspec.filesystem("file"), os.path.abspath(url).replace(os.sep, "/")
    else:
        filesystem, place = fsspec.url_to_fs(url, **location.options)
    if filesystem.isfile(place):
        return filesystem, posixpath.dirname(without_query(place)), [place], True
    walk = _walk if location.is_local else filesystem.find
    if without_query(place) != place:  # The question mark is no pattern.
        raise NotFoundError(f"{without_query(place)} does not exist, or its query is refused")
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
    kept = _tidy(names, folder)
    return filesystem, folder, _each_folder_once(kept, folder) if location.is_local else kept, False


def _text_advice(path: PathLike) -> str:
    return "; a string is a path, and a text goes in a list" * (" " in str(path))


def _walk(folder: str) -> list[str]:
    """fsspec would pass over links to folders, and folders that cannot be read."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found, above = [], {folder: [os.path.realpath(folder)]}
    for parent, inner, names in os.walk(folder, onerror=refuse, followlinks=True):
        found += [f"{parent}/{name}".replace(os.sep, "/") for name in names]
        trail = above.pop(parent)
        for name in inner.copy():
            real = os.path.realpath(path := os.path.join(parent, name))
            if any(
                f"{earlier}{os.sep}".startswith(real.rstrip(os.sep) + os.sep) for earlier in trail
            ):
                inner.remove(name)  # A link back up would never end.
            else:
                above[path] = [*trail, real]
    return found


def _each_folder_once(names: list[str], top: str) -> list[str]:
    """Where links lead to a folder that is read anyway, it keeps its own name."""
    real_top, chosen = os.path.realpath(top), dict[str, str]()
    for folder in dict.fromkeys(map(posixpath.dirname, names)):
        real = os.path.realpath(folder)
        if real not in chosen or real == os.path.normpath(real_top + folder.removeprefix(top)):
            chosen[real] = folder
    kept = set(chosen.values())
    return [name for name in names if posixpath.dirname(name) in kept]


def _tidy(names: Collection[str], folder: str) -> list[str]:
    """Without clutter or Zarr stores, and with part 2 before part 10."""
    groups = {name.removesuffix("zarr.json") for name in names if name.endswith("/zarr.json")}
    stores = tuple(g for g in groups if f"{posixpath.dirname(g[:-1])}/" not in groups)
    kept = [
        name
        for name in names
        if not (_CLUTTER.search(name.removeprefix(folder)) or name.startswith(stores))
    ]
    data = [name for name in kept if not _NO_PARQUET_DATA.search(name.removeprefix(folder))]
    if any(name.lower().endswith((".parquet", ".pq")) for name in data):
        if log := next((name for name in kept if "/_delta_log/" in name), None):
            raise InputError(
                f"{log.partition('/_delta_log/')[0]} is a Delta table, whose files also hold rows "
                "that were deleted; load it with a reader of Delta tables, and pass the DataFrame"
            )
        kept = data
    return sorted(kept, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(24), name), name))


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _members(file: File, in_company: bool) -> list[File]:
    try:
        archive = zipfile.ZipFile(file.opener(file.path))  # Open for as long as a member is held.
    except UNREADABLE as error:
        raise unreadable(file.path, error) from error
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
