"""Evaluations, comparisons, contrasts and effects: as plain data, and as text for a terminal."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.evidence.contrast.scores import MAX_Q
from dask_apm.options import ENOUGH_CLUSTERS, MIN_Z
from dask_apm.report.edges import counted
from dask_apm.report.escapes import printable
from dask_apm.report.text import format_edge, format_topic, paragraph, wrap
from dask_apm.topics.changes import CHANGES, COUNTS, WORD_CHANGES
from dask_apm.topics.names import NAME_COORDINATE, topic_names
from dask_apm.topics.store import StoredModel
from dask_apm.topics.typicality import ATYPICAL

_ITEMS, _NAMED_GROUPS = 10, 5  # in one list, and in a warning
_WAYS = ("rising", "falling")
_WORDS_NOTE = (
    "The first rising and falling words are those of the whole model. A topic lists the words that "
    "rose or fell further in it than in the whole model."
)
_WIDTH = 100  # of the effects' heading
_HEADINGS = ("term", "estimate", "std. error", "95% low", "95% high", "p-value")


def score_facts(result: xr.Dataset) -> dict[str, Any]:
    """Its figures and attributes, a row for each topic, and the pairs that counted."""
    facts = {str(name): value.item() for name, value in result.items() if not value.dims}
    facts |= result.attrs
    for dimension, rows in (("topic", None), ("pair", result.attrs.get("m"))):
        if names := [name for name, value in result.items() if value.dims == (dimension,)]:
            table = result[names].isel({dimension: slice(rows)}).to_dataframe()
            facts[f"{dimension}s"] = table.reset_index(drop=dimension == "pair").to_dict("records")
    return facts


def format_scores(facts: dict[str, dict[str, Any]]) -> str:
    sections = {
        "word_prediction": _word_prediction,
        "pseudo_likelihood": _pseudo_likelihood,
        "perplexity": _perplexity,
        "coherence": _coherence,
        "evocation": _evocation,
    }
    parts = (lines(facts[name]) for name, lines in sections.items() if name in facts)
    return "\n\n".join(map("\n".join, parts))


def _word_prediction(facts: dict[str, Any]) -> list[str]:
    lines = [
        f"Masked words: {facts['n_predictions']:,} from {facts['n_documents']:,} documents",
        _row(f"recall@{facts['top']}", f"{facts['recall']:.4f}"),
        _row("reciprocal rank", f"{facts['mrr']:.4f}"),
        _row("perplexity", f"{facts['masked_perplexity']:,.6g}"),
    ]
    if facts["n_unknown_words"]:
        left_out = f"{facts['n_unknown_words']:,}, with {facts['n_unknown_tokens']:,} tokens"
        lines.append(_row("unknown words", left_out))
    return lines


def _pseudo_likelihood(facts: dict[str, Any]) -> list[str]:
    return [
        "Log pseudo-likelihood",
        _row("per document", f"{facts['per_document']:,.6g}"),
        _row("per token", f"{facts['per_token']:,.6g}"),
    ]


def _perplexity(facts: dict[str, Any]) -> list[str]:
    return [
        "Perplexity given each length (not comparable with gensim's or scikit-learn's)",
        _row("estimate", f"{facts['perplexity']:,.6g}" + " (refuted)" * facts["refuted"]),
        _row("at least", f"{facts['at_least']:,.6g}"),
    ]


def _coherence(facts: dict[str, Any]) -> list[str]:
    topics = facts["topics"]
    lines = [
        f"Coherence of each topic's {facts['top']} words, by {facts['by']}",
        _row("", "   NPMI    UMass"),
    ]
    for topic in topics:
        missing = topic["n_missing_words"]
        note = f"  ({missing} not in the corpus)" if missing else ""
        name = f"  {printable(topic[NAME_COORDINATE])}" if NAME_COORDINATE in topic else ""
        scores = _npmi_and_umass(topic["npmi"], topic["umass"])
        lines.append(_row(f"topic {topic['topic']}", scores + name + note))
    means = (np.mean([topic[name] for topic in topics]) for name in ("npmi", "umass"))
    return [*lines, _row("mean", _npmi_and_umass(*means))]


def _evocation(facts: dict[str, Any]) -> list[str]:
    first = [
        f"{pair['word']} + {pair['neighbor']} ({pair['score']:.3g})"
        for pair in facts["pairs"][:_ITEMS]
        if pair["weight"] > 0
    ]
    return [
        f"Evocation of the first {len(facts['pairs']):,} pairs; the model's words cover "
        f"{facts['n_pairs']:,} of {facts['n_rated_pairs']:,} rated",
        _row("Evoc-1", f"{facts['evoc1']:,.1f}"),
        _row("Evoc-2", f"{facts['evoc2']:,.1f}"),
        _row("by chance", f"{facts['by_chance']:,.1f}"),
        wrap(_row("first pairs", ""), first),
    ]


def _npmi_and_umass(npmi: float, umass: float) -> str:
    return f"{npmi:7.3f}  {umass:7.3f}"


def _row(label: str, value: str) -> str:
    return f"  {label:17}{value}"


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
    if note := typicality_note(changes):
        lines.append(paragraph(note, f"  {'typicality':14}"))
    for change in WORD_CHANGES:
        if words := changes[f"words_{change}"]:
            lines.append(wrap(f"  {change:14}", _and_more(words, changes[f"n_words_{change}"])))
    for way in _WAYS:
        if words := changes[f"{way}_words"]:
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
        parts.append(_topic_changes(title, notes, facts))
    if unpaired := changes.get("unpaired"):
        parts.append("\n".join(map(_unpaired, unpaired)))
    if changes["rising_words"]:
        parts.append(paragraph(_WORDS_NOTE))
    if note := edges_note(changes, new):
        parts.append(paragraph(note))
    return "\n\n".join(parts)


def typicality_note(changes: dict[str, Any]) -> str | None:
    if not (n_new := changes.get("n_new_documents")):
        return None
    return (
        f"{changes['n_atypical_documents']:,} of {counted(n_new, 'new document')} lay below "
        f"{ATYPICAL}, as one in twenty does if they are like the old ones"
    )


def edges_note(changes: dict[str, Any], new: StoredModel) -> str | None:
    """Which edges were compared, if there are any."""
    has_changes = any(topic[count] for topic in changes["topics"] for count in COUNTS)
    if not has_changes and not any(topic["n_edges"] for topic in new.manifest["topics"]):
        return None
    if changes.get("min_z", MIN_Z) <= 0:
        return "All fitted edges are compared, so many of their changes may be chance."
    match changes["untested"]:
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


def _topic_changes(title: str, notes: dict[str, list[str]], facts: dict[str, Any]) -> str:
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


def contrast_warnings(facts: dict[str, Any]) -> list[str]:
    messages, groups = [], facts["groups"]
    if facts["n_blank"]:
        messages.append(f"documents with no {facts['by']!r} were left out: {facts['n_blank']:,}")
    few = [group for group in groups if group["n_clusters"] < ENOUGH_CLUSTERS]
    if small := few or [group for group in groups if facts["n_pairs"] and _is_too_small(group)]:
        unit = "documents" if facts["cluster"] is None else f"clusters of {facts['cluster']!r}"
        what = "a twofold difference in any edge"
        if few:
            what = f"most differences, in words or edges, with fewer than {ENOUGH_CLUSTERS} {unit}"
        names = ", ".join(f"{group['group']!r:.40}" for group in small[:_NAMED_GROUPS])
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
    edges, words = (table[table.q_value < MAX_Q] for table in (edges, words))
    if len(facts["groups"]) == 2:  # What one has less of, the other has more of.
        edges, words = (table[table.z_score > 0] for table in (edges, words))
    parts = [paragraph(heading)]
    for group in facts["groups"]:
        rows = (table[table.group == group["group"]] for table in (edges, words))
        parts.append(_group_lines(group, facts["n_pairs"] > 0, *rows))
    return "\n\n".join(parts)


def _group_lines(
    facts: dict[str, Any], has_edges: bool, edges: pd.DataFrame, words: pd.DataFrame
) -> str:
    size = counted(facts["n_documents"], "document")
    if facts["n_clusters"] < facts["n_documents"]:
        size += f" in {counted(facts['n_clusters'], 'cluster')}"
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
        wrap(f"  {label:12}", list(items)[:_ITEMS]) for label, items in listed.items() if len(items)
    ]
    if note := sensitivity_note(facts, has_edges):
        lines.append(f"  {note}")
    return "\n".join(lines)


def sensitivity_note(facts: dict[str, Any], has_edges: bool) -> str | None:
    """How little the test of a group could see, where that explains what it found."""
    if facts["n_clusters"] < ENOUGH_CLUSTERS:
        return "Too small to show most differences."
    if not has_edges or facts["n_differing_edges"]:
        return None
    if _is_too_small(facts):
        return "Too small to show that an edge differs, even twofold."
    return (
        f"A twofold difference would have shown in {facts['n_sensitive_pairs']:,} of the "
        f"{facts['n_tested_pairs']:,} pairs that were tested."
    )


def format_effects(table: pd.DataFrame, names: Sequence[str]) -> str:
    rows = [_effect_cells(row) for row in table.itertuples()]
    return _topic_blocks(_effects_heading(table), _HEADINGS, rows, table.topic, names)


def format_prevalence(table: pd.DataFrame, names: Sequence[str]) -> str:
    """A curve is listed at a few of its points."""
    columns = table.columns[1 : table.columns.tolist().index("estimate")]
    heading = f"{_regressed(table.attrs)} Estimates are in percent, {_errors(table.attrs)}"
    shown = table
    for name in table[columns].select_dtypes(["number", "datetime"]):
        values = np.unique(table[name])
        places = np.linspace(0, values.size - 1, _ITEMS).round().astype(int)
        shown = shown[shown[name].isin(values[places])]
    heading += " --json has more points of each curve." * (len(shown) < len(table))
    labels = shown[columns].astype(str).map(printable).agg(", ".join, axis=1)
    rows = [
        [label, *(f"{100 * value:.1f}".replace("nan", "-") for value in values)]
        for label, values in zip(labels, shown[["estimate", "low", "high"]].values, strict=True)
    ]
    headings = printable(", ".join(columns)), "estimate", "95% low", "95% high"
    return _topic_blocks(heading, headings, rows, shown.topic, names)


def _topic_blocks(
    heading: str,
    headings: Sequence[str],
    rows: list[list[str]],
    topics: pd.Series,
    names: Sequence[str],
) -> str:
    """A table for each topic, of the `rows` that are its own."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        numbers = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
        return "  ".join(["", cells[0].ljust(widths[0]), *numbers])

    blocks = {j: [format_topic(j, names[j]), line(headings)] for j in topics.unique().tolist()}
    for topic, cells in zip(topics, rows, strict=True):
        blocks[topic].append(line(cells))
    return "\n\n".join(
        [textwrap.fill(printable(heading), _WIDTH), *map("\n".join, blocks.values())]
    )


