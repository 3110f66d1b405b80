"""What differs between two models whose topics have the same numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import StoredModel

CHANGES = ("appeared", "vanished", "changed sign")
COUNTS = tuple(f"n_{change.replace(' ', '_')}" for change in CHANGES)
_SUMMARY_ITEMS = 5


def differences(
    old: StoredModel, new: StoredModel
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """For each topic, how far it moved, and its edges that changed, the strongest first."""
    if len(old.topics) != len(new.topics):
        raise InputError(
            f"topics are compared by number, and the models have {len(old.topics)} and "
            f"{len(new.topics)}"
        )
    codes, words = pd.factorize(np.concatenate([new.words, old.words]))
    models = (old, codes[new.words.size :]), (new, codes[: new.words.size])
    moved = np.zeros((len(new.topics), words.size))
    for sign, (model, places) in zip((-1, 1), models, strict=True):
        moved[:, places] += sign * model.by_word("share")
    for topic in new.topics:
        old_edges, new_edges = (_edges(*own, topic, words.size) for own in models)
        edges = _changed_edges(old_edges, new_edges, words)
        before, after = (model.manifest["topics"][topic]["prevalence"] for model in (old, new))
        facts = {
            "topic": topic,
            "old_prevalence": before,
            "new_prevalence": after,
            "prevalence_change": after - before,
            "word_shift": float(np.abs(moved[topic]).sum() / 2),
            "rising_words": _leading(words, moved[topic]),
            "falling_words": _leading(words, -moved[topic]),
            **{n: int((edges.change == own).sum()) for n, own in zip(COUNTS, CHANGES, strict=True)},
        }
        edges.insert(0, "topic", topic)
        yield facts, edges


def totals(old: StoredModel, new: StoredModel) -> dict[str, int]:
    n_common = len(set(old.words).intersection(new.words))
    return {
        "old_version": old.version.number,
        "new_version": new.version.number,
        "old_n_documents": sum(old.manifest["tile_sizes"]),
        "new_n_documents": sum(new.manifest["tile_sizes"]),
        "n_words_entered": new.words.size - n_common,
        "n_words_left": old.words.size - n_common,
    }


def with_strongest(facts: dict[str, Any], edges: pd.DataFrame) -> dict[str, Any]:
    strongest = edges.groupby("change", sort=False).head(_SUMMARY_ITEMS).drop(columns="topic")
    return facts | {"edges": strongest.to_dict("records")}


def summarise(old: StoredModel, new: StoredModel) -> dict[str, Any]:
    """As plain data, holding one topic's edges at a time."""
    return totals(old, new) | {"topics": [with_strongest(*own) for own in differences(old, new)]}


def _leading(words: Array, moved: Array) -> list[str]:
    ranked = np.argsort(-moved, kind="stable")[:_SUMMARY_ITEMS]
    return list(words[ranked[moved[ranked] > 0]])


def _edges(model: StoredModel, places: Array, topic: int, n_words: int) -> pd.DataFrame:
    """Indexed by a number for the pair of words that is the same for both models."""
    pairs = sp.triu(model.matrix("edges", topic), format="coo")
    pairs.eliminate_zeros()
    strength = model.matrix("strength", topic)[pairs.row, pairs.col] if pairs.nnz else np.empty(0)
    first, second = np.sort([places[pairs.row], places[pairs.col]], axis=0)
    return pd.DataFrame({"weight": pairs.data, "strength": strength}, first * n_words + second)


def _changed_edges(old: pd.DataFrame, new: pd.DataFrame, words: Array) -> pd.DataFrame:
    old, new = old.align(new, fill_value=0.0)
    changed = np.sign(old.weight) != np.sign(new.weight)
    old, new = old[changed], new[changed]
    first, second = np.divmod(new.index.to_numpy(), words.size)
    table = {
        "word": pd.Series(words[first], dtype=str),
        "neighbor": pd.Series(words[second], dtype=str),
        "change": pd.Series(
            np.select([old.weight == 0, new.weight == 0], CHANGES[:2], CHANGES[2]), dtype=str
        ),
        "old_weight": old.weight.to_numpy(),
        "new_weight": new.weight.to_numpy(),
        "strength": np.maximum(old.strength.abs(), new.strength.abs()).to_numpy(),
    }
    ordered = pd.DataFrame(table).sort_values("strength", ascending=False, kind="stable")
    return ordered.reset_index(drop=True)
