"""What the package raises. Each error is also the built-in exception that fits it."""


class Error(Exception):
    """The base of every error that names a mistake in the input, an option or a store."""


class InputError(Error, ValueError):
    """Data or an option with a value that cannot be used."""


class EmptyError(InputError):
    """A file with nothing in it."""


class InputTypeError(Error, TypeError):
    """An argument of a kind that is not accepted."""


class NotFoundError(Error, FileNotFoundError):
    """A path with nothing at it."""


class ExistsError(Error, FileExistsError):
    """A path that holds something which must not be replaced."""


class StoreError(Error, OSError):
    """A store that cannot be read or written whole."""


class IngestWarning(UserWarning):
    """A source that was read, but with something passed over, renamed or left as text."""


class FitWarning(UserWarning):
    """A fit that gave a model, but perhaps not the one that was wanted."""


class RefutedWarning(UserWarning):
    """An estimate of a log partition that is known to be wrong, or too noisy to rely on."""
