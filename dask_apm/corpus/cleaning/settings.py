"""The cleaning options as they are given, and as they are stored with what they have learnt."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dask_apm.corpus.cleaning.lemmas import has_dictionary
from dask_apm.corpus.labels import local_path
from dask_apm.corpus.text.stop_lists import language_codes, own_list
from dask_apm.errors import InputError
from dask_apm.options import KEEP_OR_DROP, flag, one_of

#: Names the rules in this folder. Other rules need another name, and these must stay.
METHOD = "clean-1"
#: The rules that need no list, and what each drops.
FIXED_RULES = {
    "header": "a mail's header, but for its subject and what else was written",
    "quotation": "the mark >, and the line that says who wrote",
    "signature": "the end of a mail, from two dashes or the sender's name",
    "attachment": "lines of a file in base64 or uuencode",
    "copyright": "a notice that has © or Copyright and a year",
    "handle": "@name, and the RT before it",
    "number": "words with no letter",
}


@dataclass(frozen=True)
class Asked:
    """None where an option is not given. `boilerplate` and `phrases` may be lists."""

    clean: bool
    boilerplate: str | list[str] | None
    numbers: str | None
    phrases: str | list[str] | None
    lemmas: list[str] | None

    @classmethod
    def read(
        cls, clean: Any, boilerplate: Any, numbers: Any, phrases: Any, lemmas: Any, encoding: str
    ) -> "Asked":
        return cls(
            flag("clean", clean),
            _word_or_list("boilerplate", boilerplate, KEEP_OR_DROP, encoding),
            None if numbers is None else one_of("numbers", numbers, KEEP_OR_DROP),
            _word_or_list("phrases", _off(phrases), ("auto", "none"), encoding),
            _languages(lemmas),
        )

    def settled(self, languages: Sequence[str]) -> "Cleaning | None":
        """With the clean values where none is given. None if every option is off."""
        usual = [code for code in languages if self.clean and has_dictionary(code)]
        cleaning = Cleaning(
            self.clean,
            _named(self.boilerplate) or ("drop" if self.clean else "keep"),
            self.numbers or ("drop" if self.clean else "keep"),
            _named(self.phrases) or ("auto" if self.clean else "none"),
            usual if self.lemmas is None else self.lemmas,
        )
        return None if cleaning == Cleaning() else cleaning


@dataclass(frozen=True)
class Cleaning:
    """docs/stores.md describes each field."""

    clean: bool = False
    boilerplate: str = "keep"  # or "drop", or "list"
    numbers: str = "keep"
    phrases: str = "none"  # or "auto", or "list"
    lemmas: list[str] = field(default_factory=list)
    method: str = METHOD
    dictionary_version: str | None = None
    function_words: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    subject_words: list[str] = field(default_factory=list)
    #: What matching needs of those two, in hex, where their words are withheld.
    line_hashes: list[str] = field(default_factory=list)
    subject_hashes: list[str] = field(default_factory=list)
    phrase_names: list[str] = field(default_factory=list)
    phrase_tokens: list[str] = field(default_factory=list)  # joined by tabs
    capitalized: dict[str, str] = field(default_factory=dict)
    n_documents: list[int] = field(default_factory=list)  # for each of the `entries`
    n_characters: list[int] = field(default_factory=list)  # that each of them dropped
    n_characters_read: int = 0

    @property
    def keeps_compounds(self) -> bool:
        return self.clean or self.numbers == "drop" or self.phrases != "none"

    @property
    def needs_sample(self) -> bool:
        return self.boilerplate == "drop" or self.phrases == "auto" or bool(self.lemmas)

    @property
    def entries(self) -> list[tuple[str, str]]:
        """The rule and the text of all that is counted while documents are cleaned."""
        lines = [("boilerplate", line) for line in self.lines]
        return [*FIXED_RULES.items(), *lines, *(("phrase", name) for name in self.phrase_names)]

    def differing(self, asked: Asked, listed: "Cleaning | None") -> str | None:
        """The first option that asks for something else. `listed` holds the lists of `asked`."""
        own: dict[str, Any] = asdict(asked) | {"clean": asked.clean or None}
        for name, entries in (("boilerplate", "lines"), ("phrases", "phrase_names")):
            is_other = getattr(listed, entries, None) != getattr(self, entries)
            if isinstance(own[name], list) and is_other:
                return name
            own[name] = _named(own[name])
        return next((name for name in own if own[name] not in (None, getattr(self, name))), None)


def _named(given: str | list[str] | None) -> str | None:
    return "list" if isinstance(given, list) else given


def _off(given: Any) -> Any:
    return "none" if given is False else given


def _word_or_list(option: str, given: Any, words: Sequence[str], encoding: str) -> Any:
    if given is None or (isinstance(given, str) and given in words):
        return given
    is_path = isinstance(given, str | os.PathLike)
    if isinstance(given, bool) or (is_path and not local_path(given, option).is_file()):
        raise InputError(
            f"{option} must be {words[0]!r}, {words[1]!r}, a list or a file; got {given!r:.80}"
        )
    return own_list(given, option, encoding)


def _languages(given: Any) -> list[str] | None:
    if given is None or given is False or (isinstance(given, str) and given == "none"):
        return None if given is None else []
    if not isinstance(given, str) or not all(map(has_dictionary, codes := language_codes(given))):
        raise InputError(
            f"lemmas must be False, or a language that simplemma has a dictionary for, such as "
            f"'en' or 'fr'; got {given!r:.80}"
        )
    return codes
