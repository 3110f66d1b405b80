"""Summaries of corpora and models: as plain data, and as text for a terminal."""

import html
import itertools
import textwrap
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pandas as pd
from dask.utils import format_bytes

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine.memory import size_text
from dask_apm.errors import StoreError
from dask_apm.options import MIN_Z
from dask_apm.report import edges as notes
from dask_apm.report.escapes import printable
from dask_apm.text.cleaning.settings import (
    cleaning_options,
    cleaning_table,
    dropped_note,
    dropped_shares,
)
from dask_apm.topics import tables
from dask_apm.topics.families import by_family
from dask_apm.topics.names import topic_names
from dask_apm.topics.store import STABILITY, StoredModel

_REPR_TOPICS, _REPR_WORDS, _REPR_EDGES = 10, 6, 4
_CLEANING_ROWS = 8
_WIDTH = 80
_PLANNED_SIZES = ("memory_limit", "working_memory", "memory_needed", "disk_uncompressed")
_QUANTILES = {"min": 0, "25%": 0.25, "50%": 0.5, "75%": 0.75, "99%": 0.99, "max": 1}


def corpus_totals(corpus: StoredCorpus) -> dict[str, Any]:
    """Those that take no reading."""
    manifest = corpus.version.manifest
    totals = {name: manifest[name] for name in ("n_documents", "n_words", "n_tokens")}
    return {"kind": "corpus", "version": corpus.version.number, **totals}


def corpus_facts(corpus: StoredCorpus) -> dict[str, Any]:
    manifest, vocabulary = corpus.version.manifest, corpus.vocabulary
    commonest = np.argsort(-vocabulary.tokens, kind="stable")[:10]
    lengths, n_documents = corpus.ledger("lengths").T
    quantiles = np.zeros(len(_QUANTILES))
    if lengths.size:  # A selection may be empty.
        shares = list(_QUANTILES.values())
        quantiles = np.quantile(lengths, shares, method="inverted_cdf", weights=n_documents)
    return {
        **corpus_totals(corpus),
        "n_empty_documents": int(n_documents[lengths == 0].sum()),
        "length_quantiles": dict(zip(_QUANTILES, map(int, quantiles), strict=True)),
        "commonest_words": list(vocabulary.word[commonest[vocabulary.tokens[commonest] > 0]]),
        "metadata": {column["name"]: column["type"] for column in corpus.metadata},
        **cleaning_facts(manifest),
        "n_segments": len(manifest["segments"]),
        "size_on_disk": corpus.version.root.n_bytes(),
    }


def model_facts(model: StoredModel) -> dict[str, Any]:
    """Without those that its kind lacks, or that only a fit would give."""
    manifest, history = model.manifest, model.manifest["history"]
    facts = {
        "kind": "model",
        "version": model.version.number,
        "model": manifest["model"],
        "variant": manifest["variant"],
        "formula": manifest["formula"],
        "n_topics": len(model.topics),
        "names": model.given_names or None,
        "n_documents": sum(manifest["tile_sizes"]),
        "n_words": manifest["n_words"],
        "n_edges": notes.n_in_graphs(model),
        "n_expected_by_chance": notes.n_by_chance(model, model.topics, MIN_Z),
        "edges_note": notes.untested_note(model) or notes.thin_note(model),
        "penalty": manifest["penalty"],
        "length_scale": manifest["length_scale"],
    }
    if history:
        facts["n_iterations"], facts["objective"] = len(history), history[-1]["objective"]
        facts["converged"] = manifest["converged"]
    return {name: value for name, value in facts.items() if value is not None}


