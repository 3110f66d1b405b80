"""What ``dask-apm export`` writes, from its options."""

from typing import Any

from dask_apm.corpus.labels import local_path
from dask_apm.errors import InputError
from dask_apm.options import EXPORT_FORMATS, GRAPH_FORMATS, topic_numbers, whole_number
from dask_apm.report import exports
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import topic_edges


def export_model(
    model: StoredModel,
    file: str,
    table: str,
    format: str | None,
    topic: int | None,
    n_edges: int | None,
    sign: str,
    overwrite: bool,
) -> dict[str, Any]:
    path, topics = local_path(file, "the export"), topic_numbers(topic, len(model.topics))
    form = format or path.suffix.lower().removeprefix(".")
    if form not in EXPORT_FORMATS:
        raise InputError(
            f"the name {file} tells no format; end it in .{', .'.join(EXPORT_FORMATS)}, or give "
            "--format"
        )
    if n_edges is not None:
        whole_number("n_edges", n_edges, 0)
    if table != "edges" and form in GRAPH_FORMATS:
        raise InputError(f"{table} are a table, and {form} holds a graph; use CSV or Parquet")
    if table != "edges" and (n_edges is not None or sign != "both"):
        raise InputError(f"--n-edges and --sign choose edges, and the table is of {table}")
    if form in GRAPH_FORMATS and len(topics) > 1:
        raise InputError(f"a graph is of one topic; give --topic, from 0 to {topics[-1]}")

    facts: dict[str, Any] = {"file": str(path), "format": form}
    with exports.new_file(path, overwrite=overwrite) as draft:
        if form in GRAPH_FORMATS:
            graph = exports.topic_graph(model, topics[0], n_edges, sign)
            exports.write_graph(graph, form, draft)
            return facts | {"n_words": len(graph), "n_edges": graph.number_of_edges()}
        parts = {
            "edges": (topic_edges(model, own, n_edges, sign) for own in topics),
            "words": exports.word_tables(model, topics),
            "weights": exports.weight_tables(model, topics),
        }
        return facts | {"n_rows": exports.write_tables(parts[table], form, draft)}
