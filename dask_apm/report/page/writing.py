"""The report as one file: putting it together, and writing it."""

import contextlib
import os
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from string import Template
from typing import NamedTuple

from dask_apm.corpus_store.clusters import Clustering, find_clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import choose_runner
from dask_apm.errors import InputError
from dask_apm.options import flag
from dask_apm.report.escapes import printable
from dask_apm.report.exports import new_file, output_path, require_free
from dask_apm.report.page.changes import page_changes
from dask_apm.report.page.content import page_content
from dask_apm.report.page.groups import page_groups
from dask_apm.report.page.packing import packed
from dask_apm.report.page.passages import Passages, page_passages
from dask_apm.report.page.timeline import choose_column, page_timeline
from dask_apm.storage.location import PathLike, without_query
from dask_apm.topics.store import StoredModel

_SCRIPTS = (
    *("elements", "model", "search", "address", "keyboard", "saving", "tables", "network"),
    *("camera", "graph", "map", "timeline", "documents", "panels", "selection", "summary"),
    *("groups", "contrast", "changes", "main"),
)
_MOST_BYTES = 9_500_000  # Many mail servers refuse a larger attachment.
_MARK = b'<meta name="generator" content="dask_apm">'


class Choices(NamedTuple):
    """The options of `Model.report` that decide what the page shows."""

    title: str
    n_edges: int
    date_column: str | None
    cluster: object
    whole_texts: bool


def page_path(given: PathLike, overwrite: bool) -> Path:
    """An earlier report is replaced even without `overwrite`, since it can be made again."""
    path = output_path(given, "the report")
    require_free(path, overwrite=flag("overwrite", overwrite) or _is_page(path))
    return path


def write_report(
    model: StoredModel,
    path: Path,
    pin_corpus: Callable[[], StoredCorpus] | None,
    choices: Choices,
) -> Path:
    """`pin_corpus` may have to ingest documents, so the options are checked before it."""
    title, n_edges, date_column, cluster, whole_texts = choices
    column = choose_column(model, date_column)
    clustering = find_clustering(cluster, model.cluster_column, model.manifest["metadata"])
    with new_file(path, overwrite=True) as draft:
        (content, edges), runner = page_content(model, n_edges), choose_runner()
        corpus = pin_corpus() if pin_corpus else None
        if corpus and cluster is None and corpus.cluster_column != model.cluster_column:
            with contextlib.suppress(InputError):  # The model may lack the corpus's column.
                clustering = find_clustering(
                    corpus.cluster_column or model.cluster_column, None, model.manifest["metadata"]
                )
        content["timeline"] = column and page_timeline(model, column, clustering, runner)
        if date_column is not None and not content["timeline"]:
            raise InputError(
                f"date_column is {date_column!r:.80}, which holds fewer than two different times; "
                "numbers are read as years, up to 9999"
            )
        content["clusters"] = clustering and {
            "column": printable(clustering.name),
            "are_texts": bool(clustering.grouping.column.get("is_source")),
        }
        content["groups"], differing = page_groups(
            model, column, clustering, cluster, corpus, runner
        )
        content |= {"title": printable(title), "changes": page_changes(model, corpus)}
        data, passages = packed(content), Passages()
        if corpus:
            room = _MOST_BYTES - len(_html(data, passages).encode())
            given = model, edges, differing, corpus, _of_corpus(corpus, cluster), runner, room
            passages = page_passages(*given, whole_texts=whole_texts)
        draft.write_text(_html(data, passages), "utf-8")
    return path.absolute()


def default_title(model: StoredModel, corpus: object) -> str:
    """By the name of the corpus, or else of the model. Their folders may be private."""
    root = model.version.root
    if isinstance(corpus, str | os.PathLike):
        return f"Topics in {Path(without_query(os.fspath(corpus))).absolute().name}"
    return "Topics" if root.lease else f"Topics of {root.name}"


def _of_corpus(corpus: StoredCorpus, cluster: object) -> Clustering | None:
    """The corpus need not have the column that the model's documents are clustered by."""
    with contextlib.suppress(InputError):
        return find_clustering(cluster, corpus.cluster_column, corpus.metadata)
    return None


def _html(content: str, passages: Passages) -> str:
    """Users' text is only in the data, and the script puts it on the page only as text."""
    return Template(_asset("page.html")).substitute(
        passages._asdict(),
        style=_asset("page.css"),
        content=content,
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(200)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")
