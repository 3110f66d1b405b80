"""Counting the forms of a word as one, under a form in which the corpus has it.

The forms in the sample are sorted into words once and stored, so counting needs no dictionary. Any
other form is counted as it is written, and then joins the word that has the same lemma.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.lemmas import CAPITAL_NOUNS, lemma_of, listed_lemma
from dask_apm.text.cleaning.settings import Cleaning
from dask_apm.text.markup import as_arrow
from dask_apm.text.tokenizer import Counted, fold, ones

_COMMON = 5  # uses of a word. A rarer one is not stored, since models carry what is.
_LEAST_USES = 3  # with a capital, of a name
# A form is a word of its own if its own forms are this common beside it, as paintings is.
_INFLECTED_SHARE = 0.1
# A word is shown as its lemma if that is at least this common beside its commonest form.
_LEMMA_SHARE = 0.25
_MOST_STEPS = 4  # from a form to its lemma, and on to that one's


class Spelling(NamedTuple):
    """How a sample writes one spelling of a form."""

    form: str  # folded
    letters: str  # as they are written
    n_uses: int
    n_inner: int  # after a small letter, where a capital is neither a sentence's nor a title's
    has_article: bool  # as Greeks has, and Williams has not


@dataclass(frozen=True)
class Lexicon:
    """The dictionary, as the stop words and the stored forms of a corpus limit it."""

    settings: Cleaning
    stop_words: frozenset[str]
    synonyms: Mapping[str, str]  # of single words

    @cached_property
    def word_of(self) -> dict[str, str]:
        """For each stored form."""
        return self.settings.word_of_form | dict(self.synonyms)

    def lemma(self, spelling: str) -> str:
        """Estado is a form of the stop word estar, and must not go with it."""
        lemma = lemma_of(spelling, self._languages)
        return fold(spelling) if lemma in self._unreachable else lemma

    def lemma_of_folded(self, form: str) -> str:
        """Where nouns have capitals, a form that has lost its case is taken for a noun."""
        return self.lemma(form.capitalize() if self.has_capital_nouns else form)

    def key(self, word: str) -> str:
        """What all the forms of one word have in common."""
        if word in self.word_of:
            return self.word_of[word]
        for before, after in self._negations if "_" in word else ():
            bare = word.removeprefix(before).removesuffix(after)
            if bare and len(word) - len(bare) == len(before + after):
                return before + self.key(bare) + after
        form = fold(word)
        for _ in range(self.n_steps if inflects(form) else 0):
            if form in self.word_of or (lemma := self.lemma_of_folded(form)) == form:
                break
            form = lemma
        return self.word_of.get(form, form)

    @cached_property
    def has_capital_nouns(self) -> bool:
        return not CAPITAL_NOUNS.isdisjoint(self._languages[:1])

    @cached_property
    def n_steps(self) -> int:
        """A folded lemma may be a verb, as kriegen is, and must not be read again as a noun."""
        return 1 if self.has_capital_nouns else _MOST_STEPS

    @cached_property
    def _languages(self) -> tuple[str, ...]:
        return tuple(self.settings.lemmas)

    @cached_property
    def _unreachable(self) -> frozenset[str]:
        return self.stop_words.difference(self.settings.stopped_lemmas)

    @cached_property
    def _negations(self) -> list[list[str]]:
        shapes = {shape for _, shape in self.settings.negations.values() if shape}
        return [shape.split("{}") for shape in sorted(shapes)]


def inflects(form: str) -> bool:
    """A phrase has its forms from its words, and a code such as b52s has none."""
    return form.isalpha() or not any(letter.isdigit() or letter == "_" for letter in form)


def learn_forms(spellings: Sequence[Spelling], lexicon: Lexicon) -> dict[str, str]:
    """The common words, and those that `Lexicon.key` would mistake, each with its other forms."""
    # What a synonym counts as gathers its forms as any word does, and names them.
    targets = dict.fromkeys(filter(None, lexicon.synonyms.values()))
    spellings = [
        *spellings,
        *(Spelling(word, word, 0, 0, False) for word in filter(inflects, targets)),
    ]
    uses = Counter[str]()
    for form, _, n_uses, _, _ in spellings:
        uses[form] = uses.get(form, 0) + n_uses
    lemmas, apart = _lemmas(spellings, lexicon)
    inflected, n_inflected = [pair for pair in lemmas.items() if pair[0] != pair[1]], Counter[str]()
    for form, lemma in inflected:
        n_inflected[lemma] += uses[form]
    apart |= {form for form, _ in inflected if n_inflected[form] > _INFLECTED_SHARE * uses[form]}
    lemmas |= {form: form for form in [*apart, *(lexicon.word_of.keys() - targets)]}

    groups = defaultdict[str, list[str]](list)
    for form in uses:
        root = form
        for _ in range(lexicon.n_steps):
            if (lemma := lemmas.get(root) or lexicon.lemma_of_folded(root)) == root:
                break
            root = lemma
        groups[root].append(form)
    stored = defaultdict[str, set[str]](set)
    for root, forms in groups.items():
        if forms == [root] and root not in apart and not lexicon.has_capital_nouns:
            continue  # Most are so, and need no more thought.
        is_fixed = root in lexicon.word_of or root in lexicon.stop_words
        is_common = len(forms) > 1 and sum(map(uses.__getitem__, forms)) >= _COMMON
        if not is_fixed and (target := next((form for form in forms if form in targets), None)):
            stored[target] |= {root, *forms} - {target}
        elif is_fixed or is_common or any(lexicon.key(form) != root for form in forms):
            word = lexicon.word_of.get(root, root) if is_fixed else _shown(root, forms, uses)
            stored[word] |= {root, *forms} - {word}
    return {word: "\t".join(sorted(forms)) for word, forms in sorted(stored.items())}


def _lemmas(spellings: Sequence[Spelling], lexicon: Lexicon) -> tuple[dict[str, str], set[str]]:
    """Of each form, and the forms that are names with no other lemma.

    Paris is no plural of pari, nor Windows of window. But American and State often have a
    capital too, and so keep their plurals.
    """
    capital, lower, usual = Counter[str](), Counter[str](), dict[str, str]()
    for form, spelling, _, n_inner, _ in spellings:
        if n_inner:
            (capital if spelling[:1].isupper() else lower)[form] += n_inner
        usual.setdefault(form, spelling)
    with_article = {spelling.form for spelling in spellings if spelling.has_article}
    lemmas, apart = {}, set()
    for form, spelling in usual.items():
        # Folding makes ss of ß, which a dictionary would not know.
        if (small := spelling.lower()) != form and fold(small) != form:
            small = form
        if lexicon.has_capital_nouns:
            lemmas[form] = lexicon.lemma(small.capitalize() if spelling[0].isupper() else small)
        elif form not in capital or capital[form] - 2 * lower[form] < _LEAST_USES:
            lemmas[form] = lexicon.lemma(small)
        else:
            listed = listed_lemma(small.capitalize(), lexicon.settings.lemmas) or form
            # The dictionary lacks the plurals of most peoples.
            singular = form.removesuffix("s") if form in with_article else form
            is_name = {fold(listed): listed[0].isupper(), singular: False}
            others = (
                other
                for other, is_listed in is_name.items()
                if other != form and 4 * capital[other] + is_listed > lower[other]
            )
            is_acronym = spelling.isupper()  # AIDS
            lemmas[form] = form if is_acronym else next(others, form)
            apart.update([form] * (lemmas[form] == form))
    if lexicon.has_capital_nouns:
        # Fragen is the plural of Frage, so the forms of the verb fragen gather under one of theirs.
        plurals = {f for f, lemma in lemmas.items() if lemma != f and usual[f][0].isupper()}
        verbs = dict[str, str]()
        for form, lemma in lemmas.items():
            if lemma in plurals and not usual[form][0].isupper():
                lemmas[form] = verbs.setdefault(lemma, form)
    return lemmas, apart


def _shown(lemma: str, forms: Sequence[str], uses: Counter[str]) -> str:
    # A Korean word is written at the start of each of its forms, though seldom without a particle.
    if "가" <= lemma[-1] <= "힣":
        return lemma
    commonest = min(forms, key=lambda form: (-uses[form], len(form), form))
    return lemma if uses[lemma] >= _LEMMA_SHARE * uses[commonest] else commonest


class KnownWords:
    """The words of a corpus or a model, which the forms in new text join."""

    def __init__(self, lexicon: Lexicon, words: Iterable[str]) -> None:
        self._lexicon, self._words = lexicon, dict.fromkeys(words)

    def joined(self, counted: Counted) -> Counted:
        places, words = self.join(counted.words.to_pylist())
        rows = np.flatnonzero(places >= 0)
        joining = ones(rows, places[rows], (places.size, len(words)))
        return Counted(counted.counts @ joining, as_arrow(words))

    def join(self, forms: Iterable[str]) -> tuple[Array, list[str]]:
        """The words, after the place of each form among them, which is -1 for one that goes."""
        lexicon, forms, new = self._lexicon, list(forms), defaultdict[str, list[str]](list)
        for form in forms:
            if form not in self._words:
                new[lexicon.key(form)].append(form)
        word_of = dict[str, str]()
        for key, group in new.items():
            word_of |= dict.fromkeys(group, self._word(key, group))
        numbers = dict[str, int]()
        words = map(word_of.get, forms, forms)
        places = [numbers.setdefault(word, len(numbers)) if word else -1 for word in words]
        return np.array(places, np.int64), list(numbers)

    def _word(self, key: str, forms: list[str]) -> str:
        """Empty for the forms of a stop word."""
        if (not key or key in self._lexicon.stop_words) and key not in forms:
            return ""
        if key in self._by_key or key in self._lexicon.word_of:
            return self._by_key.get(key, key)
        return forms[0] if len(forms) == 1 else _shown(key, forms, Counter(forms))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {self._lexicon.key(word): word for word in reversed(self._words)}
