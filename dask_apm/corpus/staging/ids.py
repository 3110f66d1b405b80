"""Finding duplicates among ids that are not all in memory."""

from collections.abc import Sequence

import numpy as np

from dask_apm.corpus.staging.rows import place_of
from dask_apm.corpus.staging.stage import get_table
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location

OTHER_IDS = (
    "choose another id_column, or number the documents with id_column=False (--no-id-column)"
)


def check_ids(hashes: list[Array], files: Sequence[Location]) -> None:
    """Only a hash of each id is held. Those that recur are looked up."""
    if not hashes:
        return
    ordered = np.concatenate(hashes)
    ordered.sort()
    suspects = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    seen: dict[str, str] = {}
    for own, file in zip(hashes, files, strict=True):
        if (rows := np.flatnonzero(np.isin(own, suspects))).size:
            table = get_table(file, "id", "origin", "number")
            cells = (table[name].take(rows).to_pylist() for name in ("id", "origin", "number"))
            for name, origin, number in zip(*cells, strict=True):
                if name in seen:
                    raise InputError(
                        f"the id {name!r:.80} is a duplicate: it is at {seen[name]} and at "
                        f"{place_of(origin, number)}; make the ids distinct, {OTHER_IDS}"
                    )
                seen[name] = place_of(origin, number)
