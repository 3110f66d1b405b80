"""Figures of how a fit went. Importing this needs matplotlib."""

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dask_apm.errors import InputError
from dask_apm.report.pictures import AS_TEXT, BLUE, GREY, ORANGE, short_label
from dask_apm.topics.names import NAME_COORDINATE

_MOST_PANELS = 24


def plot_history(history: pd.DataFrame) -> Figure:
    if history.empty:
        raise InputError("a model from parameters has no history")
    figure, (upper, lower) = _over_coefficients()
    upper.plot(history.iteration, history.objective, marker="o", color=BLUE)
    upper.set(title="Convergence", ylabel="objective")
    upper.ticklabel_format(axis="y", useOffset=False)
    lower.plot(history.iteration, history.n_coefficients, marker="o", color=BLUE)
    lower.set(xlabel="iteration", ylim=(0, 1.1 * max(history.n_coefficients.max(), 1)))
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def plot_penalty_path(path: pd.DataFrame) -> Figure:
    if path.empty:
        raise InputError(
            "the model has no penalty path, which only a fit with edges and penalty='auto' leaves"
        )
    figure, (upper, lower) = _over_coefficients()
    lines = path.groupby("length_scale") if "length_scale" in path else [(None, path)]
    for axes, name in ((upper, "masked_perplexity"), (lower, "n_coefficients")):
        for scale, steps in lines:
            label = "tried" if scale is None else f"length_scale {scale:.3g}"
            axes.plot(steps.penalty, steps[name], marker="o", label=label)
        chosen = path[path.chosen]
        axes.plot(chosen.penalty, chosen[name], "ko", ms=13, mfc="none", label="chosen")
    upper.set(title="The choice of the penalty", ylabel="held-out masked perplexity")
    upper.legend(frameon=False)
    lower.set(xlabel="penalty", xscale="log" if path.penalty.min() > 0 else "linear")
    lower.invert_xaxis()
    return figure


def _over_coefficients() -> tuple[Figure, list[Axes]]:
    figure, panels = plt.subplots(2, sharex=True, figsize=(6, 5), layout="constrained")
    panels[1].set_ylabel("coefficients")
    panels[1].yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panels[1].yaxis.set_major_formatter("{x:,.0f}")
    return figure, list(panels)


def plot_log_partition(result: xr.Dataset) -> Figure:
    """A panel for each topic, of what its edges add to the multinomial's log partition."""
    if (n_topics := result.sizes["topic"]) > _MOST_PANELS:
        raise InputError(
            f"a figure has room for {_MOST_PANELS} topics, and there are {n_topics}; "
            "plot some, as with result.sel(topic=[0, 1])"
        )
    n_columns = min(n_topics, 3)
    n_rows, result = -(-n_topics // n_columns), result.sortby("length")
    size = max(6, 3.6 * n_columns), 0.9 + 2.6 * n_rows
    figure = plt.figure(figsize=size, layout="constrained")
    for number in range(n_topics):
        axes, own = figure.add_subplot(n_rows, n_columns, number + 1), result.isel(topic=number)
        estimate, refuted = own.estimate - own.multinomial, own.refuted.values
        axes.plot(own.length, estimate, ".-", color=BLUE, label="AIS")
        band = (estimate + side * 2 * own.std_error for side in (-1, 1))
        axes.fill_between(own.length, *band, color=BLUE, alpha=0.2, linewidth=0)
        for name, style in (("approximation", ":"), ("lower_bound", "--")):
            values, label = own[name] - own.multinomial, name.replace("_", " ")
            axes.plot(own.length, values, style, color=GREY, label=label)
        axes.plot(own.length[refuted], estimate[refuted], "x", color=ORANGE, label="refuted")
        name = (
            f": {short_label(own[NAME_COORDINATE].item())}" if NAME_COORDINATE in own.coords else ""
        )
        axes.set_title(
            f"Topic {own.topic.item()}{name}", size="medium" if name else "large", **AS_TEXT
        )
        axes.set_xlabel("length")
    figure.supylabel("log partition, less the multinomial's", size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
