"""What the page shows of the groups of kept columns: their topics, and how their words differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.clusters import Clustering
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import FEW_VALUES, Column, Grouping, is_derived
from dask_apm.engine import Runner
from dask_apm.errors import InputError
from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.evidence.contrast.tables import run_contrast
from dask_apm.evidence.effects.estimates import prevalence_by_group
from dask_apm.kernels.records import Array
from dask_apm.report.documents import Side
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import home_topics, rounded
from dask_apm.report.pictures import short_label
from dask_apm.report.results import contrast_warnings, sensitivity_note
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import prevalences

_MOST_COLUMNS = 8
_MOST_COMPARED = 24  # groups, of all columns; each may cost a pass over the corpus
_LONGEST_GROUP = 60


class DifferingEdge(NamedTuple):
    """Its place among all of the page's is its number."""

    words: list[int]
    side: Side  # the group
    turn: int  # its place among those of the group


def page_groups(
    model: StoredModel,
    dated: Column | None,
    clustering: Clustering | None,
    asked: object,
    corpus: StoredCorpus | None,
    runner: Runner,
) -> tuple[list[dict[str, Any]], list[DifferingEdge]]:
    """The columns of the timeline and the clusters are left out. `asked` is the cluster option."""
    shown, differing, n_compared = list[dict[str, Any]](), list[DifferingEdge](), 0
    for column in _columns(model, dated, clustering):
        found = prevalence_by_group(model, Grouping(column), clustering, FEW_VALUES, runner)
        if not found:
            continue
        contrast = None
        if corpus and n_compared + len(found.labels) > _MOST_COMPARED:
            contrast = _untested("only the first columns are compared here; use dask-apm contrast")
        elif corpus:
            n_compared += len(found.labels)
            contrast = _contrast(model, corpus, column["name"], asked, runner, differing)
        means = {"prevalence": found.estimate, "low": found.low, "high": found.high}
        shown.append(
            {
                "column": printable(column["name"]),
                "names": [_name(label) for label in found.labels],
                "n_documents": found.n_documents.tolist(),
                "n_clusters": found.n_clusters.tolist(),
                **{name: list(map(_in_thousandths, values.T)) for name, values in means.items()},
                "contrast": contrast,
            }
        )
        if len(shown) == _MOST_COLUMNS:
            break
    return shown, differing


def _columns(
    model: StoredModel, dated: Column | None, clustering: Clustering | None
) -> Iterator[Column]:
    """The first tile is enough to rule out most columns of many values."""
    for column in model.manifest["metadata"]:
        if (
            column is dated
            or is_derived(column)
            or (clustering and clustering.name == column["name"])
        ):
            continue
        if Grouping(column).values(model.by_document(column["array"], 0)).nunique() <= FEW_VALUES:
            yield column


def _in_thousandths(shares: Array) -> list[float | None]:
    """The page shows them as percentages with one decimal."""
    return rounded(shares.round(3))


def _name(group: object) -> str:
    is_whole = isinstance(group, float) and group.is_integer()
    return short_label(f"{group:.0f}" if is_whole else group, _LONGEST_GROUP)


def _contrast(
    model: StoredModel,
    corpus: StoredCorpus,
    by: str,
    cluster: object,
    runner: Runner,
    differing: list[DifferingEdge],
) -> dict[str, Any]:
    """For each group, the edges that differ and the words that it has more than the rest.

    Each has the topic that uses its words most. The edges are added to the `differing` ones.
    """
    try:
        edges, words, facts = run_contrast(model, corpus, by, None, cluster, runner, None)
    except InputError as error:  # The corpus need not be the fitted one.
        return _untested(f"the groups cannot be compared here: {error}")
    edges, words = (
        edges[edges.q_value < MAX_Q],
        words[(words.q_value < MAX_Q) & (words.z_score > 0)],
    )
    if len(facts["groups"]) == 2:  # What one links less, the other links more.
        edges = edges[edges.z_score > 0]
    share, sizes = model.by_word("share"), prevalences(model)[:, None]
    place, groups = pd.Index(model.words, object).get_indexer, []
    for group in facts["groups"]:
        links, used = (table[table.group == group["group"]] for table in (edges, words))
        first, second, single = map(place, (links.word, links.neighbor, used.word))
        numbers = list(range(len(differing), len(differing) + len(links)))
        side, pairs = Side(by, group["group"], True), np.column_stack([first, second]).tolist()
        differing += [DifferingEdge(pair, side, turn) for turn, pair in enumerate(pairs)]
        groups.append(
            {
                "name": _name(group["group"]),
                **{name: group[name] for name in ("n_documents", "n_clusters")},
                "note": sensitivity_note(group, facts["n_pairs"] > 0),
                "n_differing_edges": group["n_differing_edges"],
                "edges": {
                    **{"number": numbers, "word": first.tolist(), "neighbor": second.tolist()},
                    "topic": (sizes * share[:, first] * share[:, second]).argmax(axis=0).tolist(),
                    "attracts": (links.inside > 0).tolist(),
                    "inside": rounded(np.exp(links.inside)),
                    "outside": rounded(np.exp(links.outside)),
                    "factor": rounded(np.exp(links.inside - links.outside)),
                    "is_more": (links.z_score > 0).tolist(),
                    "q_value": rounded(links.q_value),
                },
                "words": {
                    "word": single.tolist(),
                    "topic": home_topics(model)[single].tolist(),
                    "factor": rounded(used.inside / used.outside),
                },
            }
        )
    notes = contrast_warnings(facts | {"groups": []})  # The groups have notes of their own.
    return {"groups": groups, "notes": list(map(printable, notes))}


def _untested(reason: str) -> dict[str, Any]:
    return {"groups": [], "notes": [printable(reason)]}
