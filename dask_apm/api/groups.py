"""How documents differ by their kept columns: in their words and edges, and in their topics."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pandas as pd

from dask_apm.api.model import Model, as_model
from dask_apm.engine import MaybeClient, choose_runner
from dask_apm.errors import require_extra
from dask_apm.evidence.contrast.tables import Contrasted, run_contrast
from dask_apm.evidence.effects.estimates import ExpectedPrevalence, Regression
from dask_apm.ingest_options import SourceOptions, shows_options
from dask_apm.options import whole_number
from dask_apm.report.pictures import picture_path
from dask_apm.report.results import contrast_warnings, format_contrast
from dask_apm.storage.location import Location, PathLike
from dask_apm.topics.names import shown_names, topic_names, with_name_column
from dask_apm.topics.tables import word_position

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class _Contrast:
    edges: pd.DataFrame
    words: pd.DataFrame
    _found: Contrasted  # People may change the two tables in place.
    _vocabulary: list[str]

    def plot(self, word: str, *, n_neighbors: int = 12) -> "Figure":
        """Draw how strongly each group links `word` to its neighbors. It needs the extra ``plot``.

        The neighbors that differ come first, and the clearest links fill the rest.
        """
        require_extra("matplotlib", "plot", "a plot")
        word_position(self._vocabulary, word)
        from dask_apm.report.plots import plot_neighbors

        n = whole_number("n_neighbors", n_neighbors, 1)
        return plot_neighbors(self._found.edges, self._found.facts, word, n)

    def __repr__(self) -> str:
        return format_contrast(*self._found)


@shows_options(SourceOptions)
def contrast(
    model: Model | PathLike,
    corpus: Any,
    by: str,
    *,
    topic: int | None = None,
    cluster: str | Literal[False] | None = None,
    client: MaybeClient = None,
    work_dir: PathLike | None = None,
    **options: Any,
) -> _Contrast:
    """Set each group of documents against the rest: which edges differ, and which words.

    Edges are compared among documents of the same main topic and about the same length, and
    apart from how often each group uses the two words. Printed, the result is a summary, and its
    method ``plot(word)`` draws one word's neighbors, group by group.

    Parameters
    ----------
    corpus, **options
        A `Corpus` with kept columns, or its path; or new documents, as for `Model.report`. They
        need not be those that were fitted.
    by
        A kept column with at most 500 values, or a period of a date, as in ``"date.year"``.
    topic
        Compare only the documents in which this topic is prominent, and only its edges.
    cluster
        As for `Model.graph`.
    work_dir
        Where to keep a temporary copy of the counts. Every worker must see it.
    client
        As for `fit`.

    Returns
    -------
    edges : DataFrame
        Every pair that the model links and that has enough counts to test, by group and the
        clearest difference first: group, word, neighbor; inside and outside, the log of how many
        times as often the commoner word occurs where the other does; z_score; q_value, the rate
        of false discoveries at which the row would be one; the two-sided p_value; and priority.
        The q-values are Benjamini and Hochberg's over the whole table, from the weighted p-values
        ``p_value / priority * priority.mean()``, capped at 1.
    words : DataFrame
        The same without neighbor. Here inside and outside are shares of the tokens, and every
        priority is 1.

    Warns
    -----
    UserWarning
        When groups are too small to show a difference, and when documents have no group.

    Examples
    --------
    >>> words = contrast(model, corpus, "outlet").words.query("group == 'Herald'")
    >>> words.query("q_value < 0.05 and z_score > 0").word.head(1).tolist()
    ['goal']
    """
    storage_options = options.get("storage_options")
    model = as_model(model, storage_options)
    stored = model._stored
    topic = None if topic is None else stored.topic_number(topic)
    folder = None if work_dir is None else Location.of(work_dir, storage_options)
    pinned, runner = model._pin_as_fitted(choose_runner(client), corpus, options, by, cluster)
    *_, facts = found = run_contrast(stored, pinned, by, topic, cluster, runner, folder)
    facts["topic_name"] = None if topic is None else topic_names(stored)[topic]
    facts["warnings"] = contrast_warnings(facts)
    for message in facts["warnings"]:
        warnings.warn(message, UserWarning, stacklevel=2)
    edges, words = (table.drop(columns="variance") for table in found[:2])
    return _Contrast(edges, words, found, stored.words.tolist())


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
        is the fitted corpus's column of clusters. False takes the documents for independent.
    where
        Only the documents that meet this condition, such as "year >= 1980".
        In Python, `Corpus.where` has the rules.
    plot
        A file to draw the expected prevalence in, in PNG, SVG or PDF, along each of the formula's
        first three columns, with a line for each group where they interact. It needs the extra
        ``plot``.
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
    found = Regression(stored, formula, cluster, where, runner).effects(
        with_curves=plot is not None
    )
    for message in found.warnings:
        warnings.warn(message, UserWarning, stacklevel=2)
    if plot is not None:
        _figure(found.curves, topic_names(stored), stored.topics).savefig(picture, dpi=150)
    return with_name_column(found.table, shown_names(stored))


class _Prevalence(pd.DataFrame):
    """A table that can draw itself. One that is derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_draw"]
    _draw: Callable[[], "Figure"]

    @property
    def figure(self) -> "Figure":
        """A new matplotlib figure, to show, change or save. It needs the extra ``plot``."""
        return self._draw()


