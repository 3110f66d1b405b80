"""Calling a user's own tokenizer, and knowing it again although no code is stored."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any

from dask_apm.errors import InputTypeError

#: Stores know a user's tokenizer by what it makes of this text, which must therefore never change.
_PROBE = (
    "The Otters weren't swimming in O'Brien's well-known rivers, and a U.S. study (2019) of 12,000 "
    "says so!\nRT @heron: <b>COVID-19</b> &amp; #tides; see https://example.org/a_b?c=3.5 :-)\n\n"
    "Internationalization\tis better|worse. Les élèves aiment l'été. Die Straßen waren größer. "
    "Выдры плавают в реке. 水獭在河里游泳。"
    "カワウソが川で泳いでいます。수달이 강에서 헤엄친다. นากว่ายน้ำในแม่น้ำ"
)


def called(
    function: Callable[[str], Iterable[Any]], texts: Sequence[str], place: Callable[[int], str]
) -> list[list[str]]:
    documents = []
    for row, text in enumerate(texts):
        try:
            found = function(text) if text else []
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
    return documents


def described_function(function: Callable[[str], Iterable[Any]]) -> dict[str, Any]:
    """Its name, and a checksum of the strings in its code and of its tokens for the probe."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    try:
        (tokens,) = called(function, [_PROBE], str)
    except Exception:
        return {"function": name, "function_checksum": None}
    strings = _strings_in(getattr(function, "__code__", None)) - {function.__doc__}
    # Sorted, since the function may return a set, which has no fixed order.
    checksum = zlib.crc32(ascii([sorted(tokens), sorted(strings)]).encode())
    return {"function": name, "function_checksum": f"{checksum:08x}"}


def token_texts(tokens: Iterable[Any], place: str) -> list[str]:
    """Strings, or tokens such as spaCy's that have a ``text``."""
    texts = [token if isinstance(token, str) else getattr(token, "text", token) for token in tokens]
    for text in texts:
        if not isinstance(text, str):
            raise InputTypeError(f"{place} has the token {text!r:.80}, which is not a string")
    return texts


def _strings_in(constant: Any) -> set[str]:
    """Such as a pattern or a separator. Unlike bytecode, they are the same in every Python."""
    if isinstance(constant, CodeType):
        return set().union(*map(_strings_in, constant.co_consts))
    return {constant} if isinstance(constant, str) else set()


def other_function(stored: dict[str, Any], given: dict[str, Any]) -> str | None:
    """How the tokenizers of two stored settings differ, if both are the user's functions."""
    if "function" not in stored or "function" not in given:
        return None
    if stored["function"] != given["function"]:
        return f"{stored['function']}, and this by {given['function']}"
    if len({stored["function_checksum"], given["function_checksum"]} - {None}) > 1:
        return f"{stored['function']}, and this by another function of that name"
    return None
