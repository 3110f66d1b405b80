"""Regressing the topics' weights on kept columns: which documents count, and what is found."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.clusters import Clustering, find_clustering, numbered_clusters
from dask_apm.corpus_store.conditions import Condition, parse_condition
from dask_apm.corpus_store.metadata import Column, Grouping, read_values
from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import InputError
from dask_apm.evidence.effects.design import DesignMatrix, SafeFormula, as_dates
from dask_apm.evidence.effects.margins import MOST_LEVELS, MOST_LINES, Axis, Margin, kind_of, margin
from dask_apm.evidence.effects.regression import Inference, LeastSquares
from dask_apm.kernels.records import Array
from dask_apm.topics.names import free_label
from dask_apm.topics.store import StoredModel

_MOST_CURVES, _NAMED_TERMS = 3, 5
# How far a curve may dip below zero before it is more than a spline's ripple.
_RIPPLE = 0.05


class ExpectedPrevalence(NamedTuple):
    """Along some columns. The arrays are by row of their margin, and by topic."""

    axes: list[Axis]
    estimate: Array
    low: Array
    high: Array
    is_averaged: bool  # over other columns
    #: If so, it has one row, which is the second of two groups less the first.
    is_difference: bool = False


class FoundEffects(NamedTuple):
    table: pd.DataFrame
    curves: list[ExpectedPrevalence]  # to be drawn
    warnings: list[str]


class GroupPrevalence(NamedTuple):
    labels: list[Any]
    n_documents: Array
    n_clusters: Array
    #: By group and topic, with the 95% interval. A group that is a single cluster has NaN for that.
    estimate: Array
    low: Array
    high: Array


class Regression:
    """Of every topic's weight on the terms of a formula."""

    def __init__(
        self, model: StoredModel, text: str, cluster: object, where: str | None, runner: Runner
    ) -> None:
        columns = _kept_columns(model)
        formula = SafeFormula(text, columns)
        clustering = find_clustering(cluster, model.cluster_column, columns)
        condition = None if where is None else parse_condition(where, columns)
        require_shared(model.data, runner)
        values, clusters, n_empty, n_blank = _usable_documents(
            model, formula.variables, clustering, condition, runner
        )
        n_clusters = int(clusters.max()) + 1
        if clustering and n_clusters < 2:
            raise InputError(
                f"{clustering.name!r} has one value in these documents: too few clusters"
            )
        self._design = design = DesignMatrix(formula, values)
        self._dtypes, self._topics = values.dtypes, np.array(model.topics)
        self._reserved = ["name"] * bool(model.given_names)  # for the topics' own
        self._kinds = {variable: kind_of(design, variable) for variable in values}
        rows = values.index.to_numpy()
        self._problem = LeastSquares(model, rows, design.matrix, clusters, runner)
        self._facts: dict[str, Any] = {
            **{"formula": text, "where": where, "cluster": clustering and clustering.name},
            **{"n_documents": len(values), "n_empty": n_empty, "n_blank": n_blank},
            "n_clusters": clustering and n_clusters,
        }

    def effects(self, *, with_curves: bool) -> FoundEffects:
        design, terms = self._design, self._design.terms
        margins = list(map(self._along, list(self._kinds)[: _MOST_CURVES * with_curves]))
        (estimate, error, reach, p_value), curves = self._estimate(np.eye(len(terms)), margins)
        found = {"estimate": estimate, "std_error": error}
        found |= {"low": estimate - reach, "high": estimate + reach, "p_value": p_value}
        table = pd.DataFrame(
            {"topic": np.repeat(self._topics, len(terms)), "term": terms * self._topics.size}
            | {name: array.T.ravel() for name, array in found.items()}
        )
        baselines = {
            name: first
            for name, first in design.categories.items()
            if any(f"{name}[T." in term for term in terms)
        }
        table.attrs = self._facts | {"centers": design.centers, "baselines": baselines}
        unsure = table.term[table.std_error.isna()].unique().tolist()
        named = ", ".join(f"{term!r:.60}" for term in unsure[:_NAMED_TERMS])
        named += f" and {len(unsure) - _NAMED_TERMS:,} more" * (len(unsure) > _NAMED_TERMS)
        lacking = named and f"no interval or p-value is given for {named}"
        return FoundEffects(table, curves, list(self._warnings(lacking, curves)))

    def prevalence(self, topics: Sequence[int]) -> FoundEffects:
        """At the combinations of all the columns. The one curve is that of the first number or,
        if there is none, of the first category.
        """
        variables = sorted(self._kinds, key=lambda variable: self._kinds[variable] != "category")
        whole = margin(self._design, variables, None)
        numbers = [variable for variable in variables if self._kinds[variable] != "category"]
        drawn = self._along(numbers[0], variables) if numbers else self._along(variables[0])
        if is_difference := not numbers and drawn.axes[0].n_values == 2:
            drawn = drawn._replace(rows=np.diff(drawn.rows, axis=0))
        (estimate, _, reach, _), (curve,) = self._estimate(whole.rows, [drawn])

        found = {"estimate": estimate, "low": estimate - reach, "high": estimate + reach}
        columns: dict[str, Any] = {"topic": np.repeat(topics, len(estimate))}
        axes = dict(zip(variables, whole.axes, strict=True))
        for variable, dtype in self._dtypes.items():
            name, kind, values, _ = axes[str(variable)]
            values = as_dates(values).astype("M8[us]") if kind == "date" else values
            shown = pd.Series(np.tile(values, len(topics)))
            shown = shown.dt.round("s") if kind == "date" else shown
            columns[free_label(name, {*columns, *found, *self._reserved})] = shown.astype(
                dtype
            ).infer_objects()
        table = pd.DataFrame(columns | {k: v[:, topics].T.ravel() for k, v in found.items()})
        table.attrs = self._facts
        lacking = "some rows have no interval" * bool(np.isnan(reach).any())
        curves = [curve._replace(is_difference=is_difference)]
        return FoundEffects(table, curves, list(self._warnings(lacking, curves)))

    def _along(self, variable: str, groups: Sequence[str] | None = None) -> Margin:
        """A number gets a line for each level of the first category among the `groups`, which by
        default are the variables that it interacts with.
        """
        if self._kinds[variable] == "category":
            return margin(self._design, [variable], MOST_LEVELS)
        if groups is None:
            terms = [term for term in map(str, self._design.formula.terms) if variable in term]
            groups = [other for other in self._kinds if any(other in term for term in terms)]
        lines = [other for other in groups if self._kinds[other] == "category"][:1]
        return margin(self._design, [*lines, variable], MOST_LINES)

    def _estimate(
        self, rows: Array, margins: list[Margin]
    ) -> tuple[Inference, list[ExpectedPrevalence]]:
        """For these combinations of the terms and for the margins, in the same passes."""
        parts = [rows, *(along.rows for along in margins)]
        found = self._problem.estimate(self._design.terms, np.vstack(parts))
        starts = np.cumsum(list(map(len, parts)))[:-1]
        first, *others = map(Inference, *(np.split(array, starts) for array in found))
        return first, [
            ExpectedPrevalence(axes, mean, mean - reach, mean + reach, len(axes) < len(self._kinds))
            for (axes, _), (mean, _, reach, _) in zip(margins, others, strict=True)
        ]

    def _warnings(self, lacking: str, curves: list[ExpectedPrevalence]) -> Iterator[str]:
        """`lacking` says what has no interval, if anything."""
        facts = self._facts
        if left_out := _left_out(facts["n_empty"], facts["n_blank"]):
            yield f"documents were left out: {left_out}"
        if lacking:
            unit = f"cluster of {facts['cluster']!r}" if facts["cluster"] else "document"
            yield (
                f"{lacking}, since a group or its baseline is a single {unit}, which cannot show "
                "how much such groups vary"
            )
        if any((curve.estimate < -_RIPPLE).any() and not curve.is_difference for curve in curves):
            yield (
                "the plot has a prevalence well below zero; the formula fits badly, or its columns "
                "go together so closely that the plot combines values which no document has"
            )


