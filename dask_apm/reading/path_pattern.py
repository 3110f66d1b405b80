"""Columns from the names of a file and its folders, by a pattern such as {year}-{president}.txt."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from dask_apm.errors import InputError
from dask_apm.storage.files import File

_PARTS = re.compile(r"(\{[^{}/]*\}|\*+)")
_MOST_PARTS = 12  # Matching a name that does not fit takes time that grows fast with their number.


class PathPattern:
    """It is matched against the end of a path, so a file fits alone or with its folder."""

    def __init__(self, pattern: Any) -> None:
        self._given = pattern
        if not isinstance(pattern, str):
            raise self._refusal("which is no string")
        parts = _PARTS.split(unicodedata.normalize("NFC", pattern).removeprefix("./"))
        self.columns = [part[1:-1].strip() for part in parts[1::2] if part[0] == "{"]
        if any("{" in text or "}" in text for text in parts[::2]) or "" in self.columns:
            raise self._refusal("in which each pair of braces must hold a name")
        if not self.columns or len(set(self.columns)) < len(self.columns):
            raise self._refusal("which must name at least one column, and each only once")
        if "**" in parts or any(":" in name for name in self.columns):
            raise self._refusal("which may hold neither ** nor a format after a name")
        if len(parts[1::2]) > _MOST_PARTS:
            raise self._refusal(f"which has more names and stars than the limit of {_MOST_PARTS}")
        self._depth = pattern.removeprefix("./").count("/") + 1
        self._expression = re.compile("".join(map(_expression, parts)))

    def values(self, file: File) -> tuple[str, ...]:
        end = "/".join(unicodedata.normalize("NFC", file.path).split("/")[-self._depth :])
        if not (match := self._expression.fullmatch(end)):
            raise InputError(f"the path_pattern {self._given!r} does not fit {file}")
        return match.groups()

    def check(self, files: Sequence[File]) -> None:
        """Before any is read. A stray file would take the name of the wrong folder."""
        for file in files:
            self.values(file)
            if self._depth > 1 and file.name.count("/") != files[0].name.count("/"):
                raise InputError(
                    f"the path_pattern {self._given!r} names folders, but {files[0]} and {file} "
                    "lie at different depths; name the files of one depth, as with 'folder/*/*.txt'"
                )

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"path_pattern is {self._given!r:.80}, {reason}; it is written like "
            "'{year}-{president}.txt' or '{group}/*'"
        )


def _expression(part: str) -> str:
    """A column takes as little as it can, but does not end inside a word or a number."""
    if part.startswith("{"):
        return r"([^/]+?)(?!(?<=\d)\d|(?<=[^\W\d_])[^\W\d_])"
    return "[^/]*" if part.startswith("*") else re.escape(part)
