"""Files on a local disk: making one appear whole, and making it outlast a power cut."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

if sys.platform != "win32":
    import fcntl

# A file system that is asked for several flushes at once makes one write of them.
_FLUSHING_THREADS = 8
_UNSUPPORTED = (errno.ENOTTY, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)


def mode(path: str) -> int:
    """0 if there is nothing at `path`."""
    try:
        return os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def link(draft: Path, path: str) -> None:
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


def flush(folder: str, root: str) -> None:
    """All that is in `folder`, and the groups that lead to it from `root`, and their names."""
    parents = list(Path(folder).parents)
    groups = [own / "zarr.json" for own in parents if own.is_relative_to(root)]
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
    if is_windows and stat.S_ISDIR(mode(path)):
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
