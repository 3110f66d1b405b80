"""The languages that have a stop list, and the stop words that a user asks for.

The lists in `languages.toml` hold function words alone. A search engine's long list would also drop
"world", "estado" or "好".
"""

import functools
import os
import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from dask_apm.errors import InputError, InputTypeError
from dask_apm.storage.files import local_path, read_word_list


class StopLists(NamedTuple):
    """What the options ``language``, ``stop_words`` and ``extra_stop_words`` stand for."""

    languages: list[str]  # of the text
    stopped: list[str]  # the languages whose stop lists apply
    listed: list[str]  # the user's entries
    is_auto: bool

    @classmethod
    def read(cls, language: Any, given: Any, extra: Any, encoding: str) -> "StopLists":
        languages = [] if language is None else _known_languages(language)
        is_auto = isinstance(given, str) and given == "auto"
        stopped, listed = (languages or ["en"], []) if is_auto else _named(given, encoding)
        listed += given_list(extra, "extra_stop_words", encoding)
        return cls(languages or stopped, stopped, listed, is_auto and not languages)

    @property
    def common(self) -> list[str]:
        """The entries of the languages."""
        return [word for code in self.stopped for word in stop_list(code)]


@functools.cache
def _languages() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("languages.toml").read_text("utf-8"))


def all_languages() -> list[str]:
    """The more widely written come first."""
    return list(_languages())


def language_codes(given: str) -> list[str]:
    """Of names such as "fr", "zh-TW" or "French, en"."""
    codes = {facts["name"].lower(): code for code, facts in _languages().items()}
    names = [name.strip().lower() for name in given.split(",")]
    return [codes.get(name, name[:2] if name[2:3] == "-" else name) for name in names]


def _known_languages(given: Any) -> list[str]:
    if not isinstance(given, str):
        raise InputTypeError(f"language must be a string, got {given!r:.80}")
    if not set(codes := language_codes(given)) <= _languages().keys():
        raise InputError(f"language is {given!r:.80}, which is not one of {_choices()}")
    return codes


def _choices() -> str:
    return ", ".join(sorted(_languages()))


def _named(given: Any, encoding: str) -> tuple[list[str], list[str]]:
    """The languages, and the user's own entries."""
    if not isinstance(given, str):
        return [], given_list(given, "stop_words", encoding)
    if given.lower() == "none":
        return [], []
    if "." not in given and set(codes := language_codes(given)) <= _languages().keys():
        return codes, []
    if not local_path(given, "stop_words").exists():
        raise InputError(
            f"stop_words is {given!r}, which is neither a file nor one of the languages "
            f"{_choices()}"
        )
    return [], given_list(given, "stop_words", encoding)


def given_list(given: Any, option: str, encoding: str) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return list(read_word_list(local_path(given, option), option, encoding).values())
    entries = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(entry, str) for entry in entries):
        raise InputTypeError(f"{option} must be a list of words or a file, got {given!r:.80}")
    return entries


def stop_list(code: str) -> list[str]:
    return [
        word
        for kind in ("words", "negations", "leading_negations")
        for word in words_of([code], kind)
    ]


def words_of(codes: Iterable[str], kind: str) -> list[str]:
    """`languages.toml` describes each kind."""
    return [word for code in codes for word in _languages().get(code, {}).get(kind, "").split()]


def negation_roles(codes: Sequence[str]) -> dict[str, list[str]]:
    """For each word that bears on negation: its role, and how a negated word is written."""
    roles = {word: ["ends", ""] for word in words_of(codes, "negation_ends")}
    roles |= {word: ["undoes", ""] for word in words_of(codes, "negation_undone_by")}
    for code in reversed(codes):
        usual = _languages()[code].get("negation", "leads")
        for kind, role in ("negations", usual), ("leading_negations", "leads"):
            if words := words_of([code], kind):
                shape = f"{{}}_{words[0]}" if role == "follows" else f"{words[0]}_{{}}"
                roles |= {word: [role, shape] for word in words}
    return roles
