"""The report as one file: putting it together, and writing it."""

import json
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from bokeh.resources import Resources

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine import choose_runner
from dask_apm.errors import InputError
from dask_apm.options import flag
from dask_apm.report.exports import new_file, output_path, require_free
from dask_apm.report.page.content import page_content
from dask_apm.report.page.evidence import page_evidence
from dask_apm.report.page.figures import page_figures
from dask_apm.report.page.timeline import choose_column, page_timeline
from dask_apm.storage.location import PathLike
from dask_apm.topics.store import StoredModel

_SCRIPTS = "elements.js", "model.js", "layout.js", "figures.js", "panels.js", "main.js"
_MARK = b'<meta name="generator" content="dask_apm">'


def page_path(given: PathLike, overwrite: bool) -> Path:
    """An earlier report can be made again, so it gives way without `overwrite`."""
    path = output_path(given, "the report")
    require_free(path, overwrite=flag("overwrite", overwrite) or is_page(path))
    return path


def write_report(
    model: StoredModel,
    path: Path,
    pin_corpus: Callable[[], StoredCorpus] | None,
    n_edges: int,
    date_column: str | None,
) -> Path:
    """The corpus may have to be ingested, which waits until the rest is known to be right."""
    column = choose_column(model, date_column)
    with new_file(path, overwrite=True) as draft:
        (content, edges), runner = page_content(model, n_edges), choose_runner()
        content["timeline"] = column and page_timeline(model, column)
        if date_column is not None and not content["timeline"]:
            raise InputError(
                f"date_column is {date_column!r:.80}, which holds fewer than two different times; "
                "numbers are read as years, up to 9999"
            )
        content["evidence"] = pin_corpus and page_evidence(model, edges, pin_corpus(), runner)
        draft.write_text(page_html(content), "utf-8")
    return path.absolute()


def page_html(content: dict[str, Any]) -> str:
    """Users' text is only in the data, and the script puts it on the page only as text."""
    data = json.dumps(
        content | {"figures": page_figures()}, ensure_ascii=False, separators=(",", ":")
    )
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        data=data.replace("<", "\\u003c"),
        bokeh=Resources("inline", components=["bokeh"], log_level="warn").render_js(),
        script="\n".join(map(_asset, _SCRIPTS)),
    )


def is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(200)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")
