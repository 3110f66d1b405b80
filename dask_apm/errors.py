"""What the package raises, and what it warns of. Each error is also the built-in that fits it."""

import importlib.util
import re

_URL_QUERY = re.compile(r"(://[^\s?]*\?)\S*=[^\s;:,]*")


class Error(Exception):
    """The base of every error that names a mistake in the input, an option or a store."""

    def __str__(self) -> str:
        return _URL_QUERY.sub(r"\1***", super().__str__())  # It may be a signature.


class InputError(Error, ValueError):
    """Data or an option with a value that cannot be used."""


class EmptyError(InputError):
    """A source with no documents."""


class InputTypeError(Error, TypeError):
    """An argument of a kind that is not accepted."""


class NotFoundError(Error, FileNotFoundError):
    """A path with nothing at it."""


class NoFilesError(NotFoundError, EmptyError):
    """A folder or a pattern with no files."""


class ExistsError(Error, FileExistsError):
    """A path that holds something which must not be replaced."""


class StoreError(Error, OSError):
    """A store that cannot be read or written whole."""


class DamagedError(StoreError):
    """A file of a store that was read, and makes no sense."""


class TooLargeError(Error, ValueError):
    """A job that the memory at hand cannot hold."""


class ClusterError(Error, OSError):
    """A scheduler or workers that cannot do the work."""


class MissingExtraError(Error, ImportError):
    """A feature whose library is not installed."""


def require_extra(module: str, extra: str, feature: str, package: str = "") -> None:
    if importlib.util.find_spec(module) is None:
        raise MissingExtraError(
            f"{feature} needs the extra '{extra}': pip install {package or module}"
        )


class IngestWarning(UserWarning):
    """A source that was read, but with something passed over, renamed or left as text.

    It also says when an append may store documents twice or has another tokenizer, and when the
    text needs a tokenizer, other stop words or cleaning.
    """


class FitWarning(UserWarning):
    """A fit that gave a model, but perhaps not the one that was wanted."""


class RefutedWarning(UserWarning):
    """An estimate of a log partition that is known to be wrong, or too noisy to rely on."""
