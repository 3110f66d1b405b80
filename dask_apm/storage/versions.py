"""Stores as numbered manifests over immutable data.

    zarr.json                  says whether this is a corpus or a model
    manifests/N/zarr.json      version N: the format, and which data belongs to it
    data/NAME/...              what one writer wrote; never changed afterwards

A writer fills its own folder under ``data`` and then creates the next manifest, if no one
else has. A reader therefore sees a whole version or none, and no lock can be left behind.

An amendment, such as a rename, is a version that only describes the data of the one before it in
another way. It removes nothing, and a writer that finds only amendments in its place takes the next
free number, so it loses no race to one.

If creating a manifest fails in any way, the writer reads it to see whether it is absent, its own or
a rival's. On a local disk the data, the manifest and their folders are flushed before anything
older is removed. docs/stores.md says what a caller can therefore rely on.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from dask_apm.errors import DamagedError, ExistsError, InputError, NotFoundError, StoreError
from dask_apm.storage.location import (
    TEMPORARY_PATTERN,
    UNIQUE_PATTERN,
    Location,
    insisting,
    unique_name,
)
from dask_apm.storage.migrations import migrated

Kind: TypeAlias = Literal["corpus", "model"]
Manifest: TypeAlias = dict[str, Any]

FORMAT_VERSION = 3
CHECKPOINT = "checkpoint"
#: In an amendment's manifest, the number of the version that wrote its data.
AMENDS = "amends"
_REMEMBERED_WRITERS = 8
_DEBRIS = re.compile(
    rf"zarr\.json\.{UNIQUE_PATTERN}"
    rf"|(data|{CHECKPOINT}/states)/{UNIQUE_PATTERN}/"
    rf"({TEMPORARY_PATTERN}/.+|.+/(zarr\.[^/]+|c/[\d/]+(\.\w+\.partial)?))"
)
#: What systems put into a folder that is only looked at, mounted or kept in git.
_CLUTTER = re.compile(
    r"(.*/)?(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.directory|\.(git)?keep|lost\+found)"
)


class _UndecidedError(StoreError):
    """A commit of which the storage would not say whether it took place."""


class Version(NamedTuple):
    root: Location
    number: int
    manifest: Manifest

    @property
    def written_in(self) -> int:
        """The number of the version that wrote its data: its own, unless it is an amendment."""
        return int(self.manifest.get(AMENDS, self.number))


#: Makes a manifest from the version just before it, which is known only at the commit.
_Sequel: TypeAlias = Callable[[Version], Manifest]


def read_node(location: Location) -> dict[str, Any]:
    """The metadata of the Zarr format 3 array or group at `location`; empty if there is none."""
    file = location / "zarr.json"
    if not file.exists():
        return {}
    try:
        return dict(json.loads(file.read()))
    except (TypeError, ValueError) as error:
        raise DamagedError(f"cannot read {file}: {error}") from error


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
    return Version(root, chosen, migrated(manifest, kind))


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

    def commit(self, manifest: Manifest | _Sequel, keep: int = 1) -> Version:
        """Publish the draft, and remove other drafts and all but the last `keep` versions.

        Amendments do not count, and stay as long as the version that they amend. Once the manifest
        is there, nothing that fails is an error.
        """
        new, earlier, folders = self._publish(manifest)
        drop_versions([*earlier, new], keep, folders)
        return new

    def amend(self, changes: _Sequel) -> Version:
        """Publish the latest version of a model again, with these changes to its manifest.

        The draft stays empty. Its folder only tells whether another writer has won meanwhile.
        """
        new, _, _ = self._publish(
            lambda old: migrated(old.manifest, "model") | changes(old) | {AMENDS: old.written_in}
        )
        _tidy(new, [])
        return new

    def _publish(self, manifest: Manifest | _Sequel) -> tuple[Version, list[Version], set[str]]:
        """The new version, and the versions and folders that were there before it."""
        root = self.root
        while True:
            # Listed first: a draft that is there now was started before this commit, and has lost.
            folders = data_folders(root)
            earlier = [Version(root, n, _read_manifest(root, n)) for n in version_numbers(root)]
            before = earlier[-1] if earlier else Version(root, 0, {})
            if before.written_in >= self.number or (callable(manifest) and not before.manifest):
                raise _outrun(root)
            number = max(self.number, before.number + 1)
            writers = [*before.manifest.get("writers", []), self.path]
            facts = {"format_version": FORMAT_VERSION, "writers": writers[-_REMEMBERED_WRITERS:]}
            content = manifest(before) if callable(manifest) else manifest
            content = {"data": [self.path], **content, **facts}
            self.data.flush(root)
            if replace(self, number=number)._create(content):
                return Version(root, number, content), earlier, folders
            if _latest(root).number < number:  # Else the winner may be a mere amendment.
                raise _outrun(root)

    def _create(self, manifest: Manifest) -> bool:
        """Whether it has become the manifest of this version."""
        group, is_created = self.root / "manifests" / self.number, False
        try:
            if not (is_created := make_group(group, manifest)):
                return False
            # A later version may just have removed the manifest that would have refused this one.
            # It has then removed this draft, since lost drafts go before manifests. But so has one
            # that followed this version at once and replaced all its data.
            if insisting((self.data / "zarr.json").exists):
                return True
            group.remove()
            return insisting(self._was_followed)
        except StoreError as error:
            # A request may still reach a server after it was given up. A disk is done with it.
            if self.root.is_local and not (is_created or _may_exist(group / "zarr.json")):
                raise
            raise _UndecidedError(
                f"{error}. It is not known whether version {self.number} of {self.root} was "
                "published. Either way the store is whole, and `dask-apm info` shows its version"
            ) from None

    def _was_followed(self) -> bool:
        _, latest, manifest = _latest(self.root)
        if latest - self.number >= _REMEMBERED_WRITERS or (latest and not manifest):
            raise StoreError(f"other processes have written to {self.root} many times meanwhile")
        return self.path in manifest.get("writers", [])


def drop_versions(versions: Sequence[Version], keep: int, folders: Set[str] = frozenset()) -> None:
    """All but the last `keep`, and any of `folders` that no version lists."""
    last = sorted({version.written_in for version in versions})[-keep:]
    dropped = [version for version in versions if version.written_in not in last]
    kept = _folders_of(version for version in versions if version.written_in in last)
    old = _folders_of(dropped) - kept
    manifests = [f"manifests/{version.number}" for version in dropped]
    _tidy(versions[-1], [*(folders - kept - old), *manifests, *old])


def _folders_of(versions: Iterable[Version]) -> set[str]:
    return {path for version in versions for path in version.manifest.get("data", [])}


def _tidy(new: Version, unwanted: list[str]) -> None:
    """Each step is safe only after those before it. After a failure, the next commit does them."""

    def attempt() -> None:
        (new.root / "manifests" / new.number).flush(new.root)
        for path in unwanted:
            (new.root / path / "zarr.json").remove_file()  # First, so that no task writes there.
            (new.root / path).remove()

    with contextlib.suppress(StoreError):
        insisting(attempt)


def _may_exist(file: Location) -> bool:
    try:
        return file.exists()
    except StoreError:
        return True


def data_folders(root: Location) -> set[str]:
    return {f"data/{n}" for n in (root / "data").names() if re.fullmatch(UNIQUE_PATTERN, n)}


def next_number(root: Location, kind: Kind, *, overwrite: bool) -> int:
    """Of the version that a writer would make, if it may."""
    root.require_no_pattern()
    if kind_of(root) != kind and (root.is_file() or _names(root)) and not _is_debris(root):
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
    if after and number != after.number + 1 and _latest(root).written_in != after.written_in:
        raise _outrun(root)
    new = Draft(root, number, f"data/{unique_name()}")
    is_undecided = False
    try:
        make_group(root, {"dask_apm": kind})
        for name in ("manifests", "data", new.path):
            make_group(root / name)
        yield new
    except _UndecidedError:
        is_undecided = True
        raise
    except StoreError:
        if _has_lost(new):
            raise _outrun(root) from None  # The winner has removed this draft.
        raise
    finally:
        with contextlib.suppress(StoreError):  # The first error names the cause.
            if not (is_undecided or is_published(root, new.path)):
                new.data.remove()
                _remove_skeleton(root)
                if not was_there:
                    root.remove_if_empty()


def _has_lost(new: Draft) -> bool:
    with contextlib.suppress(StoreError):
        is_passed = _latest(new.root).written_in >= new.number
        return is_passed and not is_published(new.root, new.path)
    return False


def _latest(root: Location) -> Version:
    """Unchecked. Its number is 0 if there is none."""
    number = max(version_numbers(root), default=0)
    return Version(root, number, _read_manifest(root, number))


def _outrun(root: Location) -> ExistsError:
    return ExistsError(
        f"another process wrote to {root} meanwhile; its version stands, and this call "
        "changed nothing"
    )


def _names(folder: Location) -> set[str]:
    return {name for name in folder.names() if not _CLUTTER.fullmatch(name)}


def _is_debris(root: Location) -> bool:
    """Whether all there is was left by a writer killed at its first file, or by a late task."""
    matches = (_DEBRIS.fullmatch(name) for name in root.files() if not _CLUTTER.fullmatch(name))
    return next(matches, None) is not None and all(matches)


def _remove_skeleton(root: Location) -> None:
    """Undo the groups of a store that holds nothing of any writer, sparing any other file."""
    groups = [root / "manifests", root / "data"]
    is_empty = all(_names(group) <= {"zarr.json"} for group in groups)
    if is_empty and not (root / CHECKPOINT).exists():
        for group in groups:
            group.remove()
        (root / "zarr.json").remove_file()


def make_group(location: Location, attributes: dict[str, Any] | None = None) -> bool:
    """Create a Zarr group in one step, and say whether the one that is there has `attributes`."""
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    is_flushed = bool(attributes) and location.needs_flushing  # Half of them would block the store.
    return (location / "zarr.json").create(json.dumps(node, indent=1).encode(), flushed=is_flushed)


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
