"""Taking documents out of a corpus, and giving back the disk that they took."""

from typing import Any

from dask_apm.api.corpus import Corpus, open_corpus
from dask_apm.corpus_store.compacting import compact_corpus
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.removing import remove_named, remove_where
from dask_apm.engine import MaybeClient, choose_runner
from dask_apm.errors import InputError, InputTypeError
from dask_apm.ingest_options import Labels
from dask_apm.reading.labels import read_names
from dask_apm.storage.location import PathLike


def remove(
    path: PathLike,
    ids: Labels | None = None,
    where: str | None = None,
    *,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> Corpus:
    """Take documents out of a corpus, in one step. The others keep their ids and their order.

    The removed text stays on the disk until `compact`.

    Parameters
    ----------
    path
        The folder or URL of the corpus.
    ids
        A list, or a file with one on each line. The id of a text that was split stands for all
        its passages.
    where
        In place of `ids`, a condition as for `Corpus.where`.
    client, storage_options
        As for `ingest`.

    Warns
    -----
    IngestWarning
        When the corpus lacks some of the ids, or no document meets the condition.

    Examples
    --------
    >>> remove("news.zarr", ids=["a17", "b02"])  # doctest: +SKIP
    >>> remove("news.zarr", where="date < '2020-01-01'")  # doctest: +SKIP
    """
    return Corpus(run_removal(path, ids, where, client, storage_options)[1])


def run_removal(
    path: PathLike,
    ids: Labels | None,
    where: str | None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> tuple[StoredCorpus, StoredCorpus]:
    """The corpus before and after."""
    if (ids is None) == (where is None):
        raise InputError("say what to remove with the ids option or the where option, one of them")
    old, runner = _latest(path, storage_options), choose_runner(client)
    if ids is not None:
        return old, remove_named(old, read_names(ids, "ids"), runner)
    assert where is not None
    return old, remove_where(old, where, runner)


def compact(
    path: PathLike, *, client: MaybeClient = None, storage_options: dict[str, Any] | None = None
) -> Corpus:
    """Write a corpus again as if it had been stored at once, and delete its earlier files.

    Removed and corrected text leaves the disk, with the words that only it had. Whoever is still
    reading an earlier version gets an error. The options are as for `ingest`.

    Examples
    --------
    >>> compact("news.zarr")  # doctest: +SKIP
    """
    return Corpus(compact_corpus(_latest(path, storage_options), choose_runner(client)))


def _latest(path: PathLike, storage_options: dict[str, Any] | None) -> StoredCorpus:
    if isinstance(path, Corpus):  # A selection could be taken for what goes, or for what stays.
        raise InputTypeError("give the path of the corpus, since a Corpus is one fixed version")
    return open_corpus(path, storage_options=storage_options)._stored
