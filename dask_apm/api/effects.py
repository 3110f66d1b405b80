"""How the topics' prevalence varies with kept columns."""

import warnings
from typing import Any, Literal

import pandas as pd

from dask_apm.api.model import Model, as_model
from dask_apm.engine import MaybeClient, choose_runner
from dask_apm.evidence.effects.estimates import estimate_effects
from dask_apm.report.pictures import picture_path
from dask_apm.storage.location import PathLike
from dask_apm.topics.names import shown_names, topic_names, with_name_column


def effects(
    model: Model | PathLike,
    formula: str,
    *,
    cluster: str | Literal[False] | None = None,
    where: str | None = None,
    plot: PathLike | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """Regress each topic's weight in the fitted documents on their kept columns.

    The weights are read tile by tile, and are taken as known. The used columns, and their sparse
    design matrix, are held in memory.

    Parameters
    ----------
    formula
        Such as ``"party + bs(year, df=4)"``. A text is a category, a date counts in years, and
        ``date.year`` is one of a date's periods. The functions are bs, cr, poly, center, scale,
        C, I, log, log2, log10, exp and sqrt. No other code is run. In an interaction, a date or a
        year counts from its mean, so that groups are compared there. With a spline of it, they are
        compared by the mean gap between their curves.
    cluster
        A kept column, or a period such as "date.week", whose documents may be alike. By default it
        is the fitted corpus's `cluster_column`. False takes the documents for independent.
    where
        Only the documents that meet this condition, such as "year >= 1980".
        In Python, `Corpus.where` has the rules.
    plot
        A file to draw the expected prevalence in, in PNG, SVG or PDF, along each of the formula's
        first three columns. It needs the extra ``plot``.
    client, storage_options
        As for `fit`.

    Returns
    -------
    DataFrame
        topic, term, estimate, std_error (CR2), low and high of the 95% interval, and p_value. The
        last four are NaN for a term that rests on a single cluster. Its ``attrs`` hold the cluster,
        n_documents, n_clusters, the n_empty and n_blank that were left out, the baselines with
        which the levels of each category are compared, and the centers of dates and years.

    Warns
    -----
    UserWarning
        When documents are left out, and when a term gets no interval.

    Examples
    --------
    >>> effects(model, "outlet").query("topic == 1")[["term", "estimate"]].round(1)
                   term  estimate
    2         Intercept       0.2
    3  outlet[T.Herald]       0.3
    """
    if plot is not None:
        picture = picture_path(plot)
    stored, runner = as_model(model, storage_options)._stored, choose_runner(client)
    found = estimate_effects(stored, formula, cluster, where, runner, with_curves=plot is not None)
    for message in found.warnings:
        warnings.warn(message, UserWarning, stacklevel=2)
    if plot is not None:
        from dask_apm.report.plots import draw_effects

        draw_effects(found.curves, topic_names(stored), picture)
    return with_name_column(found.table, shown_names(stored))
