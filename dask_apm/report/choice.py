"""The picture of a choice of the number of topics. Importing this needs matplotlib."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_PANELS = {
    "agreement": "Agreement between fits (higher is better)",
    "npmi": "Coherence, NPMI (higher is better)",
    "diversity": "Diversity of words (higher is better)",
    "masked_perplexity": "Masked perplexity (lower is better)",
}
_MOST_TICKS = 12


def draw_choice(table: pd.DataFrame, path: Path) -> None:
    figure, best = Figure((8, 5.5), layout="constrained"), table[table.recommended]
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (column, title) in zip(panels.flat, _PANELS.items(), strict=True):
        axes.plot(table.n_topics, table[column], marker="o", color="#0072b2")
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
