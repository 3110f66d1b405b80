"""Which topics are alike, and the families in which many topics are listed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from dask_apm.engine import Runner, Sweep
from dask_apm.kernels.records import Array
from dask_apm.topics.changes import profiles, similarities
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import prevalences

#: So many topics can be read as one list. There are never more families than that, either.
FEW_TOPICS = 12
_NAMING_WORDS = 3


class Family(NamedTuple):
    name: str
    topics: list[int]  # Each stands beside those that it is most like.


class _WeightSums(NamedTuple):
    n_documents: int
    weights: Array
    products: Array


def families(model: StoredModel) -> list[Family]:
    """Ward's clusters of the topics' relevant words, the largest first. Few topics have none."""
    if len(model.topics) <= FEW_TOPICS:
        return []
    roots, sizes = np.sqrt(profiles(model.by_word("share"))), prevalences(model)
    tree = hierarchy.linkage(roots, "ward", optimal_ordering=True)
    n_families = min(round((1.5 * len(roots)) ** 0.5), FEW_TOPICS)
    order, numbers = hierarchy.leaves_list(tree), hierarchy.fcluster(tree, n_families, "maxclust")
    found = [order[numbers[order] == number] for number in np.unique(numbers)]
    found.sort(key=lambda topics: -sizes[topics].sum())
    # With the roots, a word that several of the topics have outweighs one topic's leading word.
    leading = (np.argsort(-roots[topics].sum(axis=0), kind="stable") for topics in found)
    return [
        Family(", ".join(model.words[words[:_NAMING_WORDS]]), topics.tolist())
        for topics, words in zip(found, leading, strict=True)
    ]


def by_family(model: StoredModel) -> dict[int, str | None]:
    """All topics in the order in which they are listed, each with the name of its family."""
    named = {topic: name for name, topics in families(model) for topic in topics}
    return {**named} or dict.fromkeys(model.topics)


def similar_topics(model: StoredModel, runner: Runner) -> pd.DataFrame:
    by_word, pairs = profiles(model.by_word("share")), np.triu_indices(len(model.topics), 1)
    table = pd.DataFrame({"topic": pairs[0], "other": pairs[1]})
    table["similarity"] = similarities(by_word, by_word)[pairs]
    table["correlation"] = np.nan
    if any(sizes := model.manifest["tile_sizes"]):
        n, sums, products = runner.total(Sweep.of(sum_weights, range(len(sizes)), model))
        covariance = products - np.outer(sums, sums) / n
        spreads = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.nan))
        table["correlation"] = (covariance / np.outer(spreads, spreads))[pairs].clip(-1, 1)
    return table.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def sum_weights(tile: int, model: StoredModel) -> _WeightSums:
    weights = model.by_document("weights", tile)[model.by_document("length", tile) > 0]
    return _WeightSums(len(weights), weights.sum(axis=0), np.einsum("ia,ib->ab", weights, weights))
