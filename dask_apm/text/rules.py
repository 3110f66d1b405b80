"""How a corpus's text becomes words: the settings that are given, stored and used again."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

from dask_apm.errors import InputError, StoreError
from dask_apm.kernels.records import Array
from dask_apm.text import scripts, tokenizer
from dask_apm.text.cleaning import learning
from dask_apm.text.cleaning.cleaner import Cleaner, given_tokens
from dask_apm.text.cleaning.forms import KnownWords
from dask_apm.text.cleaning.settings import FIRST_METHOD, METHOD, Asked, Cleaning, Tally
from dask_apm.text.markup import as_arrow, without_addresses, without_markup, without_placeholders
from dask_apm.text.passages import Readable
from dask_apm.text.stop_lists import StopLists, words_of
from dask_apm.text.stop_words import stop_words, was_made_of, with_function_words
from dask_apm.text.tokenizer import Counted, fold, only_texts
from dask_apm.text.user_tokenizers import called, described_function

#: The stored names of the built-in rules. A corpus keeps its words, so new rules need a new name.
#: The first is `tokenizer` alone. The second also knows markup, links, saved lists and Turkish, and
#: the third placeholders and the other `scripts`.
_FIRST, _SECOND, _BUILT_IN = "unicode-1", "unicode-2", "unicode-3"
_MISSING = {
    "callable": "the corpus's text was split by the function {function}, and no code is stored; "
    "pass it again as the tokenizer option (of ingest, before a re-fit or an evaluation), or "
    "give lists of tokens",
    "tokens": "the corpus was made of lists of tokens, so how to split text is not known; give "
    "lists of tokens, or a function as the tokenizer option",
    "counts": "the corpus was made of counts, so how to split text is not known; give counts, "
    "lists of tokens, or a function as the tokenizer option",
}


@dataclass(frozen=True)
class TextRules:
    """They are `new` and then `learnt` from a sample, or are restored from their `settings`."""

    function: Callable[[str], Iterable[Any]] | None
    stop_words: frozenset[str]  # for text
    token_stop_words: frozenset[str]  # for lists of tokens
    method: str = _BUILT_IN
    languages: tuple[str, ...] = ()  # whose writing has rules of its own
    cleaning: Cleaning | None = None
    refusal: str = ""  # why text cannot be split

    @classmethod
    def new(cls, function: Any, lists: StopLists, asked: Asked) -> "TextRules":
        if asked.term_separator and lists.is_auto:
            lists = lists._replace(languages=[], stopped=[])
        written = () if function else scripts.ruled_languages(lists.languages or asked.lemmas or [])
        if scripts.needs_splitter(written) and not asked.term_separator:
            scripts.splitter_name()  # It may be missing.
        is_built_in, cleaning = function is None, asked.settled(lists.languages)
        stopped = stop_words(lists, cleaning, written, is_built_in=is_built_in)
        cleaning = with_function_words(cleaning, lists, written, is_built_in=is_built_in)
        cleaning = replace(cleaning, stop_phrases=stopped.phrases)
        rules = cls(function, stopped.for_text, stopped.for_tokens, _BUILT_IN, written)
        return (
            rules if cleaning == Cleaning() else replace(rules, cleaning=cleaning).with_lists(asked)
        )

    @classmethod
    def restore(cls, function: Any, settings: dict[str, Any] | None) -> "TextRules":
        settings = settings or {"method": "counts", "stop_words": []}
        method, stop_words = settings["method"], frozenset(settings["stop_words"])
        cleaning = settings.get("cleaning")
        if method not in (_FIRST, _SECOND, _BUILT_IN, *_MISSING):
            raise StoreError(f"this release does not know the tokenizer {method!r}: upgrade")
        if cleaning and cleaning["method"] not in (FIRST_METHOD, METHOD):
            raise StoreError(
                f"this release does not know the rules {cleaning['method']!r}: upgrade"
            )
        if method not in _MISSING and function is not None:
            raise InputError("the corpus's text was split by the built-in tokenizer; pass no other")
        if (splitter := settings.get("splitter")) and splitter != scripts.splitter_name():
            raise StoreError(
                f"the corpus's text was split into words by {splitter}, and here is "
                f"{scripts.splitter_name()}, which has other words; install the release of icu4py "
                "that made it, or ingest everything anew"
            )
        return cls(
            function,
            stop_words,
            frozenset(settings.get("token_stop_words", stop_words)),
            method,
            stored_languages(settings),
            cleaning and Cleaning(**cleaning),
            "" if function is not None else _MISSING.get(method, "").format_map(settings),
        )

    def has_stop_lists(self, lists: StopLists) -> bool:
        """Whether these stored rules were made with them."""
        cleaning = self.cleaning or Cleaning()
        read = partial(
            stop_words,
            cleaning=cleaning,
            languages=self.languages,
            is_built_in=self.function is None,
        )
        given = read(lists)
        if self.method != _BUILT_IN:
            listed = read(lists._replace(stopped=[]))
            return self.stop_words in given[:2] or was_made_of(
                self.stop_words, lists.stopped, listed
            )
        is_same = self.stop_words in given[:2] and given.phrases == cleaning.stop_phrases
        return is_same and set(scripts.ruled_languages(lists.languages)) <= {*self.languages}

    def with_lists(self, asked: Asked) -> "TextRules":
        if not self.cleaning:
            return self
        return replace(self, cleaning=learning.with_lists(self._cleaner, asked).settings)

    def learnt(
        self, documents: list[Any], copies: Array, lists: StopLists, asked: Asked
    ) -> "TextRules":
        """From a sample of distinct documents, each of which stands for some `copies`."""
        documents = self.with_terms(documents)
        is_text = [isinstance(document, str) for document in documents]
        if 2 * sum(is_text) < len(documents):
            cleaner, as_given = self._token_cleaner, True
            if self.token_stop_words != self.stop_words and asked.lemmas is None:
                # The language is that of the stop words, and "auto" gives these none.
                cleaner = cleaner.with_settings(
                    lemmas=[],
                    function_words=[],
                    function_phrases=[],
                    stopped_lemmas=[],
                    negations={},
                )
            tokens = given_tokens([row for row in documents if not isinstance(row, str)])
        else:
            texts = [document for document in documents if isinstance(document, str)]
            cleaner, chunks, tally = learning.learn_lines(self._cleaner, texts, copies[is_text])
            as_given = self.function is not None
            if self.function is not None:
                texts = list(cleaner.for_function(texts, tally))
                tokens = given_tokens(
                    called(self.function, texts, lambda row: f"the text {texts[row]!r:.60}")
                )
            else:
                tokens = cleaner.tokens(chunks, tally)
        if as_given and asked.lemmas is None:  # Korean that comes in tokens has lost its particles.
            cleaner = cleaner.with_settings(
                lemmas=[c for c in cleaner.settings.lemmas if c != "ko"]
            )
        # Where the language is not known, any stop word may stand inside a phrase.
        links = words_of(lists.languages, "links") if lists.stopped else list(cleaner.stop_words)
        cleaner = learning.learn_words(cleaner, tokens, links, as_given=as_given)
        return replace(self, cleaning=cleaner.settings)

    @property
    def has_terms(self) -> bool:
        return bool(self.cleaning and self.cleaning.term_separator)

    @property
    def reads_saved_lists(self) -> bool:
        return self.function is None and self.method != _FIRST

    def settings(self, kinds: Iterable[str], tally: Tally) -> dict[str, Any]:
        """To store for documents of these `kinds`. `tally` is of them all."""
        for_tokens, kinds = sorted(self.token_stop_words), set(kinds)
        settings: dict[str, Any] = {"method": "tokens", "stop_words": for_tokens}
        if "text" in kinds and self.function is not None:
            settings = {"method": "callable", "stop_words": sorted(self.stop_words)}
            settings |= described_function(self.function)
        elif "text" in kinds:
            settings = {"method": _BUILT_IN, "stop_words": sorted(self.stop_words)}
            settings |= {"token_stop_words": for_tokens} if "saved" in kinds else {}
        elif kinds == {"saved"}:
            settings["method"] = _BUILT_IN
        if self.languages:
            settings["languages"] = list(self.languages)
        if scripts.needs_splitter(self.languages):
            settings["splitter"] = scripts.splitter_name()
        if self.cleaning:
            settings["cleaning"] = asdict(self.cleaning) | {
                "n_documents": tally.n_documents.tolist(),
                "n_characters": tally.n_characters.tolist(),
                "n_characters_read": tally.n_read,
            }
        return settings

    def new_tally(self) -> Tally:
        return Tally(self.cleaning or Cleaning())

    def before_splitting(self, documents: list[Any], tally: Tally) -> list[Readable]:
        """Markup and boilerplate go first, since a passage may end in the midst of either."""
        texts = only_texts(documents)
        cleaner = self._cleaner if self.cleaning else Cleaner(Cleaning(), self.stop_words)
        pairs = zip(documents, cleaner.readable(texts, tally), strict=True)
        return [found if isinstance(given, str) else Readable(given, []) for given, found in pairs]

    @cached_property
    def after_splitting(self) -> "TextRules":
        """A passage's chance likeness to a listed line must not drop it."""
        return replace(self, cleaning=self.cleaning and replace(self.cleaning, boilerplate="keep"))

    def count(self, documents: list[Any], place: Callable[[int], str], tally: Tally) -> Counted:
        """Each document is a text or a list of tokens."""
        documents = self.with_terms(documents)
        texts = only_texts(documents)
        lists = [() if isinstance(document, str) else document for document in documents]
        if not any(lists):
            return self._count_texts(texts, place, tally)
        if self.cleaning:
            counted = self._token_cleaner.count_tokens(lists, tally)
        else:
            counted = tokenizer.count_tokens(lists, self.token_stop_words)
        others = [self._count_texts(texts, place, tally)] if any(texts) else []
        return tokenizer.added([*others, counted])

    def count_as(
        self, known: KnownWords | None, documents: list[Any], place: Callable[[int], str]
    ) -> Counted:
        """A few documents, whose forms join the words of a `vocabulary`."""
        counted = self.count(documents, place, self.new_tally())
        return known.joined(counted) if known else counted

    def vocabulary(self, words: Callable[[], Iterable[str]]) -> KnownWords | None:
        """Of earlier `words`, for the counted forms to join. None where those are words already."""
        if not (self.cleaning and self.cleaning.lemmas) or self.cleaning.method == FIRST_METHOD:
            return None
        return KnownWords(self._cleaner.lexicon, words())

    def with_terms(self, documents: list[Any]) -> list[Any]:
        """With lists in place of texts, if there is a term separator."""
        if not (self.cleaning and (separator := self.cleaning.term_separator)):
            return documents
        # A blank line parts the cells of several columns.
        texts = [row if isinstance(row, str) else "\n\n".join(row) for row in documents]
        plain = without_placeholders(without_markup(as_arrow(texts)), " ").to_pylist()
        folded = (self._cleaner.fold(text).replace(fold(separator), "\n\n") for text in plain)
        lists = ((" ".join(term.split()) for term in text.split("\n\n")) for text in folded)
        return [list(filter(None, terms)) for terms in lists]

    def _count_texts(self, texts: list[str], place: Callable[[int], str], tally: Tally) -> Counted:
        if self.refusal and any(texts):
            raise InputError(self.refusal)
        if self.function is not None and self.cleaning:
            tokens = called(self.function, self._cleaner.for_function(texts, tally), place)
            return self._cleaner.count_tokens(tokens, tally)
        if self.function is not None:
            return tokenizer.count_tokens(called(self.function, texts, place), self.stop_words)
        if self.cleaning:
            return self._cleaner.count_texts(texts, tally)
        plain = as_arrow(texts)
        if self.method != _FIRST:
            plain = without_addresses(without_markup(plain))
        if self.method == _BUILT_IN:
            plain = without_placeholders(plain)
        return tokenizer.count_texts(scripts.ready_to_fold(plain, self.languages), self.stop_words)

    @cached_property
    def _cleaner(self) -> Cleaner:
        assert self.cleaning
        return Cleaner(self.cleaning, self.stop_words, self.languages)

    @cached_property
    def _token_cleaner(self) -> Cleaner:
        return replace(self._cleaner, stop_words=self.token_stop_words)


def stored_languages(settings: dict[str, Any]) -> tuple[str, ...]:
    """Before the third rules, only Turkish had rules of its own."""
    return ("tr",) if settings.get("is_turkish") else tuple(settings.get("languages", ()))
