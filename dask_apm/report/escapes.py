"""Users' text on a terminal. The command imports this before any heavy library."""

import unicodedata


def printable(text: str) -> str:
    """Escape control characters, with which a word or a file's name could steer the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)
