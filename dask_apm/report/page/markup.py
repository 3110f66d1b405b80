"""The page as one file."""

import json
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from bokeh.resources import Resources

from dask_apm.report.page.figures import page_figures

_SCRIPTS = "elements.js", "model.js", "layout.js", "figures.js", "panels.js", "main.js"
_MARK = b'<meta name="generator" content="dask_apm">'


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
