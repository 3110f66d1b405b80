"""What changed between two models, as text for a terminal."""

from typing import Any

from dask_apm.report.text import format_edge, wrap
from dask_apm.topics.changes import CHANGES, COUNTS


def format_changes(changes: dict[str, Any]) -> str:
    heading = (
        "Version {old_version} to {new_version}: {old_n_documents:,} to {new_n_documents:,} "
        "documents; words: {n_words_entered:,} entered, {n_words_left:,} left"
    )
    return "\n\n".join([heading.format_map(changes), *map(_topic, changes["topics"])])


def _topic(facts: dict[str, Any]) -> str:
    heading = (
        "Topic {topic}: {old_prevalence:.1%} to {new_prevalence:.1%} of the corpus; "
        "{word_shift:.1%} of its tokens moved to other words"
    )
    lists = {"rising": facts["rising_words"], "falling": facts["falling_words"]}
    for change, count in zip(CHANGES, COUNTS, strict=True):
        pairs = [
            format_edge(edge, edge["new_weight"] or edge["old_weight"])
            for edge in facts["edges"]
            if edge["change"] == change
        ]
        n_more = facts[count] - len(pairs)
        lists[change] = pairs + [f"and {n_more:,} more"] * (n_more > 0)
    lines = [wrap(f"  {label:14}", items) for label, items in lists.items() if items]
    return "\n".join([heading.format_map(facts), *lines])
