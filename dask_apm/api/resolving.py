"""From whatever was given as a corpus to one version of a store, which is all that tasks read.

A `Corpus` or the path of one is pinned as it is. Any other source is ingested first, into memory if
it is small and into a temporary folder otherwise.
"""

import dataclasses
import os
from typing import Any, Literal

from dask_apm.api.corpus import Corpus, open_corpus
from dask_apm.corpus_store.conditions import columns_in
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.ingest import write_corpus
from dask_apm.corpus_store.metadata import is_derived, thread_name, without_period
from dask_apm.corpus_store.selection import select
from dask_apm.engine import Runner
from dask_apm.engine.runner import CallersThread
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.errors import EmptyError, InputError
from dask_apm.reading.formats import zarr_format
from dask_apm.reading.iterables import small_or_not
from dask_apm.reading.request import Request
from dask_apm.storage.location import Location
from dask_apm.storage.memory import InMemory
from dask_apm.topics.inference import recognise, require_room
from dask_apm.topics.recognition import is_same_store
from dask_apm.topics.store import StoredModel


def location_of(corpus: Any, storage_options: dict[str, Any] | None) -> Location | None:
    if isinstance(corpus, Corpus):
        return corpus._whole.version.root
    return Location.of(corpus, storage_options) if isinstance(corpus, str | os.PathLike) else None


def pinned_corpus(corpus: Any, request: Request, runner: Runner) -> StoredCorpus | None:
    """None for a source that has yet to be stored."""
    location = location_of(corpus, request.storage_options)
    if location and not isinstance(corpus, Corpus) and _is_taken_for_a_store(location, request):
        corpus = open_corpus(corpus, storage_options=request.storage_options)
    if not isinstance(corpus, Corpus):
        return None
    if request.words is not None:
        raise InputError("words names the columns of a plain array; a corpus has its own")
    request.takes("a corpus, which has been read already", refuse=("ids", "format"))
    if not (stored := corpus._pin(runner)).n_documents:
        raise EmptyError(f"no document of {location} has {corpus._where!r:.200}")
    return stored


def resolve_corpus(
    corpus: Any,
    request: Request,
    runner: Runner,
    work_dir: Location | None = None,
    *,
    preview: bool | Literal["all"] = False,
) -> StoredCorpus:
    """Pin a corpus. Any other source is stored as a temporary one, so that all look alike."""
    if stored := pinned_corpus(corpus, request, runner):
        return stored
    request = dataclasses.replace(request, preview=preview)
    place = temporary_place(runner, work_dir, location_of(corpus, request.storage_options))
    return write_corpus(corpus, place / "corpus", runner, request)[0]


def _is_taken_for_a_store(location: Location, request: Request) -> bool:
    """A model knows how to read new files. For a fit, `ingest` has the options that they need."""
    if kind := zarr_format(location):
        return kind in ("corpus", "model")
    return request.earlier is None and not location.url.lower().endswith(".h5ad")


def fitted_request(model: StoredModel, options: dict[str, Any], *columns: object) -> Request:
    """For documents that stand in for a model's own, and so are split and kept as those were.

    It keeps the columns of the model's condition and clusters, and the `columns` that are named,
    where the source has them.
    """
    fitted, kept = model.manifest["corpus"], model.manifest["metadata"]
    names = [name for name in (fitted.get("cluster_column"), *columns) if isinstance(name, str)]
    names += columns_in(fitted["where"], kept) if fitted.get("where") else []
    headings = {column["name"]: column["heading"] for column in kept}
    derived = {column["name"] for column in kept if is_derived(column)}
    wanted = [
        headings.get(name, name) for name in map(without_period, names) if name not in derived
    ]
    request = Request(
        **options,
        earlier=fitted,
        earlier_words=model.words.tolist,
        earlier_threads=thread_name(kept),
        wanted=tuple(wanted),
    )
    return request.with_earlier_split()


def as_fitted(
    corpus: StoredCorpus, model: StoredModel, runner: Runner, *, needs_condition: bool = False
) -> StoredCorpus:
    """Selected and clustered as the model's own corpus was, where it does not say otherwise."""
    return _with_clusters_of(model, _within_condition(corpus, model, runner, needs_condition))


def _with_clusters_of(model: StoredModel, corpus: StoredCorpus) -> StoredCorpus:
    """Another store that names no clusters takes the model's, if it keeps their column."""
    name, kept = model.cluster_column, {column["name"] for column in corpus.metadata}
    if corpus.cluster_column or not name or is_same_store(model, corpus):
        return corpus
    manifest = corpus.version.manifest | {"cluster_column": name}
    clustered = dataclasses.replace(corpus, version=corpus.version._replace(manifest=manifest))
    return clustered if {name, without_period(name)} & kept else corpus


def _within_condition(
    corpus: StoredCorpus, model: StoredModel, runner: Runner, is_required: bool
) -> StoredCorpus:
    """Without the documents that the model's condition leaves out, unless `corpus` has its own.

    Unless the condition `is_required`, other documents that lack its columns are taken whole. The
    fitted source is refused without them, since it holds the documents that were left out.
    """
    runner = CallersThread() if isinstance(corpus.version.root, InMemory) else runner
    where = model.manifest["corpus"].get("where")
    if not where or corpus.version.manifest.get("where"):
        return corpus
    fitted = f"the model was fitted to the documents where {where!r:.200}"
    advice = "give a condition in its place, which may be True to take all documents"
    kept = ["id", *(column["name"] for column in corpus.metadata)]
    needed = columns_in(where, model.manifest["metadata"])
    if absent := [name for name in needed if name not in kept]:
        if not is_required:
            n_present = recognise(model, corpus, runner).n_present
            if 2 * n_present < sum(model.manifest["tile_sizes"]) or corpus.n_documents <= n_present:
                return corpus
        raise InputError(
            f"{fitted}, and the corpus has no column {absent[0]!r}; ingest it with that column, "
            f"or {advice}"
        )
    selected = select(corpus, where, runner)
    if not selected.n_documents:
        raise EmptyError(f"{fitted}, and the corpus has none of those; {advice}")
    return selected


def scored_corpus(
    corpus: Any,
    request: Request,
    shape: tuple[int, int],
    runner: Runner,
    *,
    preview: bool | Literal["all"] = False,
) -> tuple[StoredCorpus, Runner]:
    """For a model of this shape, topics × words. It is refused if a worker cannot hold a tile."""
    corpus, is_small = small_or_not(corpus)
    if is_small:
        request = dataclasses.replace(request, preview=preview)
        return write_corpus(corpus, InMemory(), CallersThread(), request)[0], runner
    stored = resolve_corpus(corpus, request, runner, preview=preview)
    require_shared(stored.version.root, runner)
    return stored, require_room(stored, *shape, runner)
