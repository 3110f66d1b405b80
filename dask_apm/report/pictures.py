"""What the pictures have in common, as far as it needs no matplotlib."""

import os
from pathlib import Path

from dask_apm.errors import InputError, InputTypeError, require_extra
from dask_apm.report.escapes import printable

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
#: Those of the largest topics, and of groups. They stay apart for the color-blind.
COLORS = (
    *(BLUE, ORANGE, "#009e73", "#cc79a7", "#e6b400", "#56d4e9", "#6a3d9a", "#8c564b"),
    *("#1c2127", "#8fc400", "#e7298a", "#8b0000"),
)


def short_label(label: object, longest: int = 30) -> str:
    text = str(label)
    return printable(text if len(text) <= longest else f"{text[: longest - 1]}…")


def picture_path(given: object) -> Path:
    """Checked before the work, which a slip would otherwise waste."""
    require_extra("matplotlib", "plot", "a plot")
    if not isinstance(given, str | os.PathLike):
        raise InputTypeError(f"plot must be a file's name, such as 'topics.png'; got {given!r:.80}")
    path = Path(given).expanduser()
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"plot must end in .png, .svg or .pdf, got {path.name!r}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"plot must be a file in a folder that exists, got {str(path)!r}")
    return path
