"""Stores as numbered manifests over immutable data.

    zarr.json                  says whether this is a corpus or a model
    manifests/N/zarr.json      version N: the format, and which data belongs to it
    data/NAME/...              what one writer wrote; never changed afterwards

A writer fills its own folder under ``data`` and then creates the next manifest, if no one
else has. A reader therefore sees a whole version or none, and no lock can be left behind.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from dask_apm.errors import ExistsError, InputError, NotFoundError, StoreError
from dask_apm.storage.location import TEMPORARY_PATTERN, UNIQUE_PATTERN, Location, unique_name

Kind: TypeAlias = Literal["corpus", "model"]
Manifest: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2
#: What the manifest of a corpus has gained. Version 1 is read as if each were null.
SINCE_VERSION_2 = ("split", "n_sources", "path_pattern", "n_duplicates", "column_names")
CHECKPOINT = "checkpoint"
_DEBRIS = re.compile(
    rf"zarr\.json\.{UNIQUE_PATTERN}"
    rf"|(data|{CHECKPOINT}/states)/{UNIQUE_PATTERN}/"
    rf"({TEMPORARY_PATTERN}/.+|.+/(zarr\.[^/]+|c/[\d/]+(\.\w+\.partial)?))"
)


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
    except (TypeError, ValueError) as error:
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
    while True:
        if not (numbers := version_numbers(root)):
            advice = "; the same fit goes on from its checkpoint" * (root / CHECKPOINT).exists()
            raise StoreError(
                f"{root} holds no finished {kind}: its writer stopped, or is still running{advice}"
            )
        if (chosen := number or numbers[-1]) not in numbers:
            raise NotFoundError(f"{root} has no version {number!r}; it has {numbers}")
        # A writer may have replaced that version since it was listed.
        if (manifest := _read_manifest(root, chosen)) or chosen in version_numbers(root):
            break
    if "format_version" not in manifest:
        raise StoreError(f"manifest {chosen} of {root} is damaged")
    if manifest["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{root} has format version {manifest['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}: upgrade dask_apm"
        )
    return Version(root, chosen, _migrated(manifest, kind))


def _migrated(manifest: Manifest, kind: Kind) -> Manifest:
    """In memory. The store itself changes when its next version is committed."""
    if kind == "corpus":
        return dict.fromkeys(SINCE_VERSION_2) | manifest
    return manifest


@dataclass(frozen=True)
class Draft:
    """A version being written. Paths in its manifest are relative to the root."""

    root: Location
    number: int
    path: str

    @property
    def data(self) -> Location:
        return (self.root / self.path).anchored()

    def inside(self, name: str) -> Self:
        """A folder of its own, for what will be removed before the commit."""
        make_group(self.data / name)
        return replace(self, path=f"{self.path}/{name}")

    def commit(self, manifest: Manifest, keep: int = 1) -> Version:
        """Publish the draft, and remove other drafts and all but the last `keep` versions."""
        root, own = self.root, self.root / "manifests" / self.number
        manifest = {"data": [self.path], **manifest, "format_version": FORMAT_VERSION}
        # Listed first: a draft that is there now was started before this commit, and has lost.
        names = (root / "data").names()
        folders = {f"data/{name}" for name in names if re.fullmatch(UNIQUE_PATTERN, name)}
        earlier = {n: _read_manifest(root, n).get("data", []) for n in version_numbers(root)}
        if max(earlier, default=0) >= self.number or not make_group(own, manifest):
            raise _outrun(root)
        # A later version may just have removed the manifest that would have refused this one. It
        # has then removed this draft, since lost drafts go before manifests.
        if not (self.data / "zarr.json").exists():
            own.remove()
            raise _outrun(root)
        dropped = list(earlier)[: max(0, len(earlier) + 1 - keep)]
        kept = set(manifest["data"]).union(*(earlier[n] for n in earlier if n not in dropped))
        listed = kept.union(*earlier.values())
        old_manifests = [f"manifests/{number}" for number in dropped]
        for path in [*(folders - listed), *old_manifests, *(folders & listed - kept)]:
            (root / path / "zarr.json").remove_file()  # First, so that no task writes there.
            (root / path).remove()
        return Version(root, self.number, manifest)


def next_number(root: Location, kind: Kind, *, overwrite: bool) -> int:
    """Of the version that a writer would make, if it may."""
    root.require_no_pattern()
    if kind_of(root) != kind and (root.is_file() or root.names()) and not _is_debris(root):
        raise ExistsError(f"{root} holds something that is not a {kind} store; choose another path")
    numbers = version_numbers(root)
    if numbers and not overwrite:
        raise ExistsError(f"{root} already holds a {kind}; use the overwrite option to replace it")
    if numbers:
        open_version(root, kind)  # A newer format's data could not be found and removed.
    return max(numbers, default=0) + 1


def is_published(root: Location, path: str) -> bool:
    """Whether some version has the data at `path`."""
    while True:
        numbers = version_numbers(root)
        if any(path in _read_manifest(root, number).get("data", []) for number in numbers[::-1]):
            return True
        if numbers == version_numbers(root):  # Else an append may have taken it over meanwhile.
            return False


@contextlib.contextmanager
def draft(
    root: Location, kind: Kind, *, overwrite: bool = False, after: Version | None = None
) -> Iterator[Draft]:
    """Start the next version, which must follow `after` if that is given.

    Unless it is committed, it leaves nothing behind.
    """
    was_there = root.exists()
    number = next_number(root, kind, overwrite=overwrite or after is not None)
    if after and number != after.number + 1:
        raise _outrun(root)
    new = Draft(root, number, f"data/{unique_name()}")
    try:
        make_group(root, {"dask_apm": kind})
        for name in ("manifests", "data", new.path):
            make_group(root / name)
        yield new
    except StoreError:
        if max(version_numbers(root), default=0) >= new.number and not is_published(root, new.path):
            raise _outrun(root) from None  # The winner has removed this draft.
        raise
    finally:
        with contextlib.suppress(StoreError):  # The first error names the cause.
            if not is_published(root, new.path):
                new.data.remove()
                _remove_skeleton(root)
                if not was_there:
                    root.remove_if_empty()


def _outrun(root: Location) -> ExistsError:
    return ExistsError(
        f"another process wrote to {root} meanwhile; its version stands, and this call "
        "changed nothing"
    )


def _is_debris(root: Location) -> bool:
    """Whether all there is was left by a writer killed at its first file, or by a late task."""
    matches = map(_DEBRIS.fullmatch, root.files())
    return next(matches, None) is not None and all(matches)


def _remove_skeleton(root: Location) -> None:
    """Undo the groups of a store that holds nothing of any writer, sparing any other file."""
    groups = [root / "manifests", root / "data"]
    is_empty = all(set(group.names()) <= {"zarr.json"} for group in groups)
    if is_empty and not (root / CHECKPOINT).exists():
        for group in groups:
            group.remove()
        (root / "zarr.json").remove_file()


def make_group(location: Location, attributes: dict[str, Any] | None = None) -> bool:
    """Create a Zarr group in one step, and say whether it was absent."""
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    return (location / "zarr.json").create(json.dumps(node, indent=1).encode())


def _read_manifest(root: Location, number: int) -> Manifest:
    """Empty if there is no such version."""
    try:
        return read_node(root / "manifests" / number).get("attributes", {})
    except StoreError:
        if number in version_numbers(root):
            raise
        return {}  # It was removed while it was being read.


def version_numbers(root: Location) -> list[int]:
    return numbers_in(root / "manifests")


def numbers_in(folder: Location) -> list[int]:
    """Of the groups there that are named by a number.

    A writer makes a group before it removes a lower one. So they are tried from the lowest, and
    if one has gone since it was listed, the folder is listed again to find its successor.
    """
    listed = _listed_numbers(folder)
    while True:
        numbers = [number for number in listed if (folder / number / "zarr.json").exists()]
        if numbers == listed or (again := _listed_numbers(folder)) == listed:
            return numbers
        listed = again


def _listed_numbers(folder: Location) -> list[int]:
    return sorted(int(name) for name in folder.names() if name.isdecimal())
