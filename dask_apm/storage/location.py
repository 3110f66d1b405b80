"""A folder or URL that means the same to the driver and to every worker.

A file is written whole or not at all. An object store does that itself, and the functions at the
end do it for a local disk, where what is written must also be flushed.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import stat
import sys
import threading
import urllib.parse
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from dask_apm.errors import Error, InputError, InputTypeError, StoreError

_PASSWORD_IN_URL = re.compile(r"://[^/@:]*:[^@]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*)\?[^\s'\"]*")
# The slash before a drive, as in file:///C:/texts, is no part of the path.
_FILE_URL = re.compile(r"file://(localhost(?=/))?(/(?=[A-Za-z]:[/\\]))?")
_SECRET_NAME = re.compile(r"(?i)key|secret|token|pass|auth|credential|connection_string|cookie")


if sys.platform != "win32":
    import fcntl

PathLike: TypeAlias = str | os.PathLike[str]
_Answer = TypeVar("_Answer")

_TEMPORARY = "dask-apm-"
UNIQUE_PATTERN = "[0-9a-f]{16}"
TEMPORARY_PATTERN = _TEMPORARY + UNIQUE_PATTERN
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure"}
_ATTEMPTS = 4
# A file system that is asked for several flushes at once makes one write of them.
_FLUSHING_THREADS = 8
_UNSUPPORTED = (errno.ENOTTY, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)


def unique_name() -> str:
    return uuid.uuid4().hex[:16]


def is_temporary_name(name: str) -> bool:
    return re.fullmatch(TEMPORARY_PATTERN, name) is not None


def names_local(path: str) -> bool:
    """Unlike `Location.of`, this needs none of the extras that open URLs."""
    return "://" not in path or path.startswith("file://")


def on_disk(path: PathLike) -> str:
    """The path that a local name stands for, which may begin with ~ or be a file URL."""
    if url := _FILE_URL.match(name := os.fspath(path)):
        name = urllib.parse.unquote(name[url.end() :])
    return os.path.expanduser(name)


def insisting(ask: Callable[[], _Answer]) -> _Answer:
    """Try a few times, as for a question whose answer says whether a commit took place."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(StoreError):
            return ask()
    return ask()


