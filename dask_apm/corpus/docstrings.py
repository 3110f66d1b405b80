"""The demo's corpus: the docstrings of the running Python's standard library."""

import ast
import os
import re
import sysconfig
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import scipy.sparse as sp

from dask_apm.errors import NotFoundError

_SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "turtledemo"}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_LEAST_TOKENS = 8
_STOP_WORDS = """
    about after all already also always and another any are been before being between both but
    can cannot could did does doesn don each either else etc for from had has have here how
    however into isn its itself just like may might more most much must not only other otherwise
    our out over same see shall should since some such than that the their them then there these
    they this those through thus too under unless until use used uses using via was well were
    what when where whether which while whose will with within without would yet you your
    """
TOKENIZER: dict[str, Any] = {
    "pattern": r"\b[a-z]{3,}\b",
    "lowercase": True,
    "stop_words": _STOP_WORDS.split(),
}


class Docstrings(NamedTuple):
    counts: sp.coo_array
    words: list[str]
    ids: list[str]


def count_docstrings() -> Docstrings:
    """A document for each distinct docstring of some length. No module is imported or run."""
    library = Path(sysconfig.get_path("stdlib"))
    pattern, stop_words = re.compile(TOKENIZER["pattern"]), set(TOKENIZER["stop_words"])
    documents: dict[tuple[str, ...], str] = {}
    for name, text in _docstrings(library):
        tokens = tuple(word for word in pattern.findall(text.lower()) if word not in stop_words)
        if len(tokens) >= _LEAST_TOKENS:
            documents.setdefault(tokens, name)
    if not documents:
        raise NotFoundError(f"the demo reads the standard library's source; {library} has none")

    words = sorted({word for tokens in documents for word in tokens})
    columns = {word: column for column, word in enumerate(words)}
    cells = Counter((row, columns[word]) for row, tokens in enumerate(documents) for word in tokens)
    counts = sp.coo_array((list(cells.values()), tuple(zip(*cells, strict=True))))
    return Docstrings(counts, words, list(documents.values()))


def _docstrings(library: Path) -> Iterator[tuple[str, str]]:
    for folder, children, files in os.walk(library):
        children[:] = sorted(set(children) - _SKIPPED)
        for path in (Path(folder, file) for file in sorted(files) if file.endswith(".py")):
            with warnings.catch_warnings(action="ignore"):  # About the library's own source.
                tree = ast.parse(path.read_bytes())
            for node in ast.walk(tree):
                if isinstance(node, _DOCUMENTED) and (text := ast.get_docstring(node)):
                    line = getattr(node, "lineno", 0)
                    yield f"{path.relative_to(library).as_posix()}:{line}", text
