"""How the edges that people see are counted, and what they are told about them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_apm.options import FAINT_Z, MIN_Z, SIGNS, one_of
from dask_apm.topics import tables
from dask_apm.topics.store import CHANCE_EDGES, CHANCE_LEVELS, N_SUPPORTED, StoredModel

NEGATIVE = "less often together than the topics predict"
FAINT_NOTE = (
    f"Faint edges are not established. Their z-scores lie between {FAINT_Z:g} and {MIN_Z:g}, where "
    "chance alone gives many, so take them as leads."
)
_UNTESTED = (
    "The edges are untested, and many may be chance: the model was made from parameters or by an "
    "earlier release."
)


def drawn_sign(sign: str | None, topic: int | None) -> str:
    """On the map, which has no `topic`, a line across other words would be taken for a link."""
    default = "positive" if topic is None else "both"
    return one_of("sign", default if sign is None else sign, SIGNS)


def n_shown(model: StoredModel, topic: int, min_z: float) -> int:
    """Only an unusual `min_z` reads an array, so that printing a model reads none."""
    facts = model.manifest["topics"][topic]
    if min_z <= 0:
        return int(facts["n_edges"])
    if min_z == MIN_Z and model.has_evidence:
        return int(facts[N_SUPPORTED])
    z_score = model.evidence(topic).z_score
    return int(tables.is_supported(model.pairs(topic).data, z_score, min_z).sum())


def n_in_graphs(model: StoredModel) -> int:
    return sum(n_shown(model, topic, tables.graph_min_z(model)) for topic in model.topics)


def by_chance(levels: Sequence[float] | None, min_z: float, n_edges: int) -> float | None:
    """How many of a topic's `n_edges` at `min_z` are expected by chance, from its `CHANCE_EDGES`.

    Below the lowest level, all of them may be.
    """
    if levels is None:
        return None
    logs = np.log(np.maximum(levels, np.finfo(float).tiny))
    return float(min(np.exp(np.interp(min_z, CHANCE_LEVELS, logs, left=np.inf)), n_edges))


def n_by_chance(model: StoredModel, topics: Sequence[int], min_z: float) -> float | None:
    """Of these topics' stored graphs. Earlier formats do not store it."""
    if not model.has_current_evidence:
        return None
    facts = model.manifest["topics"]
    numbers = (by_chance(facts[j][CHANCE_EDGES], min_z, n_shown(model, j, min_z)) for j in topics)
    return round(sum(filter(None, numbers)), 2)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def counted_edges(n_edges: int, n_chance: float | None) -> str:
    if n_chance is None or not n_edges:
        return counted(n_edges, "edge")
    about = f"up to {round(n_chance):,}" if n_chance >= 1 else "fewer than 1"
    return f"{counted(n_edges, 'edge')} ({about} expected by chance)"


def edge_count(model: StoredModel, topics: Sequence[int], min_z: float) -> str:
    """The `counted_edges` of these topics' graphs together."""
    n_chance = n_by_chance(model, topics, min_z) if min_z > 0 else None
    return counted_edges(sum(n_shown(model, topic, min_z) for topic in topics), n_chance)


def untested_note(model: StoredModel) -> str | None:
    return _UNTESTED if not model.has_evidence and n_in_graphs(model) else None


def with_untested_note(table: pd.DataFrame, model: StoredModel) -> pd.DataFrame:
    if note := untested_note(model):
        table.attrs["note"] = note
    return table


def thin_note(model: StoredModel) -> str | None:
    is_fitted = any(facts["n_edges"] for facts in model.manifest["topics"])
    return "No edge has enough evidence." if is_fitted and not n_in_graphs(model) else None


def empty_note(model: StoredModel, topic: int, min_z: float) -> str | None:
    """Why a topic has no graph, if it was fitted with edges."""
    facts = model.manifest["topics"][topic]
    if not facts["n_edges"] or n_shown(model, topic, min_z):
        return None
    if min_z > MIN_Z:
        return f"No edge has a z-score of {min_z:g} or more."
    size = round(facts["prevalence"] * sum(model.manifest["tile_sizes"]))
    return (
        f"No edge has enough evidence in the topic's {counted(size, 'document')}. "
        "More documents, or fewer topics, may show some."
    )
