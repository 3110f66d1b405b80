"""The demo's corpus: the docstrings of the running Python's standard library."""

import ast
import os
import re
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from dask_apm.errors import NotFoundError

_SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "turtledemo"}
_GENERATED = "encodings"  # A program wrote its modules, and one sentence in each.
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_LEAST_WORDS = 14


def library_docstrings() -> list[dict[str, str]]:
    """The id and text of each distinct docstring of some length. No module is imported or run."""
    library = Path(sysconfig.get_path("stdlib"))
    documents: dict[tuple[str, ...], dict[str, str]] = {}
    for name, text in _docstrings(library):
        prose = "\n\n".join(filter(_is_prose, text.split("\n\n")))
        if len(words := tuple(re.findall("[a-z]{2,}", prose.lower()))) >= _LEAST_WORDS:
            documents.setdefault(words, {"id": name, "text": prose})
    if not documents:
        raise NotFoundError(f"the demo reads the standard library's source; {library} has none")
    return list(documents.values())


def _is_prose(paragraph: str) -> bool:
    """An example is code and numbers, and a list of options has a comma after most words."""
    return ">>>" not in paragraph and 2 * paragraph.count(",") <= len(paragraph.split())


def _docstrings(library: Path) -> Iterator[tuple[str, str]]:
    for folder, children, files in os.walk(library):
        children[:] = sorted(set(children) - _SKIPPED - {_GENERATED})
        for path in (Path(folder, file) for file in sorted(files) if file.endswith(".py")):
            with warnings.catch_warnings(action="ignore"):  # About the library's own source.
                tree = ast.parse(path.read_bytes())
            for node in ast.walk(tree):
                if isinstance(node, _DOCUMENTED) and (text := ast.get_docstring(node)):
                    line = getattr(node, "lineno", 0)
                    yield f"{path.relative_to(library).as_posix()}:{line}", text
