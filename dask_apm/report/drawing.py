"""What a picture holds: of one topic, or of the whole corpus as a map. `layout` places it.

A topic's picture has the first edges of its graph. Those alone would be a scatter of pairs, so it
also has the paths that join them to each other and to the leading words.
"""

from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.options import FAINT_Z
from dask_apm.report.pictures import COLORS
from dask_apm.topics import tables
from dask_apm.topics.changes import similarities
from dask_apm.topics.families import families
from dask_apm.topics.store import StoredModel

#: The backgrounds of the sub-themes' words, the largest first. Any further ones go without.
THEME_COLORS = (
    *("#cfe5f7", "#fde0c2", "#cdecd0", "#ead7f5"),
    *("#fbd3dd", "#c8eeee", "#e6e6b8", "#e4d8cc"),
)
_LEADING_WORDS = 10
_FIRST_EDGES, _OPENING_EDGES = 10, 40
_THIN = 25  # Up to so many edges, a picture is filled with lone pairs and then with faint edges.
# In a path, the edge in row n of the graph has the length 1 + log(1 + n), times these.
_FAINT_LENGTH, _NEGATIVE_LENGTH = 4, 4  # A line suggests that two words belong together.
_MOST_CONSIDERED = 3000
_LEAST_THEME, _THEME_NAME = 3, 3  # words

_SHADES = 0.3  # how much darker the last topic of a family is than the first
_TINT = 0.3  # of its topic's color, in the background of a word
_MAP_WORDS, _FEWEST, _MOST = 130, 4, 40  # in all, and for each topic
_WORD_EDGES = 5  # Only each word's strongest edges are drawn, since more would hide the map.
# A topic brings one edge to another topic for every `_BRIDGES` of its words. The edge must lead to
# one of that topic's `_TYPICAL` most relevant words.
_BRIDGES, _TYPICAL = 5, 50


class Drawing(NamedTuple):
    words: Array  # the model's positions: the leading words, then the others as edges bring them
    n_leading: int
    edges: Array  # rows of the graph: the opening ones in its order, and then the others likewise
    pairs: Array  # their ends, as places in `words`
    n_opening: int  # edges
    themes: Array  # by word, from 0; -1 for none
    theme_words: list[list[int]]  # the most relevant of each, which name it

    @property
    def n_opening_words(self) -> int:
        return max(self.n_leading, int(self.pairs[: self.n_opening].max(initial=-1)) + 1)


def drawable_rows(model: StoredModel, topic: int, min_z: float | None) -> pd.DataFrame:
    """The `graph_rows`. Without a `min_z`, the next likeliest positive edges follow as faint."""
    least = tables.graph_min_z(model, min_z)
    if min_z is not None or not model.has_evidence:
        return tables.graph_rows(model, topic, least).assign(is_faint=False)
    rows = tables.graph_rows(model, topic, FAINT_Z)
    is_established = tables.is_supported(rows.strength.to_numpy(), rows.z_score.to_numpy(), least)
    graph, faint = rows[is_established], rows[~is_established & (rows.z_score > 0)]
    faint = faint.sort_values("z_score", ascending=False, kind="stable")
    return pd.concat([graph.assign(is_faint=False), faint.assign(is_faint=True)], ignore_index=True)


def topic_drawing(
    model: StoredModel,
    topic: int,
    n_edges: int | None = None,
    sign: str = "both",
    min_z: float | None = None,
) -> tuple[pd.DataFrame, Drawing]:
    """The `drawable_rows`, and a picture that opens with all its edges."""
    graph, ranked = drawable_rows(model, topic, min_z), ranked_words(model.by_word("share"))[topic]
    return graph, draw(graph, ranked, sign, n_edges, at_once=True)


def draw(
    graph: pd.DataFrame, ranked: Array, sign: str, n_edges: int | None, *, at_once: bool = False
) -> Drawing:
    """Up to `n_edges`, or those that the picture opens with. `at_once` opens it with all of them.

    `graph` has the `drawable_rows`, and `ranked` the topic's words, the most relevant first.
    """
    ends, strength = graph[["word", "neighbor"]].to_numpy(int), graph.strength.to_numpy()
    is_faint, leading = graph.is_faint.to_numpy(bool), ranked[:_LEADING_WORDS]
    rows = np.flatnonzero(tables.has_sign(strength, sign))[:_MOST_CONSIDERED]
    lengths = 1 + np.log1p(np.arange(rows.size))
    lengths *= np.where(is_faint[rows], _FAINT_LENGTH, 1)
    lengths *= np.where(strength[rows] < 0, _NEGATIVE_LENGTH, 1)
    opening = rows[_opening(ends[rows], lengths, is_faint[rows], leading)]
    edges = opening
    if n_edges is not None:
        edges = np.append(opening, np.setdiff1d(rows[~is_faint[rows]], opening))[:n_edges]
    n_opening = edges.size if at_once else min(opening.size, edges.size)

    places, words = pd.factorize(np.concatenate([leading, ends[edges].ravel()]))
    pairs = places[leading.size :].reshape(-1, 2)
    themes = _themes(words.size, pairs, strength[edges], is_faint[edges], n_opening)
    drawing = Drawing(words, leading.size, edges, pairs, n_opening, themes, [])
    n_shown = drawing.n_opening_words
    order = np.argsort(pd.Index(ranked).get_indexer(pd.Index(words[:n_shown])) % (ranked.size + 1))
    ordered, labels = words[order], themes[order]
    named = [ordered[labels == theme][:_THEME_NAME].tolist() for theme in range(themes.max() + 1)]
    return drawing._replace(theme_words=named)


