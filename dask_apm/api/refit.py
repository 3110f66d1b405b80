"""Bringing a model up to date with its corpus."""

import sys
import warnings
from typing import Any, NamedTuple

from dask_apm.api.model import Model
from dask_apm.api.resolving import as_fitted, fitted_request, pinned_corpus, resolve_corpus
from dask_apm.engine import MaybeClient
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import FitWarning
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.checks import other_corpus_warning
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.fitting.jobs.refit import Inheritance, settle_unchanged
from dask_apm.ingest_options import Labels
from dask_apm.options import by_name, whole_number
from dask_apm.reading.request import Request
from dask_apm.report.escapes import printable
from dask_apm.report.results import format_changes
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import open_version
from dask_apm.topics.inference import recognise
from dask_apm.topics.recognition import is_same_store
from dask_apm.topics.store import StoredModel


class Outcome(NamedTuple):
    model: StoredModel
    is_new: bool

    def __str__(self) -> str:
        if self.is_new:
            return format_changes(self.model.manifest["changes"], self.model)
        return f"Nothing to do: version {self.model.version.number} was fitted to this corpus"


def refit(
    corpus: Any,
    path: Model | PathLike,
    /,
    *,
    keep: int = 3,
    words: Labels | None = None,
    work_dir: PathLike | None = None,
    client: MaybeClient = None,
    memory: int | str | None = None,
    storage_options: dict[str, Any] | None = None,
    progress: bool = True,
    **overrides: Any,
) -> Model:
    """Fit a stored model again to a corpus that has changed, and publish it as the next version.

    Topics keep their numbers and names, and words are matched by name and may enter or leave. Old
    documents are known by their ids, and start from their weights; new and corrected ones start
    from `Model.transform`. Then all are optimised. If neither the corpus nor an option has changed,
    this fits nothing, and returns the latest version.

    Parameters
    ----------
    corpus
        The whole corpus, old documents and new, as for `fit`. A model that was fitted to a
        selection keeps its condition. Another selection replaces that, as for a sliding window.
    path
        The model's store, or a `Model` that is in it. The latest version is the one to follow.
    keep
        How many versions to keep, the new one included. Those that only rename do not count.
    words, work_dir, client, memory, storage_options
        As for `fit`.
    progress
        Report on stderr, ending with a summary of what changed. False reports no progress.
    **overrides
        Options of `fit` that decide a model, except `n_topics`; and ``mean_length``, L̄, as a number
        or "auto". By default they are the stored ones, with the penalty and the length scale that
        were chosen. Later re-fits inherit what is overridden.

    Warns
    -----
    FitWarning
        As `fit` does. And before the work, when the corpus lacks most of the fitted documents, has
        other text rules, or is another and smaller one. If it is another store, the version that
        is followed then stays whatever `keep` is.

    Examples
    --------
    >>> ingest("today.csv", "news.zarr", append=True).n_documents
    900
    >>> refit("news.zarr", "model.zarr").dataset.sizes["document"]
    900
    """
    execution = by_name(Execution.of, locals())
    outcome = run_refit(corpus, path, execution, keep=keep, words=words, overrides=overrides)
    if progress and sys.stderr:
        print(outcome, file=sys.stderr)
    return Model(outcome.model)


def run_refit(
    corpus: Any, path: Any, execution: Execution, *, keep: int, words: Any, overrides: Any
) -> Outcome:
    runner, folder, storage_options, progress = execution
    keep, is_open = whole_number("keep", keep, 1), isinstance(path, Model)
    root = path._stored.version.root if is_open else Location.of(path, storage_options)
    old = StoredModel(open_version(root, "model"))
    inherited = Inheritance.of(old, overrides)
    with tidy_on_sigterm():
        stored = pinned_corpus(
            corpus, Request(words=words, storage_options=storage_options), runner
        )
        request = fitted_request(old, {"words": words, "storage_options": storage_options})
        request = request.with_earlier_duplicates()
        stored = stored or resolve_corpus(corpus, request, runner, folder)
        stored = as_fitted(stored, old, runner, needs_condition=True)
        if inherited.is_current(stored):
            return Outcome(settle_unchanged(old, stored, keep), is_new=False)
        with report_progress(inherited.options.max_iter, enabled=progress) as reporter:
            runner.wait_for_workers(reporter.warn)
            if where := stored.version.manifest.get("where"):
                reporter.say(f"Keeping to the documents where {printable(where)}")
            known = recognise(old, stored, runner)
            if mismatch := other_corpus_warning(old, stored, known):
                keep = keep if is_same_store(old, stored) else max(keep, 2)
                way_back = f". To go back, save version {old.version.number} over the model"
                warnings.warn(mismatch + way_back * (keep > 1), FitWarning, stacklevel=3)
            version = inherited.job(known, runner, reporter, keep).run(stored, folder)
    for message in version.manifest["warnings"]:
        warnings.warn(message, FitWarning, stacklevel=3)
    return Outcome(StoredModel(version), is_new=True)
