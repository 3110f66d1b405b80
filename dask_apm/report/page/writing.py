"""The report as one file: putting it together, and writing it."""

import contextlib
import os
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from bokeh.core.properties import value
from bokeh.embed import json_item
from bokeh.models import BasicTicker, ColumnDataSource, HoverTool, NumeralTickFormatter, Range1d
from bokeh.plotting import figure
from bokeh.resources import Resources

from dask_apm.corpus_store.clusters import find_clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import choose_runner
from dask_apm.errors import InputError
from dask_apm.options import flag
from dask_apm.report.escapes import printable
from dask_apm.report.exports import new_file, output_path, require_free
from dask_apm.report.page.columns import choose_column, page_groups, page_timeline
from dask_apm.report.page.content import page_content
from dask_apm.report.page.passages import page_json, page_passages
from dask_apm.storage.location import PathLike, without_query
from dask_apm.topics.store import StoredModel

_SCRIPTS = (
    *("elements", "model", "search", "address", "figures", "camera", "graph", "map"),
    *("timeline", "keyboard", "documents", "panels", "summary", "groups", "changes", "main"),
)
_MOST_BYTES = 9_500_000  # Many mail servers refuse a larger attachment.
_MARK = b'<meta name="generator" content="dask_apm">'


class Choices(NamedTuple):
    """The options of `Model.report` that decide what the page shows."""

    title: str
    n_edges: int
    date_column: str | None
    cluster: object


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
    title, n_edges, date_column, cluster = choices
    column = choose_column(model, date_column)
    clustering = find_clustering(cluster, model.cluster_column, model.manifest["metadata"])
    with new_file(path, overwrite=True) as draft:
        (content, edges), runner = page_content(model, n_edges), choose_runner()
        figures = {"graph": json_item(_graph()), "timeline": json_item(_timeline())}
        content |= {"title": printable(title), "figures": figures}
        content["timeline"] = column and page_timeline(model, column)
        if date_column is not None and not content["timeline"]:
            raise InputError(
                f"date_column is {date_column!r:.80}, which holds fewer than two different times; "
                "numbers are read as years, up to 9999"
            )
        corpus = pin_corpus() if pin_corpus else None
        if corpus and cluster is None and corpus.cluster_column != model.cluster_column:
            with contextlib.suppress(InputError):  # The model may lack the corpus's column.
                clustering = find_clustering(
                    corpus.cluster_column or model.cluster_column, None, model.manifest["metadata"]
                )
        content["groups"] = list(page_groups(model, column, clustering, cluster, corpus, runner))
        room = _MOST_BYTES - len(_html(content).encode())
        content["passages"] = corpus and page_passages(model, edges, corpus, runner, room)
        draft.write_text(_html(content), "utf-8")
    return path.absolute()


def default_title(model: StoredModel, corpus: object) -> str:
    """By the name of the corpus, or else of the model. Their folders may be private."""
    root = model.version.root
    if isinstance(corpus, str | os.PathLike):
        return f"Topics in {Path(without_query(os.fspath(corpus))).absolute().name}"
    return "Topics" if root.lease else f"Topics of {root.name}"


def _html(content: dict[str, Any]) -> str:
    """Users' text is only in the data, and the script puts it on the page only as text."""
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        data=page_json(content),
        bokeh=Resources("inline", components=["bokeh"], log_level="warn").render_js(),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(200)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")


def _source(name: str, columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns.split()}, name=name)


def _figure(**options: Any) -> Any:
    return figure(
        tools="",
        toolbar_location=None,
        sizing_mode="stretch_both",
        outline_line_color=None,
        **options,
    )


def _graph() -> Any:
    """Its ranges are set to its size, so that the script can place everything in pixels."""
    ranges = {"x_range": Range1d(name="across"), "y_range": Range1d(name="down")}
    plot = _figure(x_axis_location=None, y_axis_location=None, min_border=0, **ranges)
    plot.grid.visible = False
    edges = _source("edges", "x0 y0 x1 y1 width color dash alpha halo tip")
    words = _source("words", "x y width height label size style color fill border tip")
    ends = "x0", "y0", "x1", "y1"
    # Easy to hover over, and seen only when its edge is selected.
    halos = plot.segment(*ends, source=edges, line_width=14, color="#ffe28a", alpha="halo")
    plot.segment(
        *ends, source=edges, line_width="width", color="color", line_dash="dash", alpha="alpha"
    )
    look = {"fill_color": "fill", "line_color": "border", "border_radius": 4}
    boxes = plot.rect("x", "y", "width", "height", source=words, **look)
    font = {"text_font": value("sans-serif"), "text_font_size": "size", "text_color": "color"}
    plot.text("x", "y", "label", source=words, anchor="center", text_font_style="style", **font)
    hover: dict[str, Any] = {"tooltips": "@tip", "line_policy": "none", "attachment": "vertical"}
    plot.add_tools(HoverTool(renderers=[halos, boxes], **hover))
    return plot


def _timeline() -> Any:
    plot = _figure(x_axis_type="datetime")
    plot.y_range.start = 0
    plot.xgrid.visible = False
    plot.xaxis.ticker.desired_num_ticks = 4
    plot.yaxis.ticker = BasicTicker(desired_num_ticks=4, num_minor_ticks=0)
    plot.yaxis.formatter = NumeralTickFormatter(format="0.[0]%")
    plot.axis.major_label_text_font_size = "13px"
    # Without a point, Bokeh warns that it can find no range.
    first = {"time": [[0]], "prevalence": [[1]], "color": ["white"], "width": [1]}
    lines = ColumnDataSource(first, name="lines")
    plot.multi_line("time", "prevalence", source=lines, color="color", line_width="width")
    ring = {"size": 11, "fill_color": None, "line_color": "black", "line_width": 2}
    plot.scatter("time", "prevalence", source=_source("pointed", "time prevalence"), **ring)
    return plot
