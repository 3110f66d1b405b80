"""Charts of a fit, a choice and a contrast. Importing this needs matplotlib."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dask_apm.errors import InputError
from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.report.fonts import as_text
from dask_apm.report.pictures import BLUE, GREY, ORANGE, short_label
from dask_apm.topics.names import NAME_COORDINATE

_CHOICE_TITLES = {
    "stable": "Part of the topics that come back (higher is better)",
    "npmi": "Coherence, NPMI (higher is better)",
    "diversity": "Diversity of words (higher is better)",
    "masked_perplexity": "Masked perplexity (lower is better)",
}
_MOST_TICKS = 12

_MOST_WRITTEN = 16  # groups whose cells have room for numbers
_HALF_SURE = 0.25  # the variance at which a cell is half as vivid
_WIDEST = 14  # inches, for all the cells

_MOST_PANELS = 24  # of log partitions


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
    inches = max(6, 3.6 * n_columns), 0.9 + 2.6 * n_rows
    figure = plt.figure(figsize=inches, layout="constrained")
    for number in range(n_topics):
        axes, topic = figure.add_subplot(n_rows, n_columns, number + 1), result.isel(topic=number)
        estimate, refuted = topic.estimate - topic.multinomial, topic.refuted.values
        axes.plot(topic.length, estimate, ".-", color=BLUE, label="AIS")
        band = (estimate + side * 2 * topic.std_error for side in (-1, 1))
        axes.fill_between(topic.length, *band, color=BLUE, alpha=0.2, linewidth=0)
        for name, style in (("approximation", ":"), ("lower_bound", "--")):
            values, label = topic[name] - topic.multinomial, name.replace("_", " ")
            axes.plot(topic.length, values, style, color=GREY, label=label)
        axes.plot(topic.length[refuted], estimate[refuted], "x", color=ORANGE, label="refuted")
        title, size = f"Topic {topic.topic.item()}", "large"
        if NAME_COORDINATE in topic.coords:
            title, size = f"{title}: {short_label(topic[NAME_COORDINATE].item())}", "medium"
        axes.set_title(title, size=size, **as_text(title))
        axes.set_xlabel("length")
    figure.supylabel("log partition, less the multinomial's", size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def draw_choice(table: pd.DataFrame, path: Path) -> None:
    figure, best = Figure((8, 5.5), layout="constrained"), table[table.recommended]
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (column, title) in zip(panels.flat, _CHOICE_TITLES.items(), strict=True):
        axes.plot(table.n_topics, table[column], marker="o", color=BLUE)
        axes.plot(best.n_topics, best[column], "ko", ms=13, mfc="none")
        axes.set_title(title, size="medium")
        axes.margins(0.08)
        axes.ticklabel_format(axis="y", useOffset=False)
    for axes in panels[-1]:
        axes.set_xlabel("number of topics")
        if len(table) > _MOST_TICKS:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            axes.set_xticks(table.n_topics)
    figure.suptitle(f"Recommended number of topics: {best.n_topics.item()} (circled)")
    figure.savefig(path, dpi=150)


def plot_neighbors(edges: pd.DataFrame, facts: dict[str, Any], word: str, n: int) -> Figure:
    touching = edges[(edges.word == word) | (edges.neighbor == word)]
    if touching.empty:
        raise InputError(
            f"no edge of {word!r:.80} has enough counts to be compared between these groups"
        )
    touching = touching.assign(
        other=touching.neighbor.where(touching.word == word, touching.word),
        clear=touching.inside / np.sqrt(touching.variance),
    )
    ranks = touching.groupby("other").agg(q_value=("q_value", "min"), clear=("clear", "mean"))
    chosen = ranks.index[np.lexsort((-ranks.clear, ranks.q_value.clip(upper=MAX_Q)))][:n]
    groups = [group["group"] for group in facts["groups"]]
    links, q_values, variances = (
        touching.pivot(index="other", columns="group", values=name)
        .reindex(index=chosen, columns=groups)
        .to_numpy(float)
        for name in ("inside", "q_value", "variance")
    )

    size = 4.2 + min(_WIDEST, 0.7 * max(len(groups), 3)), 2.2 + 0.32 * max(len(chosen), 4)
    figure = Figure(size, layout="constrained")
    opacity = np.nan_to_num(1 / (1 + variances / _HALF_SURE), nan=1)
    axes, limit = figure.subplots(), max(np.nanmax(np.abs(links)), np.log(2))
    colors = colormaps["RdBu"].with_extremes(bad="#d9d9d9")
    image = axes.imshow(links, cmap=colors, vmin=-limit, vmax=limit, aspect="auto", alpha=opacity)
    for (row, column), link in np.ndenumerate(links):
        differs = q_values[row, column] < MAX_Q
        number = f"{np.exp(link):.1f}" if np.isfinite(link) and len(groups) <= _MOST_WRITTEN else ""
        if label := number + "*" * int(differs):
            color = "w" if abs(link) * opacity[row, column] > 0.6 * limit else "k"
            weight = "bold" if differs else "normal"
            axes.text(column, row, label, ha="center", va="center", color=color, weight=weight)

    step = -(-len(groups) // 60)
    names = [short_label(group) for group in groups[::step]]
    is_turned = len(groups) > _MOST_WRITTEN or max(map(len, names)) > 7
    axes.set_xticks(range(0, len(groups), step), names, rotation=90 * is_turned, **as_text(*names))
    axes.set_yticks(range(len(chosen)), map(short_label, chosen), **as_text(*chosen))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    within = "" if facts["topic"] is None else f", in topic {facts['topic']}"
    title = f"Neighbors of {short_label(word)}, by {short_label(facts['by'])}{within}"
    figure.suptitle(title, **as_text(title))
    note = f"* differs from the other groups (q < {MAX_Q}); unsure cells are paler"
    figure.supxlabel(note + "\ngrey: too few counts" * bool(np.isnan(links).any()), size="small")
    ticks = 2.0 ** np.arange(-int(limit / np.log(2)), int(limit / np.log(2)) + 1)
    labels = [f"{tick:.2g}" if tick < 1 else f"{tick:.0f}" for tick in ticks]
    scale = ScalarMappable(image.norm, colors)
    bar = figure.colorbar(scale, ax=axes, label="times as often together")
    bar.set_ticks(np.log(ticks).tolist(), labels=labels)
    return figure
