"""The results of evaluations: as plain data, and as text for a terminal."""

from typing import Any

import numpy as np
import xarray as xr

from dask_apm.report.escapes import printable
from dask_apm.report.text import wrap
from dask_apm.topics.names import NAME_COORDINATE

_SHOWN_PAIRS = 10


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
    return "\n\n".join(
        "\n".join(lines(facts[name])) for name, lines in _SECTIONS.items() if name in facts
    )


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
        scores = _both(topic["npmi"], topic["umass"])
        lines.append(_row(f"topic {topic['topic']}", scores + name + note))
    means = (np.mean([topic[name] for topic in topics]) for name in ("npmi", "umass"))
    return [*lines, _row("mean", _both(*means))]


def _evocation(facts: dict[str, Any]) -> list[str]:
    first = [
        f"{pair['word']} + {pair['neighbor']} ({pair['score']:.3g})"
        for pair in facts["pairs"][:_SHOWN_PAIRS]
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


def _both(npmi: float, umass: float) -> str:
    return f"{npmi:7.3f}  {umass:7.3f}"


def _row(label: str, value: str) -> str:
    return f"  {label:17}{value}"


_SECTIONS = {
    "word_prediction": _word_prediction,
    "pseudo_likelihood": _pseudo_likelihood,
    "perplexity": _perplexity,
    "coherence": _coherence,
    "evocation": _evocation,
}
