"""Choosing the number of topics."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd

from dask_apm.api.resolving import location_of, resolve_corpus
from dask_apm.engine import MaybeClient
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import FitWarning, InputError, InputTypeError
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.choice import LEAST_AGREEMENT, choice_table
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.ingest_options import Labels
from dask_apm.options import Options, by_name, whole_number
from dask_apm.reading.request import Request
from dask_apm.report.pictures import picture_path
from dask_apm.storage.location import PathLike


def choose_topics(
    corpus: Any,
    n_topics: Iterable[int],
    *,
    n_seeds: int = 3,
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

    A tenth of a sample of the documents is held out, and each seed finds topics in its own random
    half of the rest. The recommended number is the largest whose topics come back nearly as well
    as those of any other. ``attrs["rule"]`` of the result states the rule exactly.

    Parameters
    ----------
    corpus
        As for `fit`.
    n_topics
        The numbers to try.
    n_seeds
        How many fits to compare for each number, at least 2.
    seed
        The first of their seeds.
    plot
        A file to draw the scores in, in PNG, SVG or PDF. It needs the extra ``plot``.
    work_dir
        Where to keep working files. Every worker must see it. By default, a temporary folder.
    penalty, words, max_words, min_df, client, memory, storage_options, progress
        As for `fit`.

    Returns
    -------
    DataFrame
        A row for each number, rising: n_topics; agreement, the mean correlation of the seeds'
        document weights once their topics are matched; npmi, the coherence of a topic's 10 most
        relevant words; diversity, the part of all topics' 25 most relevant words that are distinct;
        masked_perplexity, of the held-out documents; and recommended, which is true in one row.

    Warns
    -----
    FitWarning
        When no row has an agreement of 0.5. The fewest topics are then recommended.

    Examples
    --------
    >>> scores = choose_topics("news.zarr", [2, 6], n_seeds=2, penalty=0.2)
    >>> scores[["n_topics", "recommended"]]
       n_topics  recommended
    0         2         True
    1         6        False
    """
    execution = by_name(Execution.of, locals())
    numbers, n_seeds = _numbers(n_topics), whole_number("n_seeds", n_seeds, 2)
    options = Options(numbers[-1], penalty=penalty, max_words=max_words, min_df=min_df, seed=seed)
    if plot is not None:
        picture = picture_path(plot)
    runner, folder = execution.runner, execution.work_dir
    with tidy_on_sigterm(), report_progress(len(numbers), enabled=execution.progress) as reporter:
        runner.wait_for_workers(reporter.warn)
        request = Request(words=words, storage_options=storage_options)
        stored = resolve_corpus(corpus, request, runner, folder)
        work = temporary_place(runner, folder, location_of(corpus, storage_options))
        try:
            table = choice_table(stored, numbers, n_seeds, options, work, runner, reporter)
        finally:
            work.remove()
    if table.agreement.max() < LEAST_AGREEMENT:
        message = (
            "no number of topics was stable; the corpus may be too small for those that were "
            "tried, or have only one subject"
        )
        warnings.warn(message, FitWarning, stacklevel=2)
    if plot is not None:
        from dask_apm.report.plots import draw_choice

        draw_choice(table, picture)
    return table


def _numbers(given: object) -> list[int]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputTypeError(
            f"n_topics must list the numbers to try, as in [5, 10, 20]; got {given!r:.80}"
        )
    if not (numbers := {Options(number).n_topics for number in given}):
        raise InputError("n_topics lists no number to try")
    return sorted(numbers)