class _Lease:
    """Removes a temporary folder once nothing in this process refers to the lease."""


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. ``location / "name"`` is a place inside it."""

    url: str
    options: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    anchor: str | None = field(default=None, repr=False, compare=False)
    lease: _Lease | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, path: PathLike, storage_options: dict[str, Any] | None = None) -> Location:
        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(f"expected a path or a URL, got {type(path).__name__}")
        url = os.fspath(path)
        if not url:
            raise InputError("expected a path or a URL, got an empty string")
        if names_local(url):
            return cls(os.path.realpath(on_disk(url)))
        refuse_password(url)
        if not isinstance(storage_options, Mapping | None):
            raise InputTypeError("storage_options must be a dictionary")
        protocol = url.partition("://")[0]
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            extra = _EXTRAS.get(protocol)
            cause = f'it needs the extra "{extra}" of dask_apm' if extra else error
            raise InputError(f"cannot open {url}: {cause}") from error
        return cls(url.rstrip("/"), dict(storage_options or {}))

    def __str__(self) -> str:
        return without_query(self.url)

    def __truediv__(self, name: str | int) -> Location:
        return replace(self, url=f"{self.url}/{name}")

    def way_to(self, url: str) -> str | None:
        """Between local places it is relative, so that it lasts when both move. A remote place has
        none to a local one, whose path would tell others about this machine.
        """
        if not names_local(url):
            return url
        with contextlib.suppress(ValueError):  # They are on two drives.
            return (
                Path(os.path.relpath(url, self.url)).as_posix() if names_local(self.url) else None
            )
        return url

    def following(self, way: str) -> str:
        """The reverse of `way_to`."""
        return os.path.normpath(os.path.join(self.url, way)) if names_local(way) else way

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url, self.options, self.anchor)  # The lease stays with the driver.

    def __deepcopy__(self, _memo: object) -> Location:
        return self  # With its lease.

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_temporary(self) -> bool:
        return self.lease is not None

    @property
    def parent(self) -> Location:
        url = os.path.dirname(self.url) if self.is_local else self.url.rpartition("/")[0]
        return replace(self, url=url)

    @property
    def name(self) -> str:
        return re.split(r"[/\\]" if self.is_local else "/", self.url)[-1]  # Windows has both.

    def anchored(self) -> Location:
        """This Zarr group, as a place that can be written to only while the group is there."""
        return replace(self, anchor=self.url)

    def _require_anchor(self) -> None:
        """Without this, a worker that does not share the folder would make one of its own."""
        if self.anchor and not (replace(self, url=self.anchor) / "zarr.json").exists():
            raise StoreError(
                f"cannot write to {self.anchor}: it was removed, or this process cannot see it"
            )

    def require_no_pattern(self) -> None:
        """Before writing, since fsspec would later remove whatever matches a pattern."""
        if not self.is_local and re.search(r"[*?[]", self.url):
            raise InputError(f"cannot write to a URL that holds *, ? or [, as does {self}")

    @contextlib.contextmanager
    def trying_to(self, action: str) -> Iterator[None]:
        """Turn a failure into a `StoreError`. An object store's library has errors of its own."""
        failure = OSError if self.is_local else Exception
        try:
            yield
        except Error:
            raise
        except failure as error:
            cause = without_secrets(str(error) or type(error).__name__, self.options)
            raise StoreError(f"cannot {action} {self}: {cause}") from None

    def temporary(self) -> Location:
        """A new place inside this one, removed when no location made from it is left."""
        self.require_no_pattern()
        place, lease = self / f"{_TEMPORARY}{unique_name()}", _Lease()
        weakref.finalize(lease, _remove_temporary, place, os.getpid())
        return replace(place, lease=lease)

    def store(self) -> Store:
        """For reading the user's own Zarr arrays."""
        if self.is_local:
            return LocalStore(self.url, read_only=True)
        return FsspecStore.from_url(self.url, self.options or None, read_only=True)

    # fsspec's `exists`, `isfile` and `isdir` answer "no" to any failure, even to Ctrl-C. What is
    # removed follows from these answers, so here a failure is an error.

    def exists(self) -> bool:
        return self._type() is not None

    def is_file(self) -> bool:
        return self._type() == "file"

    def _type(self) -> str | None:
        with self._opened("read") as (filesystem, path):
            if self.is_local:
                mode = _file_mode(path)
                return "file" if stat.S_ISREG(mode) else "other" if mode else None
            try:
                return str(filesystem.info(path)["type"])
            except FileNotFoundError:
                return None

    def names(self) -> list[str]:
        """What the folder holds; nothing if there is no such folder."""
        with self._opened("read") as (filesystem, path):
            try:
                if self.is_local:
                    return os.listdir(path)
                entries = [entry.rstrip("/") for entry in filesystem.ls(path, detail=False)]
            except (FileNotFoundError, NotADirectoryError):
                return []
            # An object store lists the marker of a folder among its contents, and a file as itself.
            return [entry.rpartition("/")[2] for entry in entries if entry != path]

    def files(self) -> Iterator[str]:
        """The paths, from here, of all the files inside."""
        for name in self.names():
            if (self / name).is_file():
                yield name
            else:
                yield from (f"{name}/{inner}" for inner in (self / name).files())

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        with self._opened("read") as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start, end=stop))

    def n_bytes(self) -> int:
        """Of all the files inside."""
        with self._opened("read") as (filesystem, path):
            return sum(file["size"] for file in filesystem.find(path, detail=True).values())

    def create(self, content: bytes, *, flushed: bool = False) -> bool:
        """Make a file appear whole or not at all, and say whether the one that is there is this.

        A failure says little. Servers word a refusal in their own ways, and a request whose reply
        was lost is sent again and refused for its own write. So the file is read to see whose it
        is, which tells writers apart if their `content` differs.
        """
        self._require_anchor()

        def attempt() -> bool:
            try:
                self._create(content, flushed=flushed)
            except StoreError:
                if not self.exists():
                    raise
                return self.read() == content
            return True

        return insisting(attempt)

    def _create(self, content: bytes, *, flushed: bool) -> None:
        with self._opened("write") as (filesystem, path):
            if self.is_local:
                publish(f"{path}.{unique_name()}", path, content, _link, flushed=flushed)
            else:
                filesystem.pipe_file(path, content, mode="create")

    def put(self, content: bytes) -> None:
        """Make a file appear whole or not at all, in place of any that is there."""
        with self._opened("write") as (filesystem, path):
            if self.is_local:
                name = f"{path}.{unique_name()}.partial"
                publish(name, path, content, os.replace, flushed=False)
            else:
                filesystem.pipe_file(path, content)

    @property
    def needs_flushing(self) -> bool:
        """An object store has flushed what it acknowledges, and temporary files need not last."""
        return self.is_local and not self.is_temporary

    def flush(self, root: Location) -> None:
        """Make this folder of the store at `root` outlast a power cut."""
        if self.needs_flushing:
            with self.trying_to("write"):
                _flush_folder(self.url, root.url)

    def remove(self) -> None:
        """As far as it can be done: what is left does no harm, and an error could hide another."""
        if self.is_local:
            shutil.rmtree(self.url, ignore_errors=True)
            return
        with contextlib.suppress(StoreError), self._opened("remove") as (filesystem, path):
            filesystem.rm(path, recursive=True)

    def remove_file(self) -> None:
        """If it is there."""
        absent = FileNotFoundError, NotADirectoryError
        with self._opened("remove") as (filesystem, path), contextlib.suppress(*absent):
            filesystem.rm_file(path)

    def remove_if_empty(self) -> None:
        if self.is_local:  # An object store has no folders, and would remove a bucket.
            with contextlib.suppress(OSError):
                os.rmdir(self.url)

    @contextlib.contextmanager
    def _opened(self, action: str) -> Iterator[tuple[Any, str]]:
        with self.trying_to(action):
            if self.is_local:
                yield LocalFileSystem(), self.url
            else:
                filesystem, path = fsspec.url_to_fs(self.url, **self.options)
                filesystem.invalidate_cache()  # Another process may have written meanwhile.
                yield filesystem, path


