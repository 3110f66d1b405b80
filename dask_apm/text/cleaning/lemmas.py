"""Counting the forms of a word as its dictionary form, by simplemma's dictionaries.

Only what a dictionary lists is changed, so no word is ever cut down to a stem.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib.metadata import version

# Where simplemma's code for a language is not that of its stop list.
_CODES = {"no": "nb", "hr": "hbs"}
_LEAST_USES = 3
_REMEMBERED = 1 << 16  # words, since every batch has mostly the same ones


def has_dictionary(language: str) -> bool:
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    return _CODES.get(language, language) in SUPPORTED_LANGUAGES


def dictionary_version() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("simplemma", "lemminflect"))


def lemmas_of(words: Iterable[str], languages: Sequence[str]) -> list[str]:
    """By the first language that knows each. They may have capitals."""
    return list(map(_lemmatizer(tuple(_CODES.get(code, code) for code in languages)), words))


def stopped_lemmas(stop_words: Collection[str], languages: Sequence[str]) -> list[str]:
    """Those with several forms in the stop list, such as être. One form may be another word's."""
    n_forms = Counter(lemmas_of(stop_words, languages))
    return [lemma for lemma, n in n_forms.items() if n >= _LEAST_USES]


def capitalized_lemmas(
    uses: Counter[str], nouns: Collection[str], languages: Sequence[str], fold: Callable[[str], str]
) -> dict[str, str]:
    """The lemmas of words that have a capital inside sentences, where these are not the usual ones.

    `uses` counts the spellings there. Paris is no plural of pari, nor Windows of window. But
    Americans and the German Spiele belong to words that have a capital too. `nouns` are the
    spellings that follow "the", as Greeks does and Williams does not.
    """
    balance, spellings = Counter[str](), dict[str, str]()
    ranked = dict(uses.most_common())
    for (spelling, n), word in zip(
        ranked.items(), fold("\0".join(ranked)).split("\0"), strict=False
    ):
        balance[word] += n if spelling[:1].isupper() else -2 * n
        spellings.setdefault(word, spelling)
    names = [word for word, n in balance.items() if n >= _LEAST_USES]
    usual = lemmas_of((spellings[name].lower() for name in names), languages)
    with_capital = lemmas_of((spellings[name].capitalize() for name in names), languages)
    found = {}
    for name, lemma, capitalized in zip(names, usual, with_capital, strict=True):
        others = [fold(capitalized), fold(lemma)]
        if name.endswith("s") and spellings[name] in nouns:
            others.append(name[:-1])  # The dictionary lacks the plurals of most peoples.
        if spellings[name].isupper():  # AIDS
            others = []
        chosen = next(
            (other for other in others if other != name and balance[other] >= _LEAST_USES), name
        )
        if chosen != fold(lemma):
            found[name] = chosen
    return dict(sorted(found.items()))


@functools.lru_cache(maxsize=2)
def _lemmatizer(codes: tuple[str, ...]) -> Callable[[str], str]:
    from simplemma.strategies import DictionaryLookupStrategy

    look_up = DictionaryLookupStrategy().get_lemma

    @functools.lru_cache(maxsize=_REMEMBERED)
    def lemma(word: str) -> str:
        for code in codes:
            if found := look_up(word, code):
                # LDS and Rus are likelier than the plural of a word of two letters.
                is_odd = len(found) < 2 or (len(found) == 2 and word == f"{found.lower()}s")
                if is_odd or " " in found or len(word) < 2:
                    return word
                return _checked(word, found) if code == "en" and found.lower() != word else found
        return word

    return lemma


def _checked(word: str, lemma: str) -> str:
    """simplemma's English has obsolete words, and makes playe of playing and gree of greed."""
    from lemminflect import getAllLemmas

    readings = {kind: spellings[0] for kind, spellings in getAllLemmas(word).items()}
    is_plural = not readings and word in (f"{lemma.lower()}s", f"{lemma.lower()}es")
    if is_plural or lemma in readings.values():
        return lemma
    return next((readings[kind] for kind in ("NOUN", "VERB", "ADJ") if kind in readings), word)
