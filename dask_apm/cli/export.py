"""What ``dask-apm export`` and ``dask-apm transform`` write, from their options."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import choose_runner, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.options import (
    EXPORT_FORMATS,
    GRAPH_FORMATS,
    TABLE_FORMATS,
    whole_number,
)
from dask_apm.report import exports
from dask_apm.report.edges import thin_note, untested_note
from dask_apm.topics import inference
from dask_apm.topics.names import shown_names, with_name_column
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import graph_min_z, topic_edges


def export_model(model: StoredModel, args: Namespace) -> dict[str, Any]:
    path, table = exports.output_path(args.file, "the export"), args.table
    topics, n_edges, sign = model.topic_numbers(args.topic), args.n_edges, args.sign or "both"
    form = _format(path, args.format, EXPORT_FORMATS)
    if n_edges is not None:
        whole_number("n_edges", n_edges, 0)
    min_z = graph_min_z(model, args.min_z)
    if table != "edges" and form in GRAPH_FORMATS:
        raise InputError(f"{table} are a table, and {form} holds a graph; use CSV or Parquet")
    if table != "edges" and (n_edges is not None or args.min_z is not None or sign != "both"):
        raise InputError(f"--min-z, --n-edges and --sign choose edges, and the table is of {table}")
    if table != "words" and args.by != "relevance":
        raise InputError(f"--by orders words, and the table is of {table}")

    facts: dict[str, Any] = {"file": str(path), "format": form}
    with exports.new_file(path, overwrite=args.overwrite) as draft:
        if form in GRAPH_FORMATS:
            graph = exports.topic_graph(model, topics, n_edges, args.sign, args.min_z)
            exports.write_graph(graph, form, draft)
            facts |= {"n_words": len(graph), "n_edges": graph.number_of_edges()}
        else:
            parts = {
                "edges": (topic_edges(model, own, n_edges, sign, min_z=min_z) for own in topics),
                "words": exports.word_tables(model, topics, args.by),
                "weights": exports.weight_tables(model, topics),
            }
            names = None if table == "weights" else shown_names(model)
            with exports.TableWriter(form, draft) as writer:
                for part in parts[table]:
                    writer.write(with_name_column(part, names))
            facts["n_rows"] = writer.n_rows
    if (
        table == "edges"
        and args.min_z is None
        and (note := untested_note(model) or thin_note(model))
    ):
        warnings.warn(note, UserWarning, stacklevel=2)
    return facts


def export_transformed(
    model: StoredModel, pin_corpus: Callable[[], StoredCorpus], args: Namespace
) -> dict[str, Any]:
    path = exports.output_path(args.file, "the weights")
    form = _format(path, args.format, TABLE_FORMATS)
    with exports.new_file(path, overwrite=args.overwrite) as draft:
        corpus = pin_corpus()
        positions = inference.match_new_words(model, corpus)
        shared = task(inference.load_scorer, model, positions), corpus.metadata, shown_names(model)
        with exports.TableWriter(form, draft) as writer:
            tasks = tasks_over(exports.transformed_table, corpus.numbered(), *shared)
            choose_runner().stream(tasks, writer.write)
    facts = {"file": str(path), "format": form, "n_rows": writer.n_rows}
    return facts | inference.unknown_words(corpus, positions)


def _format(path: Path, given: str | None, known: Sequence[str]) -> str:
    if (form := given or path.suffix.lower().removeprefix(".")) not in known:
        raise InputError(
            f"the name {path} tells no format; end it in .{', .'.join(known)}, or give --format"
        )
    return form