def _remove_temporary(place: Location, process: int) -> None:
    if os.getpid() != process:  # A forked child inherits the lease, and the folder is not its own.
        return
    if place.is_local or threading.current_thread() is threading.main_thread():
        place.remove()
    else:
        # The garbage collector runs this in any thread, even in one that the requests would need.
        threading.Thread(target=place.remove).start()


def _file_mode(path: str) -> int:
    """0 if there is nothing at `path`."""
    try:
        return os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _link(draft: Path, path: str) -> None:
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, *_UNSUPPORTED):
            raise
        raise OSError(
            f"its file system has no hard links ({error.strerror}), by which a version is "
            "committed in one step. FAT and exFAT disks, mounted buckets and some network shares "
            "lack them. Write to another disk and copy the finished store, or give a bucket's URL"
        ) from None


def publish(
    name: str, path: str, content: bytes, move: Callable[[Path, str], None], *, flushed: bool
) -> None:
    """Write the file `name`, and `move` it to `path`."""
    draft = Path(name)
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content)
        if flushed:
            _flush(name)
            _flush_drive(name)
        move(draft, path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _flush_folder(folder: str, root: str) -> None:
    """All that is in `folder`, and the groups that lead to it from `root`, and their names."""
    parents = list(Path(folder).parents)
    groups = [parent / "zarr.json" for parent in parents if parent.is_relative_to(root)]
    with ThreadPoolExecutor(_FLUSHING_THREADS) as pool:
        list(pool.map(_flush, [*_contents(folder), *map(str, groups)]))
    _flush_names(parents)
    _flush_drive(folder)


def _contents(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        yield from _contents(entry.path) if entry.is_dir() else [entry.path]
    yield folder


def _flush_names(folders: Iterable[Path]) -> None:
    """Up to the first that this process may not write to, where it can have added nothing."""
    for folder in folders:
        if not os.access(folder, os.R_OK | os.W_OK):
            break
        _flush(str(folder))


def _flush_drive(path: str) -> None:
    """On macOS, fsync leaves data in the drive's own cache. One request empties all of that."""
    if sys.platform != "win32" and (request := getattr(fcntl, "F_FULLFSYNC", None)):
        _flush(path, lambda descriptor: fcntl.fcntl(descriptor, request))


def _flush(path: str, sync: Callable[[int], object] | None = None) -> None:
    is_windows = os.name == "nt"  # It flushes no folder, and only a file that is open for writing.
    if is_windows and stat.S_ISDIR(_file_mode(path)):
        return
    try:
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    except FileNotFoundError:  # It was a late task's draft of a file that is whole already.
        return
    try:
        (sync or os.fsync)(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def refuse_password(url: str) -> None:
    """A URL is shown in messages and in the workers' logs, and `storage_options` never are."""
    if _PASSWORD_IN_URL.search(re.sub(r":\d+/", "/", url, count=1)):
        raise InputError(
            f"the {url.partition('://')[0]} URL holds a password; give that in storage_options"
        )


def without_query(url: str) -> str:
    """The query of a web address is no part of a file's name, and may hold a signature."""
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url


def without_secrets(message: str, options: Mapping[str, Any]) -> str:
    """For the text of another library's error."""
    message = _QUERY.sub(r"\1", message)
    for secret in sorted(_secrets(options), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_NAME.search(str(name)):
            yield value
