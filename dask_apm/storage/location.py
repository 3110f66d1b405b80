"""A folder or URL that means the same to the driver and to every worker."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import uuid
import weakref
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from dask_apm.errors import InputError, InputTypeError

PathLike: TypeAlias = str | os.PathLike[str]


def unique_name() -> str:
    return uuid.uuid4().hex[:16]


def is_unique_name(name: str) -> bool:
    return re.fullmatch("[0-9a-f]{16}", name) is not None


class _Lease:
    """Removes a temporary folder once nothing in this process refers to the lease."""


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. ``location / "name"`` is a place inside it."""

    url: str
    options: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    lease: _Lease | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, path: PathLike, storage_options: dict[str, Any] | None = None) -> Location:
        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(f"expected a path or a URL, got {type(path).__name__}")
        url = os.fspath(path)
        if not url:
            raise InputError("expected a path or a URL, got an empty string")
        if "://" not in url or url.startswith("file://"):
            return cls(os.path.realpath(os.path.expanduser(url.removeprefix("file://"))))
        try:
            fsspec.get_filesystem_class(url.partition("://")[0])
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {url}: {error}") from error
        return cls(url.rstrip("/"), dict(storage_options or {}))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str | int) -> Location:
        return replace(self, url=f"{self.url}/{name}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url, self.options)  # The lease stays with the driver.

    def __deepcopy__(self, _memo: object) -> Location:
        return self  # With its lease.

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def parent(self) -> Location:
        return replace(
            self,
            url=self.url.rpartition("/")[0] if not self.is_local else os.path.dirname(self.url),
        )

    def temporary(self) -> Location:
        """A new place inside this one, removed when no location made from it is left."""
        place, lease = self / f"dask-apm-{unique_name()}", _Lease()
        weakref.finalize(lease, place.remove)
        return replace(place, lease=lease)

    def store(self, *, read_only: bool) -> Store:
        if self.is_local:
            return LocalStore(self.url, read_only=read_only)
        return FsspecStore.from_url(self.url, self.options or None, read_only=read_only)

    def exists(self) -> bool:
        filesystem, path = self._resolve()
        return bool(filesystem.exists(path))

    def is_file(self) -> bool:
        filesystem, path = self._resolve()
        return bool(filesystem.isfile(path))

    def names(self) -> list[str]:
        """What the folder holds; nothing if there is no such folder."""
        filesystem, path = self._resolve()
        if not filesystem.isdir(path):
            return []
        return [entry.rstrip("/").rpartition("/")[2] for entry in filesystem.ls(path, detail=False)]

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        filesystem, path = self._resolve()
        return bytes(filesystem.cat_file(path, start=start, end=stop))

    def n_bytes(self) -> int:
        """Of all the files inside."""
        filesystem, path = self._resolve()
        return sum(file["size"] for file in filesystem.find(path, detail=True).values())

    def create(self, content: bytes) -> None:
        """Make a file appear whole or not at all. Raises FileExistsError if it is there."""
        filesystem, path = self._resolve()
        if not self.is_local:
            filesystem.pipe_file(path, content, mode="create")
            return
        draft = Path(f"{path}.{unique_name()}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self) -> None:
        if self.is_local:
            shutil.rmtree(self.url, ignore_errors=True)
        elif self.exists():
            filesystem, path = self._resolve()
            filesystem.rm(path, recursive=True)

    def remove_file(self) -> None:
        filesystem, path = self._resolve()
        with contextlib.suppress(OSError):
            filesystem.rm_file(path)

    def remove_if_empty(self) -> None:
        filesystem, path = self._resolve()
        with contextlib.suppress(OSError):
            if not self.names():
                filesystem.rmdir(path)

    def _resolve(self) -> tuple[Any, str]:
        if self.is_local:
            return LocalFileSystem(), self.url
        # Another process may have written since the last listing.
        filesystem, path = fsspec.url_to_fs(self.url, **self.options)
        filesystem.invalidate_cache()
        return filesystem, path
