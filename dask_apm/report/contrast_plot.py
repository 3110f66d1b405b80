"""The picture of one word's neighbors, group by group. Importing this needs matplotlib."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from dask_apm.errors import InputError
from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.report.pictures import AS_TEXT, short_label

_MOST_WRITTEN = 16  # groups whose cells have room for numbers
_HALF_SURE = 0.25  # the variance at which a cell is half as vivid
_WIDEST = 14  # inches, for all the cells


def plot_neighbors(edges: pd.DataFrame, facts: dict[str, Any], word: str, n: int) -> Figure:
    own = edges[(edges.word == word) | (edges.neighbor == word)]
    if own.empty:
        raise InputError(
            f"no edge of {word!r:.80} has enough counts to be compared between these groups"
        )
    own = own.assign(
        other=own.neighbor.where(own.word == word, own.word),
        clear=own.inside / np.sqrt(own.variance),
    )
    ranks = own.groupby("other").agg(q_value=("q_value", "min"), clear=("clear", "mean"))
    chosen = ranks.index[np.lexsort((-ranks.clear, ranks.q_value.clip(upper=MAX_Q)))][:n]
    groups = [group["group"] for group in facts["groups"]]
    links, q_values, variances = (
        own.pivot(index="other", columns="group", values=name)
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
            color, weight = (
                "w" if abs(link) * opacity[row, column] > 0.6 * limit else "k",
                "bold" if differs else "normal",
            )
            axes.text(column, row, label, ha="center", va="center", color=color, weight=weight)

    step = -(-len(groups) // 60)
    names = [short_label(group) for group in groups[::step]]
    is_turned = len(groups) > _MOST_WRITTEN or max(map(len, names)) > 7
    axes.set_xticks(range(0, len(groups), step), names, rotation=90 * is_turned, **AS_TEXT)
    axes.set_yticks(range(len(chosen)), map(short_label, chosen), **AS_TEXT)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    within = "" if facts["topic"] is None else f", in topic {facts['topic']}"
    figure.suptitle(
        f"Neighbors of {short_label(word)}, by {short_label(facts['by'])}{within}", **AS_TEXT
    )
    note = f"* differs from the other groups (q < {MAX_Q}); unsure cells are paler"
    figure.supxlabel(note + "\ngrey: too few counts" * bool(np.isnan(links).any()), size="small")
    ticks = 2.0 ** np.arange(-int(limit / np.log(2)), int(limit / np.log(2)) + 1)
    bar = figure.colorbar(
        ScalarMappable(image.norm, colors), ax=axes, label="times as often together"
    )
    bar.set_ticks(
        np.log(ticks).tolist(),
        labels=[f"{tick:.2g}" if tick < 1 else f"{tick:.0f}" for tick in ticks],
    )
    return figure