def _opening(ends: Array, lengths: Array, is_faint: Array, leading: Array) -> Array:
    """The rows of the edges that a picture opens with, rising."""
    is_taken = ~is_faint & (np.arange(len(ends)) < _FIRST_EDGES)
    # In a full graph, no faint edge brings a word into the picture.
    is_usable = ~is_faint | (np.sum(~is_faint) < _OPENING_EDGES)
    network = nx.Graph()
    for row in np.flatnonzero(is_usable).tolist():
        network.add_edge(*ends[row].tolist(), row=row, weight=lengths[row])
    wanted = {*leading.tolist(), *ends[is_taken].ravel().tolist()}
    for piece in nx.connected_components(network):
        if len(terminals := sorted(piece & wanted)) > 1:
            tree = nx.approximation.steiner_tree(network.subgraph(piece).copy(), terminals)
            is_taken[[row for *_, row in tree.edges(data="row")]] = True
    for word in np.setdiff1d(leading, ends[is_taken]):
        is_taken[np.flatnonzero(is_usable & (ends == word).any(axis=1))[:1]] = True

    # A piece attracts further edges by its size, so that sub-themes grow in place of a scatter.
    pieces, delays = nx.utils.UnionFind(), _FIRST_EDGES + np.arange(len(ends))
    words, places = np.unique(ends, return_inverse=True)
    places = places.reshape(-1, 2)
    degrees = np.bincount(places[~is_faint].ravel(), minlength=words.size)
    is_lone = (degrees[places] == 1).all(axis=1)
    for pair in ends[is_taken].tolist():
        pieces.union(*pair)
    while (n_taken := is_taken.sum()) < _OPENING_EDGES:
        is_shown = np.isin(words, np.append(leading, ends[is_taken]))
        sizes = np.zeros(words.size)
        sizes[is_shown] = [pieces.weights[pieces[word]] for word in words[is_shown].tolist()]
        pull = sizes[places].max(axis=1, initial=0)
        is_open = ~is_taken & ~is_faint & ~(is_lone & (n_taken >= _THIN))
        if not is_open.any() and n_taken < _THIN:
            is_open = ~is_taken & (pull > 0)
        if not is_open.any():
            break
        is_taken[row := int(np.argmax(is_open * (pull + 0.5) / delays))] = True
        pieces.union(*ends[row].tolist())

    # Pieces that are still apart are joined where a single edge does it, be it faint.
    is_inside = np.isin(ends, np.append(leading, ends[is_taken])).all(axis=1)
    for row in np.flatnonzero(is_inside).tolist():
        word, neighbor = ends[row].tolist()
        if pieces[word] != pieces[neighbor]:
            is_taken[row] = True
            pieces.union(word, neighbor)
    return np.flatnonzero(is_taken)


def _themes(n_words: int, pairs: Array, strength: Array, is_faint: Array, n_opening: int) -> Array:
    """Louvain's communities of the opening picture. A later word joins that of its neighbor.

    Faint edges alone make no sub-theme.
    """
    network, themes = nx.Graph(), np.full(n_words, -1)
    for pair, value in zip(pairs[:n_opening].tolist(), strength.tolist(), strict=False):
        if value > 0:
            network.add_edge(*pair, weight=value**0.5)
    communities = nx.community.louvain_communities(network, seed=0) if network else []
    established = pairs[:n_opening][(~is_faint & (strength > 0))[:n_opening]].tolist()
    communities = [words for words in communities if any(map(words.issuperset, established))]
    communities.sort(key=lambda words: (-len(words), min(words)))
    for theme, words in enumerate(communities[: len(THEME_COLORS)]):
        themes[list(words)] = theme if len(words) >= _LEAST_THEME else -1
    newest = pairs[:n_opening].max(initial=_LEADING_WORDS - 1)
    for (old, new), value in zip(np.sort(pairs[n_opening:]), strength[n_opening:], strict=True):
        if new > newest and value > 0:
            themes[new] = themes[old]
        newest = max(newest, new)
    return themes


class CorpusMap(NamedTuple):
    words: Array  # the model's positions, topic by topic and the most relevant first
    topics: Array  # by word: the one in which it is most relevant
    shares: Array  # by word, of all tokens
    edges: pd.DataFrame  # `drawable_rows` with their topic and row, the strongest first
    pairs: Array  # their ends, as places in `words`
    similarities: Array  # of each two topics' words, and above 1 for those of a family

    @property
    def is_leading(self) -> Array:
        return np.diff(self.topics, prepend=-1) != 0


