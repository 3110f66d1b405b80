"""How a corpus's text becomes words: the settings that are given, stored and used again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dask_apm.corpus.text.stop_lists import named_list, own_list
from dask_apm.corpus.text.tokenizer import Counted, count_texts, count_tokens, fold, spaced, valid
from dask_apm.errors import InputError, InputTypeError, StoreError

#: Names the rules in `tokenizer`. Other rules need another name, and these must stay.
BUILT_IN = "unicode-1"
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
    function: Callable[[str], Iterable[Any]] | None
    stop_words: frozenset[str]  # for text
    token_stop_words: frozenset[str]  # for lists of tokens
    refusal: str = ""  # why text cannot be split

    @classmethod
    def new(cls, function: Any, stop_words: Any, extra: Any, encoding: str) -> "TextRules":
        is_auto = isinstance(stop_words, str) and stop_words == "auto"
        common, own = named_list("en" if is_auto else stop_words, encoding)
        own += own_list(extra, "extra_stop_words", encoding)

        def whole(entries: list[str]) -> frozenset[str]:
            return frozenset(valid(fold(entry.strip())) for entry in entries) - {""}

        # The user's "covid-19" must stop both its parts. A language's phrase must not.
        single = [entry for entry in common if len(spaced(entry).split()) == 1]
        split = frozenset(form.strip("'") for form in spaced(" ".join(single + own)).split())
        for_text = split if function is None else whole(common + own)
        return cls(function, for_text, whole(own if is_auto else common + own))

    @classmethod
    def restore(cls, function: Any, settings: dict[str, Any] | None) -> "TextRules":
        settings = settings or {"method": "counts", "stop_words": []}
        method, stop_words = settings["method"], frozenset(settings["stop_words"])
        if method not in (BUILT_IN, *_MISSING):
            raise StoreError(f"this release does not know the tokenizer {method!r}: upgrade")
        if method == BUILT_IN and function is not None:
            raise InputError("the corpus's text was split by the built-in tokenizer; pass no other")
        refusal = "" if function is not None else _MISSING.get(method, "").format_map(settings)
        return cls(function, stop_words, stop_words, refusal)

    def settings(self, *, of_text: bool) -> dict[str, Any]:
        if not of_text:
            return {"method": "tokens", "stop_words": sorted(self.token_stop_words)}
        if self.function is None:
            return {"method": BUILT_IN, "stop_words": sorted(self.stop_words)}
        name = getattr(self.function, "__qualname__", type(self.function).__qualname__)
        return {"method": "callable", "function": name, "stop_words": sorted(self.stop_words)}

    def count_texts(self, texts: Sequence[str], place: Callable[[int], str]) -> Counted:
        if self.refusal and any(texts):
            raise InputError(self.refusal)
        if self.function is None:
            return count_texts(texts, self.stop_words)
        documents = []
        for row, text in enumerate(texts):
            try:
                found = self.function(text) if text else []
                is_list = isinstance(found, Iterable) and not isinstance(found, str | bytes | dict)
                tokens = list(found) if is_list else None
            except Exception as error:
                error.add_note(f"The tokenizer raised this for {place(row)}.")
                raise
            if tokens is None:
                raise InputTypeError(
                    f"the tokenizer must return tokens, and gave a {type(found).__name__} for "
                    f"{place(row)}"
                )
            documents.append(token_texts(tokens, place(row)))
        return count_tokens(documents, self.stop_words)

    def count_tokens(self, documents: Sequence[Sequence[str]]) -> Counted:
        return count_tokens(documents, self.token_stop_words)


def token_texts(tokens: Iterable[Any], place: str) -> list[str]:
    """Strings, or tokens such as spaCy's that have a ``text``."""
    texts = [token if isinstance(token, str) else getattr(token, "text", token) for token in tokens]
    for text in texts:
        if not isinstance(text, str):
            raise InputTypeError(f"{place} has the token {text!r:.80}, which is not a string")
    return texts
