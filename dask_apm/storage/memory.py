"""A place in this process's memory, for a store of a few documents that must touch no disk."""

from dataclasses import dataclass, field
from typing import Any

from dask_apm.errors import StoreError
from dask_apm.storage.location import Location


@dataclass(frozen=True)
class InMemory(Location):
    """Its files last as long as some location refers to them, and travel with it to a worker."""

    url: str = "memory:"
    held: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)

    def __truediv__(self, name: str | int) -> "InMemory":
        return InMemory(f"{self.url}/{name}", held=self.held)

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self.url, {}, None, None, self.held)

    @property
    def is_local(self) -> bool:
        return False

    @property
    def is_temporary(self) -> bool:
        return True

    def _inside(self) -> list[str]:
        return [path for path in self.held if path.startswith(f"{self.url}/")]

    def _type(self) -> str | None:
        return "file" if self.url in self.held else "directory" if self._inside() else None

    def names(self) -> list[str]:
        return list({path[len(self.url) + 1 :].partition("/")[0] for path in self._inside()})

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        if self.url not in self.held:
            raise StoreError(f"cannot read {self}: it does not exist")
        return self.held[self.url][start:stop]

    def create(self, content: bytes, *, flushed: bool = False) -> bool:
        return self.held.setdefault(self.url, content) == content

    def put(self, content: bytes) -> None:
        self.held[self.url] = content

    def remove(self) -> None:
        for path in self._inside():
            del self.held[path]

    def remove_file(self) -> None:
        self.held.pop(self.url, None)
