"""A model in other programs' formats: a topic as a graph, and its tables a part at a time."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dask_apm.corpus.metadata import read_values
from dask_apm.errors import ExistsError, InputError, StoreError, require_extra
from dask_apm.storage.location import unique_name
from dask_apm.topics import tables
from dask_apm.topics.store import StoredModel

if TYPE_CHECKING:
    import networkx as nx

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA_START = "^([=+@\t\r'-])"


def topic_graph(model: StoredModel, topic: int, n_edges: int | None, sign: str) -> nx.Graph:
    """Weights are magnitudes: Gephi drops a negative edge, and most algorithms refuse one."""
    require_extra("networkx", "graphs", "a topic as a graph")
    import networkx as nx

    edges, graph = tables.topic_edges(model, topic, n_edges, sign), nx.Graph(name=f"Topic {topic}")
    linked = {*edges.word, *edges.neighbor}
    for word, share in zip(model.words, model.by_word("share")[topic].tolist(), strict=True):
        if word in linked:
            graph.add_node(word, share=share)
    for _, word, neighbor, weight, strength in edges.itertuples(index=False):
        direction = 1 if weight > 0 else -1
        graph.add_edge(word, neighbor, weight=abs(weight), sign=direction, strength=abs(strength))
    return graph


def write_graph(graph: nx.Graph, form: str, path: Path) -> None:
    import networkx as nx

    if bad := next(filter(_NOT_IN_XML.search, graph), None):
        raise InputError(f"XML cannot hold the word {bad!r}; export to CSV or Parquet instead")
    with path.open("wb") as file:
        {"gexf": nx.write_gexf, "graphml": nx.write_graphml}[form](graph, file)


def word_tables(model: StoredModel, topics: Sequence[int]) -> Iterator[pd.DataFrame]:
    share, nodes = model.by_word("share"), model.by_word("nodes")
    for topic in topics:
        order = np.argsort(-share[topic], kind="stable")
        words = pd.Series(model.words[order], dtype=str)
        values = {"share": share[topic, order], "node": nodes[topic, order]}
        yield pd.DataFrame({"topic": topic, "word": words, **values})


def weight_tables(model: StoredModel, topics: Sequence[int]) -> Iterator[pd.DataFrame]:
    if not any(sizes := model.manifest["tile_sizes"]):
        raise InputError("a model from parameters has no documents, and so no weights")
    for tile, first in enumerate(np.cumsum([0, *sizes[:-1]])):
        weights = model.by_document("weights", tile)
        table = {
            "document": first + np.arange(len(weights)),
            "id": pd.Series(model.by_document("id", tile), dtype=str),
            **{f"topic_{topic}": weights[:, topic] for topic in topics},
        }
        for column in model.manifest["metadata"]:
            name, values = column["name"], model.by_document(column["array"], tile)
            while name in table:
                name += "_"
            is_text = column["type"] == "text"
            table[name] = pd.Series(values, dtype=str) if is_text else read_values(values, column)
        yield pd.DataFrame(table)


def write_tables(parts: Iterable[pd.DataFrame], form: str, path: Path) -> int:
    """Return the number of rows."""
    n_rows, writer = 0, None
    with contextlib.ExitStack() as stack:
        for part in parts:
            n_rows, is_first = n_rows + len(part), writer is None
            if form == "parquet":
                table = pa.Table.from_pandas(part, preserve_index=False)
                writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
                writer.write_table(table)
            else:  # Excel knows UTF-8 by its byte-order mark.
                writer = writer or stack.enter_context(path.open("w", -1, "utf-8-sig", newline=""))
                _inert(part).to_csv(writer, header=is_first, index=False, lineterminator="\r\n")
    return n_rows


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].str.replace(_FORMULA_START, r"'\1", regex=True)
    return table.rename(columns=lambda name: re.sub(_FORMULA_START, r"'\1", name))


@contextlib.contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """A draft, which takes the name `path` once it is whole."""
    if path.is_dir():
        raise ExistsError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise ExistsError(f"{path} exists; use the overwrite option to replace it")
    draft = path.with_name(f".{unique_name()}.partial")
    try:
        draft.touch()
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
