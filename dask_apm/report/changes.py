"""What changed between two models, as text for a terminal."""

from typing import Any

from dask_apm.options import MIN_Z
from dask_apm.report.text import format_edge, format_topic, paragraph, wrap
from dask_apm.topics.changes import CHANGES, COUNTS, WORD_CHANGES
from dask_apm.topics.names import topic_names
from dask_apm.topics.store import StoredModel

_WAYS = ("rising", "falling")
_WORDS_NOTE = (
    "The first rising and falling words are those of the whole model. A topic lists the words that "
    "rose or fell further in it than in the whole model."
)


def format_changes(
    changes: dict[str, Any], new: StoredModel, old: StoredModel | None = None
) -> str:
    """Topics that were matched need the `old` model, for their names there."""
    is_matched = "unpaired" in changes
    heading = (
        ("Topics paired by their words" if is_matched else "Version {old_version} to {new_version}")
        + ": {old_n_documents:,} to {new_n_documents:,} documents; "
        "words: {n_words_entered:,} entered, {n_words_left:,} left"
    )
    lines = [heading.format_map(changes)]
    for change in WORD_CHANGES:
        if words := changes.get(f"words_{change}"):  # Format 1 has only their numbers.
            lines.append(wrap(f"  {change:14}", _and_more(words, changes[f"n_words_{change}"])))
    for way in _WAYS:
        if words := changes.get(f"{way}_words"):  # Earlier releases stored only the topics'.
            lines.append(wrap(f"  {way:14}", words))
    parts, names = ["\n".join(lines)], topic_names(new)
    old_names = topic_names(old) if old else names
    for facts in changes["topics"]:
        topic, was = facts["topic"], facts.get("old_topic", facts["topic"])
        title, notes = format_topic(topic, names[topic]), {}
        if is_matched:
            similarity = f"similarity {facts['similarity']:.2f}"
            notes = {"paired with": [f"old {format_topic(was, old_names[was])}", similarity]}
        elif old and old.given_names.get(was, names[topic]) != names[topic]:
            notes = {"was called": [old_names[was]]}
        parts.append(_topic(title, notes, facts))
    if unpaired := changes.get("unpaired"):
        parts.append("\n".join(map(_unpaired, unpaired)))
    if changes.get("rising_words"):
        parts.append(paragraph(_WORDS_NOTE))
    if note := edges_note(changes, new):
        parts.append(paragraph(note))
    return "\n\n".join(parts)


def edges_note(changes: dict[str, Any], new: StoredModel) -> str | None:
    """Which edges were compared, if there are any."""
    has_changes = any(own[count] for own in changes["topics"] for count in COUNTS)
    if not has_changes and not any(own["n_edges"] for own in new.manifest["topics"]):
        return None
    if changes.get("min_z", MIN_Z) <= 0:
        return "All fitted edges are compared, so many of their changes may be chance."
    match changes.get("untested"):  # Format 1 compared all edges, and lacks it.
        case [] if not has_changes:
            return "No edge appeared in a topic's graph, vanished from it or changed sign."
        case []:
            return (
                "An edge has appeared if it entered its topic's graph, and vanished if it left. A "
                f"graph holds the edges with a z-score of {changes['min_z']:g} or more."
            )
        case ["old"]:
            return (
                "The old model's edges are untested, so none counts as vanished. Those that "
                "appeared are in a new graph, and were not in the old model at all."
            )
        case ["new"]:
            return (
                "The new model's edges are untested, so none counts as appeared. Those that "
                "vanished were in an old graph, and are not in the new model at all."
            )
    return "The edges are untested, so many of their changes may be chance."


def _unpaired(facts: dict[str, Any]) -> str:
    other = "new" if facts["model"] == "old" else "old"
    return (
        f"Unpaired: {facts['model']} {format_topic(facts['topic'], facts['name'])}, "
        f"{facts['prevalence']:.1%} of the corpus; nearest to {other} topic {facts['nearest']}, "
        f"similarity {facts['similarity']:.2f}"
    )


def _and_more(items: list[str], n_all: int) -> list[str]:
    return items + [f"and {n_all - len(items):,} more"] * (n_all > len(items))


def _topic(title: str, notes: dict[str, list[str]], facts: dict[str, Any]) -> str:
    heading = (
        ": {old_prevalence:.1%} to {new_prevalence:.1%} of the corpus; "
        "{word_shift:.1%} of its tokens moved to other words"
    )
    lists = notes | {way: facts[f"{way}_words"] for way in _WAYS}
    for change, count in zip(CHANGES, COUNTS, strict=True):
        pairs = [
            format_edge(edge, edge["old_weight" if change == "vanished" else "new_weight"])
            for edge in facts["edges"]
            if edge["change"] == change
        ]
        lists[change] = pairs and _and_more(pairs, facts[count])  # All may be withheld.
    lines = [wrap(f"  {label:14}", items) for label, items in lists.items() if items]
    return "\n".join([title + heading.format_map(facts), *lines])
