"""The names of words and the ids of documents."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from numbers import Integral

import numpy as np

from dask_apm.errors import InputError, InputTypeError, NotFoundError
from dask_apm.ingest_options import Labels
from dask_apm.kernels.records import Array
from dask_apm.storage.files import local_path, read_word_list

_GENSIM = "A gensim dictionary is loaded with gensim, and passed in Python as words"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def numbered(numbers: range) -> Array:
    return np.array([str(number) for number in numbers], dtype=object)


def read_labels(labels: Labels | None, name: str, encoding: str | None = None) -> Array | None:
    """Distinct strings: a sequence, a mapping from 0, 1, …, or a file with one on each line."""
    if labels is None:
        return None
    if isinstance(labels, str | os.PathLike):
        path = local_path(labels, name)
        if name == "words" and path.suffix == ".dict":
            raise InputError(f"{labels} is taken for a saved gensim dictionary. {_GENSIM}")
        if not (lines := read_word_list(path, name, encoding)):
            raise InputError(f"the file of {name}, {labels}, is empty")
        if number := next((n for n, line in lines.items() if "\t" in line), None):
            raise InputError(
                f"{labels}, line {number} has several columns, where the {name} must stand alone "
                f"on their lines{f'. {_GENSIM}' * (name == 'words')}"
            )
        return distinct_labels(lines, name, f"{labels}, lines")
    if isinstance(labels, Mapping) and set(labels) == set(range(len(labels))):
        labels = [labels[number] for number in range(len(labels))]
    if isinstance(labels, Mapping | Set | bytes) or not isinstance(labels, Iterable):
        raise InputTypeError(
            f"{name} must be a sequence in the order of the counts, a mapping from 0, 1, …, or "
            f"the path of a text file; got {type(labels).__name__}"
        )
    items = np.asarray(labels).tolist() if hasattr(labels, "__array__") else labels
    return distinct_labels(dict(enumerate(items)), name, "positions")


def read_names(labels: Labels, name: str) -> Array:
    """As `read_labels`, where neither the order nor a repeat matters, and there may be none."""
    items: object = labels
    if isinstance(labels, str | os.PathLike):
        if not (path := local_path(labels, name)).exists():
            raise NotFoundError(
                f"the file of {name}, {path}, does not exist; a string is a path, and {name} "
                "themselves go in a list, or each after --id"
            )
        items = read_word_list(path, name).values()
    elif hasattr(labels, "__array__"):
        items = np.asarray(labels).ravel().tolist()
    if isinstance(items, Mapping | bytes) or not isinstance(items, Iterable):
        raise InputTypeError(f"{name} must be a list or a file, got {type(labels).__name__}")
    texts = []
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            raise InputTypeError(f"{name} must be text or integers, got {item!r:.80}")
        texts.append(str(item))
    return np.array(list(dict.fromkeys(texts)), object)


def distinct_labels(places: Mapping[int, object], name: str, unit: str) -> Array:
    seen: dict[str, int] = {}
    for place, label in places.items():
        if not isinstance(label, str | Integral):
            raise InputTypeError(f"{name} must be text or integers, got {label!r} at {place}")
        text = str(label)
        if _SURROGATE.search(text):
            raise InputError(f"{name} has {text!r} at {place}, which is not valid Unicode")
        if seen.setdefault(text, place) != place:
            raise InputError(f"{name} has a duplicate: {text!r} ({unit} {seen[text]} and {place})")
    return np.array(list(seen), dtype=object)


def check_length(labels: Array | None, name: str, size: int, axis: str, of: str = "counts") -> None:
    if labels is not None and labels.size != size:
        surplus = f"; the first too many is {labels[size]!r:.60}" if labels.size > size else ""
        raise InputError(f"got {labels.size:,} {name} for {of} with {size:,} {axis}{surplus}")
