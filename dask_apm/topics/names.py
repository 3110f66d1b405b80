"""What topics are called: checking and storing given names, and putting them on results.

A table or a dataset gains names only once some topic has been given one, so that a program which
knows nothing of names finds the columns that it expects.
"""

import re
from collections.abc import Container, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.errors import ExistsError, InputError, InputTypeError
from dask_apm.storage.versions import Manifest, Version, draft, open_version
from dask_apm.topics.store import TYPICALITY, StoredModel, named_topics
from dask_apm.topics.tables import word_lists

_Labelled = TypeVar("_Labelled", xr.Dataset, xr.DataArray)

#: Not "name", which is an attribute of every DataArray, and often a kept column.
NAME_COORDINATE = "topic_name"
_NAMING_WORDS = 3
# Control codes, line breaks, marks that reorder the text around them, and what no file can hold.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def topic_names(model: StoredModel) -> list[str]:
    """A topic that has no given name is called by its first words."""
    given, lists = model.given_names, word_lists(model, _NAMING_WORDS)
    return [given.get(j) or ", ".join(words) or f"topic {j}" for j, words in enumerate(lists)]


def shown_names(model: StoredModel) -> list[str] | None:
    """Those of all topics, if any was given."""
    return topic_names(model) if model.given_names else None


def with_name_column(table: pd.DataFrame, names: list[str] | None) -> pd.DataFrame:
    """It comes last, so the other columns keep their places."""
    if names is None:
        return table
    return table.assign(name=pd.Series([names[j] for j in table.topic], table.index, dtype=str))


def with_name_coordinate(labelled: _Labelled, names: list[str] | None) -> _Labelled:
    if names is None:
        return labelled
    coordinate = free_label(NAME_COORDINATE, labelled.coords)  # A kept column came first.
    return labelled.assign_coords({coordinate: ("topic", np.array(names, object))})


def with_typicality(labelled: _Labelled, values: Any) -> _Labelled:
    return labelled.assign_coords({free_label(TYPICALITY, labelled.coords): ("document", values)})


def free_label(wanted: str, taken: Container[Any]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


def checked_name(name: object) -> str:
    """Without spaces at its ends."""
    if not isinstance(name, str):
        raise InputTypeError(f"a topic's name must be a string, got {name!r:.80}")
    if found := _CONTROL.search(name):
        raise InputError(f"the name {name!r:.80} holds the control character {found[0]!r}")
    if not name.strip():
        raise InputError("a topic's name cannot be empty; None, or the flag --clear, removes one")
    return str(name.strip())


def rename(model: StoredModel, names: Any) -> StoredModel:
    """Names that others have given since `model` was opened stay, unless these replace them."""
    if not isinstance(names, Mapping):
        raise InputTypeError(
            f"names must map topics' numbers to names, as in {{0: 'Energy'}}; got {names!r:.80}"
        )
    wanted = {
        model.topic_number(topic): None if name is None else checked_name(name)
        for topic, name in names.items()
    }

    def changes(latest: Version) -> Manifest:
        if latest.manifest["data"] != model.manifest["data"]:
            raise ExistsError(
                f"this is version {model.version.number} of {latest.root}, which now holds another "
                f"fit as version {latest.number}; open the model again to name its topics, or save "
                "this one to another path and name them there"
            )
        merged = _merged(StoredModel(latest).given_names, wanted)
        return {"topics": named_topics(latest.manifest, merged)["topics"]}

    latest = open_version(model.version.root, "model")
    if changes(latest)["topics"] == latest.manifest["topics"]:
        return StoredModel(latest)
    with draft(latest.root, "model", after=latest) as new:
        return StoredModel(new.amend(changes))


def _merged(old: dict[int, str], wanted: dict[int, str | None]) -> dict[int, str]:
    owners: dict[str, int] = {}
    for topic, name in sorted((old | wanted).items()):
        if name is not None and owners.setdefault(name, topic) != topic:
            raise InputError(
                f"topics {owners[name]} and {topic} would both be called {name!r:.80}; give each "
                "a name of its own"
            )
    return {topic: name for name, topic in owners.items()}
