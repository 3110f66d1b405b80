"""How the edges that people see are counted, and what they are told about them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from dask_apm.options import FAINT_Z, MIN_Z
from dask_apm.topics import tables
from dask_apm.topics.store import CHANCE_EDGES, CHANCE_LEVELS, N_SUPPORTED, StoredModel

NEGATIVE = "less often together than the topics predict"
FAINT_NOTE = (
    f"Faint edges are leads, and not established. Their z-scores lie between {FAINT_Z:g} and "
    f"{MIN_Z:g}, which chance gives to about 1 pair in {1 / (ndtr(-FAINT_Z) - ndtr(-MIN_Z)):.0f}."
)
_UNTESTED = (
    "The edges are untested, and many may be chance: the model was made from parameters or by an "
    "earlier release."
)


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

    A `min_z` between two levels goes by the lower one, and one below all by the edges themselves.
    """
    if levels is None:
        return None
    level = int(np.searchsorted(CHANCE_LEVELS, min_z, "right")) - 1
    return float(min(levels[level], n_edges) if level >= 0 else n_edges)


def n_by_chance(model: StoredModel, topics: Sequence[int], min_z: float) -> float | None:
    """Of these topics' stored graphs. Only the test of format 3 tells."""
    if not model.has_current_evidence:
        return None
    facts = model.manifest["topics"]
    each = (by_chance(facts[j][CHANCE_EDGES], min_z, n_shown(model, j, min_z)) for j in topics)
    return round(sum(filter(None, each)), 2)


def counted_edges(n_edges: int, n_chance: float | None) -> str:
    counted = f"{n_edges:,} edge{'s' * (n_edges != 1)}"
    if n_chance is None or not n_edges:
        return counted
    about = f"about {round(n_chance):,}" if n_chance >= 1 else "fewer than 1"
    return f"{counted} ({about} expected by chance)"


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
        f"No edge has enough evidence in the topic's {size:,} document{'s' * (size != 1)}. "
        "More documents, or fewer topics, may show some."
    )
