"""What a folder of `explore` remembers, so that the same call goes on where it stopped.

``explore.json`` holds each step's result, with all that the step was given. Texts stand there as
checksums, and options as the flags of a command line, whether they came from one or from Python.
"""

import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import choose_runner, task
from dask_apm.errors import ExistsError, InputError
from dask_apm.ingest_options import ExploreOptions
from dask_apm.reading.finding import find_files, paths_in
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Kind, kind_of, open_version, version_numbers

CORPUS, MODEL = "corpus.zarr", "model.zarr"
_STEPS = "explore.json"
_BEGUN = ", begun"  # after a store's name, for the step that is making it
#: What decides a step's result, by the names that a refusal uses.
Given: TypeAlias = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class ExploredFolder:
    root: Location
    overwrite: bool
    #: A function among the options may have changed unseen, so `overwrite` then keeps no store.
    may_differ: bool = False

    def has(self, store: str) -> bool:
        return bool(kind_of(self.root / store) and version_numbers(self.root / store))

    def corpus(self) -> StoredCorpus:
        return StoredCorpus(open_version(self.root / CORPUS, "corpus"))

    def given(self, step: str) -> Given:
        return self._steps().get(step, {}).get("given", {})

    def remembered(self, step: str, given: Given, work: Callable[[], Any]) -> Any:
        if _same(self.given(step), given):
            return self._steps()[step]["result"]
        return self.remember(step, given, work())

    def remember(self, step: str, given: Given, result: Any) -> Any:
        steps = self._steps() | {step: {"given": given, "result": result}}
        (self.root / _STEPS).put(json.dumps(steps, indent=1).encode())
        return result

    def require_free(self, store: str, given: Given) -> None:
        """Refuse a store that another call made, unless it may be overwritten."""
        finished, begun = self.given(store), self.given(store + _BEGUN)
        if self.has(store) and not (
            _same(finished, given) or _same(begun, given) or self.overwrite
        ):
            other = " and ".join(_differing(finished, given) if finished else [])
            raise ExistsError(
                f"{self.root / store} was made {f'with other {other}' if other else 'elsewhere'}"
                "; give another folder, or use the overwrite option to replace it"
            )

    def make(self, store: str, given: Given, work: Callable[[], object]) -> bool:
        """Run the `work` that writes a store. False if an earlier call has finished it."""
        self.require_free(store, given)
        is_done = _same(self.given(store), given) and self.has(store)
        if is_new := not is_done or (self.overwrite and self.may_differ):
            # The record of a finished store stays until its replacement is there.
            self.remember(store + _BEGUN, given, None)
            work()
            self.remember(store, given, self._checksum(store))
        self.remember(store + _BEGUN, {}, None)
        return is_new

    def has_changed(self, store: str) -> bool:
        """Since `make` finished it."""
        return self._steps()[store]["result"] != self._checksum(store)

    def _checksum(self, store: str) -> int:
        kind: Kind = "corpus" if store == CORPUS else "model"
        return zlib.crc32(json.dumps(open_version(self.root / store, kind).manifest).encode())

    def _steps(self) -> dict[str, Any]:
        if not (file := self.root / _STEPS).exists():
            return {}
        try:
            return dict(json.loads(file.read()))
        except (ValueError, TypeError):
            raise InputError(f"{file} is damaged, or is not explore's; move it away") from None


def _same(earlier: Given, given: Given) -> bool:
    return not _differing(earlier, given)


def _differing(earlier: Given, given: Given) -> list[str]:
    return [
        name
        for name in earlier | given
        if _comparable(earlier.get(name)) != _comparable(given.get(name))
    ]


def _comparable(given: Any) -> Any:
    """Of flags, neither the order counts, nor whether a default is spelled out."""
    if not isinstance(given, list):
        return given
    values: dict[str, list[str]] = {}
    flag = ""
    for word in given:
        flag = word.partition("=")[0] if word.startswith("--") else flag
        values.setdefault(flag, []).append(word)
    usual = {option.name: option.default for option in dataclasses.fields(ExploreOptions)}
    defaults = [flags({name: value}) for name, value in usual.items() if value is not None]
    return {flag: words for flag, words in values.items() if words not in defaults}


def flags(options: Mapping[str, Any]) -> list[str]:
    """Options as a command line spells them. A list repeats its flag."""
    words = []
    for name, given in options.items():
        flag = name.replace("_", "-")
        if isinstance(given, bool):
            words.append(f"--{flag}" if given else f"--no-{flag}")
            continue
        for value in given if isinstance(given, list) else [given]:
            text = ("all" if name == "max_words" else "none") if value is None else str(value)
            words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return words


def source_checksum(source: Any, storage_options: dict[str, Any] | None) -> int:
    """Of the files' names and bytes, or of an object's documents. It is the same in any process."""
    if hasattr(source, "to_delayed") and not hasattr(source, "chunks"):  # A Dask table or bag.
        tasks = [task(items_checksum, partition) for partition in source.to_delayed()]
        return items_checksum(choose_runner().compute(tasks))
    if not (paths := paths_in(source)):
        return items_checksum(source)
    checksum = 0
    for file in find_files(paths, storage_options):
        checksum = zlib.crc32(file.name.encode(errors="backslashreplace"), checksum)
        with file.binary() as stream:
            while block := stream.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    return checksum


def items_checksum(items: Any) -> int:
    """Of a table's rows or an iterable's items. Anything else holds no texts, and is not read."""
    checksum = 0
    if isinstance(items, pd.DataFrame | pd.Series):
        table = pd.DataFrame(items)
        checksum, items = items_checksum([*table.index.names, *table]), table.itertuples(name=None)
    if isinstance(items, Iterable) and getattr(items, "ndim", 1) == 1:
        for item in items:
            line = json.dumps(item, skipkeys=True, default=_plain) + "\n"
            checksum = zlib.crc32(line.encode(), checksum)
    return checksum


def _plain(value: Any) -> Any:
    """numpy would print only the ends of a long array."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
