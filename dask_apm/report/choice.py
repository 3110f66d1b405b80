"""The picture of a choice of the number of topics. Importing this needs matplotlib."""

import os
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dask_apm.errors import InputError, InputTypeError

_PANELS = {
    "agreement": "Agreement between fits (higher is better)",
    "npmi": "Coherence, NPMI (higher is better)",
    "diversity": "Diversity of words (higher is better)",
    "masked_perplexity": "Masked perplexity (lower is better)",
}
_MOST_TICKS = 12


def picture_path(given: object) -> Path:
    """Checked before the work, which a slip would otherwise waste."""
    if not isinstance(given, str | os.PathLike):
        raise InputTypeError(f"plot must be a file's name, such as 'topics.png'; got {given!r:.80}")
    path = Path(given).expanduser()
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"plot must end in .png, .svg or .pdf, got {path.name!r}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"plot must be a file in a folder that exists, got {str(path)!r}")
    return path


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
