"""The steps of `Model.merge`: it finds the fitted corpus, and fits the merged topics to it."""

import dataclasses
import warnings
from typing import Any

from dask_apm.api.resolving import (
    as_fitted,
    fitted_request,
    location_of,
    pinned_corpus,
    resolve_corpus,
)
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import FitWarning, InputError
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.fitting.jobs.refit import Inheritance, MergeJob
from dask_apm.reading.request import Request
from dask_apm.storage.location import Location, PathLike
from dask_apm.topics.inference import recognise
from dask_apm.topics.merging import MergedModel
from dask_apm.topics.store import StoredModel


def run_merge(
    merged: MergedModel,
    corpus: Any,
    out: PathLike | None,
    execution: Execution,
    *,
    words: Any,
    overwrite: bool,
) -> StoredModel:
    runner, folder, storage_options, progress = execution
    inherited, old = Inheritance.of(merged, {}), merged.whole
    corpus = _fitted_corpus(old, storage_options) if corpus is None else corpus
    place = location_of(corpus, storage_options)
    with (
        tidy_on_sigterm(),
        report_progress(inherited.options.max_iter, enabled=progress) as reporter,
    ):
        runner.wait_for_workers(reporter.warn)
        request = fitted_request(old, {"words": words, "storage_options": storage_options})
        stored = pinned_corpus(
            corpus, Request(words=words, storage_options=storage_options), runner
        )
        stored = stored or resolve_corpus(corpus, request.with_earlier_duplicates(), runner, folder)
        stored = as_fitted(stored, old, runner, needs_condition=True)
        known, n_fitted = recognise(old, stored, runner), sum(old.manifest["tile_sizes"])
        if 2 * known.n_present < n_fitted:
            raise InputError(
                f"{place or 'the corpus'} lacks {n_fitted - known.n_present:,} of the {n_fitted:,} "
                "documents that were fitted; use the corpus option to give those"
            )
        has_graphs = inherited.warm.has_graphs and not old.is_fixed_length
        warm = dataclasses.replace(inherited.warm, known=known, has_graphs=has_graphs)
        if out is None:
            root = temporary_place(runner, folder, place) / "model"
        else:
            root = Location.of(out, storage_options)
        given = inherited.options, inherited.formula, warm, root, overwrite, runner, reporter
        version = MergeJob(*given, corpus_place=place).run(stored, folder)
    for message in version.manifest["warnings"]:
        warnings.warn(message, FitWarning, stacklevel=3)
    return StoredModel(version)


def _fitted_corpus(model: StoredModel, storage_options: dict[str, Any] | None) -> str:
    url = model.corpus_url
    if url and Location.of(url, storage_options).exists():
        return url
    cause = f"they are no longer at {url}" if url else "the model does not know where they are"
    raise InputError(
        f"a merge needs the documents that were fitted, and {cause}; use the corpus option"
    )
