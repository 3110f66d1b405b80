"""What an unfinished writer has achieved, so that another process can go on from there.

    checkpoint/records/N/zarr.json    who is writing, for which call, and how far it has come
    checkpoint/states/NAME/...        arrays that a record lists; never changed afterwards

Records are numbered as manifests are. Whoever creates the next one owns the checkpoint, so a new
process takes over from a dead one with no lock to break, and a live one is refused its next record.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dask_apm.errors import DamagedError, ExistsError, StoreError
from dask_apm.storage.location import Location, unique_name
from dask_apm.storage.versions import CHECKPOINT, make_group, numbers_in, read_node


class Record(NamedTuple):
    number: int = 0
    owner: str = ""  # the path of its draft
    work: str = ""  # the name of its working folder
    call: dict[str, Any] | None = None
    position: dict[str, Any] | None = None  # None until there is something to go on from
    states: Sequence[str] = ()
    published: str = ""  # the draft of an earlier owner that was stopped just after its commit


def latest_record(root: Location) -> Record:
    records = root / CHECKPOINT / "records"
    number = max(numbers_in(records), default=0)
    try:
        return Record(number, **read_node(records / number).get("attributes", {}))
    except (DamagedError, TypeError) as error:
        raise StoreError(
            f"the checkpoint in {root} is damaged; remove {root / CHECKPOINT} to start again"
        ) from error


@dataclass
class Checkpoint:
    root: Location
    record: Record

    @property
    def position(self) -> dict[str, Any] | None:
        return self.record.position

    @property
    def states(self) -> Location:
        return (self.root / CHECKPOINT / "states").anchored()

    def new_state(self) -> Location:
        """No two runs share a name, so a dead run's last tasks cannot disturb its successor."""
        return self.states / unique_name()

    def save(self, position: dict[str, Any] | None, states: Sequence[Location]) -> None:
        """Record `position`, which needs `states`, and then remove everything older."""
        old, records = self.record, self.root / CHECKPOINT / "records"
        names = [state.name for state in states]
        new = old._replace(number=old.number + 1, position=position, states=names)
        # Listed first: what appears later belongs to a successor.
        present, numbers = self.states.names(), numbers_in(records)
        content = {name: value for name, value in new._asdict().items() if name != "number"}
        if max(numbers, default=0) != old.number:
            raise self._lost()
        for state in states:
            if state.name not in old.states:
                state.flush(self.root)
        if not make_group(records / new.number, content):
            raise self._lost()
        self.record = new
        (records / new.number).flush(self.root)
        self._remove_states(present, new)
        for number in numbers:
            (records / number).remove()

    def require_owned(self) -> None:
        if latest_record(self.root).owner != self.record.owner:
            raise self._lost()

    def remove(self) -> None:
        """The records go first, so that none outlives its states."""
        (self.root / CHECKPOINT / "records").remove()
        (self.root / CHECKPOINT).remove()

    def leave(self, error: BaseException) -> None:
        """After a failure, keep just what a later run can use."""
        present, record = self.states.names(), latest_record(self.root)
        if record.owner != self.record.owner:
            if isinstance(error, Exception):  # Its files were removed under it.
                raise self._lost() from None
        elif record.position is None:
            self.remove()
        else:
            self._remove_states(present, record)
            if not self.root.lease:
                error.add_note(
                    "The same call resumes from the checkpoint. To start again, remove "
                    f"{self.root / CHECKPOINT}"
                )

    def _remove_states(self, present: list[str], record: Record) -> None:
        for name in set(present) - {"zarr.json", *record.states}:
            (self.states / name).remove()

    def _lost(self) -> ExistsError:
        return ExistsError(f"another process has taken over the fit in {self.root}")


@contextlib.contextmanager
def take_over(root: Location, record: Record) -> Iterator[Checkpoint]:
    """Follow record number `record.number` with `record`. Success removes the checkpoint."""
    checkpoint = Checkpoint(root, record)
    try:
        for name in ("", "/records", "/states"):
            make_group(root / f"{CHECKPOINT}{name}")
        checkpoint.save(record.position, [checkpoint.states / name for name in record.states])
    except BaseException:
        if not numbers_in(root / CHECKPOINT / "records"):
            checkpoint.remove()
        raise
    try:
        yield checkpoint
    except BaseException as error:
        with contextlib.suppress(StoreError):  # The first error names the cause.
            checkpoint.leave(error)
        raise
    checkpoint.remove()
