"""Files for other programs: graphs, and tables that are written a part at a time.

A file takes its name only once it is whole.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dask_apm import options
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import Column, read_values
from dask_apm.corpus_store.segments import Numbered, read_ids, read_texts
from dask_apm.engine import choose_runner, task
from dask_apm.errors import Error, ExistsError, InputError, InputTypeError, StoreError
from dask_apm.kernels.records import Array
from dask_apm.report.edges import drawn_sign, thin_note, untested_note
from dask_apm.report.escapes import printable
from dask_apm.report.text import format_topic
from dask_apm.storage.files import local_path
from dask_apm.storage.location import PathLike, unique_name
from dask_apm.topics import inference, tables
from dask_apm.topics.names import free_label, shown_names, topic_names, with_name_column
from dask_apm.topics.store import TYPICALITY, StoredModel
from dask_apm.topics.typicality import Reference, span_typicality

if TYPE_CHECKING:
    import networkx as nx

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA_START = "^([=+@\t\r'-])"


class ExportChoices(NamedTuple):
    """The options of `Model.export` that decide what the file holds."""

    table: str
    format: str | None
    topic: int | None
    n_edges: int | None
    sign: str | None
    min_z: float | None
    by: str


def export_model(
    model: StoredModel, file: PathLike, choices: ExportChoices, *, overwrite: bool
) -> dict[str, Any]:
    """Returns what was written."""
    path, topics = output_path(file, "the export"), model.topic_numbers(choices.topic)
    form = _format(path, choices.format, options.EXPORT_FORMATS)
    _check(choices, form)
    table, n_edges, sign = choices.table, choices.n_edges, choices.sign or "both"
    min_z = tables.graph_min_z(model, choices.min_z)
    facts: dict[str, Any] = {"file": str(path), "format": form}
    with new_file(path, overwrite=options.flag("overwrite", overwrite)) as draft:
        if form in options.GRAPH_FORMATS:
            graph = topic_graph(model, topics, n_edges, choices.sign, choices.min_z)
            _write_graph(graph, form, draft)
            facts |= {"n_words": len(graph), "n_edges": graph.number_of_edges()}
        else:
            parts = {
                "edges": (
                    tables.topic_edges(model, topic, n_edges, sign, min_z=min_z) for topic in topics
                ),
                "words": _word_tables(model, topics, choices.by),
                "weights": _weight_tables(model, topics),
            }
            names = None if table == "weights" else shown_names(model)
            with _TableWriter(form, draft) as writer:
                for part in parts[table]:
                    writer.write(with_name_column(part, names))
            facts["n_rows"] = writer.n_rows
    is_default_graph = table == "edges" and choices.min_z is None
    if is_default_graph and (note := untested_note(model) or thin_note(model)):
        warnings.warn(note, UserWarning, stacklevel=3)
    return facts


def export_transformed(
    model: StoredModel,
    pin_corpus: Callable[[], StoredCorpus],
    file: PathLike,
    given_format: str | None,
    *,
    overwrite: bool,
) -> dict[str, Any]:
    """The weights of new documents. They are ingested only once the file is known to be free."""
    path = output_path(file, "the weights")
    form = _format(path, given_format, options.TABLE_FORMATS)
    with new_file(path, overwrite=overwrite) as draft, _TableWriter(form, draft) as writer:
        corpus = pin_corpus()
        shared = corpus.metadata, shown_names(model), task(Reference.of, model)
        tasks, unknown = inference.scoring_tasks(
            model, corpus, transformed_table, corpus.numbered(), *shared
        )
        choose_runner().stream(tasks, writer.write)
    return {"file": str(path), "format": form, "n_rows": writer.n_rows} | unknown


def _format(path: Path, given: str | None, known: Sequence[str]) -> str:
    if given is not None:
        return options.one_of("format", given, known)
    if (form := path.suffix.lower().removeprefix(".")) not in known:
        raise InputError(
            f"the name {path} tells no format; end it in .{', .'.join(known)}, or give a format as "
            "an option"
        )
    return form


def _check(choices: ExportChoices, form: str) -> None:
    table = options.one_of("table", choices.table, options.TABLES)
    sign = "both" if choices.sign is None else options.one_of("sign", choices.sign, options.SIGNS)
    if choices.n_edges is not None:
        options.whole_number("n_edges", choices.n_edges, 0)
    if table != "edges" and form in options.GRAPH_FORMATS:
        raise InputError(f"{table} are a table, and {form} holds a graph; use CSV or Parquet")
    if table != "edges" and (choices.n_edges, choices.min_z, sign) != (None, None, "both"):
        raise InputError(
            f"the min_z, n_edges and sign options choose edges, and the table is of {table}"
        )
    if options.one_of("by", choices.by, options.WORD_RANKINGS) != "relevance" and table != "words":
        raise InputError(f"the by option orders words, and the table is of {table}")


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

    from dask_apm.report.drawing import corpus_map, drawable_graphs, topic_colors

    topic = topics[0] if len(topics) == 1 else None
    sign = drawn_sign(sign, topic)
    if topic is None:
        found = corpus_map(model, drawable_graphs(model, given_z), n_edges, sign)
        graph = nx.Graph(name="All topics")
        names, colors = topic_names(model), topic_colors(model)
        nodes = zip(
            model.words[found.words], found.shares.tolist(), found.topics.tolist(), strict=True
        )
        for word, share, home in nodes:
            facts = {"topic": home, "topic_name": printable(names[home]), "color": colors[home]}
            graph.add_node(word, share=share, **facts)
        rows = found.edges[~found.edges.is_faint].drop(columns=["row", "is_faint"])
        parts = [tables.with_words(model, number, part) for number, part in rows.groupby("topic")]
    else:
        min_z = tables.graph_min_z(model, given_z)
        edges = tables.topic_edges(model, topic, n_edges, sign, min_z=min_z)
        graph = nx.Graph(name=format_topic(topic, model.given_names.get(topic)))
        linked, parts = {*edges.word, *edges.neighbor}, [edges.drop(columns="topic")]
        for word, share in zip(model.words, model.by_word("share")[topic].tolist(), strict=True):
            if word in linked:
                graph.add_node(word, share=share)
    for edge in (row for part in parts for row in part.to_dict("records")):
        weight, ends = edge["weight"], (edge.pop("word"), edge.pop("neighbor"))
        sizes = {"weight": abs(weight), "strength": abs(edge["strength"])}
        graph.add_edge(*ends, **edge | sizes, sign=1 if weight > 0 else -1)
    return graph


def _write_graph(graph: nx.Graph, form: str, path: Path) -> None:
    import networkx as nx

    if bad := next(filter(_NOT_IN_XML.search, graph), None):
        raise InputError(f"XML cannot hold the word {bad!r}; export to CSV or Parquet instead")
    with path.open("wb") as file:
        {"gexf": nx.write_gexf, "graphml": nx.write_graphml}[form](graph, file)


def _word_tables(model: StoredModel, topics: Sequence[int], by: str) -> Iterator[pd.DataFrame]:
    share, nodes = model.by_word("share"), model.by_word("nodes")
    orders = tables.word_order(share, by)
    for topic in topics:
        order = orders[topic]
        words = pd.Series(model.words[order], dtype=str)
        values = {"share": share[topic, order], "node": nodes[topic, order]}
        yield pd.DataFrame({"topic": topic, "word": words, **values})


def _weight_tables(model: StoredModel, topics: Sequence[int]) -> Iterator[pd.DataFrame]:
    if not any(sizes := model.manifest["tile_sizes"]):
        raise InputError("a model from parameters has no documents, and so no weights")
    names, columns = shown_names(model), model.manifest["metadata"]
    for tile, first in enumerate(np.cumsum([0, *sizes[:-1]])):
        read = partial(model.by_document, tile=tile)
        weights = read("weights")
        table = _weight_table(first, weights, topics, read("id"), read, columns)
        table = _with_main_topic(table, weights, read("length"), names) if names else table
        yield table.assign(**{free_label(TYPICALITY, table): model.typicality(tile)})


def transformed_table(
    item: Numbered,
    scorer: inference.AnyScorer,
    columns: Sequence[Column],
    names: list[str] | None,
    reference: Reference | None,
) -> pd.DataFrame:
    span, rows = item
    counts, read = scorer.counts(span), partial(read_texts, span)
    weights = scorer.infer(counts)
    table = _weight_table(
        rows.start, weights, range(weights.shape[1]), read_ids(span), read, columns
    )
    table = _with_main_topic(table, weights, counts.sum(axis=1), names) if names else table
    typical = span_typicality(span, scorer.positions, reference)
    return table.assign(**{free_label(TYPICALITY, table): typical})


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


class _TableWriter(contextlib.ExitStack):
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
