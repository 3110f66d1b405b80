"""A model as a table in a notebook."""

import html

from dask_apm.report import text
from dask_apm.report.edges import empty_note
from dask_apm.report.escapes import printable
from dask_apm.topics import tables
from dask_apm.topics.store import StoredModel

_EDGES = 4


def model_html(model: StoredModel) -> str:
    rows = [_row("th", "Topic", "Share", "Words", "Strongest edges")]
    lists, min_z = tables.word_lists(model, text.REPR_WORDS), tables.graph_min_z(model)
    for topic, facts in enumerate(model.manifest["topics"][: text.REPR_TOPICS]):
        edges = tables.topic_edges(model, topic, _EDGES, "positive", min_z=min_z)
        pairs = map("{} + {}".format, map(_word, edges.word), map(_word, edges.neighbor))
        words = ", ".join(map(_word, lists[topic]))
        title = f"{topic}: {_word(facts['name'])}" if facts.get("name") else str(topic)
        listed = ", ".join(pairs) or html.escape(empty_note(model, topic, min_z) or "")
        rows.append(_row("td", title, f"{facts['prevalence']:.0%}", words, listed))
    heading = "<br>".join(map(html.escape, text.model_heading(model)))
    n_more = len(model.topics) - text.REPR_TOPICS
    more = f"<p>and {n_more} more</p>" * (n_more > 0)
    return f"<div><p>{heading}</p><table>{''.join(rows)}</table>{more}</div>"


def _word(word: str) -> str:
    """Apart from its neighbors, which right-to-left text would reorder, and from MathJax."""
    return f'<bdi class="tex2jax_ignore mathjax_ignore">{html.escape(printable(word))}</bdi>'


def _row(tag: str, *cells: str) -> str:
    inside = "".join(f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in cells)
    return f"<tr>{inside}</tr>"
