"""Regressing the topics' weights on kept columns: which documents count, and what is found."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.clusters import Clustering, find_clustering, numbered_clusters
from dask_apm.corpus_store.conditions import Condition, parse_condition
from dask_apm.corpus_store.metadata import Column, Grouping, find_grouping, read_values
from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import InputError
from dask_apm.evidence.effects.design import DesignMatrix, Margin, SafeFormula
from dask_apm.evidence.effects.regression import LeastSquares
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel

_MOST_CURVES, _NAMED_TERMS = 3, 5
# How far a curve may dip below zero before it is more than a spline's ripple.
_RIPPLE = 0.05


class ExpectedPrevalence(NamedTuple):
    """Along one column. The arrays are value × topic."""

    margin: Margin
    estimate: Array
    low: Array
    high: Array


class FoundEffects(NamedTuple):
    table: pd.DataFrame
    curves: list[ExpectedPrevalence]
    warnings: list[str]


class GroupPrevalence(NamedTuple):
    labels: list[object]
    n_documents: Array
    estimate: Array  # group × topic
    margin: Array  # of its 95% interval; NaN for a group that is a single cluster


def estimate_effects(
    model: StoredModel,
    text: str,
    cluster: object,
    where: str | None,
    runner: Runner,
    *,
    with_curves: bool,
) -> FoundEffects:
    columns = _kept_columns(model)
    formula = SafeFormula(text, columns)
    clustering = find_clustering(cluster, model.cluster_column, columns)
    condition = None if where is None else parse_condition(where, columns)
    require_shared(model.data, runner)
    values, clusters, n_empty, n_blank = _usable_documents(
        model, formula.variables, clustering, condition, runner
    )
    n, n_clusters = len(values), int(clusters.max()) + 1
    if clustering and n_clusters < 2:
        raise InputError(f"{clustering.name!r} has one value in these documents: too few clusters")
    design = DesignMatrix(formula, values)
    margins = [design.margin(variable) for variable in list(values)[: _MOST_CURVES * with_curves]]
    n_terms, n_topics = len(design.terms), len(model.topics)
    combinations = [np.eye(n_terms), *(margin.rows for margin in margins)]
    problem = LeastSquares(model, values.index.to_numpy(), design.matrix, clusters, runner)
    estimate, error, reach, p_value = problem.estimate(design.terms, np.vstack(combinations))
    found = {"estimate": estimate, "std_error": error}
    found |= {"low": estimate - reach, "high": estimate + reach, "p_value": p_value}
    table = pd.DataFrame(
        {"topic": np.repeat(np.arange(n_topics), n_terms), "term": design.terms * n_topics}
        | {name: array[:n_terms].T.ravel() for name, array in found.items()}
    )
    table.attrs = {
        **{"formula": text, "where": where, "cluster": clustering and clustering.name},
        **{"n_documents": n, "n_empty": n_empty, "n_blank": n_blank},
        "n_clusters": clustering and n_clusters,
        "centers": design.centers,
        "baselines": {
            name: first
            for name, first in design.categories.items()
            if any(f"{name}[T." in term for term in design.terms)
        },
    }
    ends = np.cumsum([len(rows) for rows in combinations])
    bands = [found[name] for name in ("estimate", "low", "high")]
    curves = [
        ExpectedPrevalence(margin, *(band[start:end] for band in bands))
        for margin, start, end in zip(margins, ends, ends[1:], strict=False)
    ]
    warnings = list(_warnings(table))
    if any((curve.estimate < -_RIPPLE).any() for curve in curves):
        warnings.append(
            "the plot has a prevalence well below zero; the formula fits badly, or its columns go "
            "together so closely that the plot combines values which no document has"
        )
    return FoundEffects(table, curves, warnings)


def prevalence_by_group(
    model: StoredModel, name: str, clustering: Clustering | None, most_groups: int, runner: Runner
) -> GroupPrevalence | None:
    """The mean weights, with the errors of `estimate_effects`. None for too few or many groups."""
    wanted = {"group": find_grouping("group", name, model.manifest["metadata"])}
    if read_columns(0, model, wanted, None, None)["group"].nunique() > most_groups:
        return None
    try:
        values, clusters, *_ = _usable_documents(model, wanted, clustering, None, runner)
    except InputError:  # The column is blank.
        return None
    groups, labels = pd.factorize(values["group"], sort=True)
    if not 1 < len(labels) <= min(most_groups, groups.size - 1):
        return None
    design = sp.csr_array((np.ones(groups.size), (np.arange(groups.size), groups)))
    problem = LeastSquares(model, values.index.to_numpy(), design, clusters, runner)
    found = problem.estimate(list(map(str, labels)), np.eye(len(labels)))
    return GroupPrevalence(labels.tolist(), np.bincount(groups), found.estimate, found.margin)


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


def _warnings(table: pd.DataFrame) -> Iterator[str]:
    facts = table.attrs
    if left_out := _left_out(facts["n_empty"], facts["n_blank"]):
        yield f"documents were left out: {left_out}"
    if terms := table.term[table.std_error.isna()].unique().tolist():
        unit = f"cluster of {facts['cluster']!r}" if facts["cluster"] else "document"
        named = ", ".join(f"{term!r:.60}" for term in terms[:_NAMED_TERMS])
        more = f" and {len(terms) - _NAMED_TERMS:,} more" * (len(terms) > _NAMED_TERMS)
        yield (
            f"no interval or p-value is given for {named}{more}, since a group or its baseline is "
            f"a single {unit}, which cannot show how much such groups vary"
        )
