"""Finding the new documents that a corpus has already, by their ids."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus.staging.ids import OTHER_IDS
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.hashes import hash_rows, hash_texts
from dask_apm.corpus.store.metadata import Column, read_values
from dask_apm.corpus.store.segments import read_segment
from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location

_COUNTS, _TEXT = "other words", "another text"


def find_repeats(old: StoredCorpus, new: StoredCorpus, numbers: Array, runner: Runner) -> Array:
    """The rows of `new` that `old` has. `numbers` are the ids that the words of `new` get."""
    if not len(given := new.ledger("ids")):
        return np.empty(0, int)
    met = np.concatenate([part[pd.Index(part[:, 0]).isin(given[:, 0])] for part in old.id_parts()])
    if not len(met):
        return np.empty(0, int)
    suspects = given[np.isin(given[:, 0], met[:, 0]), 1]
    arrays = {column["name"]: column["array"] for column in old.metadata}
    # A later export has the same record with more citations, and with the date of that export.
    asked = [column for column in new.metadata if not column.get("is_unasked")]
    ours = {f"another {column['heading']!r}": column for column in asked}
    theirs = {what: column | {"array": arrays[column["name"]]} for what, column in ours.items()}
    if new.version.manifest["preview"] and old.version.manifest["preview"]:
        ours[_TEXT] = theirs[_TEXT] = {"array": "preview", "type": "text"}
    pairs = _describe(new, suspects, ours, numbers, runner).merge(
        _describe(old, met[:, 1], theirs, None, runner), on="id", suffixes=("", " before")
    )
    for what in (_COUNTS, *ours):
        now, before = pairs[what], pairs[f"{what} before"]
        # Documents that came as counts have no preview.
        changed = pairs.id[(now != before) & ((before != 0) | (what != _TEXT))]
        if len(changed):
            more = f", as have {len(changed) - 1:,} more" * (len(changed) > 1)
            raise InputError(
                f"the id {changed.iloc[0]!r:.80} is in {old.version.root} already, with {what}"
                f"{more}; nothing was added. A stored document cannot be changed: give the new one "
                f"an id of its own, {OTHER_IDS}"
            )
    return np.unique(pairs.row)


def _describe(
    corpus: StoredCorpus,
    rows: Array,
    columns: Mapping[str, Column],
    numbers: Array | None,
    runner: Runner,
) -> pd.DataFrame:
    items = corpus.by_segment(np.sort(rows).astype(np.int64))
    return pd.concat(
        runner.compute(tasks_over(hash_documents, items, columns, corpus.n_words, numbers))
    )


def hash_documents(
    item: tuple[Location, int, Array],
    columns: Mapping[str, Column],
    n_words: int,
    numbers: Array | None,
) -> pd.DataFrame:
    segment, first, rows = item
    counts = read_segment(segment, n_words)[rows]
    if numbers is not None:
        counts = renumbered(counts, numbers)
    texts = {}
    for what, column in columns.items():  # By value, since one source's 1.0 is another's 1.
        values = read_values(read_array(segment / column["array"])[rows], column)
        texts[what] = hash_texts(map(str, values))
    ids = pd.Series(read_array(segment / "id")[rows], dtype=object)
    return pd.DataFrame({"id": ids, "row": first + rows, _COUNTS: hash_rows(counts), **texts})


def renumbered(counts: sp.csr_array, numbers: Array) -> sp.csr_array:
    layout = counts.data, numbers[counts.indices], counts.indptr
    return sp.csr_array(layout, (counts.shape[0], numbers.max(initial=0) + 1)).sorted_indices()
