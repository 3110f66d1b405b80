"""A contrast from start to end: its passes, and its tables of edges and words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtr

from dask_apm.corpus_store.clusters import find_clustering, read_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import Grouping, find_grouping
from dask_apm.corpus_store.segments import Span, read_texts
from dask_apm.engine import Delayed, Runner, row_ranges, task, tasks_over
from dask_apm.engine.sweeps import even_runs
from dask_apm.engine.tasks import add_up
from dask_apm.errors import InputError
from dask_apm.evidence.contrast import scores, sums
from dask_apm.evidence.contrast.scores import MAX_Q, Differences
from dask_apm.evidence.contrast.sums import Census, Conditionals, Matching, load_conditionals
from dask_apm.evidence.weighed import joined, weighed_copy
from dask_apm.kernels.contrast import SideSums
from dask_apm.kernels.records import Array
from dask_apm.storage.location import Location
from dask_apm.topics.store import StoredModel

_MOST_GROUPS = 500

_MOST_CELLS = 1 << 17  # pairs and words, times the groups that one pass compares
_TASKS_PER_PASS = 64  # Each sends all its sums to the driver.


class _Groups(NamedTuple):
    name: str
    labels: pd.Index  # in order
    numbers: Array  # by document; -1 for a blank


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
    clustering = find_clustering(cluster, corpus.cluster_column, corpus.metadata)
    groups = _read_groups(corpus, by, runner)
    n_groups, edge_rows, word_rows = len(groups.labels), [], []
    clusters = read_clusters(corpus, clustering, runner) if clustering else None
    copied = weighed_copy(model, corpus, clusters, runner, work_dir, group=groups.numbers)
    with copied as (copy, runs):
        runs = joined(runs, even_runs(len(runs), _TASKS_PER_PASS))
        shared = sums.GroupedCopy(copy, n_groups, topic), task(load_conditionals, model)
        (census,) = _summed(tasks_over(sums.take_census, runs, *shared), runner)
        pairs, conditionals = _linked_pairs(model, topic, census), load_conditionals(model)
        plan = sums.plan_tally(conditionals, pairs, census)
        usual = [_usual_edges(conditionals, matching.pairs, census) for matching in plan.matchings]
        step = max(1, _MOST_CELLS // (pairs.shape[1] + 2 * model.words.size))
        # Of two groups, each is the other's rest.
        for some in row_ranges(1 if n_groups == 2 else n_groups, step):
            *of_pairs, of_words = _summed(tasks_over(sums.tally, runs, some, plan, *shared), runner)
            by_matching = zip(plan.matchings, of_pairs[::2], of_pairs[1::2], usual, strict=True)
            edge_rows += [_edge_rows(some, *parts) for parts in by_matching]
            word_rows.append(_word_rows(some, of_words, plan.shares))

    edges, words = (_adjusted(pd.concat(rows), n_groups) for rows in (edge_rows, word_rows))
    facts = {
        "by": groups.name,
        "topic": topic,
        "cluster": clustering and clustering.name,
        "n_pairs": pairs.shape[1],
        "n_blank": int(np.sum(groups.numbers < 0)),
        "groups": _group_facts(groups, census, edges, words),
    }
    edges, words = (_labelled(table, groups, model.words) for table in (edges, words))
    return Contrasted(edges, words, facts)


def _read_groups(corpus: StoredCorpus, by: object, runner: Runner) -> _Groups:
    grouping, known, parts = find_grouping("by", by, corpus.metadata), dict[Any, int](), []

    def keep(found: tuple[Array, list[Any]]) -> None:
        places = [known.setdefault(label, len(known)) for label in found[1]]
        if len(known) > _MOST_GROUPS:
            advice = "use a column with fewer values"
            if grouping.column["type"] == "date":
                advice = f"use a longer period, such as {grouping.column['name']}.year"
            raise InputError(f"{grouping.name!r} gives more than {_MOST_GROUPS} groups; {advice}")
        parts.append(np.array([*places, -1], np.int16)[found[0]])

    runner.stream(tasks_over(number_groups, corpus.tiles(), grouping), keep)
    if len(known) < 2:
        held = f"only the value {next(iter(known))!r:.80}" if known else "no value"
        raise InputError(f"a contrast needs two groups, and {grouping.name!r} has {held}")
    labels = pd.Index(sorted(known))
    ranks = np.append(labels.get_indexer(pd.Index(list(known))), -1).astype(np.int16)
    if labels.dtype.kind == "M" or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        labels = labels.astype(str)  # JSON has no other form for them.
    return _Groups(grouping.name, labels, ranks[np.concatenate(parts)])


def number_groups(span: Span, grouping: Grouping) -> tuple[Array, list[Any]]:
    numbers, labels = pd.factorize(grouping.values(read_texts(span, grouping.array)))
    return numbers, labels.tolist()


def _summed(tasks: list[Delayed], runner: Runner) -> list[Any]:
    """Add the tasks' lists of sums as they arrive, since a tree would hold many of them at once."""
    totals = list[Any]()

    def keep(parts: list[Any]) -> None:
        totals[:] = map(add_up, totals, parts) if totals else parts

    runner.stream(tasks, keep)
    return totals