def drawable_graphs(model: StoredModel, min_z: float | None) -> list[pd.DataFrame]:
    return [drawable_rows(model, topic, min_z) for topic in model.topics]


def corpus_map(
    model: StoredModel, graphs: list[pd.DataFrame], n_edges: int | None, sign: str
) -> CorpusMap:
    """A pair that is an edge in several topics stands once, as in the one where it is strongest."""
    share = model.by_word("share")
    owners, ranked = tables.relevance(share).argmax(axis=0), ranked_words(share)
    size = int(np.clip(_MAP_WORDS // len(share), _FEWEST, _MOST))
    ranks = tables.word_ranks(share)[owners, np.arange(owners.size)]
    is_shown = np.zeros(owners.size, bool)
    for topic, rows in enumerate(graphs):
        graph = rows[rows.strength > 0]
        members = ranked[topic][owners[ranked[topic]] == topic]
        is_shown[_topic_words(graph, members, owners == topic, ranks < _TYPICAL, size)] = True
    words = np.flatnonzero(is_shown)
    words = words[np.lexsort((ranks[words], owners[words]))]

    parts = []
    for topic, rows in enumerate(graphs):
        graph = rows.assign(topic=topic).reset_index(names="row")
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
    return CorpusMap(
        words,
        owners[words],
        tables.prevalences(model) @ share[:, words],
        edges.reset_index(drop=True),
        places[edges[["word", "neighbor"]].to_numpy(int)],
        similarities(share, share) + _are_kin(model),
    )


def _are_kin(model: StoredModel) -> Array:
    are_kin = np.zeros((len(model.topics),) * 2, bool)
    for _, topics in families(model):
        are_kin[np.ix_(topics, topics)] = True
    return are_kin


def _topic_words(
    graph: pd.DataFrame, members: Array, is_member: Array, is_typical: Array, size: int
) -> Array:
    """Its first words, then those that its first edges join to them, and a few of other topics."""
    ends, words = graph[["word", "neighbor"]].to_numpy(int), members[: max(size // 3, _FEWEST - 1)]
    inside, is_faint = is_member[ends].all(axis=1), graph.is_faint.to_numpy(bool)
    while words.size < min(size, members.size):
        n_shown = np.isin(ends, words).sum(axis=1)
        fits = (n_shown == 1) | ((n_shown == 0) & ~is_faint & (words.size + 2 <= size))
        rows = np.flatnonzero(inside & fits)
        added = ends[rows[0]] if rows.size else members[~np.isin(members, words)][:1]
        words = np.union1d(words, added)
    is_bridge = np.isin(ends, words) & (is_typical & ~is_member)[ends[:, ::-1]]
    return np.union1d(words, ends[is_bridge.any(axis=1) & ~is_faint][: size // _BRIDGES])


def _without_needless(edges: pd.DataFrame) -> pd.DataFrame:
    """A faint edge stays only if it joins words of one topic that would otherwise be apart."""
    pieces, is_kept = nx.utils.UnionFind(), []
    for word, neighbor, is_faint in zip(edges.word, edges.neighbor, edges.is_faint, strict=True):
        is_kept.append(not is_faint or pieces[word] != pieces[neighbor])
        pieces.union(word, neighbor)
    return edges[np.array(is_kept, bool)]


def ranked_words(share: Array) -> list[Array]:
    """By topic, those that it uses. A topic that no document has gets all of them."""
    orders, n_used = tables.word_order(share), np.count_nonzero(share, axis=1)
    return [order[: n or None] for order, n in zip(orders, n_used, strict=True)]


def earlier_edges(ends: Array) -> Array:
    """For both ends of each edge, how many earlier edges have that word."""
    return pd.Series(ends.ravel()).groupby(ends.ravel()).cumcount().to_numpy().reshape(-1, 2)


def topic_colors(model: StoredModel) -> list[str]:
    """The same in every picture of a model. The topics of a family have shades of one color."""
    by_size = np.argsort(-tables.prevalences(model), kind="stable")[:, None].tolist()
    colors = {}
    for color, topics in zip(COLORS, [f.topics for f in families(model)] or by_size, strict=False):
        channels = np.frombuffer(bytes.fromhex(color[1:]), np.uint8)
        for topic, step in zip(topics, np.linspace(0, _SHADES, len(topics)), strict=True):
            colors[topic] = _hexadecimal(channels * (1 - step))
    return [colors[topic] for topic in model.topics]


def tint(color: str) -> str:
    return _hexadecimal(255 - _TINT * (255 - np.frombuffer(bytes.fromhex(color[1:]), np.uint8)))


def _hexadecimal(channels: Array) -> str:
    return f"#{channels.round().astype(np.uint8).tobytes().hex()}"
