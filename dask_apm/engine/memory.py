"""The memory that a process has, within its control groups, and refusing a job that needs more."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dask.utils import parse_bytes

from dask_apm.errors import InputError, TooLargeError

# Python, the libraries, and the compiler after it has made the kernels.
LIBRARY_BYTES = 400 * 10**6
# A worker pauses at this part of its limit, and never goes on if nothing can be freed.
_PAUSE_SHARE = 0.8
#: A worker with less has no working memory at all.
LEAST_LIMIT = int(LIBRARY_BYTES / _PAUSE_SHARE)
_DEFAULT_SHARE = 0.4
_LEAST_MEMORY = 10**6

# By the type of the file system. Above `memory.high`, a process is slowed almost to a halt.
_LIMIT_FILES = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}
_NO_LIMIT = 2**62  # Version 1 writes a number just below 2**63 for none.


class Resources(NamedTuple):
    threads: int  # in all processes together
    threads_per_process: int
    processes: int
    limit: int  # bytes, of the smallest process
    wanted: int | None = None  # the memory option

    @property
    def most_memory(self) -> int:
        return max(0, int(_PAUSE_SHARE * self.limit) - LIBRARY_BYTES)

    @property
    def memory(self) -> int:
        """The working memory of each process."""
        return min(self.wanted or int(_DEFAULT_SHARE * self.limit), self.most_memory)


class Needs(NamedTuple):
    """The least working memory with which a job runs."""

    per_thread: int
    alone: int = 0  # for a task that runs with no other beside it
    remedy: str = ""  # how to make the job smaller

    def per_process(self, threads: int) -> int:
        return max(threads * self.per_thread, self.alone)

    def require(self, resources: Resources, process: str) -> None:
        threads = resources.threads_per_process
        needed = self.per_process(threads)
        if needed <= min(resources.wanted or needed, resources.most_memory):
            return
        ways = ["give each worker fewer threads"] * (needed > self.per_process(1))
        ways += [self.remedy] * bool(self.remedy)
        others = "".join(f", or {way}" for way in ways)
        if needed <= resources.most_memory:
            raise TooLargeError(
                f"the job needs {size_text(needed, up=True)} of working memory in each process, "
                f"and memory is {size_text(resources.memory)}; raise the memory option{others}"
            )
        limit = size_text((needed + LIBRARY_BYTES) / _PAUSE_SHARE, up=True)
        raise TooLargeError(
            f"the job needs a memory limit of {limit} for each process, and {process} has "
            f"{size_text(resources.limit)}; give it more memory{others}"
        )


def size_text(n_bytes: float, *, up: bool = False) -> str:
    """In a form that the memory option takes."""
    megabytes = int(-(-n_bytes // 10**6) if up else round(n_bytes / 10**6))
    if megabytes < 1000:
        return f"{megabytes}MB"
    return f"{-(-megabytes // 100) / 10 if up else megabytes / 1000:.1f}GB"


def machine_memory() -> int:
    from distributed.system import MEMORY_LIMIT  # It honours rlimits.

    group = group_limit()
    return int(min(MEMORY_LIMIT, group.size) if group else MEMORY_LIMIT)


def parse_memory(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    try:
        size = parse_bytes(memory)
    except (AttributeError, OverflowError, TypeError, ValueError):
        size = 0
    if size < _LEAST_MEMORY:
        raise InputError(f"memory must be a size of at least 1MB, such as '2GB'; got {memory!r}")
    return size


class GroupLimit(NamedTuple):
    size: int  # bytes
    group: int  # the inode of its folder, which is the same for all processes that share the limit


def group_limit(root: Path = Path("/")) -> GroupLimit | None:
    """The smallest limit of this process's control group and of those above it, if there is any.

    Dask reads only the top group, but a job queue or systemd limits one that lies further down.
    """
    limits = []
    try:
        for file in _limit_files(root):
            with contextlib.suppress(OSError, ValueError):  # It is absent, or it says "max".
                if 0 < (size := int(file.read_bytes())) < _NO_LIMIT:
                    limits.append(GroupLimit(size, file.parent.stat().st_ino))
    except (OSError, ValueError):  # This is not Linux, or its files are hidden.
        return None
    # Of equal limits, the highest group's is shared by the most processes.
    return min(reversed(limits), key=lambda limit: limit.size, default=None)


def _limit_files(root: Path) -> Iterator[Path]:
    """Of this process's group, and then of each one above it as far as they are mounted."""
    groups = {}
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(root / "proc/self/mountinfo"):
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind in groups and (kind == "cgroup2" or "memory" in options.split(",")):
            # In a container, the group at the top of the mount is often not the root group.
            top, place = map(_unescaped, mount.split(" ")[3:5])
            if groups[kind].is_relative_to(top) and ".." not in groups[kind].parts:
                inside = groups[kind].relative_to(top)
                for group in (inside, *inside.parents):
                    yield from (root / place.lstrip("/") / group / f for f in _LIMIT_FILES[kind])


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).strip("\n").split("\n")


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
