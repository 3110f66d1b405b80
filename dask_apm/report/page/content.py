"""What the page knows of a model, as plain data. Words go by their positions in the model."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.options import COMES_BACK
from dask_apm.report import drawing
from dask_apm.report import edges as notes
from dask_apm.report.drawing import CorpusMap, Drawing
from dask_apm.report.escapes import printable
from dask_apm.report.layout import LabelLayout, map_layout, topic_layout
from dask_apm.report.text import model_facts
from dask_apm.text.cleaning.settings import Cleaning
from dask_apm.topics.families import families
from dask_apm.topics.names import topic_names
from dask_apm.topics.store import STABILITY, StoredModel
from dask_apm.topics.tables import graph_min_z, prevalences, word_order

_LEADING_WORDS = 20
_WORD_TOPICS = 5  # in which a search finds a word
_STRONG_EDGES, _ATTRACTED_WORDS = 8, 3  # that are listed for a word
#: The most edges that a page lists. The drawn ones are kept even beyond it.
MOST_EDGES = 60_000
_SCREENS = "wide", "narrow"
# A full page keeps the edges with the lowest numbers as priority: those that are drawn, then those
# of a drawn or leading word, then those of a word that this topic uses most (0), second most (1)…
# The rest of each graph follows, from its strongest edge down.
DRAWN, _OF_SHOWN_WORD = -2, -1


class TopicEdges(NamedTuple):
    #: Those in the page. They get passages by their `priority`, and within that by their `turn`.
    edges: pd.DataFrame
    drawing: Drawing  # of both signs


class _Topic(NamedTuple):
    edges: pd.DataFrame  # the graph's and the faint ones that are drawn, by their rows
    drawings: dict[str, Drawing]
    priority: Array  # by word


def page_content(model: StoredModel, n_edges: int) -> tuple[dict[str, Any], list[TopicEdges]]:
    share, min_z = model.by_word("share"), graph_min_z(model)
    places = np.argsort(-share, axis=0, kind="stable").argsort(axis=0)
    ranked, graphs = drawing.ranked_words(share), drawing.drawable_graphs(model, None)
    whole, colors = drawing.corpus_map(model, graphs, None, "positive"), drawing.topic_colors(model)
    found, homes = [], home_topics(model)
    for topic, rows in enumerate(graphs):
        on_map = whole.edges.row[whole.edges.topic == topic].to_numpy()
        found.append(_topic(rows, ranked[topic], places[topic], n_edges, on_map))
    priorities = np.sort(np.concatenate([topic.edges.priority for topic in found]))
    limit = max(priorities[MOST_EDGES] - 1, DRAWN) if priorities.size > MOST_EDGES else np.inf

    topics, held, orders, numbers = [], [], word_order(share), []
    for topic, (edges, drawings, priority) in enumerate(found):
        facts, leading = model.manifest["topics"][topic], ranked[topic][:_LEADING_WORDS]
        edges, topic_share = edges[edges.priority <= limit], share[topic]
        is_known = ((places[topic] < _WORD_TOPICS) | (homes == topic)) & (topic_share > 0)
        is_known[leading] = is_known[edges.word] = is_known[edges.neighbor] = True
        is_known[whole.words[whole.topics == topic]] = True
        numbers.append(edges.index)
        views = {
            sign: _drawing_data(drawn, edges.index, model.words, topic_share)
            for sign, drawn in drawings.items()
        }
        topics.append(
            {
                "name": printable(topic_names(model)[topic]),
                "is_named": bool(facts.get("name")),
                "leading": leading.tolist(),
                "prevalence": facts["prevalence"],
                "stability": facts.get(STABILITY),
                "color": colors[topic],
                "tint": drawing.tint(colors[topic]),
                "edge_count": notes.edge_count(model, [topic], min_z),
                "n_edges": notes.n_shown(model, topic, min_z),
                "empty_note": notes.empty_note(model, topic, min_z),
                "words": _words(topic_share, orders[topic], is_known, priority <= limit),
                "edges": {
                    "word": edges.word.tolist(),
                    "neighbor": edges.neighbor.tolist(),
                    "is_faint": edges.is_faint.astype(int).tolist(),
                    "strength": rounded(edges.strength),
                    **{k: edges[k].round(1).tolist() for k in ("support", "z_score") if k in edges},
                },
                "drawings": views,
            }
        )
        held.append(TopicEdges(edges.reset_index(drop=True), drawings["both"]))
    mapped = zip(whole.edges.topic, whole.edges.row, strict=True)
    content = {
        "facts": model_facts(model),
        "is_split": bool(model.manifest["corpus"].get("split")),
        "warnings": model.manifest["warnings"],
        "untested_note": notes.untested_note(model),
        "most_edges": n_edges,
        "listed": {"strong": _STRONG_EDGES, "attracted": _ATTRACTED_WORDS, "topics": _WORD_TOPICS},
        "theme_colors": drawing.THEME_COLORS,
        "words": [printable(word) for word in model.words],
        **_other_forms(model),
        "topics": topics,
        "families": [{"name": printable(name), "topics": kin} for name, kin in families(model)],
        "least_stability": COMES_BACK,
        "map": len(topics) > 1
        and _map_data(whole, [numbers[topic].get_loc(row) for topic, row in mapped], model.words),
        "edge_count": notes.edge_count(model, model.topics, min_z),
        "faint_note": notes.FAINT_NOTE,
    }
    return content, held


def home_topics(model: StoredModel) -> Array:
    """For each word, the topic that has the most of its tokens."""
    return (prevalences(model)[:, None] * model.by_word("share")).argmax(axis=0)


def rounded(values: Array | pd.Series) -> list[float | None]:
    """To the digits that the page shows, so that it rounds none again. JSON has no NaN."""
    return [float(f"{value:.3g}") if math.isfinite(value) else None for value in values.tolist()]


def _topic(
    graph: pd.DataFrame, ranked: Array, places: Array, n_edges: int, on_map: Array
) -> _Topic:
    """`places` say for each word how many topics use it more. `on_map` are rows of the graph."""
    is_positive, priority = graph.strength.to_numpy() > 0, places.astype(float)
    signs = ["both", *["positive", "negative"] * (0 < int(is_positive.sum()) < len(graph))]
    drawings = {sign: drawing.draw(graph, ranked, sign, n_edges) for sign in signs}
    turns = np.full(len(graph), np.inf)
    turns[on_map] = on_map
    for drawn in drawings.values():
        turns[drawn.edges] = np.minimum(turns[drawn.edges], np.arange(drawn.edges.size))
        priority[drawn.words] = _OF_SHOWN_WORD
    priority[ranked[:_LEADING_WORDS]] = _OF_SHOWN_WORD

    ends = graph[["word", "neighbor"]].to_numpy(int)
    is_listed = drawing.earlier_edges(ends) < _STRONG_EDGES
    is_listed[is_positive] |= drawing.earlier_edges(ends[is_positive]) < _ATTRACTED_WORDS
    is_listed &= ~graph.is_faint.to_numpy(bool)[:, None]
    needs = np.where(is_listed, priority[ends], np.inf).min(axis=1)
    needs = np.minimum(needs, np.where(graph.is_faint, np.inf, places.max() + 1 + graph.index))
    is_drawn = np.isfinite(turns)
    graph = graph.assign(
        priority=np.where(is_drawn, DRAWN, needs), turn=np.where(is_drawn, turns, graph.index)
    )
    return _Topic(graph[np.isfinite(graph.priority)], drawings, priority)


def _words(share: Array, order: Array, is_known: Array, is_listed: Array) -> dict[str, list[Any]]:
    """In `order` of relevance. A word is listed if the page has its strongest edges."""
    words = order[is_known[order]]
    return {
        "word": words.tolist(),
        "rank_step": np.diff(np.flatnonzero(is_known[order]), prepend=-1).tolist(),
        "share": rounded(share[words]),
        "is_listed": is_listed[words].astype(int).tolist(),
    }


def _drawing_data(drawn: Drawing, rows: pd.Index, words: Array, share: Array) -> dict[str, Any]:
    """`rows` are those of the topic's graph that the page has."""
    return {
        "words": drawn.words.tolist(),
        "n_leading": drawn.n_leading,
        "themes": drawn.themes.tolist(),
        "theme_words": drawn.theme_words,
        "edges": rows.get_indexer(pd.Index(drawn.edges)).tolist(),
        "n_opening": drawn.n_opening,
        **_in_pixels(topic_layout(drawn, words, share, *_SCREENS)),
    }


