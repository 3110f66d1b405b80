"""What differs between two models: in their vocabularies, and in each pair of topics."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.kernels.records import Array
from dask_apm.options import MIN_Z
from dask_apm.topics.pairing import Overlap
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import is_supported

CHANGES = ("appeared", "vanished", "changed sign")
COUNTS = tuple(f"n_{change.replace(' ', '_')}" for change in CHANGES)
WORD_CHANGES = ("entered", "left")
_SUMMARY_ITEMS, _SUMMARY_WORDS = 5, 10
_ROUNDING = 1e-12  # of a share


def differences(
    both: Overlap, pairs: Iterable[tuple[int, int]], min_z: float
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """For each old and new topic, how far it moved, and its changed edges, the strongest first.

    Only the words that both models have count. The changes are those of the graphs at `min_z`.
    """
    old, new, words = both.old, both.new, both.words
    for was, topic in pairs:
        moved = both.shares[1][topic] - both.shares[0][was]
        sides = _edges(old, both.places[0], was, min_z), _edges(new, both.places[1], topic, min_z)
        edges = _changed_edges(*sides, words)
        before = old.manifest["topics"][was]["prevalence"]
        after = new.manifest["topics"][topic]["prevalence"]
        facts = {
            "topic": topic,
            "old_prevalence": before,
            "new_prevalence": after,
            "prevalence_change": after - before,
            "word_shift": float(np.abs(moved).sum() / 2),
            "rising_words": _leading(words, moved),
            "falling_words": _leading(words, -moved),
            **{n: int((edges.change == own).sum()) for n, own in zip(COUNTS, CHANGES, strict=True)},
        }
        edges.insert(0, "topic", topic)
        yield facts, edges


def changed_words(both: Overlap) -> pd.DataFrame:
    """Those that entered and those that left, each by their share of all the model's tokens."""
    tables, sides = [], [(both.new, both.places[1]), (both.old, both.places[0])]
    for change, (model, kept) in zip(WORD_CHANGES, sides, strict=True):
        prevalence = np.array([topic["prevalence"] for topic in model.manifest["topics"]])
        share = np.delete(prevalence @ model.by_word("share"), kept)
        table = pd.DataFrame(
            {"word": np.delete(model.words, kept), "change": change, "share": share}
        )
        tables.append(table.sort_values("share", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True).astype({"word": str, "change": str})


def totals(both: Overlap, min_z: float) -> dict[str, Any]:
    old, new, words = both.old, both.new, changed_words(both)
    lists = {change: words.word[words.change == change].tolist() for change in WORD_CHANGES}
    return {
        "old_version": old.version.number,
        "new_version": new.version.number,
        "old_n_documents": sum(old.manifest["tile_sizes"]),
        "new_n_documents": sum(new.manifest["tile_sizes"]),
        **{f"n_words_{change}": len(own) for change, own in lists.items()},
        **{f"words_{change}": own[:_SUMMARY_WORDS] for change, own in lists.items()},
        "min_z": min_z,
        "untested": [side for side, own in (("old", old), ("new", new)) if not own.has_evidence],
    }


def with_strongest(facts: dict[str, Any], edges: pd.DataFrame) -> dict[str, Any]:
    strongest = edges.groupby("change", sort=False).head(_SUMMARY_ITEMS).drop(columns="topic")
    return facts | {"edges": strongest.to_dict("records")}


def summarise(old: StoredModel, new: StoredModel, in_corpus: Array) -> dict[str, Any]:
    """The changes of the graphs as plain data, holding one topic's edges at a time.

    A word that left is named only if it is still `in_corpus`, since it may else be someone's name.
    """
    both = Overlap(old, new)
    found = differences(both, both.by_number(), MIN_Z)
    words = changed_words(both).query("change == 'left'").word
    return totals(both, MIN_Z) | {
        "words_left": words[words.isin(in_corpus)][:_SUMMARY_WORDS].tolist(),
        "topics": [with_strongest(*own) for own in found],
    }


def _leading(words: Array, moved: Array) -> list[str]:
    ranked = np.argsort(-moved, kind="stable")[:_SUMMARY_ITEMS]
    return list(words[ranked[moved[ranked] > _ROUNDING]])


def _edges(model: StoredModel, places: Array, topic: int, min_z: float) -> pd.DataFrame:
    """Between the words at `places`, indexed by a number for the pair of their ranks there.

    If they can be tested, the column ``in_graph`` has 1 for those that pass, and else 0.
    """
    pairs = sp.triu(model.matrix("edges", topic)[places][:, places], format="coo")
    pairs.eliminate_zeros()
    ends = places[pairs.row], places[pairs.col]
    strength = model.matrix("strength", topic)[ends] if pairs.nnz else np.empty(0)
    index = pairs.row.astype(np.int64) * places.size + pairs.col
    table = pd.DataFrame({"weight": pairs.data, "strength": strength}, index)
    if min_z > 0 and model.has_evidence:
        z_score = model.matrix("z_score", topic)[ends] if pairs.nnz else np.empty(0)
        table["in_graph"] = is_supported(strength, z_score, min_z).astype(float)
    return table.sort_index()


def _changed_edges(old: pd.DataFrame, new: pd.DataFrame, words: Array) -> pd.DataFrame:
    old, new = old.align(new, axis=0, fill_value=0.0)
    # An untested model goes by the other's graph, or all its chance edges would count as changes.
    before, after = (
        np.sign(own.weight) * own.get("in_graph", other.get("in_graph", 1))
        for own, other in ((old, new), (new, old))
    )
    changed = before != after
    old, new, is_absent = old[changed], new[changed], [before[changed] == 0, after[changed] == 0]
    first, second = np.divmod(new.index.to_numpy(), words.size)
    table = {
        "word": pd.Series(words[first], dtype=str),
        "neighbor": pd.Series(words[second], dtype=str),
        "change": pd.Series(np.select(is_absent, CHANGES[:2], CHANGES[2]), dtype=str),
        "old_weight": old.weight.to_numpy(),
        "new_weight": new.weight.to_numpy(),
        "strength": np.maximum(old.strength.abs(), new.strength.abs()).to_numpy(),
    }
    ordered = pd.DataFrame(table).sort_values("strength", ascending=False, kind="stable")
    return ordered.reset_index(drop=True)
