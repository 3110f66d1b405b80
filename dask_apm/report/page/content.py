"""What the page knows of a model, as plain data. Words go by their positions in the model."""

from typing import Any

import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.report.changes import edges_note
from dask_apm.report.edges import empty_note, n_shown, untested_note
from dask_apm.report.escapes import printable
from dask_apm.report.text import model_facts
from dask_apm.topics.store import EdgeEvidence, StoredModel
from dask_apm.topics.tables import FOR_READING, is_supported, leading_words, shown_min_z

_LEADING_WORDS, _COMMON_WORDS = 20, 150
# A search finds a word in this many topics, with this many of its edges in the first few of them.
_WORD_TOPICS, _LINKED_TOPICS, _WORD_EDGES = 5, 3, 5
_VALUES = ("strength", *EdgeEvidence._fields)


def page_content(model: StoredModel, n_edges: int) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """With each topic's edges that the slider can reach, indexed by their places in the data."""
    share, min_z, changes = model.by_word("share"), shown_min_z(model), model.manifest["changes"]
    places = np.argsort(-share, axis=0, kind="stable").argsort(axis=0)
    owners, leading = leading_words(share, _LEADING_WORDS, FOR_READING)
    topics, featured = [], []
    for topic, facts in enumerate(model.manifest["topics"]):
        ranks = np.argsort(-share[topic], kind="stable").argsort() + 1
        is_linked, is_common = places[topic] < _LINKED_TOPICS, ranks <= _COMMON_WORDS
        edges = _edges(_graph(model, topic, min_z), n_edges, is_linked, is_common)
        featured.append(edges[edges.is_featured])
        is_known = (places[topic] < _WORD_TOPICS) & (share[topic] > 0)
        is_known[leading[owners == topic]] = is_known[edges.word] = is_known[edges.neighbor] = True
        topics.append(
            {
                "name": printable(facts.get("name") or ""),
                "leading": leading[owners == topic].tolist(),
                "prevalence": facts["prevalence"],
                "n_edges": n_shown(model, topic, min_z),
                "empty_note": empty_note(model, topic, min_z),
                "words": _words(share[topic], ranks, is_known),
                "edges": {
                    "word": edges.word.tolist(),
                    "neighbor": edges.neighbor.tolist(),
                    **{name: rounded(edges[name].to_numpy()) for name in _VALUES if name in edges},
                },
            }
        )
    content = {
        "facts": model_facts(model),
        "warnings": model.manifest["warnings"],
        "untested_note": untested_note(model),
        "changes": changes,
        "changes_note": changes and edges_note(changes, model),
        "most_edges": n_edges,
        "common_words": _COMMON_WORDS,
        "words": [printable(word) for word in model.words],
        "topics": topics,
    }
    return content, featured


def rounded(values: Array) -> list[float]:
    return [float(f"{value:.3g}") for value in values.tolist()]


def _words(share: Array, ranks: Array, is_known: Array) -> dict[str, list[Any]]:
    """The largest share first."""
    words = np.flatnonzero(is_known)[np.argsort(ranks[is_known])]
    return {"word": words.tolist(), "rank": ranks[words].tolist(), "share": rounded(share[words])}


def _graph(model: StoredModel, topic: int, min_z: float | None) -> pd.DataFrame:
    """The strongest first."""
    pairs = model.pairs(topic)
    edges = pd.DataFrame({"word": pairs.row, "neighbor": pairs.col, "strength": pairs.data})
    if min_z is not None:
        evidence = model.evidence(topic)
        edges = edges.assign(**evidence._asdict())[
            is_supported(pairs.data, evidence.z_score, min_z)
        ]
    return edges[edges.strength != 0].sort_values("strength", key=lambda s: -s.abs(), kind="stable")


def _edges(graph: pd.DataFrame, n: int, is_linked: Array, is_common: Array) -> pd.DataFrame:
    """The `n` strongest of each sign, as many between common words, and each linked word's."""
    ends, values = graph[["word", "neighbor"]].to_numpy(), graph.strength.to_numpy()
    of_common = np.sign(values) * is_common[ends].all(axis=1)
    is_featured = (_earlier(values > 0) < n) | ((of_common != 0) & (_earlier(of_common) < n))
    of_word = is_linked[ends] & (_earlier(ends.ravel()).reshape(-1, 2) < _WORD_EDGES)
    edges = graph.assign(is_featured=is_featured)
    return edges[is_featured | of_word.any(axis=1)].reset_index(drop=True)


def _earlier(values: Array) -> Array:
    """How often each value has come before."""
    return pd.Series(values).groupby(values).cumcount().to_numpy()
