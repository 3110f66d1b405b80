"""Whether a column can give ids, though it is not all in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from dask_apm.corpus.staging.rows import place_of
from dask_apm.corpus.staging.stage import get_table
from dask_apm.corpus.text.tokenizer import quick_hashes
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location

OTHER_IDS = (
    "choose another id_column, or number the documents with id_column=False (--no-id-column)"
)


class IdCheck:
    """Only a hash of each id is held. Those that recur are looked up."""

    def __init__(self) -> None:
        self._files: list[Location] = []
        self._hashes: list[Array] = []

    def add(self, labels: Location) -> str | None:
        """Takes a batch, and says so if it lacks an id."""
        ids, passages = get_table(labels, "id", "passage").values()
        self._files.append(labels)
        self._hashes.append(quick_hashes(ids) + np.asarray(passages, np.uint64))
        if (row := pc.index(ids, "").as_py()) < 0:
            return None
        return f"{_described(labels, [row])[0][1]} has no id"

    def duplicate(self) -> str | None:
        """Says so if the batches have an id twice."""
        ordered = np.concatenate(self._hashes)
        ordered.sort()
        suspects = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        seen: dict[str, str] = {}
        for own, file in zip(self._hashes, self._files, strict=True):
            rows = np.flatnonzero(np.isin(own, suspects)).tolist()
            for name, place in _described(file, rows) if rows else ():
                if name in seen:
                    return (
                        f"the id {name!r:.80} is a duplicate: it is at {seen[name]} and at {place}"
                    )
                seen[name] = place
        return None


def _described(file: Location, rows: Sequence[int]) -> list[tuple[str, str]]:
    """The id and the place of each."""
    columns = get_table(file, "id", "origin", "number").values()
    cells = zip(*(column.take(rows).to_pylist() for column in columns), strict=True)
    return [(name, place_of(origin, number)) for name, origin, number in cells]