def prevalence_by_group(
    model: StoredModel,
    grouping: Grouping,
    clustering: Clustering | None,
    most_groups: int,
    runner: Runner,
    regroup: Callable[[pd.Series, Array], pd.Series] = lambda values, _: values,
) -> GroupPrevalence | None:
    """The mean weights, with the errors of a `Regression`. None for too few or many groups.

    `regroup` makes other groups of the documents' values and clusters, or leaves a document out.
    """
    try:
        values, clusters, *_ = _usable_documents(
            model, {"group": grouping}, clustering, None, runner
        )
    except InputError:  # The column is blank.
        return None
    groups, labels = pd.factorize(regroup(values["group"], clusters), sort=True)
    documents, clusters = (
        values.index.to_numpy()[groups >= 0],
        pd.factorize(clusters[groups >= 0])[0],
    )
    groups = groups[groups >= 0]
    if not 1 < len(labels) <= min(most_groups, groups.size - 1):
        return None
    design = sp.csr_array((np.ones(groups.size), (np.arange(groups.size), groups)))
    problem = LeastSquares(model, documents, design, clusters, runner)
    found = problem.estimate(list(map(str, labels)), np.eye(len(labels)))
    sizes = np.bincount(groups), pd.Series(clusters).groupby(groups).nunique().to_numpy()
    ends = ((found.estimate + side * found.margin).clip(0, 1) for side in (-1, 1))
    return GroupPrevalence(labels.tolist(), *sizes, found.estimate, *ends)