def _linked_pairs(model: StoredModel, topic: int | None, census: Census) -> Array:
    """Those of any topic, or of one. They were chosen without the groups."""
    linked = sp.csr_array((model.words.size,) * 2)
    for number in model.topic_numbers(topic):
        linked += abs(model.pairs(number).tocsr())
    pairs, tokens = np.array(linked.tocoo().coords, np.uint32), census.tokens.sum(axis=0)
    pairs = np.where(tokens[pairs[0]] >= tokens[pairs[1]], pairs, pairs[::-1])
    return pairs[:, np.lexsort(pairs[::-1])]


def _usual_edges(conditionals: Conditionals, pairs: Array, census: Census) -> Array:
    """What the model adds to the word's log-rate, on average, where its neighbor occurs."""
    layers = enumerate([*census.predictors, census.predictors.sum(axis=0)])
    added = sum(conditionals.coefficients(j, *pairs) * totals[pairs[1]] for j, totals in layers)
    return added / np.maximum(census.holders[pairs[1]], 1e-12)


def _edge_rows(
    some: range, matching: Matching, of_pairs: SideSums, of_words: SideSums, usual: Array
) -> pd.DataFrame:
    rows = np.unique(matching.pairs[0], return_inverse=True)[1]
    found = scores.compare_pairs(of_pairs, SideSums(*(field[rows] for field in of_words)), usual)
    items, groups = places = np.nonzero(found.is_tested)
    words, neighbors = np.sort(matching.pairs[:, items], axis=0)
    inside, outside = found.log_ratios[places].T
    table = {"group": groups + some.start, "word": words, "neighbor": neighbors}
    return pd.DataFrame(table | {"inside": inside, "outside": outside} | _scores(found))


def _word_rows(some: range, of_words: SideSums, shares: Array) -> pd.DataFrame:
    found = scores.compare_words(of_words)
    words, groups = places = np.nonzero(found.is_tested)
    totals = of_words.totals[places]
    inside, outside = shares[words] * (totals[:, ::2] / totals[:, 1::2]).T
    table = {"group": groups + some.start, "word": words, "inside": inside, "outside": outside}
    return pd.DataFrame(table | _scores(found))


def _scores(found: Differences) -> dict[str, Array]:
    z_score, variance, priority = (field[found.is_tested] for field in found[2:])
    p_value = 2 * ndtr(-np.abs(z_score))
    return {"z_score": z_score, "p_value": p_value, "variance": variance, "priority": priority}


def _adjusted(table: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    """By group, and the clearest first."""
    adjusted = scores.q_values(table.p_value.to_numpy(), table.priority.to_numpy())
    table.insert(table.columns.get_loc("p_value"), "q_value", adjusted)
    if n_groups == 2:
        sides = {"inside": table.outside, "outside": table.inside}
        table = pd.concat([table, table.assign(group=1, z_score=-table.z_score, **sides)])
    order = np.lexsort((-table.z_score.abs(), table.q_value, table.group))
    return table.iloc[order].reset_index(drop=True)


def _labelled(table: pd.DataFrame, groups: _Groups, words: Array) -> pd.DataFrame:
    names = table.columns.intersection(["word", "neighbor"])
    named = {name: pd.Series(words[table[name]], dtype=str) for name in names}
    return table.assign(group=groups.labels[table.group.to_numpy()], **named)


def _group_facts(
    groups: _Groups, census: Census, edges: pd.DataFrame, words: pd.DataFrame
) -> list[dict[str, Any]]:
    size, (inside, outside) = len(groups.labels), census.n_clusters
    parts = edges.priority.to_numpy() / edges.priority.sum() * (2 if size == 2 else 1)
    numbers, variance = edges.group.to_numpy(), edges.variance.to_numpy()
    is_sensitive = scores.could_show_twofold(variance, inside[numbers], outside[numbers], parts)
    counted = {
        "n_tested_pairs": numbers,
        "n_sensitive_pairs": numbers[is_sensitive],
        "n_differing_edges": numbers[edges.q_value < MAX_Q],
        "n_differing_words": words.group[words.q_value < MAX_Q],
    }
    table = {
        "group": groups.labels,
        "n_documents": census.n_documents,
        "n_clusters": inside,
        **{name: np.bincount(rows, minlength=size) for name, rows in counted.items()},
    }
    return pd.DataFrame(table).to_dict("records")
