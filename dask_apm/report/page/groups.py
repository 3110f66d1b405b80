"""What the page shows for each kept column that has few values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dask_apm.corpus.store.clusters import Clustering
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.grouping import FEW_VALUES
from dask_apm.corpus.store.metadata import Column, is_derived
from dask_apm.engine import Runner
from dask_apm.errors import InputError
from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.evidence.contrast.tables import run_contrast
from dask_apm.evidence.effects.estimates import prevalence_by_group
from dask_apm.report.contrast import doubts_about
from dask_apm.report.escapes import printable
from dask_apm.report.page.content import rounded
from dask_apm.report.pictures import short_label
from dask_apm.topics.store import StoredModel

_MOST_COLUMNS = 8
_MOST_COMPARED = 24  # groups, of all columns; each may cost a pass over the corpus
_LISTED = 10
_LONGEST_GROUP = 60


def page_groups(
    model: StoredModel,
    dated: Column | None,
    clustering: Clustering | None,
    asked: object,
    corpus: StoredCorpus | None,
    runner: Runner,
) -> Iterator[dict[str, Any]]:
    """The columns of the timeline and the clusters are left out. `asked` is the cluster option."""
    kept, n_shown, n_compared = model.manifest["metadata"], 0, 0
    cluster = clustering and clustering.name
    for column in kept:
        is_cluster = column["name"] == cluster or is_derived(column)
        if column is dated or is_cluster or n_shown == _MOST_COLUMNS:
            continue
        if not (
            found := prevalence_by_group(model, column["name"], clustering, FEW_VALUES, runner)
        ):
            continue
        n_shown, contrast = n_shown + 1, None
        if corpus and n_compared + len(found.labels) > _MOST_COMPARED:
            contrast = _untested("only the first columns are compared here; use dask-apm contrast")
        elif corpus:
            n_compared += len(found.labels)
            contrast = _contrast(model, corpus, column["name"], asked, runner)
        yield {
            "column": printable(column["name"]),
            "cluster": cluster and printable(cluster),
            "is_by_text": bool(clustering and clustering.grouping.column.get("is_source")),
            "names": [_name(own) for own in found.labels],
            "n_documents": found.n_documents.tolist(),
            "prevalence": [rounded(own) for own in found.estimate.T],
            # JSON has no NaN.
            "margin": [[None if np.isnan(x) else x for x in rounded(o)] for o in found.margin.T],
            "contrast": contrast,
        }


def _name(group: object) -> str:
    is_whole = isinstance(group, float) and group.is_integer()
    return short_label(f"{group:.0f}" if is_whole else group, _LONGEST_GROUP)


def _contrast(
    model: StoredModel, corpus: StoredCorpus, by: str, cluster: object, runner: Runner
) -> dict[str, Any]:
    """For each group, the clearest of the edges and words that it has more than the rest."""
    try:
        edges, words, facts = run_contrast(model, corpus, by, None, cluster, runner, None)
    except InputError as error:  # The corpus need not be the fitted one.
        return _untested(f"the groups cannot be compared here: {error}")
    edges, words = (own[own.q_value < MAX_Q] for own in (edges, words))
    groups = []
    for own in facts["groups"]:
        its_edges, its_words = (table[table.group == own["group"]] for table in (edges, words))
        sides = {"more": its_edges.z_score > 0, "less": its_edges.z_score < 0}
        if len(facts["groups"]) == 2:  # What one links less, the other links more.
            del sides["less"]
        groups.append(
            {
                "name": _name(own["group"]),
                "links": {side: _pairs(its_edges[rows]) for side, rows in sides.items()},
                "words": list(map(printable, its_words.word[its_words.z_score > 0][:_LISTED])),
            }
        )
    notes = doubts_about(facts)
    return {"groups": groups, "notes": list(map(printable, notes))}


def _untested(reason: str) -> dict[str, Any]:
    return {"groups": [], "notes": [printable(reason)]}


def _pairs(edges: pd.DataFrame) -> dict[str, Any]:
    first = edges[:_LISTED]
    factors = rounded(np.exp(first.inside - first.outside).to_numpy())
    pairs = zip(map(printable, first.word), map(printable, first.neighbor), factors, strict=True)
    return {"n": len(edges), "pairs": list(pairs)}
