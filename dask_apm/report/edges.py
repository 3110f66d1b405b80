"""How the edges that people see are counted, and what they are told about them."""

import pandas as pd

from dask_apm.options import MIN_Z
from dask_apm.topics import tables
from dask_apm.topics.store import N_SUPPORTED, StoredModel

NEGATIVE = "less often together than the topic and the other words predict"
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
