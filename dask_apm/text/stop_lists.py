"""Stop lists: by language, or the user's own.

A search engine's long list would drop "world", "state" or "война". So the short lists of function
words that bm25s carries come first, and stopwordsiso serves the other languages.
"""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import stopwordsiso

from dask_apm.errors import InputError, InputTypeError
from dask_apm.storage.files import local_path, read_word_list
from dask_apm.text.tokenizer import fold

_SHORT = {
    **{"da": "danish", "de": "german", "en": "english", "es": "spanish", "fr": "french"},
    **{"it": "italian", "nl": "dutch", "no": "norwegian", "pt": "portuguese", "ru": "russian"},
    "sv": "swedish",
}
_CODES = {name: code for code, name in _SHORT.items()}
# Function words that the English list lacks, and that would lead every topic.
_MORE_ENGLISH = """
    also although among another cannot could either etc even ever every however many may might
    much must neither shall since though thus upon us via whether whose within without would yet
    """

#: Function words beyond a language's stop list. They would lead the topics of a clean corpus, and
#: make phrases such as celle_ci. A plain ingest keeps them.
_FUNCTION_WORDS = {
    "en": """
        e.g. i.e. a.m. p.m. n't ain't let's that's there's here's what's who's can't one ones anyone
        anybody anything someone somebody something everyone everybody everything nobody nothing
        else others per onto toward towards unless whereas whatever whoever whenever therefore
        """,
    "fr": """
        plus moins très aussi ainsi alors comme donc dont où car ni si quand lorsque lorsqu puis
        puisque tandis cependant toutefois également encore déjà entre sous vers chez sans selon
        depuis dès avant après pendant durant lors parmi contre jusqu jusque afin cet cette ça cela
        ceci celui celle ceux celles ci là lequel laquelle lesquels lesquelles duquel auquel leurs
        elles tout toute tous toutes chaque autre autres plusieurs quelque quelques certains
        certaines tel telle tels telles non peut peuvent être avoir
        """,
    "de": """
        dass sowie sowohl beim ab seit gegenüber innerhalb jedoch dabei dadurch dafür daher darauf
        deshalb außerdem bereits schon mehr wurde wurden worden sei seien konnte könnte soll sollen
        müssen deren z.b. d.h. u.a. bzw
        """,
    "es": """
        así aunque según tras hacia bajo mediante además cada cuyo cuya cuales si sino pues mientras
        tan aquel aquella puede pueden ser haber sido
        """,
    "it": """
        fra dopo prima senza sotto verso presso durante oltre mentre quando però quindi così già
        ogni altro altra altri altre alcuni alcune tale tali può possono essere avere
        """,
    "pt": """
        sobre sob após desde durante contra porque porém pois embora enquanto assim ainda onde cada
        outro outra outros outras todo toda todos todas pode podem ter sido
        """,
    "nl": """
        tussen tijdens volgens sinds via zoals waar waarin waarbij waardoor terwijl echter wel we
        alle elk elke sommige werden zou zullen
        """,
}


class StopLists(NamedTuple):
    """The entries that the options ``stop_words`` and ``extra_stop_words`` stand for."""

    languages: list[str]
    common: list[str]  # those of the languages
    listed: list[str]  # the user's entries
    is_auto: bool

    @classmethod
    def read(cls, given: Any, extra: Any, encoding: str) -> "StopLists":
        is_auto = isinstance(given, str) and given == "auto"
        languages, listed = _named("en" if is_auto else given, encoding)
        common = [word for code in languages for word in stop_list(code)]
        listed += given_list(extra, "extra_stop_words", encoding)
        return cls(languages, common, listed, is_auto)


def language_codes(given: str) -> list[str]:
    """Of names such as "fr" or "French, en"."""
    names = [name.strip().lower() for name in given.split(",")]
    return [_CODES.get(name, name) for name in names]


def all_languages() -> list[str]:
    """Those with the short lists come first."""
    return [*_SHORT, *sorted(stopwordsiso.langs() - set(_SHORT))]


def _named(given: Any, encoding: str) -> tuple[list[str], list[str]]:
    """The languages, and the user's own entries."""
    if not isinstance(given, str):
        return [], given_list(given, "stop_words", encoding)
    if given.lower() == "none":
        return [], []
    if set(codes := language_codes(given)) <= stopwordsiso.langs():
        return codes, []
    if not local_path(given, "stop_words").exists():
        raise InputError(
            f"stop_words is {given!r}, which is neither a file nor one of the languages "
            f"{', '.join(sorted(stopwordsiso.langs()))}"
        )
    return [], given_list(given, "stop_words", encoding)


def given_list(given: Any, option: str, encoding: str) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return list(read_word_list(local_path(given, option), option, encoding).values())
    entries = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(entry, str) for entry in entries):
        raise InputTypeError(f"{option} must be a list of words or a file, got {given!r:.80}")
    return entries


def stop_list(code: str) -> Iterable[str]:
    if code not in _SHORT:
        return stopwordsiso.stopwords(code)
    from bm25s import stopwords  # Only now, since bm25s starts JAX where that is installed.

    if code != "en":
        return getattr(stopwords, f"STOPWORDS_{_SHORT[code].upper()}")
    # Contractions are looked up whole here, so the "won" of "won't" is not needed.
    return {*stopwords.STOPWORDS_EN_PLUS, *_MORE_ENGLISH.split()} - {"won", "don", "haven"}


def function_words(languages: Iterable[str]) -> list[str]:
    words = " ".join(_FUNCTION_WORDS.get(code, "") for code in languages).split()
    return sorted(set(map(fold, words)))
