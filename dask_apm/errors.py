"""What the package raises. Each error is also the built-in exception that fits it.

An `IngestWarning` says that rows, files or ids were passed over, that an append may store documents
twice or has another tokenizer, that blank lines were kept, that a column was renamed or left as
text, or that the text needs a tokenizer, other stop words or cleaning. A `FitWarning` says that a
fit stopped at `max_iter`, has no edges, reached `max_neighbors`, left a topic unused, restarted an
empty one, or could not settle some word's regression; that its topics are near copies, follow one
huge count or have lost their documents; that a seed word was left out; or that a re-fit's corpus
may be the wrong one. A `RefutedWarning` says that an estimate of a log partition is wrong or too
noisy, and names the words responsible where there are any. `compare` gives a `UserWarning` when
topics of the same number plainly do not correspond.

The warnings about topics are these:

- Topics are near copies. When: In a fit that converged, two topics have almost the same shares (a
  Bhattacharyya coefficient above 0.995), or the same words set both apart from the others (above
  0.9, over their positive relevance). What to do: Fit fewer topics.
- A topic leads no document. When: After a re-fit under the default formula, no document has most of
  its weight on the topic, as when its subject was removed from the corpus. What to do: Fit a new
  model, since a re-fit gives the topic no other subject.
- A topic follows one huge count. When: One word in one document is as long as ten mean documents,
  and makes up over 5% of the topic's tokens. What to do: Remove the document that it names, or cap
  the counts.
"""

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
    """A source that was read, but with something passed over, renamed or left as text."""


class FitWarning(UserWarning):
    """A fit that gave a model, but perhaps not the one that was wanted."""


class RefutedWarning(UserWarning):
    """An estimate of a log partition that is known to be wrong, or too noisy to rely on."""
