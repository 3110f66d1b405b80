"""Telling whether a checkpoint belongs to this call."""

import dataclasses
import json
import zlib
from typing import Any

import numpy as np

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine.tasks import release
from dask_apm.errors import ExistsError
from dask_apm.fitting.common.context import Init, Warm
from dask_apm.options import Options
from dask_apm.storage.arrays import checksum
from dask_apm.storage.checkpoints import Record
from dask_apm.storage.location import Location
from dask_apm.topics.store import named_topics


def describe_options(options: Options) -> dict[str, Any]:
    # As a list, since their order gives the topics' numbers.
    seeds = options.seed_words and [[name, *words] for name, words in options.seed_words.items()]
    return {"release": release(), **dataclasses.asdict(options), "seed_words": seeds}


def describe_inputs(corpus: StoredCorpus, init: Init) -> dict[str, Any]:
    """By their content, since a store may be moved, or ingested again."""
    return {"corpus": [corpus.n_documents, corpus.version.manifest["digest"]], "init": _mark(init)}


def is_refit(call: dict[str, Any]) -> bool:
    return isinstance(call["init"], list)


def _mark(init: Init) -> int | list[Any] | None:
    if init is None:
        return None
    if isinstance(init, Warm):
        return [*init.model.manifest["data"], init.mean_length]
    if isinstance(init, np.ndarray):
        return checksum(init)
    topics = named_topics(init.manifest, {})["topics"]  # Names decide nothing of the start.
    facts = json.dumps([topics, init.manifest["options"]]).encode()
    return zlib.crc32(facts, checksum(init.by_word("nodes")))


def can_resume(record: Record, call: dict[str, Any], root: Location, *, overwrite: bool) -> bool:
    """Another call's progress is given up only with `overwrite`."""
    if record.call is None:
        return False
    if (theirs := record.call.get("release")) != call["release"] and not overwrite:
        raise ExistsError(
            f"{root} holds an unfinished {'re-fit' if is_refit(record.call) else 'fit'} by other "
            f"code: version {theirs} of dask_apm, where this is {call['release']}; resume it with "
            "that code, or use the overwrite option to give it up"
        )
    differences = [
        _difference(name, record.call.get(name), value)
        for name, value in call.items()
        if record.call.get(name) != value
    ]
    if differences and not overwrite:
        what = "re-fit" if is_refit(record.call) else f"fit with {' and '.join(differences)}"
        raise ExistsError(
            f"{root} holds an unfinished {what}; repeat that call to resume it, or use the "
            "overwrite option to give it up"
        )
    return not differences and record.position is not None


def _difference(name: str, old: Any, new: Any) -> str:
    return f"another {name}" if name in ("corpus", "init") else f"{name}={old!r} (not {new!r})"