def cleaning_facts(corpus: dict[str, Any]) -> dict[str, Any]:
    """From a corpus's manifest, or what a model holds of it. Nothing for options that are off."""
    facts = {name: corpus.get(name) for name in ("where", "split", "cluster_column")}
    facts["cleaning_options"] = cleaning_options(corpus)
    facts["dropped"], facts["cleaning"] = dropped_shares(corpus), records(cleaning_table(corpus))
    return {name: value for name, value in facts.items() if value}


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """JSON has no NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def topic_facts(
    model: StoredModel, n_words: int, n_edges: int, sign: str, by: str, min_z: float
) -> list[dict[str, Any]]:
    words = tables.top_words(model, n_words, by)
    edges = tables.top_edges(model, n_edges, sign, min_z)
    return [
        {
            "topic": topic,
            **({"name": facts.get("name")} if model.given_names else {}),
            **({"family": family} if family else {}),
            "prevalence": facts["prevalence"],
            "stability": facts.get(STABILITY),
            "n_edges": notes.n_shown(model, topic, min_z),
            "n_expected_by_chance": notes.n_by_chance(model, [topic], min_z),
            "words": words[words.topic == topic].drop(columns="topic").to_dict("records"),
            "edges": edges[edges.topic == topic].drop(columns="topic").to_dict("records"),
        }
        for topic, family in by_family(model).items()
        for facts in [model.manifest["topics"][topic]]
    ]


def summary_table(model: StoredModel, n_words: int, n_edges: int) -> pd.DataFrame:
    min_z = tables.graph_min_z(model)
    topics = topic_facts(model, n_words, n_edges, "positive", "relevance", min_z)
    numbers, names = [topic["topic"] for topic in topics], topic_names(model)
    table = {
        "topic": numbers,
        "name": [printable(names[number]) for number in numbers],
        "prevalence": [topic["prevalence"] for topic in topics],
        "words": [printable(", ".join(_words(topic))) for topic in topics],
        "edges": [printable(", ".join(_edges(topic))) for topic in topics],
        "stability": np.array([topic["stability"] for topic in topics], float),
    }
    if "family" in topics[0]:
        table["family"] = [printable(topic["family"]) for topic in topics]
    return notes.with_untested_note(pd.DataFrame(table, numbers), model)


def format_facts(facts: dict[str, Any]) -> str:
    labels = [name.removeprefix("n_").replace("_", " ") for name in facts]
    width = max(map(len, labels)) + 2
    lines = []
    for label, (name, value) in zip(labels, facts.items(), strict=True):
        if name == "cleaning":
            lines.append(label.ljust(width) + f"\n{' ' * width}".join(_cleaning_lines(value)))
            continue
        if name == "dropped" or name.endswith("_note"):
            note = dropped_note(value) if name == "dropped" else value
            lines.append(paragraph(note, label.ljust(width)))
            continue
        if name == "size_on_disk":
            value = format_bytes(value)
        elif name == "n_expected_by_chance":
            value = round(value)
        elif name in _PLANNED_SIZES:
            value = size_text(value, up=name == "memory_needed")
        elif isinstance(value, dict):
            value = [f"{key}: {_show(item)}" for key, item in value.items()]
        is_list = isinstance(value, list)
        lines.append(
            wrap(label.ljust(width), value) if is_list else label.ljust(width) + _show(value)
        )
    return "\n".join(lines)


def _cleaning_lines(entries: list[dict[str, Any]]) -> list[str]:
    """The commonest of each rule."""
    lines = [f"{'rule':12}{'documents':>9}  text"]
    for rule, group in itertools.groupby(entries, lambda entry: entry["rule"]):
        of_rule = list(group)
        for entry in of_rule[:_CLEANING_ROWS]:
            text = textwrap.shorten(printable(entry["text"]), 60, placeholder="…")
            lines.append(f"{rule:12}{entry['n_documents']:9,}  {text}")
        if len(of_rule) > _CLEANING_ROWS:
            lines.append(f"{rule:23}and {len(of_rule) - _CLEANING_ROWS:,} more, which --json lists")
    return lines


def format_choice(table: pd.DataFrame) -> str:
    numbers = table.n_topics.tolist()
    best = numbers[table.recommended.argmax()]
    shown = table.assign(recommended=np.where(table.recommended, "yes", ""))
    formats = {"masked_perplexity": "{:,.1f}".format}
    lines = shown.to_string(
        index=False, na_rep="-", float_format="{:.3f}".format, formatters=formats
    )
    advice = f"Recommended: {best}, {table.attrs['rule']}."
    if best == numbers[-1] > numbers[0]:
        advice += " It is the largest that was tried, so try larger ones too."
    return "\n".join([*map(str.rstrip, lines.splitlines()), "", paragraph(advice)])


def format_similar(table: pd.DataFrame, names: list[str]) -> str:
    lines = [
        f"{row.similarity:10.2f}{row.correlation:13.2f}  "
        + " and ".join(f"{j} ({printable(names[j])})" for j in (row.topic, row.other))
        for row in cast(Iterable[Any], table.itertuples())
    ]
    note = "The similarity is of their words, and the correlation of their weights in documents."
    return "\n".join(["similarity  correlation  topics", *lines, "", paragraph(note)])


def format_topics(
    model: StoredModel, topics: list[dict[str, Any]], sign: str | None, min_z: float
) -> str:
    """Of `topic_facts`. `sign` is that of the edges that were asked for, if any were."""
    parts, family = [], None
    for topic in topics:
        if family != (family := topic.get("family")):
            parts.append(f"== Family: {printable(str(family))} ==")
        lack = notes.empty_note(model, topic["topic"], min_z)
        if topic["n_edges"] and sign and not topic["edges"]:
            lack = f"(none is {sign})"
        parts.append(_topic_lines(topic, lack))
    if any(edge["weight"] < 0 for topic in topics for edge in topic["edges"]):
        parts.append(paragraph(f"a - b: {notes.NEGATIVE}."))
    if note := notes.untested_note(model):
        parts.append(paragraph(note))
    return "\n\n".join(parts)


def _topic_lines(topic: dict[str, Any], lack: str | None) -> str:
    label = "  edges  "
    counted = notes.counted_edges(topic["n_edges"], topic["n_expected_by_chance"])
    stability = "" if topic["stability"] is None else f", stability {topic['stability']:.2f}"
    return (
        f"{format_topic(topic['topic'], topic.get('name'))}: "
        f"{topic['prevalence']:.0%} of the corpus, {counted}{stability}\n"
        f"{wrap('  words  ', _words(topic))}\n"
        f"{paragraph(lack, label) if lack else wrap(label, _edges(topic))}"
    )


def _words(topic: dict[str, Any]) -> list[str]:
    return [entry["word"] for entry in topic["words"]]


def _edges(topic: dict[str, Any]) -> list[str]:
    return [format_edge(edge, edge["weight"]) for edge in topic["edges"]]


def _model_heading(model: StoredModel) -> list[str]:
    facts = model_facts(model)
    remark = ""
    if "edges_note" in facts:
        remark = " (none has enough evidence)" if model.has_evidence else " (untested)"
    heading = [facts["model"], facts["variant"]]
    heading += [f"{key} {facts[key]:.3g}" for key in ("penalty", "length_scale") if key in facts]
    if "converged" in facts:
        ending = "converged" if facts["converged"] else "stopped"
        heading.append(f"{ending} at iteration {facts['n_iterations']}")
    else:
        heading[1] = "from parameters"
    return [
        f"<dask_apm.Model: {', '.join(heading)}>",
        f"topics: {facts['n_topics']}, words: {facts['n_words']:,}, "
        f"documents: {facts['n_documents']:,}, edges: {facts['n_edges']:,}{remark}",
    ]


def describe_model(model: StoredModel) -> str:
    lines = _model_heading(model)
    try:
        lists = tables.word_lists(model, _REPR_WORDS)
    except StoreError as error:  # Format 1 needs its arrays for this, and they may have gone.
        return "\n".join([*lines, printable(str(error))])
    for number, topic in enumerate(model.manifest["topics"][:_REPR_TOPICS]):
        words = ": ".join(filter(None, [topic.get("name"), ", ".join(lists[number])]))
        lines.append(f"{number:3} {topic['prevalence']:4.0%}  {printable(words)}")
    if len(model.topics) > _REPR_TOPICS:
        lines.append(f"    and {len(model.topics) - _REPR_TOPICS} more")
    return "\n".join(lines)


def model_html(model: StoredModel) -> str:
    rows = [_row("th", "Topic", "Share", "Words", "Strongest edges")]
    lists, min_z = tables.word_lists(model, _REPR_WORDS), tables.graph_min_z(model)
    for topic, facts in enumerate(model.manifest["topics"][:_REPR_TOPICS]):
        edges = tables.topic_edges(model, topic, _REPR_EDGES, "positive", min_z=min_z)
        pairs = map("{} + {}".format, map(_word, edges.word), map(_word, edges.neighbor))
        words = ", ".join(map(_word, lists[topic]))
        title = f"{topic}: {_word(facts['name'])}" if facts.get("name") else str(topic)
        listed = ", ".join(pairs) or html.escape(notes.empty_note(model, topic, min_z) or "")
        rows.append(_row("td", title, f"{facts['prevalence']:.0%}", words, listed))
    heading = "<br>".join(map(html.escape, _model_heading(model)))
    n_more = len(model.topics) - _REPR_TOPICS
    more = f"<p>and {n_more} more</p>" * (n_more > 0)
    return f"<div><p>{heading}</p><table>{''.join(rows)}</table>{more}</div>"


def _word(word: str) -> str:
    """Apart from its neighbors, which right-to-left text would reorder, and from MathJax."""
    return f'<bdi class="tex2jax_ignore mathjax_ignore">{html.escape(printable(word))}</bdi>'


def _row(tag: str, *cells: str) -> str:
    inside = "".join(f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in cells)
    return f"<tr>{inside}</tr>"


def format_edge(edge: dict[str, Any], weight: float) -> str:
    return f"{edge['word']} {'+' if weight > 0 else '-'} {edge['neighbor']}"


def format_topic(number: int, name: str | None) -> str:
    return f"Topic {number} ({printable(name)})" if name else f"Topic {number}"


def _show(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.7g}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def paragraph(text: str, label: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=" " * len(label))


def wrap(label: str, items: list[str]) -> str:
    """A list after a label, broken only between items."""
    lines = [""]
    for item in map(printable, map(str, items or ["(none)"])):
        if lines[-1] and len(label) + len(lines[-1]) + len(item) + 2 > _WIDTH:
            lines.append("")
        lines[-1] += f" {item}," if lines[-1] else f"{item},"
    return label + f"\n{' ' * len(label)}".join(lines).removesuffix(",")
