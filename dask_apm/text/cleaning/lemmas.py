"""What a word is a form of, by simplemma's dictionaries.

A lemma only tells which forms belong together, and `forms` chooses how they are shown. So it does
no harm that the lemma of an unknown word is a guess, and may be no word at all.
"""

import functools
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from dask_apm.text.tokenizer import fold

REMEMBERED = 1 << 17  # words
#: Languages that write every noun with a capital, by which their dictionaries tell it from a verb.
CAPITAL_NOUNS = frozenset(["de", "lb"])

# Where simplemma's code for a language is not that of its stop list.
_CODES = {"no": "nb", "hr": "hbs"}
_SHORTEST_TAIL, _LONGEST_TAIL = 5, 20

# English forms with a meaning that their lemma lacks.
_APART = """
    aids arms best better customs evening goods ground least less media rose savings shot united
    worse worst
    """
# The English dictionary takes some common forms for those of an old spelling or of a rare word.
_MISREAD = """
    abutt:abut adjudg:adjudge annexe:annex assaile:assail asse:ass attaches:attach budg:budge
    buss:bus cancell:cancel conned:con conning:con crafte:craft crosse:cross curries:curry
    deposite:deposit determin:determine develope:develop dispell:dispel drenche:drench
    enveloped:envelop enveloping:envelop envie:envy evene:even exemplifie:exemplify extoll:extol
    fantasie:fantasy fixe:fix frolick:frolic gone:go grannie:granny growe:grow guarde:guard
    housewive:housewife interne:intern labell:label lense:lens loave:loaf longe:long maladie:malady
    masse:mass midwive:midwife mixe:mix modell:model mollifie:mollify morals:moral nannie:nanny
    orgie:orgy outputt:output panick:panic playe:play preferr:prefer prefixe:prefix
    proclaime:proclaim recoupe:recoup signall:signal singing:sing skies:sky smoothe:smooth
    springe:spring sweare:swear swinge:swing thanke:thank thinke:think traffick:traffic
    travell:travel unfolde:unfold winge:wing wive:wife won:win
    """
_ENGLISH = {word: word for word in _APART.split()} | dict(
    pair.split(":") for pair in _MISREAD.split()
)

# A Hangul syllable ends in a vowel if its number is a multiple of 28.
_OPEN = "".join(map(chr, range(ord("가"), ord("힣") + 1, 28)))
# Many particles have one shape after a vowel and another after a consonant. Those that also end
# nouns, as 도 does 제도, are taken only from a word of three syllables or more.
_KOREAN = (
    rf"(?<=[{_OPEN}])(?:는|를|로서|로써|로부터|라는|라고)"
    rf"|(?<=\w[{_OPEN}])(?:가|와|로|다)[는도의]?"
    rf"|(?<=[^{_OPEN}])(?:은|을|으로(?:서|써|부터)?[는도]?|이라는|이라고)"
    rf"|(?<=\w[^{_OPEN}])(?:이|과[는도의]?|로[는도]?)"
    r"|(?<=\w)(?:에(?:서|게|게서)?[는도의]?|까지|부터|보다|처럼|마다|이다|입니다|이며|[이]?었다|였다)"
    r"|(?<=\w\w)들(?:[은을이과의도만]|에게?[는도]?|로)?"
    r"|(?<=\w\w)(?:의|도|만|하(?:다|는|고|여|며|게|지|기|면|였다)|한다?|할|해서?|했(?:다|던|습니다)"
    r"|합니다|되(?:다|는|고|어|며|었다)|된다?|될|됐다)"
)
#: Particles that are written as part of the word. Korean has no dictionary.
_CLITICS = {"ko": f"(?:{_KOREAN})$", "ar": r"^و(?=\w{4})"}
# The Arabic dictionary would make a teacher of "the school", so the article goes first.
_ARTICLE = re.compile(r"^[وف]?(?:[بك]?ال|لل)(?=\w{3})")


def has_lemmas(language: str) -> bool:
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    return language in _CLITICS or _CODES.get(language, language) in SUPPORTED_LANGUAGES


def dictionary_version() -> str:
    return f"simplemma {version('simplemma')}"


def look_up(word: str, language: str) -> str | None:
    """As it is written, or else with the other case of its first letter."""
    return _dictionaries().get_lemma(word, _CODES.get(language, language))


def is_plausible(word: str, lemma: str) -> bool:
    """LDS and Rus are likelier than the plural of a word of two letters."""
    if len(word) > 2 and len(lemma) > 2:
        return " " not in lemma
    is_plural_of_two = len(lemma) == 2 and word.lower() == f"{lemma.lower()}s"
    return not (min(len(word), len(lemma)) < 2 or is_plural_of_two or " " in lemma)


def listed_lemma(word: str, languages: Sequence[str]) -> str | None:
    """By the first language whose dictionary has the word. It may have a capital."""
    for language in languages:
        if language == "en" and (lemma := _ENGLISH.get(word.lower())):
            return lemma
        if language != "ko" and (lemma := look_up(word, language)):
            return lemma if is_plausible(word, lemma) else word
    return None


@functools.lru_cache(maxsize=REMEMBERED)
def lemma_of(word: str, languages: tuple[str, ...]) -> str:
    """Folded. A lemma may itself be a form, as painting is of paint."""
    if "ar" in languages and (article := _ARTICLE.match(word)):
        return fold(word[article.end() :])
    return fold(listed_lemma(word, languages) or _guessed(word, languages))


def _guessed(word: str, languages: Sequence[str]) -> str:
    """A compound or a new word inflects like the longest known word that it ends in."""
    for language in _CLITICS.keys() & languages:
        if (bare := re.sub(_CLITICS[language], "", word, count=1)) != word:
            return bare
    for start in range(max(2, len(word) - _LONGEST_TAIL), len(word) - _SHORTEST_TAIL + 1):
        if lemma := listed_lemma(word[start:], languages):
            return word[:start] + lemma
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" else word


@functools.cache
def _dictionaries() -> Any:
    from simplemma.strategies import DictionaryLookupStrategy

    return DictionaryLookupStrategy()