def _map_data(found: CorpusMap, edges: list[int], words: Array) -> dict[str, Any]:
    """`edges` are the numbers that those of the map have in their topics."""
    return {
        "words": found.words.tolist(),
        "topics": found.topics.tolist(),
        "edges": list(zip(found.edges.topic.tolist(), edges, strict=True)),
        **_in_pixels(map_layout(found, words, *_SCREENS)),
    }


def _in_pixels(layout: LabelLayout) -> dict[str, Any]:
    """By axis, which packs better."""
    pixels = {"fonts": layout.fonts, "sizes": layout.sizes.T}
    pixels |= {screen: centres.T for screen, centres in layout.centres.items()}
    return {name: values.round().astype(int).tolist() for name, values in pixels.items()}


def _other_forms(model: StoredModel) -> dict[str, Any]:
    """For the search: each word's forms with tabs between them, and how negations are written."""
    stored = (model.manifest["corpus"].get("tokenizer") or {}).get("cleaning")
    cleaning, forms = Cleaning(**stored or {}), defaultdict[str, list[str]](list)
    for form, word in cleaning.word_of_form.items():
        forms[word] += [printable(form)] * (form != word)
    shapes = {word: shape for word, (_, shape) in cleaning.negations.items() if shape}
    return {
        "forms": ["\t".join(forms[word]) for word in model.words],
        "negations": [[word, shape.format("")] for word, shape in shapes.items()],
    }
