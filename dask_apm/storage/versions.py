"""Stores as numbered manifests over immutable data.

    zarr.json                  says whether this is a corpus or a model
    manifests/N/zarr.json      version N: the format, and which data belongs to it
    data/NAME/...              what one writer wrote; never changed afterwards

A writer fills its own folder under ``data`` and then creates the next manifest, if no one
else has. A reader therefore sees a whole version or none, and no lock can be left behind.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from dask_apm.errors import ExistsError, InputError, NotFoundError, StoreError
from dask_apm.storage.location import Location, is_unique_name, unique_name

Kind: TypeAlias = Literal["corpus", "model"]
Manifest: TypeAlias = dict[str, Any]

FORMAT_VERSION = 1


class Version(NamedTuple):
    root: Location
    number: int
    manifest: Manifest


def read_node(location: Location) -> dict[str, Any]:
    """The metadata of the Zarr format 3 array or group at `location`; empty if there is none."""
    file = location / "zarr.json"
    if not file.exists():
        return {}
    try:
        return dict(json.loads(file.read()))
    except (OSError, TypeError, ValueError) as error:
        raise StoreError(f"cannot read {file}: {error}") from error


def kind_of(root: Location) -> Kind | None:
    kind: Kind | None = read_node(root).get("attributes", {}).get("dask_apm")
    return kind


def open_version(root: Location, kind: Kind, number: int | None = None) -> Version:
    """Pin version `number`, or the latest."""
    if not root.exists():
        raise NotFoundError(f"there is no {kind} store at {root}: the path does not exist")
    found = kind_of(root)
    if found != kind:
        if found:
            raise InputError(f"{root} is a {found} store, not a {kind} store")
        maker = "ingest" if kind == "corpus" else "fit"
        raise InputError(f"{root} is not a {kind} store; `{maker}` makes one")
    numbers = _numbers(root)
    if not numbers:
        raise StoreError(
            f"{root} holds no finished {kind}: its writer stopped, or is still running"
        )
    if number is None:
        number = numbers[-1]
    elif number not in numbers:
        raise NotFoundError(f"{root} has no version {number!r}; it has {numbers}")
    manifest = _read_manifest(root, number)
    if "format_version" not in manifest:
        raise StoreError(f"manifest {number} of {root} is damaged")
    if manifest["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{root} has format version {manifest['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}: upgrade dask_apm"
        )
    return Version(root, number, manifest)


@dataclass(frozen=True)
class Draft:
    """A version being written. Paths in its manifest are relative to the root."""

    root: Location
    number: int
    path: str

    @property
    def data(self) -> Location:
        return self.root / self.path

    def commit(self, manifest: Manifest) -> Version:
        """Publish the draft in place of all earlier versions."""
        manifest = {"format_version": FORMAT_VERSION, "data": [self.path], **manifest}
        earlier = _numbers(self.root)
        # A later version may have removed the manifest whose presence would have refused this one.
        outrun = max(earlier, default=0) >= self.number
        if outrun or not make_group(self.root / "manifests" / self.number, manifest):
            raise ExistsError(
                f"another process wrote to {self.root} meanwhile, and its version stands"
            )
        for number in earlier:
            _remove_version(self.root, number)
        return Version(self.root, self.number, manifest)


@contextlib.contextmanager
def draft(root: Location, kind: Kind, *, overwrite: bool) -> Iterator[Draft]:
    """Start the next version. Unless it is committed, it leaves nothing behind."""
    was_there = root.exists()
    if kind_of(root) != kind and (root.is_file() or root.names()) and not _is_debris(root):
        raise ExistsError(f"{root} holds something that is not a {kind} store; choose another path")
    numbers = _numbers(root)
    if numbers and not overwrite:
        raise ExistsError(f"{root} already holds a {kind}; use the overwrite option to replace it")
    if numbers:
        open_version(root, kind)  # A newer format's data could not be found and removed.

    new = Draft(root, max(numbers, default=0) + 1, f"data/{unique_name()}")
    try:
        make_group(root, {"dask_apm": kind})
        for group in (root / "manifests", root / "data", new.data):
            make_group(group)
        yield new
    finally:
        if new.path not in _read_manifest(root, new.number).get("data", []):
            new.data.remove()
            _remove_skeleton(root)
            if not was_there:
                root.remove_if_empty()


def _is_debris(root: Location) -> bool:
    """Whether all there is was written by a task that outlived the removal of its draft."""
    names = (root / "data").names()
    return root.names() == ["data"] and bool(names) and all(map(is_unique_name, names))


def _remove_skeleton(root: Location) -> None:
    """Undo the groups of a store that holds no version and no draft, sparing any other file."""
    groups = [root / "manifests", root / "data"]
    if all(set(group.names()) <= {"zarr.json"} for group in groups):
        for group in groups:
            group.remove()
        (root / "zarr.json").remove_file()


def make_group(location: Location, attributes: dict[str, Any] | None = None) -> bool:
    """Create a Zarr group in one step, and say whether it was absent."""
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    try:
        (location / "zarr.json").create(json.dumps(node, indent=1).encode())
    except OSError as error:
        if isinstance(error, FileExistsError) and (location / "zarr.json").exists():
            return False
        raise StoreError(f"cannot write {location}: {error}") from error
    return True


def _read_manifest(root: Location, number: int) -> Manifest:
    """Empty if there is no such version."""
    return read_node(root / "manifests" / number).get("attributes", {})


def _numbers(root: Location) -> list[int]:
    manifests = root / "manifests"
    names = [name for name in manifests.names() if name.isdecimal()]
    return sorted(int(name) for name in names if (manifests / name / "zarr.json").exists())


def _remove_version(root: Location, number: int) -> None:
    paths = _read_manifest(root, number).get("data", [])
    (root / "manifests" / number).remove()
    # Only what the store lists is removed, whatever an edited manifest may point at.
    for name in (root / "data").names():
        if f"data/{name}" in paths:
            (root / "data" / name).remove()
