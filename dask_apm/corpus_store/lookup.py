"""Documents by their ids, with their text and their kept columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import Column, read_values
from dask_apm.corpus_store.segments import Span, read_ids, read_texts
from dask_apm.engine import Runner, once, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array

_NAMED = 5  # in a message


def documents_by_id(corpus: StoredCorpus, ids: Sequence[str], runner: Runner) -> pd.DataFrame:
    """In the order of the `ids`. That of a text which was split gives all its passages."""
    tasks = tasks_over(find_ids, corpus.numbered(), once(list(ids)), corpus.source_array)
    found = pd.concat(runner.compute(tasks))
    if absent := list(dict.fromkeys(np.array(ids, object)[~pd.Index(ids).isin(found.asked)])):
        named = ", ".join(f"{name!r:.80}" for name in absent[:_NAMED])
        more = f" and {len(absent) - _NAMED:,} more" * (len(absent) > _NAMED)
        raise InputError(f"the corpus has no document with the id {named}{more}")
    asked = pd.DataFrame({"asked": pd.Series(ids, dtype=object)})
    rows, places = np.unique(asked.merge(found).row.to_numpy(int), return_inverse=True)
    span = corpus.span_of(rows) if rows.size else [corpus.tiles()[0][0]._replace(rows=range(0))]
    has_text = bool(corpus.version.manifest["preview"])
    return read_documents(span, corpus.metadata, has_text).iloc[places].reset_index(drop=True)


def find_ids(item: tuple[Span, range], ids: list[str], sources: str | None) -> pd.DataFrame:
    span, rows = item
    names = [read_ids(span), *([read_texts(span, sources)] if sources else [])]
    table = pd.DataFrame({"asked": np.concatenate(names), "row": np.tile(rows, len(names))})
    return table[table.asked.isin(ids)].astype({"asked": object}).drop_duplicates()


def read_documents(span: Span, columns: Sequence[Column], has_text: bool) -> pd.DataFrame:
    """A kept column that is called text gets an underscore."""
    ids: Array = read_ids(span)
    table = {"id": ids, "text": read_texts(span, "preview") if has_text else [None] * ids.size}
    for column in columns:
        name = column["name"] + "_" * (column["name"] in table)
        table[name] = read_values(read_texts(span, column["array"]), column)
    return pd.DataFrame(table)
