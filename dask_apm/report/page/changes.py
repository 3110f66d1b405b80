"""What the page shows of the last re-fit."""

from typing import Any

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.options import MIN_Z
from dask_apm.report.results import edges_note, typicality_note
from dask_apm.storage.versions import open_version, version_numbers
from dask_apm.topics.changes import (
    COUNTS,
    WORD_CHANGES,
    Overlap,
    changed_words,
    differences,
    withheld_words,
)
from dask_apm.topics.store import StoredModel


def page_changes(model: StoredModel, corpus: StoredCorpus | None) -> dict[str, Any] | None:
    """The stored summary has the start of each list. The earlier version gives the rest."""
    if not (stored := model.manifest["changes"]):
        return None
    changes = _in_full(stored, model, corpus) or stored
    topics = [topic | {"edges": list(map(_edge, topic["edges"]))} for topic in changes["topics"]]
    notes = {"edges_note": edges_note(stored, model), "typicality_note": typicality_note(stored)}
    return changes | notes | {"topics": topics, "is_whole": changes is not stored}


def _in_full(
    stored: dict[str, Any], model: StoredModel, corpus: StoredCorpus | None
) -> dict[str, Any] | None:
    """None if that version is gone. In a copy of the model, another may have its number."""
    root, number = model.version.root, stored["old_version"]
    if number not in version_numbers(root):
        return None
    both = Overlap(StoredModel(open_version(root, "model", number)), model)
    if both.prevalences[0].tolist() != [topic["old_prevalence"] for topic in stored["topics"]]:
        return None
    named = {*stored.get("words_left", ())}
    named |= {e[end] for t in stored["topics"] for e in t["edges"] for end in ("word", "neighbor")}
    if corpus:
        named.update(corpus.vocabulary.word[corpus.vocabulary.document_frequency > 0])
    withheld, topics = withheld_words(both, named), []
    found = differences(both, both.by_number(), MIN_Z, withheld)
    for topic, (facts, edges) in zip(stored["topics"], found, strict=True):
        counts = {name: facts[name] for name in COUNTS}
        topics.append(topic | counts | {"edges": edges.to_dict("records")})
    words = changed_words(both)
    words = words[~words.word.isin(withheld)]
    lists = {f"words_{way}": words.word[words.change == way].tolist() for way in WORD_CHANGES}
    return stored | lists | {"topics": topics}


def _edge(edge: dict[str, Any]) -> tuple[str, str, str, bool]:
    weight = edge["old_weight" if edge["change"] == "vanished" else "new_weight"]
    return edge["word"], edge["neighbor"], edge["change"], weight > 0
