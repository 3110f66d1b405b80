"""Fitting a model, bringing one up to date, and choosing the number of topics."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.api.model import Model, opened
from dask_apm.api.resolving import (
    as_fitted,
    fitted_request,
    location_of,
    pinned_corpus,
    resolve_corpus,
)
from dask_apm.corpus_store.metadata import without_period
from dask_apm.engine import MaybeClient, Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import FitWarning, InputError, InputTypeError
from dask_apm.fitting.common.labels import Labelled
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.checks import other_corpus_warning
from dask_apm.fitting.jobs.choice import UNSTABLE, choice_table
from dask_apm.fitting.jobs.fit import Execution, Job
from dask_apm.fitting.jobs.refit import Inheritance, settle_unchanged
from dask_apm.formulas.lookup import formula_for
from dask_apm.ingest_options import Labels
from dask_apm.options import N_SEEDS, Options, by_name, flag, whole_number
from dask_apm.reading.arrays import sample_zarr_array
from dask_apm.reading.formats import zarr_format
from dask_apm.reading.request import Request
from dask_apm.report.escapes import printable
from dask_apm.report.pictures import picture_path
from dask_apm.report.results import format_changes
from dask_apm.storage.location import Location, PathLike, without_query
from dask_apm.storage.versions import open_version
from dask_apm.topics.inference import recognise
from dask_apm.topics.recognition import is_same_store
from dask_apm.topics.store import StoredModel


def fit(
    corpus: Any,
    n_topics: int | None = None,
    *,
    model: str = Options.model,
    variant: str = Options.variant,
    penalty: float | Literal["auto"] = Options.penalty,
    length_scale: float | Literal["auto"] = Options.length_scale,
    seed_words: Mapping[str, Iterable[str]] | None = None,
    words: Labels | None = None,
    max_words: int | None = Options.max_words,
    min_df: int = Options.min_df,
    max_neighbors: int = Options.max_neighbors,
    init: Any = None,
    max_iter: int = Options.max_iter,
    tol: float | Literal["auto"] = Options.tol,
    seed: int = Options.seed,
    out: PathLike | None = None,
    overwrite: bool = False,
    work_dir: PathLike | None = None,
    client: MaybeClient = None,
    memory: int | str | None = None,
    storage_options: dict[str, Any] | None = None,
    progress: bool = True,
) -> Model:
    """Fit topics that are graphs over words.

    In the default model, with weights w_i on the simplex, word s of document i is Poisson with
    the log-rate

        η_is = o_i + Σ_j w_ij·(θ_js + Σ_{t≠s} Θ_jst·z_it)

    and the fit minimises (1/n)·Σ_is [exp(η_is) − x_is·η_is] + λ·Σ_jst c_st·|Θ_jst| + ridge, where
    λ is the `penalty`. In the fixed-length models a document is a sum of parts, one from each
    topic, and c is the `length_scale`:

        log P(x | L) = θᵀx + ω(L)·xᵀΦx − Σ_s log x_s! − A_L,    ω(L) = 1 / (1 + (L / (c·L̄))²)

    Parameters
    ----------
    corpus
        A `Corpus`; the path or URL of one, of a 2-D Zarr array of counts, or of an xarray or
        AnnData store; or any object that `ingest` takes.
    n_topics
        The number of topics: by default 10, or as many as `init` has. With 1, the model is a single
        distribution.
    model
        "apm", where a document blends topics, or "pmrf-mixture", where it has one. "lpmrf" and
        "lpmrf-mixture" are their fixed-length kin, which can be sampled and have a perplexity;
        "multinomial" and "multinomial-mixture" are those without edges.
    variant
        "robust" allows for document length and word frequency, and lets topics share edges or,
        at a fixed length, caps them. It stands for "robust-3", whose objective never changes,
        so name that to repeat a result. "paper" is the published method.
    penalty
        The larger, the fewer edges. "auto" chooses it on held-out documents.
    length_scale
        The edges of an "lpmrf" or "lpmrf-mixture" halve at this many times the mean length. "auto"
        chooses it on held-out documents.
    seed_words
        Topics to look for. They come first, in this order and under these names, and the rest of
        the `n_topics` are free. A star stands for any letters, as in pedal*. In Python, they are
        given as ``{"energy": ["oil", "gas"]}``.
    words
        As for `ingest`.
    max_words
        Fit this many words, those in the most documents. In Python, None fits all.
    min_df
        Leave out the words that are in fewer documents.
    max_neighbors
        The most coefficients in one word's regression, over all topics. A shared one counts once.
        A fixed-length topic has regressions of its own.
    init
        A kept column whose labels become the topics, in sorted order and under those names. A blank
        or -1 is no label. Or else the path of a model, to start from the weights that it gives. In
        Python, it may also be a label for each document in the corpus's order, a `Model`, or
        documents × topics weights.
    max_iter
        The most alternations.
    tol
        Go on until an alternation gains less than this per token. With "auto", the default formula
        makes one alternation, since more predict no better, and the others take 0.0001.
    seed
        Decides the start. The scheduler and the workers never change the model.
    out
        Where to store the model. Without it the model is temporary, until `Model.save`. It holds
        a checkpoint after each iteration, from which the same call resumes.
    overwrite
        Replace a model that is there, once the new one is finished, or give up another call's
        checkpoint.
    work_dir
        Where to keep working files. Every worker must see it. By default, inside the model's store.
    client
        A ``distributed.Client``. By default the current one, else Dask's threads.
    memory
        Working memory per process, such as "2GB". By default, from the machine or the workers.
        It never changes the model. A job that needs more is refused at the start.
    storage_options
        As for `ingest`.
    progress
        Show a bar on a terminal, and write log lines to stderr elsewhere. False reports no
        progress.

    Warns
    -----
    FitWarning
        When the fit stops at `max_iter`, reaches `max_neighbors`, empties a topic, or ends with
        no edges; when topics are near copies of each other, or follow one huge count; and when a
        seed word is not in the vocabulary.

    Examples
    --------
    >>> model = fit("news.zarr", n_topics=2, penalty=0.1)
    >>> model.top_edges(1)[["topic", "word", "neighbor"]]
       topic  word  neighbor
    0      0   gas  pipeline
    1      1  kick   penalty
    """
    given, execution = dict(locals()), by_name(Execution.of, locals())
    runner, folder, overwrite = execution.runner, execution.work_dir, flag("overwrite", overwrite)
    options, start = options_and_init(corpus, given, runner)
    formula, request = formula_for(options), Request(words=words, storage_options=storage_options)
    with (
        tidy_on_sigterm(),
        report_progress(options.max_iter, enabled=execution.progress) as reporter,
    ):
        pinned = pinned_corpus(corpus, request, runner)
        source = pinned or partial(resolve_corpus, corpus, request, runner)
        runner.wait_for_workers(reporter.warn)
        place = location_of(corpus, storage_options)
        if out is None:
            root = temporary_place(runner, folder, place) / "model"
        else:
            root = Location.of(out, storage_options)
        job = Job(
            options,
            formula,
            start,
            root,
            overwrite,
            runner,
            reporter,
            corpus_place=place,
        )
        if callable(source) and place and zarr_format(place) == "array":
            job.check_sample(*sample_zarr_array(place))
        version = job.run(source, folder)
    for message in version.manifest["warnings"]:
        warnings.warn(message, FitWarning, stacklevel=2)
    return Model(StoredModel(version))


def options_and_init(corpus: Any, given: dict[str, Any], runner: Runner) -> tuple[Options, Any]:
    """From the arguments of `fit`. Its start may say how many topics there are."""
    init, n_topics = _read_init(corpus, given, runner)
    n_topics = n_topics if given["n_topics"] is None else given["n_topics"]
    return by_name(Options, given | {"n_topics": n_topics}), init


def _read_init(corpus: Any, given: dict[str, Any], runner: Runner) -> tuple[Any, int]:
    """With its number of topics. A table of one column holds labels."""
    init, storage_options = given["init"], given["storage_options"]
    if isinstance(init, str):
        stored = pinned_corpus(corpus, Request(storage_options=storage_options), runner)
        kept = [column["name"] for column in stored.metadata] if stored else []
        if stored and {init, without_period(init)} & {*kept}:
            init = Labelled.of_column(init, stored)
        elif not Location.of(init, storage_options).exists():
            raise InputError(
                f"init is {without_query(init)!r:.200}, which is no model's path, nor one of the "
                f"corpus's kept columns, {kept}"
            )
    if isinstance(init := opened(init, storage_options), Model):
        return init._stored, len(init._stored.topics)
    if not isinstance(init, Labelled):
        shape = init.shape if hasattr(init, "shape") else np.array(init, object).shape
        is_column = shape[1:] == (1,) and np.unique(np.asarray(init).astype(str)).size > 1
        if len(shape) != 1 and not (is_column and given["n_topics"] != 1):
            return init, shape[1] if len(shape) == 2 else Options.n_topics
        init = Labelled.of(init)
    return init, init.n_topics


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
    documents are known by their ids. The topics learn from the new and corrected ones, and then the
    graphs and all weights are fitted again, from where they were. If neither the corpus nor an
    option has changed, this fits nothing, and returns the latest version.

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
        is followed then stays whatever `keep` is. And after it, when the new documents are unlike
        the old ones, by their typicality.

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
            job = inherited.job(known, runner, reporter, keep, location_of(corpus, storage_options))
            version = job.run(stored, folder)
    for message in version.manifest["warnings"]:
        warnings.warn(message, FitWarning, stacklevel=3)
    return Outcome(StoredModel(version), is_new=True)


def choose_topics(
    corpus: Any,
    n_topics: Iterable[int],
    *,
    n_seeds: int = N_SEEDS,
    penalty: float | Literal["auto"] = Options.penalty,
    words: Labels | None = None,
    max_words: int | None = Options.max_words,
    min_df: int = Options.min_df,
    seed: int = Options.seed,
    plot: PathLike | None = None,
    work_dir: PathLike | None = None,
    client: MaybeClient = None,
    memory: int | str | None = None,
    storage_options: dict[str, Any] | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Score several numbers of topics for the default model, and recommend one.

    Each seed splits a sample of the documents in two, and finds topics in both halves. The
    recommended number is the largest at which four in five topics come back in the other half, and
    no two are much alike. ``attrs["rule"]`` of the result says what decided.

    Parameters
    ----------
    corpus
        As for `fit`.
    n_topics
        The numbers to try.
    n_seeds
        How many times to split the sample.
    seed
        The seed of the first split.
    plot
        A file to draw the scores in, in PNG, SVG or PDF. It needs the extra ``plot``.
    work_dir
        Where to keep working files. Every worker must see it. By default, a temporary folder.
    penalty, words, max_words, min_df, client, memory, storage_options, progress
        As for `fit`.

    Returns
    -------
    DataFrame
        A row for each number, rising: n_topics; agreement, the mean correlation of two halves'
        document weights once their topics are matched; stable, the part of the topics for which
        that is at least 0.7; similarity, of the two topics that are most alike; cohesion, the
        correlation of the weights from one half of a document's words with those from the other;
        npmi, the coherence of a topic's 10 most relevant words; diversity, the part of all topics'
        25 most relevant words that are distinct; masked_perplexity, of a held-out tenth; and
        recommended, which is true in one row.

    Warns
    -----
    FitWarning
        When no row has an agreement of 0.5, a cohesion of 0.1 and a similarity of at most 0.8. The
        fewest topics are then recommended.

    Examples
    --------
    >>> scores = choose_topics("news.zarr", [2, 6], n_seeds=1, penalty=0.2)
    >>> scores[["n_topics", "recommended"]]
       n_topics  recommended
    0         2         True
    1         6        False
    """
    execution = by_name(Execution.of, locals())
    numbers, n_seeds = _numbers(n_topics), whole_number("n_seeds", n_seeds, 1)
    options = Options(numbers[-1], penalty=penalty, max_words=max_words, min_df=min_df, seed=seed)
    if plot is not None:
        picture = picture_path(plot)
    table = run_choice(corpus, numbers, n_seeds, options, execution, words, with_graphs=True)
    if plot is not None:
        from dask_apm.report.plots import draw_choice

        draw_choice(table, picture)
    return table


def run_choice(
    corpus: Any,
    numbers: list[int],
    n_seeds: int,
    options: Options,
    execution: Execution,
    words: Labels | None = None,
    *,
    with_graphs: bool,
) -> pd.DataFrame:
    runner, folder, storage_options, progress = execution
    with tidy_on_sigterm(), report_progress(len(numbers), enabled=progress) as reporter:
        runner.wait_for_workers(reporter.warn)
        request = Request(words=words, storage_options=storage_options)
        stored = resolve_corpus(corpus, request, runner, folder)
        work = temporary_place(runner, folder, location_of(corpus, storage_options))
        try:
            given = stored, numbers, n_seeds, options, work, runner, reporter
            table = choice_table(*given, with_graphs=with_graphs)
        finally:
            work.remove()
    if table.attrs["rule"] == UNSTABLE and numbers != [1]:
        message = (
            "no number of topics was stable; the corpus may be too small for those that were "
            "tried, or have only one subject"
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    return table


def _numbers(given: object) -> list[int]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputTypeError(
            f"n_topics must list the numbers to try, as in [5, 10, 20]; got {given!r:.80}"
        )
    if not (numbers := {Options(number).n_topics for number in given}):
        raise InputError("n_topics lists no number to try")
    return sorted(numbers)
