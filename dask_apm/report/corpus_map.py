"""What the map of the whole corpus holds: each topic's own words, and the edges among them all."""

import colorsys
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.report.drawing import drawable_rows, earlier_edges, ranked_words
from dask_apm.topics import tables
from dask_apm.topics.pairing import likeness
from dask_apm.topics.store import StoredModel

# Those of the largest topics. They stay apart for the color-blind.
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e6b400", "#56d4e9", "#6a3d9a", "#8c564b"),
    *("#1c2127", "#8fc400", "#e7298a", "#8b0000"),
)
_GOLDEN_TURN = 0.382  # of the circle of hues, from each further color to the next
_TINT = 0.3  # of its topic's color, in the background of a word
_MAP_WORDS, _FEWEST, _MOST = 130, 4, 40  # in all, and for each topic
_WORD_EDGES = 5  # An edge is among the first so many of one of its words, lest they hide the map.
# For so many of its words, a topic brings one edge to a word that is typical of another, which
# is one of its first so many.
_BRIDGES, _TYPICAL = 5, 50


class CorpusMap(NamedTuple):
    words: Array  # the model's positions, topic by topic and the most relevant first
    topics: Array  # by word: the one in which it is most relevant
    shares: Array  # by word, of all tokens
    edges: pd.DataFrame  # `drawable_rows` with their topic and row, the strongest first
    pairs: Array  # their ends, as places in `words`
    likeness: Array  # of each two topics' words, from 0 to 1

    @property
    def is_leading(self) -> Array:
        return np.diff(self.topics, prepend=-1) != 0


def corpus_map(
    model: StoredModel, n_edges: int | None, sign: str, min_z: float | None
) -> CorpusMap:
    """A pair that is an edge in several topics stands once, as in the one where it is strongest."""
    share = model.by_word("share")
    owners, ranked = tables.relevance(share).argmax(axis=0), ranked_words(share)
    size = int(np.clip(_MAP_WORDS // len(share), _FEWEST, _MOST))
    ranks = tables.word_ranks(share)[owners, np.arange(owners.size)]
    is_shown = np.zeros(owners.size, bool)
    for topic in model.topics:
        graph = drawable_rows(model, topic, min_z).query("strength > 0")
        own = ranked[topic][owners[ranked[topic]] == topic]
        is_shown[_topic_words(graph, own, owners == topic, ranks < _TYPICAL, size)] = True
    words = np.flatnonzero(is_shown)
    words = words[np.lexsort((ranks[words], owners[words]))]

    parts = []
    for topic in model.topics:
        graph = drawable_rows(model, topic, min_z).assign(topic=topic).reset_index(names="row")
        is_kept = is_shown[graph.word] & is_shown[graph.neighbor]
        is_kept &= ~graph.is_faint.to_numpy(bool) | (owners[graph.word] == owners[graph.neighbor])
        parts.append(graph[is_kept & tables.has_sign(graph.strength.to_numpy(), sign)])
    edges = pd.concat(parts, ignore_index=True)
    edges = edges.iloc[np.lexsort((-edges.strength.abs(), edges.is_faint))]
    edges = _without_needless(edges.drop_duplicates(["word", "neighbor"]))
    turns = earlier_edges(edges[["word", "neighbor"]].to_numpy(int)).min(axis=1)
    edges = edges[turns < _WORD_EDGES] if n_edges is None else edges[:n_edges]
    places = np.zeros(owners.size, int)
    places[words] = np.arange(words.size)
    prevalence = np.array([own["prevalence"] for own in model.manifest["topics"]])
    return CorpusMap(
        words,
        owners[words],
        prevalence @ share[:, words],
        edges.reset_index(drop=True),
        places[edges[["word", "neighbor"]].to_numpy(int)],
        likeness(share, share),
    )


def topic_colors(model: StoredModel) -> list[str]:
    """The same in every picture of a model."""
    sizes = [-own["prevalence"] for own in model.manifest["topics"]]
    colors = list(_COLORS)
    for step in range(len(sizes) - len(colors)):
        shade = colorsys.hls_to_rgb(step * _GOLDEN_TURN % 1, (0.3, 0.5, 0.4)[step % 3], 0.8)
        colors.append(_hexadecimal(255 * np.array(shade)))
    return [colors[place] for place in np.argsort(np.argsort(sizes, kind="stable"))]


def tint(color: str) -> str:
    return _hexadecimal(255 - _TINT * (255 - np.frombuffer(bytes.fromhex(color[1:]), np.uint8)))


def _hexadecimal(channels: Array) -> str:
    return f"#{channels.round().astype(np.uint8).tobytes().hex()}"


def _topic_words(
    graph: pd.DataFrame, own: Array, is_own: Array, is_typical: Array, size: int
) -> Array:
    """Its first words, then those that its first edges join to them, and a few of other topics."""
    ends, words = graph[["word", "neighbor"]].to_numpy(int), own[: max(size // 3, _FEWEST - 1)]
    inside, is_faint = is_own[ends].all(axis=1), graph.is_faint.to_numpy(bool)
    while words.size < min(size, own.size):
        n_shown = np.isin(ends, words).sum(axis=1)
        fits = (n_shown == 1) | ((n_shown == 0) & ~is_faint & (words.size + 2 <= size))
        rows = np.flatnonzero(inside & fits)
        words = np.union1d(words, ends[rows[0]] if rows.size else own[~np.isin(own, words)][:1])
    is_bridge = np.isin(ends, words) & (is_typical & ~is_own)[ends[:, ::-1]]
    return np.union1d(words, ends[is_bridge.any(axis=1) & ~is_faint][: size // _BRIDGES])


def _without_needless(edges: pd.DataFrame) -> pd.DataFrame:
    """A faint edge stays only if it joins words of one topic that would otherwise be apart."""
    pieces, is_kept = nx.utils.UnionFind(), []
    for word, neighbor, is_faint in zip(edges.word, edges.neighbor, edges.is_faint, strict=True):
        is_kept.append(not is_faint or pieces[word] != pieces[neighbor])
        pieces.union(word, neighbor)
    return edges[np.array(is_kept, bool)]
