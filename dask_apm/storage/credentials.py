"""Keeping credentials out of messages, which end up in logs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dask_apm.errors import InputError

_PASSWORD_IN_URL = re.compile(r"://[^/@:]*:[^@]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*)\?[^\s'\"]*")
_SECRET_NAME = re.compile(r"(?i)key|secret|token|pass|auth|credential|connection_string|cookie")


def refuse_password(url: str) -> None:
    """A URL is shown in messages and in the workers' logs, and `storage_options` never are."""
    if _PASSWORD_IN_URL.search(re.sub(r":\d+/", "/", url, count=1)):
        raise InputError(
            f"the {url.partition('://')[0]} URL holds a password; give that in storage_options"
        )


def without_query(url: str) -> str:
    """The query of a web address is no part of a file's name, and may hold a signature."""
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url


def without_secrets(message: str, options: Mapping[str, Any]) -> str:
    """For the text of another library's error."""
    message = _QUERY.sub(r"\1", message)
    for secret in sorted(_secrets(options), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_NAME.search(str(name)):
            yield value
