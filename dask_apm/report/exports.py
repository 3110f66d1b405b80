"""A model in other programs' formats: a topic as a graph, and its tables a part at a time."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dask_apm.corpus_store.metadata import Column, read_values
from dask_apm.corpus_store.segments import Numbered, read_ids, read_texts
from dask_apm.errors import Error, ExistsError, InputError, InputTypeError, StoreError
from dask_apm.kernels.records import Array
from dask_apm.report.edges import drawn_sign
from dask_apm.report.escapes import printable
from dask_apm.report.text import format_topic
from dask_apm.storage.files import local_path
from dask_apm.storage.location import PathLike, unique_name
from dask_apm.topics import inference, tables
from dask_apm.topics.names import free_label, shown_names, topic_names
from dask_apm.topics.store import StoredModel

if TYPE_CHECKING:
    import networkx as nx

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA_START = "^([=+@\t\r'-])"


def topic_graph(
    model: StoredModel,
    topics: Sequence[int],
    n_edges: int | None,
    sign: str | None,
    given_z: float | None,
) -> nx.Graph:
    """Of several `topics`, the map of the corpus.

    Weights are magnitudes: Gephi drops a negative edge, and most algorithms refuse one.
    """
    import networkx as nx

    from dask_apm.report.drawing import corpus_map, topic_colors

    topic = topics[0] if len(topics) == 1 else None
    sign = drawn_sign(sign, topic)
    if topic is None:
        found, graph = corpus_map(model, None, sign, given_z), nx.Graph(name="All topics")
        names, colors = topic_names(model), topic_colors(model)
        nodes = zip(
            model.words[found.words], found.shares.tolist(), found.topics.tolist(), strict=True
        )
        for word, share, own in nodes:
            facts = {"topic": own, "topic_name": printable(names[own]), "color": colors[own]}
            graph.add_node(word, share=share, **facts)
        rows = found.edges[~found.edges.is_faint][:n_edges].drop(columns=["row", "is_faint"])
        parts = [tables.with_words(model, own, part) for own, part in rows.groupby("topic")]
    else:
        min_z = tables.graph_min_z(model, given_z)
        edges = tables.topic_edges(model, topic, n_edges, sign, min_z=min_z)
        graph = nx.Graph(name=format_topic(topic, model.given_names.get(topic)))
        linked, parts = {*edges.word, *edges.neighbor}, [edges.drop(columns="topic")]
        for word, share in zip(model.words, model.by_word("share")[topic].tolist(), strict=True):
            if word in linked:
                graph.add_node(word, share=share)
    for edge in (own for part in parts for own in part.to_dict("records")):
        weight, ends = edge["weight"], (edge.pop("word"), edge.pop("neighbor"))
        sizes = {"weight": abs(weight), "strength": abs(edge["strength"])}
        graph.add_edge(*ends, **edge | sizes, sign=1 if weight > 0 else -1)
    return graph


def write_graph(graph: nx.Graph, form: str, path: Path) -> None:
    import networkx as nx

    if bad := next(filter(_NOT_IN_XML.search, graph), None):
        raise InputError(f"XML cannot hold the word {bad!r}; export to CSV or Parquet instead")
    with path.open("wb") as file:
        {"gexf": nx.write_gexf, "graphml": nx.write_graphml}[form](graph, file)


def word_tables(model: StoredModel, topics: Sequence[int], by: str) -> Iterator[pd.DataFrame]:
    share, nodes = model.by_word("share"), model.by_word("nodes")
    orders = tables.word_order(share, by)
    for topic in topics:
        order = orders[topic]
        words = pd.Series(model.words[order], dtype=str)
        values = {"share": share[topic, order], "node": nodes[topic, order]}
        yield pd.DataFrame({"topic": topic, "word": words, **values})


def weight_tables(model: StoredModel, topics: Sequence[int]) -> Iterator[pd.DataFrame]:
    if not any(sizes := model.manifest["tile_sizes"]):
        raise InputError("a model from parameters has no documents, and so no weights")
    names, columns = shown_names(model), model.manifest["metadata"]
    for tile, first in enumerate(np.cumsum([0, *sizes[:-1]])):
        read = partial(model.by_document, tile=tile)
        weights = read("weights")
        table = _weight_table(first, weights, topics, read("id"), read, columns)
        yield _with_main_topic(table, weights, read("length"), names) if names else table


def transformed_table(
    item: Numbered, scorer: inference.AnyScorer, columns: Sequence[Column], names: list[str] | None
) -> pd.DataFrame:
    span, rows = item
    counts, read = scorer.counts(span), partial(read_texts, span)
    weights = scorer.infer(counts)
    table = _weight_table(
        rows.start, weights, range(weights.shape[1]), read_ids(span), read, columns
    )
    return _with_main_topic(table, weights, counts.sum(axis=1), names) if names else table


def _with_main_topic(
    table: pd.DataFrame, weights: Array, lengths: Array, names: list[str]
) -> pd.DataFrame:
    """The weights keep their headings, so that no rename breaks a program that reads them."""
    column = free_label("main_topic", table)
    heaviest = np.where(lengths > 0, np.array(names, object)[weights.argmax(axis=1)], "")
    return table.assign(**{column: pd.Series(heaviest, dtype=str)})


def _weight_table(
    first: int,
    weights: Array,
    topics: Sequence[int],
    ids: Array,
    read: Callable[[str], Array],
    columns: Sequence[Column],
) -> pd.DataFrame:
    table = {
        "document": first + np.arange(len(weights)),
        "id": pd.Series(ids, dtype=str),
        **{f"topic_{topic}": weights[:, topic] for topic in topics},
    }
    for column in columns:
        name, values = free_label(column["name"], table), read(column["array"])
        is_text = column["type"] == "text"
        table[name] = pd.Series(values, dtype=str) if is_text else read_values(values, column)
    return pd.DataFrame(table)


class TableWriter(contextlib.ExitStack):
    """Writes a table a part at a time."""

    def __init__(self, form: str, path: Path) -> None:
        super().__init__()
        self._form, self._path, self.n_rows = form, path, 0
        self._file: Any = None

    def write(self, part: pd.DataFrame) -> None:
        is_first = self._file is None
        if self._form == "parquet":
            table = pa.Table.from_pandas(part, preserve_index=False)
            if is_first:
                self._file = self.enter_context(pq.ParquetWriter(self._path, table.schema))
            self._file.write_table(table)
        else:
            if is_first:  # Excel knows UTF-8 by its byte-order mark.
                self._file = self.enter_context(self._path.open("w", -1, "utf-8-sig", newline=""))
            _inert(part).to_csv(self._file, header=is_first, index=False, lineterminator="\r\n")
        self.n_rows += len(part)


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].str.replace(_FORMULA_START, r"'\1", regex=True)
    return table.rename(columns=lambda name: re.sub(_FORMULA_START, r"'\1", name))


def output_path(given: PathLike, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputTypeError(f"the file of {name} must be given as a path, got {given!r:.80}")
    path = local_path(given, name)
    if os.fspath(given).endswith(("/", os.sep)) or given == "-":
        raise InputError(f"{given} names no file for {name}")
    return path


def require_free(path: Path, *, overwrite: bool) -> None:
    if path.is_dir():
        raise ExistsError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():
        raise ExistsError(f"{path} is a pipe or a device; name a file")
    if path.exists() and not overwrite:
        raise ExistsError(f"{path} exists; use the overwrite option to replace it")
    if not path.parent.is_dir():
        raise StoreError(f"cannot write {path}: there is no folder {path.parent}")


@contextlib.contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """A draft, which takes the name `path` once it is whole. A link and a mode are kept."""
    require_free(path, overwrite=overwrite)
    path = path.resolve()
    draft = path.with_name(f".{unique_name()}.partial")
    is_ours = True  # While the caller has the draft, it also reads and writes other files.
    try:
        draft.touch()
        if path.exists():
            draft.chmod(0o600)  # The old file may be private, or read-only.
        is_ours = False
        yield draft
        is_ours = True
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        if error.errno and (is_ours or _is_about(draft, error)):
            raise StoreError(f"cannot write {path}: {os.strerror(error.errno)}") from error
        raise
    finally:
        with contextlib.suppress(OSError):  # The first error names the cause.
            draft.unlink()


def _is_about(draft: Path, error: OSError) -> bool:
    """A failed write names no file, so the draft is tried: it must fail in the same way."""
    if isinstance(error, Error):
        return False
    if error.filename is not None:
        return str(error.filename) == str(draft)
    try:
        with draft.open("ab") as file:
            file.write(os.urandom(2**20))  # Zeros take no room on a disk that compresses.
    except OSError as again:
        return again.errno == error.errno
    return False
