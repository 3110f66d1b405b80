"""The page's two Bokeh figures. Its script fills their named sources."""

from typing import Any

from bokeh.core.properties import value
from bokeh.embed import json_item
from bokeh.models import BasicTicker, ColumnDataSource, HoverTool, NumeralTickFormatter, Range1d
from bokeh.plotting import figure


def page_figures() -> dict[str, Any]:
    return {"graph": json_item(_graph()), "timeline": json_item(_timeline())}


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
