"""Putting results into the performance page."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def seconds(value):
    return f"{value:,.{int(value < 100) + int(value < 10)}f} s"


def megabytes(n_bytes):
    return f"{n_bytes / 1e6:,.0f} MB"


def publish(name, text):
    """Put `text` between the page's two marks of that name."""
    page, marks = DOCS / "performance.md", (f"<!-- {name} -->", f"<!-- /{name} -->")
    section = f"\n\n{text}\n\n".join(marks)
    new, n_found = re.subn(".*".join(marks), lambda _: section, page.read_text("utf-8"), flags=re.S)
    assert n_found == 1, f"{page} has no section {name}"
    page.write_text(new, "utf-8")
