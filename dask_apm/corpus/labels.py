"""The names of words and the ids of documents."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dask_apm.errors import InputError, InputTypeError, NotFoundError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import PathLike

Labels: TypeAlias = Iterable[str | int] | PathLike

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def numbered(numbers: range) -> Array:
    return np.array([str(number) for number in numbers], dtype=object)


def read_labels(labels: Labels | None, name: str) -> Array | None:
    """Distinct strings, from a sequence or from a text file with one on each line."""
    if labels is None:
        return None
    places: Mapping[int, object]
    if isinstance(labels, str | os.PathLike):
        places, unit = read_lines(Path(os.path.expanduser(labels)), name), f"{labels}, lines"
    elif isinstance(labels, Mapping | Set | bytes) or not isinstance(labels, Iterable):
        raise InputTypeError(
            f"{name} must be a sequence in the order of the counts, or the path of a text file; "
            f"got {type(labels).__name__}"
        )
    else:
        items = np.asarray(labels).tolist() if hasattr(labels, "__array__") else labels
        places, unit = dict(enumerate(items)), "positions"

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
        raise InputError(f"got {labels.size:,} {name} for {of} with {size:,} {axis}")


def read_lines(path: Path, name: str) -> dict[int, str]:
    """The lines that are not blank, stripped, by their numbers."""
    lines = enumerate(read_text(path, name).split("\n"), 1)
    return {number: line.strip() for number, line in lines if line.strip()}


def read_text(path: Path, name: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise NotFoundError(f"the file of {name}, {path}, does not exist") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read the {name} from {path}: {error.strerror}") from error