def _kept_columns(model: StoredModel) -> list[Column]:
    if not sum(model.manifest["tile_sizes"]):
        raise InputError("the model was made from parameters, so it has no documents or columns")
    if not (columns := model.manifest.get("metadata")):
        raise InputError(
            "the model has no kept columns; ingest the documents with metadata_columns or "
            "path_pattern, and fit them again"
        )
    if len(model.topics) == 1:
        raise InputError("the model has one topic, whose weight is 1 in every document")
    return columns


def _usable_documents(
    model: StoredModel,
    wanted: Mapping[str, Grouping],
    clustering: Clustering | None,
    condition: Condition | None,
    runner: Runner,
) -> tuple[pd.DataFrame, Array, int, int]:
    """Their values by position in the model, their clusters, and how many others are left out.

    Those are counted apart: the empty ones, and the ones with a blank.
    """
    tiles = range(len(model.manifest["tile_sizes"]))
    parts = runner.compute(tasks_over(read_columns, tiles, model, wanted, clustering, condition))
    values = pd.concat(parts, ignore_index=True)
    values = values[values.pop("is_chosen")]
    if values.empty:
        raise InputError("none of the model's documents meets the condition")
    is_empty, is_blank = values.pop("is_empty"), values.isna().any(axis=1)
    n_empty, n_blank = int(is_empty.sum()), int((is_blank & ~is_empty).sum())
    if n_empty + n_blank == len(values):
        raise InputError(f"no document is left: {_left_out(n_empty, n_blank)}")
    values = values[~(is_empty | is_blank)]
    return values, numbered_clusters(values.pop("cluster").to_numpy()), n_empty, n_blank


def read_columns(
    tile: int,
    model: StoredModel,
    wanted: Mapping[str, Grouping],
    clustering: Clustering | None,
    condition: Condition | None,
) -> pd.DataFrame:
    read = partial(model.by_document, tile=tile)

    def values_of(column: Column) -> Array:
        return read_values(read(column["array"]), column)

    values = {name: grouping.values(read(grouping.array)) for name, grouping in wanted.items()}
    is_chosen = True if condition is None else condition.holds(values_of)
    is_empty = read("length") == 0
    hashes = clustering.hashes(read) if clustering else np.zeros(is_empty.size, np.uint64)
    return pd.DataFrame(values | {"cluster": hashes, "is_chosen": is_chosen, "is_empty": is_empty})


def _left_out(n_empty: int, n_blank: int) -> str:
    counts = {"none of the model's words": n_empty, "a blank in a used column": n_blank}
    return " and ".join(f"{n:,} with {reason}" for reason, n in counts.items() if n)
