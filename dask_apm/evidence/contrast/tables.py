"""A contrast from start to end: its passes, and its tables of edges and words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.engine import Delayed, Runner, row_ranges, task, tasks_over
from dask_apm.evidence.conditionals import Conditionals
from dask_apm.evidence.contrast.groups import Groups, read_groups
from dask_apm.evidence.contrast.scores import (
    MAX_Q,
    compare_pairs,
    compare_words,
    could_show_twofold,
    q_values,
)
from dask_apm.evidence.contrast.sums import Census, Questions, Subjects, Tallies, take_census, tally
from dask_apm.evidence.weighed import cluster_numbers, joined, load_conditionals, weighed_copy
from dask_apm.kernels.contrast import SideSums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.store import StoredModel

_MOST_CELLS = 1 << 17  # pairs and words, times the groups that one pass compares
_TASKS_PER_PASS = 64  # Each sends all its sums to the driver.


class Contrasted(NamedTuple):
    edges: pd.DataFrame
    words: pd.DataFrame
    #: As plain data: what was compared, and how much each group could show.
    facts: dict[str, Any]


def run_contrast(
    model: StoredModel,
    corpus: StoredCorpus,
    by: object,
    topic: int | None,
    cluster: object,
    runner: Runner,
    work_dir: Location | None,
) -> Contrasted:
    groups, clusters = read_groups(corpus, by, runner), cluster_numbers(corpus, cluster, runner)
    n_groups, found = len(groups.labels), []
    labels = {"group": groups.numbers}
    with weighed_copy(model, corpus, clusters, runner, work_dir, **labels) as (copy, runs):
        runs = joined(runs, row_ranges(len(runs), -(-len(runs) // _TASKS_PER_PASS)))
        shared = Subjects(copy, n_groups, topic), task(load_conditionals, model)
        census = _summed(tasks_over(take_census, runs, *shared), runner)
        pairs = _linked_pairs(model, topic, census)
        step = max(1, _MOST_CELLS // (pairs.shape[1] + 2 * model.words.size))
        usual = _usual_edges(load_conditionals(model), pairs, census)
        # Of two groups, each is the other's rest.
        for some in row_ranges(1 if n_groups == 2 else n_groups, step):
            asked = Questions.of(some, pairs, census)
            tallies = _summed(tasks_over(tally, runs, asked, *shared), runner)
            found.append((_edge_rows(tallies, asked, usual), _word_rows(tallies, asked)))

    edges, words = (_adjusted(pd.concat(own), n_groups) for own in zip(*found, strict=True))
    facts = {
        "by": groups.name,
        "topic": topic,
        "cluster": cluster,
        "n_pairs": pairs.shape[1],
        "n_blank": int(np.sum(groups.numbers < 0)),
        "groups": _group_facts(groups, clusters, edges, words),
    }
    edges, words = (_labelled(own, groups, model.words) for own in (edges, words))
    return Contrasted(edges, words, facts)


def _summed(tasks: list[Delayed], runner: Runner) -> Any:
    """In order as they arrive, since a tree would hold many of these large sums at once."""
    held = list[Any]()

    def keep(part: Any) -> None:
        held[:] = [_added(held[0], part) if held else part]

    runner.stream(tasks, keep)
    return held[0]


def _added(total: Any, part: Any) -> Any:
    if isinstance(total, tuple):
        return type(total)(*map(_added, total, part))
    return total + part


def _linked_pairs(model: StoredModel, topic: int | None, census: Census) -> Array:
    """Those of any topic, or of one. They were chosen without the groups."""
    linked = sp.csr_array((model.words.size,) * 2)
    for own in model.topic_numbers(topic):
        linked += abs(model.pairs(own).tocsr())
    pairs, tokens = np.array(linked.tocoo().coords, np.uint32), census.tokens.sum(axis=0)
    pairs = np.where(tokens[pairs[0]] >= tokens[pairs[1]], pairs, pairs[::-1])
    return np.ascontiguousarray(pairs[:, np.lexsort(pairs[::-1])])


def _usual_edges(conditionals: Conditionals, pairs: Array, census: Census) -> Array:
    """What the model adds to the word's log-rate, on average, where its neighbor occurs."""
    layers = enumerate([*census.predictors, census.predictors.sum(axis=0)])
    added = sum(conditionals.coefficients(j, *pairs) * own[pairs[1]] for j, own in layers)
    return added / np.maximum(census.holders[pairs[1]], 1e-12)


def _edge_rows(tallies: Tallies, asked: Questions, usual: Array) -> pd.DataFrame:
    found = compare_pairs(
        tallies.pairs, SideSums(*(own[asked.pairs[0]] for own in tallies.margins)), usual
    )
    items, groups = places = np.nonzero(found.is_tested)
    words, neighbors = np.sort(asked.pairs[:, items], axis=0)
    inside, outside = found.log_ratios[places].T
    table = {"group": groups + asked.groups.start, "word": words, "neighbor": neighbors}
    scores = {"z_score": found.z_score[places], "variance": found.variance[places]}
    return pd.DataFrame(table | {"inside": inside, "outside": outside} | scores)


def _word_rows(tallies: Tallies, asked: Questions) -> pd.DataFrame:
    found = compare_words(tallies.words)
    words, groups = places = np.nonzero(found.is_tested)
    totals = tallies.words.totals[places]
    inside, outside = asked.shares[words] * (totals[:, ::2] / totals[:, 1::2]).T
    table = {"group": groups + asked.groups.start, "word": words}
    return pd.DataFrame(
        table | {"inside": inside, "outside": outside, "z_score": found.z_score[places]}
    )


def _adjusted(table: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    """By group, and the clearest first."""
    table = table.assign(q_value=q_values(table.z_score.to_numpy()))
    if n_groups == 2:
        sides = {"inside": table.outside, "outside": table.inside}
        table = pd.concat([table, table.assign(group=1, z_score=-table.z_score, **sides)])
    order = np.lexsort((-table.z_score.abs(), table.group))
    return table.iloc[order].reset_index(drop=True)


def _labelled(table: pd.DataFrame, groups: Groups, words: Array) -> pd.DataFrame:
    named = {
        name: pd.Series(words[table[name]], dtype=str)
        for name in ("word", "neighbor")
        if name in table
    }
    table = table.assign(group=groups.labels[table.group.to_numpy()], **named)
    return table.drop(columns="variance", errors="ignore")


def _group_facts(
    groups: Groups, clusters: Array | None, edges: pd.DataFrame, words: pd.DataFrame
) -> list[dict[str, Any]]:
    size, (inside, outside) = len(groups.labels), groups.n_clusters(clusters)
    n_tests = len(edges) // 2 if size == 2 else len(edges)
    own, variance = edges.group.to_numpy(), edges.variance.to_numpy()
    is_sensitive = could_show_twofold(variance, inside[own], outside[own], n_tests)
    counted = {
        "n_tested_pairs": own,
        "n_sensitive_pairs": own[is_sensitive],
        "n_differing_edges": own[edges.q_value < MAX_Q],
        "n_differing_words": words.group[words.q_value < MAX_Q],
    }
    table = {
        "group": groups.labels,
        "n_documents": np.bincount(groups.numbers[groups.numbers >= 0], minlength=size),
        "n_clusters": inside,
        **{name: np.bincount(rows, minlength=size) for name, rows in counted.items()},
    }
    return pd.DataFrame(table).to_dict("records")
