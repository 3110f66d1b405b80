"""Storing and opening corpora."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import scipy.sparse as sp

from dask_apm.corpus.ingest import write_corpus
from dask_apm.corpus.labels import Labels
from dask_apm.corpus.lazy import lazy_counts
from dask_apm.corpus.segments import read_span
from dask_apm.corpus.sources import is_zarr_array
from dask_apm.corpus.store import StoredCorpus
from dask_apm.corpus.workspace import temporary_place
from dask_apm.engine.runner import Runner
from dask_apm.errors import InputError
from dask_apm.options import flag
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import open_version

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


class Corpus:
    """One version of a corpus store. Get it from `ingest` or `open_corpus`."""

    def __init__(self, stored: StoredCorpus) -> None:
        self._stored = stored

    @property
    def n_documents(self) -> int:
        """The number of documents, empty ones included."""
        return self._stored.n_documents

    @property
    def words(self) -> list[str]:
        """Every stored word, in column order."""
        return list(self._stored.vocabulary.word)

    @property
    def counts(self) -> xr.DataArray:
        """The counts by document and word: lazy, in sparse blocks, with the coordinate ``id``."""
        return lazy_counts(self._stored)

    def to_scipy(self) -> sp.csr_array:
        """Read all the counts into memory."""
        stored = self._stored
        return sp.vstack([read_span(span, stored.n_words) for span in stored.tiles()], format="csr")

    def __repr__(self) -> str:
        stored = self._stored
        return (
            f"<dask_apm.Corpus: {stored.n_documents:,} documents, {stored.n_words:,} words, "
            f"{stored.version.manifest['n_tokens']:,} tokens>"
        )


def ingest(
    source: Any,
    path: PathLike,
    *,
    words: Labels | None = None,
    ids: Labels | None = None,
    overwrite: bool = False,
    client: Client | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Corpus:
    """Check a matrix of counts and store it as a corpus.

    Parameters
    ----------
    source
        Documents × words: a numpy, scipy, pydata-sparse, Dask or Zarr array, or the path of a
        Zarr array, a scipy ``.npz`` file or a Matrix Market file.
    path
        The folder or URL to store it at.
    words, ids
        The names of the columns and of the rows: a sequence, or a text file with one on each
        line. By default they are numbered from "0".
    overwrite
        Replace a corpus that is there. Anything else at `path` is never replaced.
    client
        Runs the tasks of a Dask or Zarr source. By default the current client, else threads.
    storage_options
        Passed to fsspec for a URL.

    Examples
    --------
    >>> import numpy as np
    >>> ingest(np.array([[2, 0], [1, 3]]), "pets.zarr", words=["cat", "dog"])
    <dask_apm.Corpus: 2 documents, 2 words, 6 tokens>
    """
    stored = write_corpus(
        source,
        Location.of(path, storage_options),
        Runner.choose(client),
        words=words,
        ids=ids,
        overwrite=flag("overwrite", overwrite),
        storage_options=storage_options,
    )
    return Corpus(stored)


def open_corpus(path: PathLike, *, storage_options: dict[str, Any] | None = None) -> Corpus:
    """Open the latest version of the corpus store at a path or URL, reading no counts."""
    return Corpus(StoredCorpus(open_version(Location.of(path, storage_options), "corpus")))


def location_of(corpus: Any, storage_options: dict[str, Any] | None) -> Location | None:
    if isinstance(corpus, Corpus):
        return corpus._stored.version.root
    return Location.of(corpus, storage_options) if isinstance(corpus, str | os.PathLike) else None


def resolve_corpus(
    corpus: Any,
    words: Labels | None,
    runner: Runner,
    work_dir: Location | None,
    storage_options: dict[str, Any] | None,
) -> StoredCorpus:
    """Pin a corpus. A plain array is stored as a temporary one, so that all look alike."""
    location = location_of(corpus, storage_options)
    if location and not isinstance(corpus, Corpus) and not is_zarr_array(location):
        corpus = open_corpus(corpus, storage_options=storage_options)
    if isinstance(corpus, Corpus):
        if words is not None:
            raise InputError("words names the columns of a plain array; a corpus has its own")
        return corpus._stored
    root = temporary_place(runner, work_dir, location) / "corpus"
    return write_corpus(corpus, root, runner, words=words, storage_options=storage_options)
