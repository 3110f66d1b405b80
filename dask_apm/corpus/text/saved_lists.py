"""Lists of tokens that were saved in a table's cell, by Python, numpy, JSON or R."""

import ast
import json
import re

_STRING = re.compile(r"""u?('(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")""")
_ITEMS = rf"\s*+(?:{_STRING.pattern}[,\s]*+)*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|c\({_ITEMS}\)")
_PYTHON_ESCAPES = re.compile(r"""(?:[^\\]|\\[\\'"nrtxuU])*+""")
# A list of sentences is text.
_PROSE = re.compile(r"(?:\S++\s++){4}\S|\S++\s.*[.!?]$")


def saved_list(cell: str) -> list[str] | None:
    """None if the cell is text."""
    if not (cell.startswith(("[", "c(")) and _LIST.fullmatch(cell)):
        return None
    try:
        tokens = [_unescaped(own) if "\\" in own else own[1:-1] for own in _STRING.findall(cell)]
    except (SyntaxError, ValueError):
        return None
    return None if any(_PROSE.match(token) for token in tokens if " " in token) else tokens


def _unescaped(literal: str) -> str:
    try:
        return json.loads(literal)  # First, since it writes an emoji as two escapes.
    except ValueError:
        if not _PYTHON_ESCAPES.fullmatch(literal):
            raise
        return ast.literal_eval(literal)
