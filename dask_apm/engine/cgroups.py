"""The limit that Linux's control groups put on this process's memory.

Dask reads only the top group. A job queue or systemd limits one that lies further down.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_ROOT = Path("/")
# By the type of the file system. Above `memory.high`, a process is slowed almost to a halt.
_LIMIT_FILES = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}
_NO_LIMIT = 2**62  # Version 1 writes a number just below 2**63 for none.


class GroupLimit(NamedTuple):
    size: int  # bytes
    group: int  # the inode of its folder, which is the same for all processes that share the limit


def group_limit() -> GroupLimit | None:
    """The smallest limit of this process's group and of those above it, if there is any."""
    try:
        limits = [limit for kind, folder in _folders() for limit in _limits(kind, folder)]
    except (OSError, ValueError):  # This is not Linux, or its files are hidden.
        return None
    # Of equal limits, the highest group's is shared by the most processes.
    return min(reversed(limits), key=lambda limit: limit.size, default=None)


def _folders() -> Iterator[tuple[str, Path]]:
    """Of this process's group, and then of each one above it as far as they are mounted."""
    groups = _own_groups()
    for kind, top, place in _mounts():
        own = groups.get(kind)
        if own and own.is_relative_to(top) and ".." not in own.parts:
            inside = own.relative_to(top)
            yield from ((kind, place / part) for part in (inside, *inside.parents))


def _own_groups() -> dict[str, PurePosixPath]:
    groups = {}
    for line in _lines("proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    return groups


def _mounts() -> Iterator[tuple[str, str, Path]]:
    """The type, the group at the top, and the folder. A container often sees only its own group."""
    for line in _lines("proc/self/mountinfo"):
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            top, place = map(_unescaped, mount.split(" ")[3:5])
            yield kind, top, _ROOT / place.lstrip("/")


def _limits(kind: str, folder: Path) -> Iterator[GroupLimit]:
    for name in _LIMIT_FILES[kind]:
        with contextlib.suppress(OSError, ValueError):  # The file is absent, or it says "max".
            if 0 < (size := int((folder / name).read_bytes())) < _NO_LIMIT:
                yield GroupLimit(size, folder.stat().st_ino)


def _lines(name: str) -> list[str]:
    return os.fsdecode((_ROOT / name).read_bytes()).strip("\n").split("\n")


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