def prevalence(
    model: Model | PathLike,
    formula: str,
    *,
    cluster: str | Literal[False] | None = None,
    where: str | None = None,
    plot: PathLike | None = None,
    topics: int | Iterable[int] | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> _Prevalence:
    """The curves and group means that the regression of `effects` predicts, with their intervals.

    The result's ``figure`` draws them, and a copy of the result has none. With a number or a date
    in the formula, each topic has a panel, with a line for each level of the first category.
    Otherwise two groups have all topics' differences on one axis, and more groups have their means
    in a panel for each topic.

    Parameters
    ----------
    formula
        Such as ``"party"`` or ``"party * bs(year, df=4)"``. It is written as for `effects`.
    cluster, where
        As for `effects`.
    plot
        A file to save the figure in, in PNG, SVG or PDF. It needs the extra ``plot``.
    topics
        The numbers of the topics to give and draw, in this order. By default, all.
    client, storage_options
        As for `fit`.

    Returns
    -------
    DataFrame
        topic, the formula's columns, estimate, and low and high of its 95% interval. A topic has
        a row for each combination of levels that some document has and, within that group's
        range, for up to 200 of the values that a number or a date takes.

    Warns
    -----
    UserWarning
        As `effects` does.

    Examples
    --------
    >>> found = prevalence(model, "outlet", topics=[1])
    >>> found[["topic", "outlet", "estimate"]].round(1)
       topic   outlet  estimate
    0      1  Courier       0.2
    1      1   Herald       0.5
    >>> found.figure.savefig("difference.png")
    """
    if plot is not None:
        picture = picture_path(plot)
    stored, runner = as_model(model, storage_options)._stored, choose_runner(client)
    chosen = stored.listed_topics(topics)
    found = Regression(stored, formula, cluster, where, runner).prevalence(chosen)
    for message in found.warnings:
        warnings.warn(message, UserWarning, stacklevel=2)
    table = _Prevalence(with_name_column(found.table, shown_names(stored)))
    table.attrs = found.table.attrs
    table._draw = partial(_figure, found.curves, topic_names(stored), chosen)
    if plot is not None:
        table.figure.savefig(picture, dpi=150)
    return table


def _figure(curves: list[ExpectedPrevalence], names: list[str], topics: Sequence[int]) -> "Figure":
    require_extra("matplotlib", "plot", "a plot")
    from dask_apm.report.prevalence_plots import plot_prevalence

    return plot_prevalence(curves, names, topics)