def _regressed(facts: Mapping[Any, Any]) -> str:
    where = "" if facts["where"] is None else f" where {facts['where']}"
    return (
        f"Each topic's prevalence is regressed on {facts['formula']}, in {facts['n_documents']:,} "
        f"documents{where}."
    )


def _errors(facts: Mapping[Any, Any]) -> str:
    if facts["cluster"] is None:
        return "and errors are robust."
    return f"and errors are clustered by {facts['cluster']} ({facts['n_clusters']:,} clusters)."


def _effects_heading(table: pd.DataFrame) -> str:
    facts = table.attrs
    sentences = [
        f"{_regressed(facts)} Estimates are in percentage points, {_errors(facts)}",
        *(f"The baseline of {name} is {first}." for name, first in facts["baselines"].items()),
        *(
            f"Groups are compared at the mean of {name}, {mean}, or on a spline by their mean gap."
            for name, mean in facts["centers"].items()
        ),
    ]
    if table.std_error.isna().any():
        unit = "cluster" if facts["cluster"] else "document"
        sentences.append(f"A term that rests on a single {unit} has no interval.")
    if re.search(r"\b(bs|cr|poly)\s*\(", facts["formula"]):
        sentences.append("A curve's terms say little one by one; prevalence gives the curve.")
    return " ".join(sentences)


def _effect_cells(row: Any) -> list[str]:
    # As many decimals as the error warrants, which for a slope may be many.
    error = 100 * row.std_error
    decimals = max(2, 1 - math.floor(math.log10(error))) if error > 0 else 2
    form = f".{decimals}f" if decimals < 8 else ".2e"
    values = row.estimate, row.std_error, row.low, row.high
    numbers = (format(100 * value, form).replace("nan", "-") for value in values)
    p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}".replace("nan", "-")
    return [printable(row.term), *numbers, p_value]
