"""Fitting a model."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

from dask_apm.api.model import Model, opened
from dask_apm.api.resolving import location_of, pinned_corpus, resolve_corpus
from dask_apm.engine import MaybeClient
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import FitWarning
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Execution, Job
from dask_apm.formulas.lookup import formula_for
from dask_apm.ingest_options import Labels
from dask_apm.options import Options, by_name, flag
from dask_apm.reading.arrays import sample_zarr_array
from dask_apm.reading.formats import zarr_format
from dask_apm.reading.request import Request
from dask_apm.storage.location import Location, PathLike
from dask_apm.topics.store import StoredModel


def fit(
    corpus: Any,
    n_topics: int = Options.n_topics,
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
    tol: float = Options.tol,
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
        The number of topics. With 1, the model is a single distribution.
    model
        "apm", where a document blends topics, or "pmrf-mixture", where it has one. "lpmrf" and
        "lpmrf-mixture" are their fixed-length kin, which can be sampled and have a perplexity;
        "multinomial" and "multinomial-mixture" are those without edges.
    variant
        "robust" allows for document length and word frequency, and lets topics share edges or,
        at a fixed length, caps them. It stands for "robust-2", whose objective never changes,
        so name that to repeat a result. "paper" is the published method.
    penalty
        The larger, the fewer edges. "auto" chooses it on held-out documents.
    length_scale
        The edges of an "lpmrf" or "lpmrf-mixture" halve at this many times the mean length. "auto"
        chooses it on held-out documents.
    seed_words
        Topics to look for. They come first, in this order and under these names, and the rest of
        the `n_topics` are free. In Python, they are given as ``{"energy": ["oil", "gas"]}``.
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
        Start from the weights that this model gives, and take nothing else from it. In Python, it
        is a model, its path, or documents × topics weights.
    max_iter
        The most alternations.
    tol
        Stop after an alternation that gains less than this per token.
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
    options, execution = by_name(Options, locals()), by_name(Execution.of, locals())
    runner, folder, overwrite = execution.runner, execution.work_dir, flag("overwrite", overwrite)
    formula, request = formula_for(options), Request(words=words, storage_options=storage_options)
    start = stored_init(init, storage_options)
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
        job = Job(options, formula, start, root, overwrite, runner, reporter)
        if callable(source) and place and zarr_format(place) == "array":
            job.admit_sample(*sample_zarr_array(place))
        version = job.run(source, folder)
    for message in version.manifest["warnings"]:
        warnings.warn(message, FitWarning, stacklevel=2)
    return Model(StoredModel(version))


def stored_init(init: Any, storage_options: dict[str, Any] | None) -> Any:
    init = opened(init, storage_options)
    return init._stored if isinstance(init, Model) else init
