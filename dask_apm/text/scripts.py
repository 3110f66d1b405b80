"""What the writing of some languages needs before it can be cut into words at its spaces."""

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc
import regex

from dask_apm.errors import require_extra
from dask_apm.text.markup import as_arrow, replaced, rewritten
from dask_apm.text.stop_lists import stop_list
from dask_apm.text.tokenizer import with_turkish_i

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ーｰﾞﾟ"
_SPLIT = "zh", "ja", "th"
_RUN = regex.compile(f"([{_UNSPACED}]+)")
_WITHIN_RUN = regex.compile(f"(?<=[{_UNSPACED}])_(?=[{_UNSPACED}])")
_UNIT = regex.compile(r"(?<=\d) +([年月日号號时時点點分秒岁歲元円米万萬亿億人名]) ")
# ICU's dictionary has "I not" and "very good", which would hide a negation or cut "tasty" in two.
_BOUNDARY = regex.compile("(?<=[我你他她它们們也都并並还還就却卻])(?=[不没沒])|(?<=很|不太|不是)")
# Chinese and Thai negate a word by a syllable before it, so "not very tasty" is one word.
_NEGATION = regex.compile(
    r"(?<![^ \n])(不|[没沒]|ไม่)(?: ?(?:[是很太会會能有]|特[别別]|非常|[那怎][么麼]|ค่อย|ได้))*"
    r" ([^ \n]+)"
)

# Keyboards for Arabic and for Persian have their own codes for letters that look the same, and most
# writers leave out vowel marks, and in Arabic the hamza of an alef.
_VOWEL_MARKS = r"[\x{64b}-\x{652}\x{670}]", ""
_PERSIAN = _VOWEL_MARKS, ("[يى]", "ی"), ("ك", "ک"), (r"ۀ|ه\x{654}", "ه")
_LETTERS = {
    "ar": (_VOWEL_MARKS, ("ی", "ي"), ("ک", "ك"), ("[أإآٱ]", "ا")),
    **dict.fromkeys(["fa", "ur", "ku"], _PERSIAN),
}
_ARABIC = r"\p{Arabic}"
# What follows an apostrophe, as in Ankara'nın, is the ending of a name.
_TURKISH_SUFFIX = r"([\p{L}\p{M}\p{N}])['’ʼ][\p{L}\p{M}]+", r"\1"
# A script that tells the language, and the share of all letters that it takes for that.
_TELLING = (
    ("ja", r"[\p{Hiragana}\p{Katakana}]", 0.1),
    ("ko", r"\p{Hangul}", 0.2),
    ("zh", r"\p{Han}", 0.1),
    ("th", r"\p{Thai}", 0.2),
)


def in_words(texts: Any, languages: Sequence[str]) -> Any:
    """Of an Arrow array: with spaces between words, and with one code for each letter."""
    if is_turkish(languages):
        texts = pc.replace_substring_regex(texts, *_TURKISH_SUFFIX)
    if needs_splitter(languages):
        texts = rewritten(texts, f"[{_UNSPACED}]", _split)
    return with_one_spelling(texts, languages)


def ready_to_fold(texts: Any, languages: Sequence[str]) -> Any:
    """`in_words`, for texts whose capitals are no longer needed."""
    texts = in_words(texts, languages)
    return (
        as_arrow(list(map(with_turkish_i, texts.to_pylist()))) if is_turkish(languages) else texts
    )


def with_one_spelling(texts: Any, languages: Sequence[str]) -> Any:
    if rules := next((_LETTERS[code] for code in languages if code in _LETTERS), None):
        # Text from a PDF has a code for each shape of a letter.
        texts = rewritten(
            texts, r"[\x{fb50}-\x{fefc}]", lambda some: pc.utf8_normalize(some, "NFKC")
        )
        return replaced(texts, _ARABIC, *rules)
    return texts


def other_spellings(word: str) -> list[str]:
    """Of a listed word, for tokens that are given and so keep their letters."""
    persian = word.replace("ی", "ي").replace("ک", "ك")
    return [word.replace("ا", alef, 1) for alef in "أإآ" if "ا" in word[:3]] + [persian]


def ruled_languages(languages: Sequence[str]) -> tuple[str, ...]:
    """Those for which `in_words` has something to do."""
    others = [code for code in languages if code in _SPLIT or code in _LETTERS]
    return (*["tr"] * is_turkish(languages), *others)


def is_turkish(languages: Sequence[str]) -> bool:
    return "tr" in languages[:1]


def needs_splitter(languages: Sequence[str]) -> bool:
    return any(code in _SPLIT for code in languages)


@functools.cache
def splitter_name() -> str:
    """With the release of ICU, whose dictionaries decide where a word ends."""
    require_extra("icu4py", "icu", "splitting Chinese, Japanese or Thai text into words")
    import icu4py

    return f"icu-{icu4py.icu_version_info[0]}"


def _split(texts: Any) -> Any:
    splitter_name()
    from icu4py.breakers import WordBreaker

    # One call for all the runs, since a breaker takes longer to start than to split a clause.
    parts = list(map(_RUN.split, texts.to_pylist()))
    runs = "\n".join(run for of_text in parts for run in of_text[1::2])
    words = " ".join(word for word in WordBreaker(_BOUNDARY.sub(" ", runs), "und") if word != " ")
    split = iter(_NEGATION.sub(_negated, _lone_characters().sub("", words)).split("\n"))
    for of_text in parts:
        of_text[1::2] = [f" {next(split)} " for _ in of_text[1::2]]
    # A character after a number is its unit, as in 2008年.
    return as_arrow([_UNIT.sub(r"\1 ", "".join(of_text)).strip(" ") for of_text in parts])


def _negated(match: Any) -> str:
    return match[0] if match[2] in _function_words() else match[1] + match[2]


@functools.cache
def _function_words() -> frozenset[str]:
    return frozenset(word for code in _SPLIT for word in stop_list(code))


@functools.cache
def _lone_characters() -> Any:
    """The space between two. ICU leaves a word or a name that it lacks in single characters."""
    stopped = "".join(sorted(word for word in _function_words() if len(word) == 1))
    lone = rf"[\p{{Han}}--[{stopped}]]"
    return regex.compile(rf"(?V1) (?<=(?:^|[ \n]){lone} )(?={lone}(?:[ \n]|$))")


def without_joiners(phrase: str) -> str:
    """A script that has no spaces needs no underscores either."""
    return _WITHIN_RUN.sub("", phrase)


def language_of_script(texts: Any) -> str | None:
    """Where stop words cannot tell it, since they are not written apart."""
    if not pc.string_is_ascii(texts).false_count:
        return None

    def count(pattern: str) -> int:
        return pc.sum(pc.count_substring_regex(texts, pattern)).as_py()

    n_letters = count(r"\p{L}")
    return next((code for code, kind, share in _TELLING if count(kind) > share * n_letters), None)
