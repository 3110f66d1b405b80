"""A contrast as text for a terminal, and what to warn of."""

from typing import Any

import numpy as np
import pandas as pd

from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.options import ENOUGH_CLUSTERS
from dask_apm.report.escapes import printable
from dask_apm.report.text import format_topic, paragraph, wrap

_ITEMS, _NAMED_GROUPS = 10, 5


def doubts_about(facts: dict[str, Any]) -> list[str]:
    messages, groups = [], facts["groups"]
    if facts["n_blank"]:
        messages.append(f"documents with no {facts['by']!r} were left out: {facts['n_blank']:,}")
    few = [own for own in groups if own["n_clusters"] < ENOUGH_CLUSTERS]
    if small := few or [own for own in groups if facts["n_pairs"] and _is_too_small(own)]:
        unit = "documents" if facts["cluster"] is None else f"clusters of {facts['cluster']!r}"
        what = "a twofold difference in any edge"
        if few:
            what = f"most differences, in words or edges, with fewer than {ENOUGH_CLUSTERS} {unit}"
        names = ", ".join(f"{own['group']!r:.40}" for own in small[:_NAMED_GROUPS])
        more = f" and {len(small) - _NAMED_GROUPS} more" * (len(small) > _NAMED_GROUPS)
        messages.append(
            f"{len(small)} of the {len(groups)} groups ({names}{more}) "
            f"{'is' if len(small) == 1 else 'are'} too small to show {what}. Finding nothing there "
            "is no sign that they are like the rest"
        )
    return messages


def _is_too_small(group: dict[str, Any]) -> bool:
    return not (group["n_sensitive_pairs"] or group["n_differing_edges"])


def format_contrast(edges: pd.DataFrame, words: pd.DataFrame, facts: dict[str, Any]) -> str:
    heading = f"Each {printable(facts['by'])} against the rest"
    if facts["topic"] is not None:
        heading += f", within {format_topic(facts['topic'], facts['topic_name'])}"
    if facts["cluster"] is not None:
        heading += f", clustered by {printable(facts['cluster'])}"
    heading += (
        f". Up to {MAX_Q:.0%} of these differences are expected to be false. A factor says how "
        "many times as often two words meet in the group as in the rest, given how often each "
        "is used."
    )
    heading += " The model has no edges to compare." * (not facts["n_pairs"])
    edges, words = (own[own.q_value < MAX_Q] for own in (edges, words))
    if len(facts["groups"]) == 2:  # What one has less of, the other has more of.
        edges, words = (own[own.z_score > 0] for own in (edges, words))
    parts = [
        _group(
            own,
            edges[edges.group == own["group"]],
            words[words.group == own["group"]],
            has_edges=facts["n_pairs"] > 0,
        )
        for own in facts["groups"]
    ]
    return "\n\n".join([paragraph(heading), *parts])


def _group(
    facts: dict[str, Any], edges: pd.DataFrame, words: pd.DataFrame, *, has_edges: bool
) -> str:
    size = f"{facts['n_documents']:,} document{'s' * (facts['n_documents'] != 1)}"
    if facts["n_clusters"] < facts["n_documents"]:
        size += f" in {facts['n_clusters']:,} cluster{'s' * (facts['n_clusters'] != 1)}"
    lines = [
        f"{printable(str(facts['group']))}: {size}; "
        f"differing edges: {facts['n_differing_edges']:,}, words: {facts['n_differing_words']:,}"
    ]
    factors = np.exp(edges.inside - edges.outside)
    pairs = [
        f"{a} + {b} ×{f:.{int(f < 10) + (f < 1)}f}"
        for a, b, f in zip(edges.word, edges.neighbor, factors, strict=True)
    ]
    listed = {
        "links more": np.array(pairs, object)[edges.z_score > 0],
        "links less": np.array(pairs, object)[edges.z_score < 0],
        "uses more": words.word[words.z_score > 0],
        "uses less": words.word[words.z_score < 0],
    }
    lines += [
        wrap(f"  {label:12}", list(own)[:_ITEMS]) for label, own in listed.items() if len(own)
    ]
    if facts["n_clusters"] < ENOUGH_CLUSTERS:
        lines.append("  Too small to show most differences.")
    elif has_edges and _is_too_small(facts):
        lines.append("  Too small to show that an edge differs, even twofold.")
    elif has_edges and not facts["n_differing_edges"]:
        lines.append(
            f"  A twofold difference would have shown in {facts['n_sensitive_pairs']:,} of the "
            f"{facts['n_tested_pairs']:,} pairs that were tested."
        )
    return "\n".join(lines)
